"""The subjects with the strongest evidence, kept while the parts of a cohort go by."""

import heapq
from itertools import islice

import numpy as np

from ownrange.report.pages.people import People, Person
from ownrange.screening.subjects import q_values

DISCOVERY = 0.05  # the q-value under which a subject stands out


class Worklist:
    """Holds one number for each subject, and all else only for those that can reach the page."""

    def __init__(self, most_listed: int, most_rows: int) -> None:
        self._most_listed, self._most_rows = most_listed, most_rows
        self._overall_p: list[np.ndarray] = []
        self._open: list[np.ndarray] = []
        self.people: list[Person] = []
        self.everyone = 0
        self.subjects = self.flagged = self.open = 0  # of those with a reading in the period
        self.closed = 0  # findings
        self.flagged_by_chance = 0.0

    def add(self, part: People) -> None:
        before = self.everyone
        newcomers = (part.person(i, before) for i in part.ranking().tolist())
        merged = islice(heapq.merge(self.people, newcomers, key=Person.rank), self._most_listed)
        self.people, room = [], self._most_rows
        for person in merged:
            charted = room > 0
            if not (charted or person.open):
                break
            room -= person.rows
            if person.position >= before:
                part.fill(person)
            if not charted:
                person.records = []
            self.people.append(person)
        self._overall_p.append(part.table.overall_p)
        self._open.append(part.open)
        self.everyone += len(part.subjects)
        self.subjects += int(np.count_nonzero(part.recent))
        self.closed += int(np.sum(~part.reviewed.findings.open))
        self.open += int(part.open.sum())
        self.flagged += int(np.count_nonzero(part.recent_flags))
        self.flagged_by_chance += float(part.chance_of_flag.sum())

    def q_values(self) -> np.ndarray:
        """By `Person.position`."""
        return q_values(np.concatenate(self._overall_p))

    def discoveries(self) -> int:
        """How many subjects with an open finding stand out after allowing for everyone."""
        return int(np.sum((self.q_values() < DISCOVERY) & np.concatenate(self._open)))
