"""The result of a screening, and the counts that sum it up."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ownrange.cohort.layout import Cohort
from ownrange.results import Result
from ownrange.screening import scores
from ownrange.screening.parts import MISSING, STATUSES, Part
from ownrange.screening.prior_files import AnyPrior
from ownrange.screening.subjects import Subjects, summarise

COLUMNS = (
    "n_previous",
    "lower",
    "upper",
    "p_value",
    "score",
    "normal_score",
    "sequence_p",
    "flagged",
    "masked",
    "resolution",
    "status",
)


@dataclass(frozen=True)
class Tally:
    """Counts for a summary. Those of partitions that share no subject can be added."""

    alpha: float
    side: str
    subjects: int
    flags: int
    flagged_subjects: int
    masked: int
    statuses: Counter[str]
    steps: Counter[float]  # tested readings by rounding step

    @property
    def readings(self) -> int:
        return self.statuses.total()

    @property
    def tests(self) -> int:
        return sum(self.statuses[status] for status in STATUSES[:MISSING])

    @property
    def expected(self) -> float:
        """Flags that chance alone would give."""
        return self.alpha * self.tests

    def __add__(self, other: "Tally") -> "Tally":
        counts = list(vars(self))[2:]
        return Tally(self.alpha, self.side, *(vars(self)[k] + vars(other)[k] for k in counts))

    def summary(self) -> str:
        sides = "both sides" if self.side == "both" else f"{self.side} side"
        expected = f"{self.expected:,.1f}" if self.expected >= 1 else f"{self.expected:.2g}"
        lines = [
            f"Tested {self.tests:,} of {_counted(self.readings, 'reading')} of "
            f"{_counted(self.subjects, 'subject')} at α = {self.alpha:g}, {sides}.",
            f"Flags: {self.flags:,} found, {expected} expected by chance; "
            f"{_counted(self.flagged_subjects, 'subject')} flagged.",
        ]
        if self.masked:
            lines.append(f"Masked: {self.masked:,} more would be flagged but for earlier flags.")
        for title, statuses in (
            ("Tested, with a remark", STATUSES[1:MISSING]),
            ("Not tested", STATUSES[MISSING:]),
        ):
            counts = [f"{self.statuses[s]:,} {s}" for s in statuses if self.statuses[s]]
            if counts:
                lines.append(f"{title}: {', '.join(counts)}.")
        steps = [f"{step:g} ({count:,})" for step, count in self.steps.most_common(4) if step]
        if steps:
            lines.append(f"Rounding allowed for, by step (readings): {', '.join(steps)}.")
        return "\n".join(lines)


@dataclass(frozen=True, repr=False, eq=False)
class Screening(Result):
    """Arrays with the shape and order of the values screened. docs/screening.md defines them."""

    n_previous: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    p_value: np.ndarray
    score: np.ndarray
    normal_score: np.ndarray
    flagged: np.ndarray
    masked: np.ndarray
    resolution: np.ndarray
    status: np.ndarray
    prior: AnyPrior
    alpha: float
    side: str
    baseline: str
    method: str
    cohort: Cohort  # the input, sorted by subject and time
    _parts: tuple[Part, ...]
    _status_codes: np.ndarray

    @cached_property
    def sequence_p(self) -> np.ndarray:
        p = np.full(self.p_value.size, np.nan)
        for part in self._parts:
            baseline = part.readings.joining()
            if self.baseline == "unflagged":
                baseline &= ~part.kept_out
            score = scores.cautious_score(part.tails)
            p[part.readings.row] = scores.sequence_p(score, part.readings, baseline)
        return p.reshape(self.p_value.shape)

    def to_dict(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name).ravel() for name in COLUMNS}

    def by_subject(self) -> Subjects:
        """One row per subject, in sorted order of their labels."""
        return self._subjects

    @cached_property
    def _subjects(self) -> Subjects:
        return summarise(self.cohort, self.to_dict(), self._parts)

    def tally(self) -> Tally:
        readings, flagged = self.cohort.readings, self.flagged.ravel()
        statuses = np.bincount(self._status_codes, minlength=len(STATUSES)).tolist()
        steps, counts = np.unique(self.resolution[~np.isnan(self.p_value)], return_counts=True)
        return Tally(
            self.alpha,
            self.side,
            len(self.cohort.labels),
            int(flagged.sum()),
            len(np.unique(readings.subject[flagged[readings.row]])),
            int(self.masked.sum()),
            +Counter(dict(zip(STATUSES, statuses, strict=True))),
            Counter(dict(zip(steps.tolist(), counts.tolist(), strict=True))),
        )

    def summary(self) -> str:
        return self.tally().summary()


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
