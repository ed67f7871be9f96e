"""What each question's baseline tells the model, from one cumulative pass."""

from functools import cached_property

import numpy as np

from ownrange.cohort import segments
from ownrange.cohort.layout import Readings
from ownrange.kernels.parameters import Censored, Moments, Reading

BOUND_SLOTS = 4  # distinct bounds kept for each direction of censoring


class Baselines:
    """The first `n` baseline readings of each `subject`, on the family's scale."""

    def __init__(self, readings: Readings, subject: np.ndarray, n: np.ndarray, logs: bool) -> None:
        self.readings, self.subject, self.n = readings, subject, n
        self.value = np.log(readings.value) if logs else readings.value
        # Rounding to a step adds an error that is uniform over it.
        self.rounding = (readings.own_step / (readings.value if logs else 1)) ** 2 / 12
        lowest = subject.min(initial=np.iinfo(int).max)
        begin = np.searchsorted(readings.subject, np.arange(lowest, subject.max(initial=0) + 1))
        # An empty baseline points at -1, where `at_last` keeps a zero.
        self.last = np.where(n > 0, begin[subject - lowest] + n - 1, -1)

    def at_last(self, running: np.ndarray) -> np.ndarray:
        return np.append(running, 0)[self.last]

    def series(self, censoring: bool) -> Reading:
        """The baseline readings as a family's `update` takes them."""
        readings = self.readings
        gap = np.where(segments.starts(readings.subject), 0.0, np.diff(readings.time, prepend=0.0))
        return Reading(
            self.value, gap, self.rounding, readings.censored * 1.0 if censoring else None
        )

    def _count(self, chosen: np.ndarray) -> np.ndarray:
        return self.at_last(segments.count_before(chosen, self.readings.subject) + chosen)

    @cached_property
    def censored(self) -> np.ndarray:
        """Whether each baseline holds a censored reading."""
        marks = self.readings.censored != 0
        return self._count(marks) > 0 if marks.any() else np.zeros(len(self.n), bool)

    @cached_property
    def moments(self) -> Moments:
        """Of the readings that are not censored, with the variance at least that of rounding.

        Eight readings of 0.1 do not show a variance of zero when the step is 0.1.
        """
        subject, exact = self.readings.subject, self.readings.censored == 0
        origin = segments.at_start(self.value, segments.starts(subject))
        centred = (self.value - origin) * exact
        sums = segments.running(np.add, subject, centred, centred**2, self.rounding)
        n = self.n if exact.all() else self._count(exact)
        shift, square, rounding = (self.at_last(total) / np.maximum(n, 1) for total in sums)
        variance = np.maximum(square - shift**2, rounding * (1 - 1 / np.maximum(n, 1)))
        return Moments(n.astype(float), self.at_last(origin) + shift, variance)

    def bounds(self, rows: np.ndarray) -> Censored:
        """The censored readings of the baselines in `rows`.

        Past BOUND_SLOTS distinct bounds in one direction, the last slot keeps the weakest of the
        rest, which each of them implies.
        """
        readings, slots = self.readings, []
        for sign in (-1, 1):
            left = readings.censored == sign
            for slot in range(BOUND_SLOTS):
                first = left & (segments.count_before(left, readings.subject) == 0)
                (bound,) = segments.running(np.add, readings.subject, self.value * first)
                these = left & (self.value == bound)
                if slot == BOUND_SLOTS - 1:
                    these, bound = left, self._weakest(left, sign)
                slots.append((self.at_last(bound), np.full(len(self.n), sign), self._count(these)))
                left = left & ~these
        value, signs, count = np.array(slots, float).transpose(1, 2, 0)[:, rows]
        order = np.argsort(count == 0, axis=1, kind="stable")
        return Censored(
            *(np.take_along_axis(a, order, 1) for a in (value * (count > 0), signs, count))
        )

    def _weakest(self, chosen: np.ndarray, sign: int) -> np.ndarray:
        """The loosest chosen bound so far in each subject."""
        loosest = np.where(chosen, -sign * self.value, -np.inf)
        (running,) = segments.running(np.maximum, self.readings.subject, loosest)
        return -sign * np.where(np.isinf(running), 0.0, running)
