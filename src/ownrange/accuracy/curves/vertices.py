"""The geometry of an ROC curve, and the one sort of a marker that every resample reuses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

# Fractions that are equal on paper, such as 3/30 and 0.1, must compare as equal.
SLACK = 1e-12


@dataclass(frozen=True, eq=False)
class Vertices:
    """A curve from (0, 0) to (1, 1). A sloping segment is a block of tied cases and controls."""

    fpf: np.ndarray
    tpf: np.ndarray

    @property
    def attained(self) -> np.ndarray:
        """The TPF that a threshold reaches at each vertex, with no tie broken by chance."""
        return self.tpf

    @cached_property
    def auc(self) -> float:
        return _trapezoids(self.fpf, self.tpf)

    def area(self, up_to: float) -> float:
        """The area under the curve for FPF up to `up_to`. Ties count half."""
        if up_to == 1:
            return self.auc
        inside = np.searchsorted(self.fpf, up_to, "right")
        x = np.append(self.fpf[:inside], up_to)
        y = np.append(self.tpf[:inside], self.tpf_at(up_to, True))
        return _trapezoids(x, y)

    def last_within(self, fpf: Any) -> Any:
        """The last vertex whose FPF is at most `fpf`."""
        return np.searchsorted(self.fpf, fpf + SLACK, "right") - 1

    def first_reaching(self, tpf: Any) -> Any:
        """The first vertex whose TPF is at least `tpf`."""
        return np.searchsorted(self.attained, tpf - SLACK)

    def tpf_at(self, fpf: Any, interpolate: bool = False) -> Any:
        here = self.last_within(fpf)
        if not interpolate:
            return self.attained[here]
        return _along(self.fpf, self.tpf, fpf, here, np.minimum(here + 1, len(self.fpf) - 1))

    def fpf_at(self, tpf: Any, interpolate: bool = False) -> Any:
        if not interpolate:
            return self.fpf[self.first_reaching(tpf)]
        here = np.searchsorted(self.tpf, tpf - SLACK)
        return _along(self.tpf, self.fpf, tpf, here, np.maximum(here - 1, 0))


# Gives any function of the curve in each resample, as (values, resamples).
Resampled = Callable[[Callable[[Vertices], object]], np.ndarray]


def _trapezoids(x: np.ndarray, y: np.ndarray) -> float:
    widths, heights = x[1:] - x[:-1], (y[1:] + y[:-1]) / 2
    # Measured from the nearer edge, so that an area of nothing or of everything is exact.
    area = widths @ heights
    return float(area if 2 * area < x[-1] else x[-1] - widths @ (1 - heights))


def _along(x: np.ndarray, y: np.ndarray, at: Any, here: Any, there: Any) -> Any:
    run = x[there] - x[here]
    part = ((at - x[here]) / np.where(run == 0, 1, run)).clip(0, 1)
    return y[here] + part * (y[there] - y[here])


@dataclass(frozen=True, eq=False)
class Ranking:
    """Rows from the most diseased-looking value to the least, in blocks of equal values."""

    order: np.ndarray
    block: np.ndarray  # each row's block, in the rows' own order
    values: np.ndarray  # each block's value

    @classmethod
    def of(cls, marker: np.ndarray) -> "Ranking":
        order = np.argsort(-marker)
        ranked = marker[order]
        fresh = np.append(True, ranked[1:] != ranked[:-1])
        block = np.empty(len(marker), np.int32)
        block[order] = np.cumsum(fresh) - 1
        return cls(order.astype(np.int32), block, ranked[fresh])

    def share_at_or_above(self, weights: np.ndarray) -> np.ndarray:
        """0, then the share of the weight in each block or before it. NaN if there is none."""
        total = np.zeros(len(self.values) + 1)
        np.cumsum(np.bincount(self.block, weights, len(self.values)), out=total[1:])
        return total / (total[-1] or np.nan)

    def vertices(self, case_weights: np.ndarray, control_weights: np.ndarray) -> Vertices:
        return Vertices(
            self.share_at_or_above(control_weights), self.share_at_or_above(case_weights)
        )

    def midpoints(self, shares: np.ndarray) -> np.ndarray:
        """For each row, the share above it plus half the share tied with it."""
        return ((shares[:-1] + shares[1:]) / 2)[self.block]


def midranks(marker: np.ndarray) -> np.ndarray:
    """Each value's place in the sample, strictly between 0 and 1."""
    ranking = Ranking.of(marker)
    return 1 - ranking.midpoints(ranking.share_at_or_above(np.ones(len(marker))))
