"""The subjects of one part of a cohort, each with what was found over all their markers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ownrange import arguments
from ownrange.evidence.overall import sidak
from ownrange.report import findings
from ownrange.report.findings import Found
from ownrange.report.record import Marker, Record
from ownrange.review import Reviewed

_COUNTS = ("tests", "flags", "masked", "trends")


@dataclass(eq=False)
class Person:
    """One row of the worklist. Counts and p-values are of the open readings of the period."""

    subject: str
    position: int  # among all subjects
    rows: int
    tests: int
    flags: int
    masked: int
    trends: int
    open: bool
    min_p: float
    overall_p: float
    expected_flags: float
    chance_of_flag: float
    found: list[Found] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)  # none if there is no room to chart them

    def rank(self) -> tuple[bool, float, int, int, str]:
        """Open findings come first, so that none gives way to a subject with fewer tests."""
        p = self.overall_p if self.tests else np.inf
        return not self.open, p, -self.flags - self.masked, -self.trends, self.subject


class People:
    """Arrays have an entry for each subject. `markers` has the keys that `reviewed` was given."""

    def __init__(self, markers: Mapping[str, Marker], reviewed: Reviewed) -> None:
        self.markers, self.reviewed = markers, reviewed
        self.subjects = arguments.labels(
            np.concatenate([m.subjects for m in markers.values()]), "subjects"
        )[0]
        size = len(self.subjects)
        self._number = {subject: i for i, subject in enumerate(self.subjects)}
        self.rows, self.recent, self.recent_flags = np.zeros((3, size), int)
        self.expected_flags, log_no_flag = np.zeros((2, size))
        self._positions = {}
        for name, marker in markers.items():
            result, new = marker.result, reviewed.new[name]
            who = self._numbers(marker.subjects)
            self._positions[name] = np.full(size, -1)
            self._positions[name][who] = np.arange(len(who))
            tests = marker.count(new & ~np.isnan(result.p_value))
            self.rows[who] += np.diff(marker.begin)
            self.recent[who] += marker.count(new)
            self.recent_flags[who] += marker.count(new & result.flagged)
            self.expected_flags[who] += tests * result.alpha
            log_no_flag[who] += tests * np.log1p(-result.alpha)
        self.chance_of_flag = -np.expm1(log_no_flag)

        self.tests, self.flags, self.masked, self.trends, sources = np.zeros((5, size), int)
        self.min_p, smallest = np.full((2, size), np.nan)
        for name, marker in markers.items():
            table = marker.result.by_subject(reviewed.counted[name], next_limits=False)
            who = self._numbers(marker.subjects)
            for count in _COUNTS:
                getattr(self, count)[who] += getattr(table, count)
            sources[who] += table.tests > 0
            self.min_p[who] = np.fmin(self.min_p[who], table.min_p)
            smallest[who] = np.fmin(smallest[who], table.overall_p)
        self.overall_p = sidak(smallest, sources)

        owner = self._numbers(reviewed.findings.subject)
        self.open = np.bincount(owner[reviewed.findings.open], minlength=size) > 0
        self._by_owner = np.argsort(owner, kind="stable")
        self._first_finding = np.searchsorted(owner[self._by_owner], np.arange(size + 1))

    def ranking(self) -> np.ndarray:
        """Those with a reading in the period, in the order of `Person.rank`."""
        order = np.lexsort((-self.trends, -self.flags - self.masked, self.overall_p, ~self.open))
        return order[self.recent[order] > 0]

    def person(self, i: int, before: int = 0) -> Person:
        """Without findings or records yet. `before` counts the subjects of earlier parts."""
        names = ("rows", *_COUNTS, "open", "min_p", "overall_p", "expected_flags", "chance_of_flag")
        figures = {name: getattr(self, name)[i].item() for name in names}
        return Person(self.subjects[i], before + i, **figures)

    def find(self, subject: str) -> Person:
        return self.fill(self.person(self._number[subject]))

    def fill(self, person: Person) -> Person:
        """Give a person their findings and records, with what is open and strongest first."""
        i, table = self._number[person.subject], self.reviewed.findings
        records = {
            name: marker.record(self._positions[name][i])
            for name, marker in self.markers.items()
            if self._positions[name][i] >= 0
        }
        rows = self._by_owner[self._first_finding[i] : self._first_finding[i + 1]]
        found = [findings.of_marker(table, row, records[table.marker[row]]) for row in rows]
        person.found = sorted(found, key=lambda each: (bool(each.decision), each.p))
        telling = set(table.marker[rows])
        person.records = [records[name] for name in sorted(records, key=lambda k: k not in telling)]
        return person

    def _numbers(self, labels: np.ndarray) -> np.ndarray:
        return np.array([self._number[str(label)] for label in labels.tolist()], int)
