"""The mean and the other statistics that are functions of sums."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ownrange.kernels import blocks
from ownrange.kernels import moments as kernels
from ownrange.resampling import intervals
from ownrange.resampling.distribution import Distribution
from ownrange.resampling.draws import Draws
from ownrange.resampling.samples import Batch
from ownrange.resampling.statistics.interface import Replicates, Statistic

# Samples in a block, by the most units they have. A call costs about as much as 100 small samples.
_BLOCKS = ((64, 512), (256, 64), (16_384, 8), (np.inf, 1))
_SMALL_BLOCK = 64


def _first_order(x: np.ndarray, centre: np.ndarray) -> list[np.ndarray]:
    return [x[0] - centre[0]]


def _logarithms(x: np.ndarray, centre: np.ndarray) -> list[np.ndarray]:
    return [np.log(np.where(x[0] > 0, x[0] / centre[0], np.nan))]


def _second_order(x: np.ndarray, centre: np.ndarray) -> list[np.ndarray]:
    d = x[0] - centre[0]
    return [d, d * d]


def _cross_products(x: np.ndarray, centre: np.ndarray) -> list[np.ndarray]:
    dx, dy = x - centre
    return [dx, dy, dx * dx, dy * dy, dx * dy]


@dataclass(frozen=True)
class Moment(Statistic):
    """A statistic of `variables` columns. Given twice as many, it is their difference.

    `features` lists what `formula` needs the sums of, after the number of values. `scale` is where
    the statistic is studentized.
    """

    name: str
    formula: kernels.Formula
    features: Callable[[np.ndarray, np.ndarray], list[np.ndarray]]
    scale: str = "linear"
    best: str = "studentized"
    variables: int = 1
    limits: tuple[float, float] = (-np.inf, np.inf)
    over_mean: bool = False

    def replicate(self, batch: Batch, draws: Draws, method: str) -> list[Replicates]:
        if self.formula is kernels.mean and batch.paired:
            # The same number as the difference of the means, without its rounding error.
            change = batch.columns[0] - batch.columns[1]
            batch = replace(batch, columns=(change,), units=batch.units[:1], paired=False)
        width, block = _layout(draws)
        rows, tallies = self._features(batch, width)

        def run(kernel: Callable[..., Any], *shared: Any, block: int = block) -> Any:
            shared = (tallies, np.array(self.limits), *shared)
            return blocks.run(kernel, rows, shared, block=block, grow=8, formula=self.formula)

        estimate, jackknife = run(kernels.jackknife)
        if method != "studentized":
            # Few samples would be mostly padding. A matrix product rounds alike in either block,
            # which the jackknife's sums do not.
            samples = min(block, _SMALL_BLOCK) if 2 * len(batch.members) <= block else block
            values = draws.map_counts(
                lambda counts: run(kernels.replicates, counts[:, :width], block=samples)
            )
            acceleration = intervals.acceleration(jackknife[:, : draws.n_units], batch.sizes)
            return [Replicates(estimate, Distribution.taking(values), acceleration)]

        strata = blocks.place(_strata(batch.sizes, width))
        few = len(batch.sizes) <= kernels.FEW_STRATA

        def studentized(counts: np.ndarray) -> Any:
            samples = min(block, 32) if few else 1
            return run(kernels.studentized, counts[:, :width], *strata, block=samples)

        error = studentized(np.ones((1, width), np.uint8))[1][:, 0]
        values, errors = draws.map_counts(studentized)
        pivots = intervals.Pivots(error, errors, self.scale if len(tallies) == 1 else "linear")
        return [Replicates(estimate, values, pivots=pivots)]

    @np.errstate(all="ignore")
    def _features(self, batch: Batch, width: int) -> tuple[Any, list[np.ndarray]]:
        """The kernels' `rows` and `tallies`."""
        centres = np.stack([_middle(column) for column in batch.columns])
        arms, tallies = [], []
        for c in range(0, len(batch.columns), self.variables):
            arm = slice(c, c + self.variables)
            by_value = np.stack(self.features(np.stack(batch.columns[arm]), centres[arm, :, None]))
            unit, starts = np.unique(batch.units[c], return_index=True)
            by_unit = np.zeros((*by_value.shape[:2], width))
            by_unit[:, :, unit] = (
                np.add.reduceat(by_value, starts, axis=2) if batch.clustered else by_value
            )
            arms.append(list(by_unit))
            tallies.append(np.bincount(batch.units[c], minlength=width).astype(float))
        return (arms, centres.T), tallies


def _layout(draws: Draws) -> tuple[int, int]:
    """The padded number of units, with a step between 32 and 64, and the samples in a block."""
    width = 48 if 32 < draws.n_units <= 48 else draws.width
    return width, next(samples for widest, samples in _BLOCKS if width <= widest)


def _middle(values: np.ndarray) -> np.ndarray:
    """A centre that no outlier can move."""
    return np.sort(values)[:, values.shape[1] // 2]


def _strata(sizes: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's stratum and each stratum's size, padded."""
    few = len(sizes) <= kernels.FEW_STRATA
    size = np.zeros(blocks.bucket(len(sizes), 1) if few else width)
    size[: len(sizes)] = sizes
    stratum = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return np.pad(stratum, (0, width - len(stratum))), size


MOMENTS = {
    moment.name: moment
    for moment in (
        Moment("mean", kernels.mean, _first_order),
        Moment("geometric_mean", kernels.geometric_mean, _logarithms, "log"),
        Moment("sd", kernels.sd, _second_order, "log"),
        Moment("variance", kernels.variance, _second_order, "log"),
        Moment("cv", kernels.cv, _second_order, "log", over_mean=True),
        Moment("cp", kernels.cp, _second_order, "log"),
        Moment("cpk", kernels.cpk, _second_order),
        Moment("correlation", kernels.correlation, _cross_products, "fisher", "bca", variables=2),
    )
}
