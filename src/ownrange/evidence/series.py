"""Normal scores in order of subject and time, and which of them later ones build on."""

from typing import NamedTuple

import numpy as np

from ownrange.cohort import segments


class Series(NamedTuple):
    """The scores of one marker, or of one pattern over several."""

    subject: np.ndarray
    score: np.ndarray  # NaN where there is none
    joins: np.ndarray  # whether it enters later evidence: at most one score a day
    earlier: np.ndarray  # how many of the subject's joining scores lie on earlier days

    @classmethod
    def of(
        cls, subject: np.ndarray, day_starts: np.ndarray, score: np.ndarray, joins: np.ndarray
    ) -> "Series":
        joins = joins & ~np.isnan(score)
        earlier = segments.count_before(joins, subject)
        if not day_starts.all():
            earlier = segments.at_start(earlier, day_starts)
        return cls(subject, score, joins, earlier)

    def take(self, subjects: slice) -> "Series":
        """The rows of whole subjects."""
        return Series(*(column[subjects] for column in self))

    def history_ends(self) -> np.ndarray:
        """For each score, the index among the joining ones just past its earlier days' last."""
        before = np.cumsum(self.joins) - self.joins
        return np.asarray(segments.at_start(before, segments.starts(self.subject)) + self.earlier)
