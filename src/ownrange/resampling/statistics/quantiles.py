"""The median and other quantiles, interpolated between order statistics as NumPy and R do."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from ownrange.kernels import blocks, ranks
from ownrange.resampling import intervals
from ownrange.resampling.distribution import Distribution
from ownrange.resampling.draws import SMALL_SAMPLE, Draws
from ownrange.resampling.samples import Batch
from ownrange.resampling.statistics import order_statistics
from ownrange.resampling.statistics.interface import Replicates, Statistic

_Z = 1.96  # McKean and Schrader's standard error comes from a 95% interval
# Rows of whole vectors are summed alike however many more vectors of zeros pad them.
_VECTOR = 64


@dataclass(frozen=True)
class Quantiles(Statistic):
    """Quantiles of one column, or their differences between two."""

    name: str
    probabilities: tuple[float, ...]
    outputs: tuple[str, ...] = ()
    exact: bool = True

    def replicate(self, batch: Batch, draws: Draws, method: str) -> list[Replicates]:
        return [self._one(p, batch, draws, method) for p in self.probabilities]

    def shared_by(self, length: int) -> Hashable:
        """An exact distribution has ten times the points where it lies between two ranks."""
        if not self.exact:
            return length
        between = any(p * (length - 1) % 1 for p in self.probabilities)
        return between, blocks.bucket(length, 32 if between else SMALL_SAMPLE)

    def sizes_needed(self, batch: Batch, level: intervals.Level) -> np.ndarray:
        """No resample reaches past the sample, which lies wholly below quantile p with chance pⁿ.

        A bound is unsupported where that alone is more than the whole interval may miss.
        """
        p = np.array(self.probabilities)[:, None]
        needed = np.ceil(np.log1p(-level.confidence) / np.log(np.hstack([1 - p, p])) - 1e-9)
        needed = needed.astype(int)[..., None]
        have = batch.units_by_column
        if len(have) == 1:
            return np.where(needed > batch.n_units, needed, 0)
        # The upper bound of a difference rests on the second's lower bound.
        first, second = (np.where(needed > n, needed, 0) for n in have)
        return np.maximum(first, second[:, ::-1])

    def _one(self, p: float, batch: Batch, draws: Draws, method: str) -> Replicates:
        if self.exact:
            return _exact(p, batch)
        columns = [_Sorted.of(*pair) for pair in zip(batch.columns, batch.units, strict=True)]
        estimate = _difference([column.quantile(p) for column in columns])
        if method == "studentized":
            return _studentized(estimate, p, columns, draws)
        values = _difference([column.resampled([p], draws)[:, 0] for column in columns])
        jackknife = _difference([column.jackknife(p, draws.n_units) for column in columns])
        return Replicates(estimate, values, intervals.acceleration(jackknife, batch.sizes))


@dataclass(frozen=True, eq=False)
class _Sorted:
    """Sorted values, (samples, n), and their units: a row for each sample, or one for all."""

    values: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, units: np.ndarray) -> "_Sorted":
        if np.all(values[:, 1:] >= values[:, :-1]):
            return cls(values, units[None])
        order = np.argsort(values, axis=1, kind="stable")
        return cls(np.take_along_axis(values, order, axis=1), units[order])

    @property
    def n(self) -> int:
        return self.values.shape[1]

    def quantile(self, p: float) -> np.ndarray:
        k, share = _position(p, self.n)
        return _between(self.values, np.array([[k]]), np.array([[k + 1]]), share)[:, 0]

    def resampled(self, probabilities: list[float], draws: Draws) -> np.ndarray:
        """(samples, probabilities, resamples)."""
        width = blocks.bucket(self.n, 16)
        units = np.pad(self.units, [(0, 0), (0, width - self.n)], constant_values=-1)

        def quantiles(counts: np.ndarray) -> np.ndarray:
            shared = (counts, np.array(probabilities))
            found = blocks.run(ranks.quantile_ranks, units, shared, kind="bulk", block=1, grow=4)
            values = _between(self.values, *(part.reshape(len(units), -1) for part in found))
            return values.reshape(len(values), len(probabilities), -1)

        # Large clusters make many more values than units, so the block follows the values.
        return draws.map_counts(
            quantiles, max(draws.block * draws.width // max(width, draws.width), 1)
        )

    def jackknife(self, p: float, n_units: int) -> np.ndarray:
        """The quantile without each unit in turn, in linear time: (samples, units)."""
        found = [_without_each(unit, p, n_units) for unit in self.units]
        return _between(self.values, *map(np.stack, zip(*found, strict=True)))


def _exact(p: float, batch: Batch) -> Replicates:
    """Quantile p of plain samples, which needs no resamples."""
    (values,), n = batch.columns, batch.n_units[:, None]
    k, share = _position(p, n)
    estimate = _between(values, k, k + 1, share)[:, 0]

    runs = batch.by_length()
    tables = [_exact_ranks(*(a.item(rows.start) for a in (n, k, share))) for rows in runs]
    most_points = max(len(probability) for *_, probability in tables)
    shape = len(values), -(-most_points // _VECTOR) * _VECTOR
    points, probabilities = np.empty(shape), np.zeros(shape)
    for rows, (i, j, probability) in zip(runs, tables, strict=True):
        found = _between(values[rows], i[None], j[None], share[rows.start])
        if share[rows.start]:
            probability = probability[np.argsort(found)]
            found.sort()
        points[rows, : len(i)], points[rows, len(i) :] = found, found[:, -1:]
        probabilities[rows, : len(i)] = probability

    # Leaving out a value moves each rank from its own upwards by one.
    left_out, (k, share) = np.arange(values.shape[1]), _position(p, n - 1)
    below, above = k + (left_out <= k), k + 1 + (left_out <= k + 1)
    jackknife = _between(values, below, above, np.where(left_out < n, share, np.nan))
    return Replicates(
        estimate, Distribution(points, probabilities), intervals.acceleration(jackknife)
    )


def _exact_ranks(n: int, k: int, share: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of ranks between which a resample's quantile can lie, and their probabilities."""
    if share:
        return order_statistics.neighbours(n, k)
    rank, probability = order_statistics.single(n, k)
    return rank, rank, probability


