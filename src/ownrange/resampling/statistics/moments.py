"""The mean and the other statistics that are functions of sums."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from itertools import product
from operator import itemgetter

import jax
import numpy as np

from ownrange.kernels import blocks
from ownrange.kernels import moments as kernels
from ownrange.kernels.moments import Common, Features
from ownrange.resampling import intervals
from ownrange.resampling.distribution import Distribution
from ownrange.resampling.draws import SMALL_SAMPLE, Draws, padded_width
from ownrange.resampling.samples import Batch
from ownrange.resampling.statistics.interface import Replicates, Statistic

# Samples in a block, by the most units they have. A call costs about as much as 100 small samples.
_BLOCKS = ((64, 512), (256, 64), (16_384, 8), (np.inf, 1))
_SMALL_BLOCK = 32
_TILES = 4  # small blocks in one call, where samples differ in size
_GROW = 8  # each sample already brings an accelerator thousands of resamples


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
        samples, common = self._features(batch, draws.width)
        block = next(block for widest, block in _BLOCKS if draws.width <= widest)
        estimate, jackknife = blocks.run(
            kernels.jackknife,
            (samples, batch.n_units),
            common,
            block=block,
            grow=_GROW,
            formula=self.formula,
        )
        studentize = method == "studentized"
        if batch.n_units[0] < batch.n_units[-1]:
            values, *errors = self._by_size(samples, common, batch, draws, studentize)
        elif studentize:
            values, *errors = self._studentized(samples, common, draws, block)
        else:
            values = self._replicates(samples, common, draws, block)
        if studentize:
            scale = self.scale if len(samples.arms) == 1 else "linear"
            pivots = intervals.Pivots(errors[1][:, 0], errors[0], scale)
            return [Replicates(estimate, values, pivots=pivots)]
        acceleration = intervals.acceleration(jackknife[:, : draws.n_units], batch.sizes)
        return [Replicates(estimate, Distribution.taking(values), acceleration)]

    def shared_by(self, length: int) -> Hashable:
        return padded_width(length) if length <= SMALL_SAMPLE else length

    def _replicates(
        self, samples: Features, common: Common, draws: Draws, block: int
    ) -> np.ndarray:
        # Few samples would be mostly padding. A matrix product rounds alike in either block, which
        # the jackknife's sums do not.
        if 2 * len(samples.centre) <= block:
            block = min(block, _SMALL_BLOCK)
        return draws.map_counts(
            lambda counts: blocks.run(
                kernels.replicates,
                samples,
                (common, counts),
                kind="bulk",
                block=block,
                grow=_GROW,
                formula=self.formula,
            )
        )

    def _studentized(
        self, samples: Features, common: Common, draws: Draws, block: int
    ) -> list[np.ndarray]:
        """The replicates, the standard error of each, and that of the estimate."""
        strata = blocks.place(_strata(draws.sizes, draws.width))
        block = min(block, _SMALL_BLOCK) if len(draws.sizes) <= kernels.FEW_STRATA else 1

        def with_errors(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            shared = common, counts, *strata
            return blocks.run(
                kernels.studentized,
                samples,
                shared,
                kind="bulk",
                block=block,
                grow=_GROW,
                formula=self.formula,
            )

        each_once = (np.arange(draws.width) < draws.n_units).astype(np.uint8)
        return [*draws.map_counts(with_errors), with_errors(each_once[None])[1]]

    def _by_size(
        self, samples: Features, common: Common, batch: Batch, draws: Draws, studentize: bool
    ) -> list[np.ndarray]:
        """The same for samples of several sizes, each of which has resamples of its own."""
        total = len(batch.members)
        starts = np.concatenate(
            [np.arange(r.start, r.stop, _SMALL_BLOCK) for r in batch.by_length()]
        )
        stops = np.append(starts[1:], total)
        rows = np.minimum(starts[:, None] + np.arange(_SMALL_BLOCK), stops[:, None] - 1)
        tiles = jax.tree.map(itemgetter(rows), samples), batch.n_units[starts]
        widths = [draws.n_resamples] * 2 + [1] if studentize else [draws.n_resamples]
        results = [np.empty((total, width)) for width in widths]
        # Each call's result is copied while it is in the cache, and the next reuses its memory.
        for first, start in product(
            range(0, len(starts), _TILES), range(0, draws.n_resamples, draws.block)
        ):
            chosen = slice(first, first + _TILES)
            found = blocks.run(
                kernels.by_size,
                jax.tree.map(itemgetter(chosen), tiles),
                (common, draws.key, np.arange(start, start + draws.block)),
                kind="bulk",
                block=_TILES,
                grow=1,
                formula=self.formula,
                studentize=studentize,
            )
            for result, part in zip(results, found, strict=True):
                for tile, top, bottom in zip(part, starts[chosen], stops[chosen], strict=True):
                    target = result[top:bottom, start : start + draws.block]
                    target[:] = tile[: bottom - top, : target.shape[1]]
        return results

    @np.errstate(all="ignore")
    def _features(self, batch: Batch, width: int) -> tuple[Features, Common]:
        centres = np.stack([_middle(column, batch.lengths) for column in batch.columns])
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
        return Features._make((arms, centres.T)), Common._make((tallies, np.array(self.limits)))


def _middle(values: np.ndarray, lengths: np.ndarray | None) -> np.ndarray:
    """A centre that no outlier can move."""
    if lengths is None:
        return np.sort(values)[:, values.shape[1] // 2]
    return values[np.arange(len(values)), lengths // 2]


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
