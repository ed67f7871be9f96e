"""Bootstrap distributions, one to a row: drawn at random, or known exactly."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Distribution:
    """Sorted `values`, (rows, points), with undefined ones (NaN) last.

    `probabilities` has the same shape for an exact distribution, and is None for random
    resamples, which are equally likely. A short exact row is padded with its largest value, at a
    probability of 0.
    """

    values: np.ndarray
    probabilities: np.ndarray | None = None

    @classmethod
    def of(cls, replicates: "np.ndarray | Distribution") -> "Distribution":
        return replicates if isinstance(replicates, Distribution) else cls(np.sort(replicates))

    @classmethod
    def taking(cls, replicates: np.ndarray) -> "Distribution":
        """Sort in place: fresh memory for a copy costs nearly as much as the sort."""
        replicates.sort()
        return cls(replicates)

    @cached_property
    def defined(self) -> np.ndarray:
        """The number of points in each row that are not NaN."""
        number = np.full(len(self.values), self.values.shape[1])
        gaps = np.isnan(self.values[:, -1])
        number[gaps] = np.sum(~np.isnan(self.values[gaps]), axis=1)
        return number

    @cached_property
    def _cumulative(self) -> np.ndarray:
        assert self.probabilities is not None
        return np.cumsum(self.probabilities, axis=1)

    def span(self) -> np.ndarray:
        """The largest value less the smallest."""
        return _pick(self.values, self.defined - 1) - self.values[:, 0]

    def share_below(self, limit: np.ndarray) -> np.ndarray:
        """The probability of a value strictly below each row's `limit`."""
        number = _search(self.values, limit)
        if self.probabilities is None:
            return number / self.defined
        return np.where(number > 0, _pick(self._cumulative, number - 1), 0.0)

    def quantile(self, level: np.ndarray | float) -> np.ndarray:
        """Each row's quantile. Of B random resamples it is number B × level + ½, interpolated."""
        if self.probabilities is not None:
            return _pick(self.values, _search(self._cumulative, level))
        last = np.maximum(self.defined - 1, 0)
        position = np.clip(np.nan_to_num(level) * self.defined - 0.5, 0, last)
        below = _pick(self.values, np.floor(position).astype(np.intp))
        above = _pick(self.values, np.ceil(position).astype(np.intp))
        between = below + position % 1 * (above - below)
        return np.where(np.isinf(below), below, np.where(np.isinf(above), above, between))

    def deviation(self) -> np.ndarray:
        """The standard deviation of the finite values: the bootstrap standard error."""
        values = self.values
        if self.probabilities is not None:
            offsets = values - self.quantile(0.5)[:, None]
            weighted = self.probabilities * offsets
            # A median is within one standard deviation of the mean, so little cancels.
            mean = np.vecdot(self.probabilities, offsets)
            return np.sqrt(np.maximum(np.vecdot(weighted, offsets) - mean**2, 0))
        squares = np.vecdot(values, values)
        centred = squares - np.einsum("ij->i", values) ** 2 / values.shape[1]
        variance = centred / (values.shape[1] - 1)
        # One pass is quick, but loses digits under a large offset and cannot skip a value.
        for row in np.flatnonzero(~(centred > 1e-5 * squares)):
            finite = values[row, np.isfinite(values[row])]
            variance[row] = np.var(finite, ddof=1) if len(finite) > 1 else np.nan
        return np.sqrt(variance)

    def row(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """One row's values and their probabilities, as copies."""
        values = self.values[index, : self.defined[index]].copy()
        if self.probabilities is None:
            return values, np.full(len(values), 1 / max(len(values), 1))
        possible = self.probabilities[index] > 0
        return values[possible], self.probabilities[index, possible]


def _pick(array: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return array[np.arange(len(array)), np.minimum(columns, array.shape[1] - 1)]


def _search(ordered: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    """How many entries of each sorted row lie below its limit, by bisecting all rows at once."""
    rows, left = np.arange(len(ordered)), ordered.shape[1]
    start = np.zeros_like(rows)
    while left > 1:
        start += (ordered[rows, start + left // 2] < limit) * (left // 2)
        left -= left // 2
    return start + (ordered[rows, start] < limit)
