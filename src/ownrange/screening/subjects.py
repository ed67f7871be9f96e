"""A screening summed up for each subject."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from ownrange.cohort import segments
from ownrange.cohort.layout import Cohort
from ownrange.results import Result, text_table
from ownrange.screening.parts import Part


@dataclass(frozen=True, repr=False, eq=False)
class Subjects(Result):
    """One row per subject. A subject with no tested reading has NaN for p-values and limits."""

    subject: np.ndarray
    readings: np.ndarray  # that have a value
    tests: np.ndarray
    flags: np.ndarray
    masked: np.ndarray
    min_p: np.ndarray
    corrected_p: np.ndarray  # Šidák, for the subject's number of tests
    q_value: np.ndarray  # Benjamini–Hochberg, across subjects
    next_lower: np.ndarray
    next_upper: np.ndarray
    next_lower_unflagged: np.ndarray  # without the flagged and masked readings
    next_upper_unflagged: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence["Subjects"]) -> "Subjects":
        """Join the tables of partitions that share no subject."""
        columns = {f.name: np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)}
        return cls(**(columns | {"q_value": q_values(columns["corrected_p"])}))

    def to_dict(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def ranking(self) -> np.ndarray:
        """The rows in order of evidence, strongest first."""
        return np.lexsort((-self.flags - self.masked, self.corrected_p))

    def worklist(self, most: int = 10) -> str:
        """The flagged subjects as text, strongest evidence first."""
        order = self.ranking()
        order = order[self.flags[order] > 0]
        if not order.size:
            return "No subject is flagged."
        shown = ("subject", "tests", "flags", "masked", "min_p", "corrected_p", "q_value")
        return text_table({name: getattr(self, name)[order] for name in shown}, most)


def summarise(cohort: Cohort, columns: Mapping[str, np.ndarray], parts: Sequence[Part]) -> Subjects:
    readings = cohort.readings
    begin = np.flatnonzero(segments.starts(readings.subject))
    p = columns["p_value"][readings.row]
    counted = [~np.isnan(readings.value), ~np.isnan(p)]
    counted += [columns[name][readings.row] for name in ("flagged", "masked")]
    present, tests, flags, masked = (np.add.reduceat(c, begin, dtype=int) for c in counted)
    smallest = np.fmin.reduceat(p, begin)
    with np.errstate(divide="ignore"):
        corrected = -np.expm1(tests * np.log1p(-smallest))
    limits = np.full((4, len(begin)), np.nan)
    for part in parts:
        if len(part.kept_out):
            subject, found = part.next_limits()
            limits[:, subject] = found
    evidence = (smallest, corrected, q_values(corrected))
    return Subjects(cohort.labels, present, tests, flags, masked, *evidence, *limits)


def q_values(p: np.ndarray) -> np.ndarray:
    """Benjamini–Hochberg adjusted p-values. A NaN is not a test, and stays NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = p[order] * len(order) / np.arange(1, len(order) + 1)
    q = np.full(len(p), np.nan)
    q[order] = np.minimum.accumulate(adjusted[::-1])[::-1]
    return q
