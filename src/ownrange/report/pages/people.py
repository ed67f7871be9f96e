"""The subjects of one part of a cohort, each with what was found over all their markers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ownrange.panels import PanelScreening
from ownrange.report.pages import findings
from ownrange.report.pages.findings import Found
from ownrange.report.record import Marker, Record
from ownrange.report.together import Combined, Together
from ownrange.review import Reviewed
from ownrange.screening.subjects import Subjects


@dataclass(eq=False)
class Person:
    """One row of the worklist."""

    subject: str
    position: int  # among all subjects
    rows: int  # of their tables
    open: bool
    # Over the readings of the period that no decision has settled.
    tests: int
    flags: int
    masked: int
    trends: int
    min_p: float
    overall_p: float
    # Over all single readings of the period.
    recent_tests: int
    recent_flags: int
    expected_flags: float
    chance_of_flag: float
    found: list[Found] = field(default_factory=list)
    records: list[Record | Combined] = field(default_factory=list)  # none if they are not charted

    def rank(self) -> tuple[bool, float, int, int, str]:
        """Open findings come first, so that none gives way to a subject with fewer tests."""
        p = self.overall_p if self.overall_p == self.overall_p else np.inf
        return not self.open, p, -self.flags - self.masked, -self.trends, self.subject

    def readings(self) -> list[Record]:
        """The records of their markers, without those of patterns."""
        return [record for record in self.records if isinstance(record, Record)]


class People:
    """Arrays have an entry for each subject, in order of their labels as text.

    Args:
        markers: Under the names that `reviewed` was given.
        reviewed: The findings, and which readings are new.
        table: The library's table of subjects, over all markers and the readings that count.
        panel: If the markers were judged together.
    """

    def __init__(
        self,
        markers: Mapping[str, Marker],
        reviewed: Reviewed,
        table: Subjects,
        panel: PanelScreening | None = None,
    ) -> None:
        self.markers, self.reviewed = markers, reviewed
        self.together = Together(panel) if panel else None
        self.table = by_text(table)
        self.subjects, size = self.table.subject, len(table.subject)
        self._number = {subject: i for i, subject in enumerate(self.subjects)}

        self.rows, self.recent, self.recent_tests, self.recent_flags = np.zeros((4, size), int)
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
            self.recent_tests[who] += tests
            self.recent_flags[who] += marker.count(new & result.flagged)
            self.expected_flags[who] += tests * result.alpha
            log_no_flag[who] += tests * np.log1p(-result.alpha)
        self.chance_of_flag = -np.expm1(log_no_flag)

        owner = self._numbers(reviewed.findings.subject)
        self.open = np.bincount(owner[reviewed.findings.open], minlength=size) > 0
        self._by_owner = np.argsort(owner, kind="stable")
        self._first_finding = np.searchsorted(owner[self._by_owner], np.arange(size + 1))

    def ranking(self) -> np.ndarray:
        """Those with a reading in the period, in the order of `Person.rank`."""
        order = self.table.ranking()
        order = order[np.argsort(~self.open[order], kind="stable")]
        return order[self.recent[order] > 0]

    def person(self, i: int, before: int = 0) -> Person:
        """Without findings or records yet. `before` counts the subjects of earlier parts."""
        own = ("rows", "open", "recent_tests", "recent_flags", "expected_flags", "chance_of_flag")
        counted = ("tests", "flags", "masked", "trends", "min_p", "overall_p")
        figures = {name: getattr(self, name)[i].item() for name in own}
        figures |= {name: getattr(self.table, name)[i].item() for name in counted}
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
        combined = self.together.of(person.subject) if self.together else {}
        rows = self._by_owner[self._first_finding[i] : self._first_finding[i + 1]]
        found = [
            findings.of_marker(table, row, records[name])
            if (name := table.marker[row]) in records
            else findings.of_samples(table, row, combined[name])
            for row in rows
        ]
        person.found = sorted(found, key=lambda each: (bool(each.decision), each.p))
        shown: dict[str, Record | Combined] = {**records}
        shown |= {name: each for name, each in combined.items() if not np.isnan(each.p).all()}
        telling = set(table.marker[rows])
        person.records = [shown[name] for name in sorted(shown, key=lambda k: k not in telling)]
        return person

    def _numbers(self, labels: np.ndarray) -> np.ndarray:
        return np.array([self._number[str(label)] for label in labels.tolist()], int)


def by_text(table: Subjects) -> Subjects:
    """With labels as text, and in their order, so that the tables of any markers can be matched."""
    labels = np.array([str(label) for label in table.subject.tolist()], object)
    return replace(table, subject=labels).take(np.argsort(labels))
