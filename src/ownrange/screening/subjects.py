"""A screening summed up for each subject."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ownrange.cohort import segments
from ownrange.cohort.layout import Cohort
from ownrange.evidence.overall import Strongest, Tested, sidak, strongest
from ownrange.results import Result, text_table
from ownrange.screening.parts import Part

_INDICES = ("reason_first", "reason_last")
_LIMITS = ("next_lower", "next_upper", "next_lower_unflagged", "next_upper_unflagged")


@dataclass(frozen=True, repr=False, eq=False)
class Subjects(Result):
    """One row per subject. A subject with no tested reading has NaN for p-values and limits."""

    subject: np.ndarray
    readings: np.ndarray  # that have a value
    tests: np.ndarray
    flags: np.ndarray
    masked: np.ndarray
    trends: np.ndarray  # readings after the first day with trend_p below alpha
    min_p: np.ndarray
    corrected_p: np.ndarray  # Šidák, for the subject's number of single readings
    overall_p: np.ndarray  # over single readings and trends
    q_value: np.ndarray  # Benjamini–Hochberg, of overall_p across subjects
    driver: np.ndarray  # the marker, or in a panel also the pattern, behind overall_p
    reason: np.ndarray  # the reading or stretch behind it, in words
    reason_first: np.ndarray  # its first and last reading, as indices into the flattened values;
    reason_last: np.ndarray  # -1 without a test
    reason_direction: np.ndarray  # +1 for high or rising, -1 for low or falling, else 0
    next_lower: np.ndarray
    next_upper: np.ndarray
    next_lower_unflagged: np.ndarray  # without the flagged and masked readings
    next_upper_unflagged: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence["Subjects"]) -> "Subjects":
        """Join the tables of partitions that share no subject."""
        columns = {f.name: np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)}
        return cls(**(columns | {"q_value": q_values(columns["overall_p"])}))

    def take(self, rows: Any) -> "Subjects":
        """Some of the rows, with the q-values that they have among all."""
        return Subjects(**{name: column[rows] for name, column in vars(self).items()})

    def to_dict(self) -> dict[str, np.ndarray]:
        """Every column but the indices, which mean nothing away from the values screened."""
        return {name: column for name, column in vars(self).items() if name not in _INDICES}

    def ranking(self) -> np.ndarray:
        """The rows in order of evidence, strongest first."""
        return np.lexsort((-self.trends, -self.flags - self.masked, self.overall_p))

    def listed(self) -> np.ndarray:
        """Whether each subject is on the worklist: they have a flag or a trend."""
        return np.asarray(self.flags + self.trends > 0)

    def worklist(self, most: int = 10) -> str:
        """The subjects with a flag or a trend as text, strongest evidence first."""
        order = self.ranking()
        order = order[self.listed()[order]]
        if not order.size:
            return "No subject is flagged."
        shown = ["subject", "tests", "flags", "masked", "trends", "overall_p", "q_value", "reason"]
        return text_table({name: getattr(self, name)[order] for name in shown}, most)


def summarise(
    cohort: Cohort,
    parts: Sequence[Part],
    tested: Sequence[Tested],
    flagged: np.ndarray,
    masked: np.ndarray,
    counted: np.ndarray,
) -> Subjects:
    """The table without next limits. The three masks are in the caller's order."""
    size, readings = len(cohort.labels), cohort.readings

    def count(subject: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return np.bincount(subject[chosen], minlength=size)

    table = blank_table(cohort.labels)
    table.readings[:] = count(readings.subject, counted[readings.row] & ~np.isnan(readings.value))
    for part, its in zip(parts, tested, strict=True):
        row, subject = part.readings.row, part.readings.subject
        if not row.size:
            continue
        counts = counted[row]
        table.tests[:] += count(subject, counts & ~np.isnan(its.p))
        table.flags[:] += count(subject, counts & flagged[row])
        table.masked[:] += count(subject, counts & masked[row])
        table.trends[:] += count(subject, counts & (its.trend_p() < part.options.alpha))
        begin = np.flatnonzero(segments.starts(subject))
        table.min_p[subject[begin]] = np.fmin.reduceat(np.where(counts, its.p, np.nan), begin)
        found = strongest(its, counts)
        record(table, found, row, reasons(found, subject, "reading"), part.prior.marker)
    corrected_p, q_value = sidak(table.min_p, table.tests), q_values(table.overall_p)
    return replace(table, corrected_p=corrected_p, q_value=q_value)


def blank_table(labels: np.ndarray) -> Subjects:
    """The rows of subjects who have no test."""
    blanks: dict[str, Any] = dict.fromkeys(("readings", "tests", "flags", "masked", "trends"), 0)
    blanks |= dict.fromkeys(("min_p", "corrected_p", "overall_p", "q_value", *_LIMITS), np.nan)
    blanks |= dict.fromkeys(("driver", "reason"), np.array("", object))
    blanks |= {"reason_first": -1, "reason_last": -1, "reason_direction": np.int8(0)}
    return Subjects(labels, **{name: np.full(len(labels), blank) for name, blank in blanks.items()})


def record(
    table: Subjects, found: Strongest, row: np.ndarray, reason: np.ndarray, driver: str
) -> None:
    """Enter the subjects' strongest evidence. `row` is each score's index in the caller's order."""
    who = found.subject
    table.overall_p[who], table.driver[who], table.reason[who] = found.overall_p, driver, reason
    table.reason_first[who], table.reason_last[who] = row[found.first], row[found.last]
    table.reason_direction[who] = found.direction


def reasons(found: Strongest, subject: np.ndarray, noun: str) -> np.ndarray:
    """Such as "high reading 4" or "rise over readings 7 to 10", counted in order of time."""
    before = np.searchsorted(subject, found.subject) - 1
    first, last, up = found.first - before, found.last - before, found.direction > 0

    def words(first: int, last: int, up: bool) -> str:
        level, move = ("high", "rise") if up else ("low", "fall")
        if first == last:
            return f"{level} {noun} {last}"
        return f"{level if first == 1 else move} over {noun}s {first} to {last}"

    # A million subjects share a few hundred reasons.
    key = (first * (last.max(initial=0) + 1) + last) * 2 + up
    _, example, kind = np.unique(key, return_index=True, return_inverse=True)
    return np.array([words(first[i], last[i], up[i]) for i in example], object)[kind]


def with_next_limits(table: Subjects, parts: Sequence[Part]) -> Subjects:
    limits = np.full((4, len(table.subject)), np.nan)
    for part in parts:
        if len(part.kept_out):
            subject, found = part.next_limits()
            limits[:, subject] = found
    return replace(table, **dict(zip(_LIMITS, limits, strict=True)))


def q_values(p: np.ndarray) -> np.ndarray:
    """Benjamini–Hochberg adjusted p-values. A NaN is not a test, and stays NaN.

    The i-th smallest of m gets the least p₍ⱼ₎ m / j over j ≥ i. SciPy has this too, in
    `scipy.stats`, which takes longer to load than a small file takes to screen.
    """
    tests = np.count_nonzero(~np.isnan(p))
    order = np.argsort(p)[:tests]  # NaN sorts last
    scaled = p[order] * (tests / np.arange(1, tests + 1))
    q = np.full(len(p), np.nan)
    q[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return q
