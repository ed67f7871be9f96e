"""The subjects with the strongest evidence, kept while the parts of a cohort go by."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ownrange import arguments
from ownrange.report import findings
from ownrange.report.findings import Found
from ownrange.report.record import Marker, Record
from ownrange.screening.subjects import q_values

DISCOVERY = 0.05  # the q-value under which a subject stands out


@dataclass(eq=False)
class Person:
    """One row of the worklist. `records` is empty if there is no room to chart them."""

    subject: str
    rows: int
    tests: int
    flags: int
    masked: int
    open: bool
    min_p: float
    overall_p: float
    chance_of_flag: float
    position: int  # among all subjects
    found: list[Found] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)

    def rank(self) -> tuple[bool, float, int, str]:
        """Open findings come first, so that none gives way to a subject with fewer tests."""
        p = self.overall_p if self.tests else np.inf
        return not self.open, p, -self.flags - self.masked, self.subject


class People:
    """The subjects of some screenings, over all their markers. Each has a label of its own."""

    def __init__(self, markers: Sequence[Marker]) -> None:
        self.markers = markers
        everyone = np.concatenate([marker.subjects for marker in markers])
        self.subjects, code = arguments.labels(everyone, "subjects")
        size = len(self.subjects)
        sizes = [len(marker.subjects) for marker in markers]
        self._marker = np.repeat(np.arange(len(markers)), sizes)
        self._position = np.concatenate([np.arange(n) for n in sizes])
        tables = [marker.result.by_subject() for marker in markers]

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(table, name) for table in tables])

        self.tests, self.flags, self.masked = (
            np.bincount(code, joined(name), size).astype(int)
            for name in ("tests", "flags", "masked")
        )
        rows = np.concatenate([np.diff(marker.begin) for marker in markers])
        self.rows = np.bincount(code, rows, size).astype(int)
        self._order = np.argsort(code, kind="stable")
        self._begin = np.searchsorted(code[self._order], np.arange(size + 1))
        self.min_p = np.fmin.reduceat(joined("min_p")[self._order], self._begin[:-1])
        with np.errstate(divide="ignore"):
            self.overall_p = -np.expm1(self.tests * np.log1p(-self.min_p))
        self.open = self.flags > 0
        no_flag = np.log1p(-np.array([marker.result.alpha for marker in markers]))[self._marker]
        self.chance_of_flag = -np.expm1(np.bincount(code, joined("tests") * no_flag, size))

    def ranking(self) -> np.ndarray:
        """The order of `Person.rank`."""
        return np.lexsort((-self.flags - self.masked, self.overall_p, ~self.open))

    def person(self, i: int, before: int = 0) -> Person:
        """Without findings or records yet. `before` counts the subjects of earlier parts."""
        names = ("rows", "tests", "flags", "masked", "open", "min_p", "overall_p", "chance_of_flag")
        figures = {name: getattr(self, name)[i].item() for name in names}
        return Person(self.subjects[i], position=before + i, **figures)

    def find(self, subject: str) -> Person:
        i = int(np.searchsorted(self.subjects, subject))
        return self.fill(self.person(i), i)

    def fill(self, person: Person, i: int) -> Person:
        """Give a person their findings, strongest first, and records, those with findings first."""
        places = self._order[self._begin[i] : self._begin[i + 1]]
        records = [self.markers[self._marker[k]].record(self._position[k]) for k in places]
        found = {record: findings.of_record(record) for record in records}
        person.found = sorted((f for each in found.values() for f in each), key=lambda f: f.p)
        person.records = sorted(records, key=lambda record: not found[record])
        return person


class Worklist:
    """Holds one number for each subject, and all else only for those that can reach the page."""

    def __init__(self, most_listed: int, most_rows: int) -> None:
        self._most_listed, self._most_rows = most_listed, most_rows
        self._overall_p: list[np.ndarray] = []
        self._open: list[np.ndarray] = []
        self.people: list[Person] = []
        self.subjects = self.flagged = self.open = 0
        self.flagged_by_chance = 0.0

    def add(self, part: People) -> None:
        before = self.subjects
        best = [part.person(i, before) for i in part.ranking()[: self._most_listed].tolist()]
        merged = sorted(self.people + best, key=Person.rank)[: self._most_listed]
        self.people, room = [], self._most_rows
        for person in merged:
            charted = room > 0
            if not (charted or person.open):
                break
            room -= person.rows
            if person.position >= before:
                part.fill(person, person.position - before)
            if not charted:
                person.records = []
            self.people.append(person)
        self._overall_p.append(part.overall_p)
        self._open.append(part.open)
        self.subjects += len(part.subjects)
        self.open += int(part.open.sum())
        self.flagged += int(np.count_nonzero(part.flags))
        self.flagged_by_chance += float(part.chance_of_flag.sum())

    def q_values(self) -> np.ndarray:
        """By `Person.position`."""
        return q_values(np.concatenate(self._overall_p))

    def discoveries(self) -> int:
        """How many subjects with an open finding stand out after allowing for everyone."""
        return int(np.sum((self.q_values() < DISCOVERY) & np.concatenate(self._open)))