def _between(
    values: np.ndarray, below: np.ndarray, above: np.ndarray, share: np.ndarray
) -> np.ndarray:
    """Interpolate sorted values between ranks: a row of them for each sample, or one for all."""

    def at(rank: np.ndarray) -> np.ndarray:
        if len(rank) == 1:
            return values.take(rank[0], axis=1, mode="clip")
        return np.take_along_axis(values, np.clip(rank, 0, values.shape[1] - 1), axis=1)

    start = at(below)
    return start + share * (at(above) - start)


def _position(p: float, n: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rank below quantile p of n values, and the share of the way to the next."""
    position = np.asarray(p * (n - 1))
    nearest = np.round(position)
    position = np.where(np.abs(position - nearest) < 1e-9, nearest, position)
    return np.floor(position).astype(int), position % 1


def _without_each(unit: np.ndarray, p: float, n_units: int) -> tuple[np.ndarray, ...]:
    """Where quantile p lies in the whole sample, when each unit is left out in turn."""
    size = np.bincount(unit, minlength=n_units)
    k, share = _position(p, len(unit) - size)
    rank = np.argsort(unit, kind="stable")
    owner = unit[rank]
    others_below = rank - (np.arange(len(unit)) - (np.cumsum(size) - size)[owner])
    # Rank r among the rest moves up by one for each value left out below it.
    below, above = (
        r + np.bincount(owner[others_below <= r[owner]], minlength=n_units) for r in (k, k + 1)
    )
    return below, above, np.where(size < len(unit), share, np.nan)


def _studentized(
    estimate: np.ndarray, p: float, columns: list[_Sorted], draws: Draws
) -> Replicates:
    """McKean and Schrader's standard error: the order-statistic interval's width over 2z."""
    values, error, errors = [], [], []
    for column in columns:
        reach = _Z * np.sqrt(p * (1 - p) / column.n)
        low, high = max(p - reach, 0.0), min(p + reach, 1.0)
        scale = reach / (_Z * (high - low))
        resampled = column.resampled([p, low, high], draws)
        values.append(resampled[:, 0])
        error.append(scale * (column.quantile(high) - column.quantile(low)))
        errors.append(scale * (resampled[:, 2] - resampled[:, 1]))
    pivots = intervals.Pivots(np.linalg.norm(error, axis=0), np.linalg.norm(errors, axis=0))
    return Replicates(estimate, _difference(values), pivots=pivots)


def _difference(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else parts[0] - parts[1]
