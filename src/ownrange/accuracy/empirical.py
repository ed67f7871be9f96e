"""The empirical ROC curve of one marker."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ownrange.accuracy import inputs, thresholds
from ownrange.accuracy.curve import Curve
from ownrange.accuracy.predictive import PredictiveValues, predictive_values
from ownrange.accuracy.study import Study
from ownrange.accuracy.summaries import Summary
from ownrange.accuracy.thresholds import Threshold
from ownrange.accuracy.vertices import SLACK, Ranking, Vertices
from ownrange.arguments import probability
from ownrange.kernels import blocks
from ownrange.kernels import roc as kernels
from ownrange.resampling.draws import Draws

_BLOCK_COUNTS = 1 << 22


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Roc(Curve):
    """A marker's curve. It is positive at or above a threshold (`lower`: at or below)."""

    ranking: Ranking
    direction: str

    @classmethod
    def of(cls, marker: np.ndarray, study: Study, direction: str) -> "Roc":
        sign = inputs.sign(direction)
        ranking = Ranking.of(sign * marker)
        vertices = ranking.vertices(study.case, study.control)
        # DeLong's placements: the share of the other class that each row is ranked right against.
        case_placement = 1 - ranking.midpoints(vertices.fpf)
        control_placement = ranking.midpoints(vertices.tpf)
        error = np.where(study.case, case_placement, control_placement) - vertices.area()
        return cls(
            title="ROC curve",
            vertices=vertices,
            study=study,
            refit=partial(_reweighted, ranking, study),
            thresholds=sign * np.append(np.inf, ranking.values),
            influence=error / np.where(study.case, study.n_cases, study.n_controls),
            ranking=ranking,
            direction=direction,
        )

    def replicates(
        self, summary: Summary, n_resamples: int, seed: int, stream: int = 0
    ) -> np.ndarray:
        draws = self.study.draws(n_resamples, seed, stream)
        return ranked_replicates([self], [self.study.unit], summary, draws)[0]

    def threshold_at_fpf(
        self, fpf: float, *, n_resamples: int = 2000, confidence: float = 0.95, seed: int = 0
    ) -> Threshold:
        """The most lenient observed threshold whose FPF is at most `fpf`."""
        rule = thresholds.FixedFpf(inputs.fraction(fpf, "fpf"))
        return thresholds.choose(self, rule, n_resamples, confidence, seed)

    def threshold_at_tpf(
        self, tpf: float, *, n_resamples: int = 2000, confidence: float = 0.95, seed: int = 0
    ) -> Threshold:
        """The strictest threshold whose TPF is at least `tpf`."""
        rule = thresholds.FixedTpf(inputs.fraction(tpf, "tpf"))
        return thresholds.choose(self, rule, n_resamples, confidence, seed)

    def threshold_at_cost(
        self,
        *,
        prevalence: float,
        false_negative_cost: float = 1.0,
        false_positive_cost: float = 1.0,
        n_resamples: int = 2000,
        confidence: float = 0.95,
        seed: int = 0,
    ) -> Threshold:
        """The threshold of least expected cost in a population with this `prevalence`."""
        rho = probability(prevalence, "prevalence")
        rule = thresholds.LeastCost(
            "least expected cost",
            rho * inputs.above_zero(false_negative_cost, "false_negative_cost"),
            (1 - rho) * inputs.above_zero(false_positive_cost, "false_positive_cost"),
        )
        return thresholds.choose(self, rule, n_resamples, confidence, seed)

    def youden(
        self, *, n_resamples: int = 2000, confidence: float = 0.95, seed: int = 0
    ) -> Threshold:
        """The threshold with the largest TPF − FPF. `.thresholds` lists all that tie for it."""
        rule = thresholds.LeastCost("the largest TPF − FPF (Youden)", 1.0, 1.0)
        return thresholds.choose(self, rule, n_resamples, confidence, seed)

    def predictive_values(
        self,
        thresholds: Any = None,
        *,
        prevalence: float | None = None,
        cohort: bool = False,
        confidence: float = 0.95,
    ) -> PredictiveValues:
        """PPV and NPV at `thresholds`, by default the observed values (at most 200 of them).

        They need the population's `prevalence`, or `cohort=True` if it is the sample's.
        """
        return predictive_values(self, thresholds, prevalence, cohort, confidence)


def _reweighted(ranking: Ranking, study: Study, weights: np.ndarray) -> Vertices:
    return ranking.vertices(weights * study.case, weights * study.control)


def ranked_replicates(
    curves: Sequence[Roc], units: Sequence[np.ndarray], summary: Summary, draws: Draws
) -> np.ndarray:
    """The summary of each curve in the same resamples, on the kernels: (curves, resamples).

    `units` holds, for each curve, the unit of `draws` that each of its rows belongs to.
    """
    shape = (len(curves), blocks.bucket(max(map(len, units)), 256))
    walks = kernels.Walk(*(np.zeros(shape, kind) for kind in (np.int32, "f4", "f4", bool)))
    for i, (curve, unit) in enumerate(zip(curves, units, strict=True)):
        order, block, case = curve.ranking.order, curve.ranking.block, curve.study.case
        if len(curve.ranking.values) < len(order):
            order = order[np.argsort((2 * block + ~case)[order], kind="stable")]
        rows = slice(len(order))
        walks.unit[i, rows], walks.case[i, rows] = unit[order], case[order]
        walks.control[i, rows] = 1 - walks.case[i, rows]
        walks.last[i, rows] = np.diff(block[order], append=-1) != 0

    # float32 is faster, and exact while twice the number of pairs stays below 2²⁴.
    most_rows = draws.n_units * max(np.bincount(unit).max() for unit in units)
    exact = np.float32 if most_rows**2 / 2 < 2**24 else np.float64

    def work(counts: np.ndarray) -> np.ndarray:
        lanes = np.ascontiguousarray(counts.T)
        if summary.name == "auc":
            return blocks.run(kernels.auc, walks, lanes, block=1, dtype=exact)
        return blocks.run(
            kernels.summary,
            walks,
            (lanes, summary.at, SLACK),
            block=1,
            statistic=summary.name.removeprefix("standardised_"),
            interpolate=summary.interpolate,
        )

    lanes = min(max(_BLOCK_COUNTS // draws.width, 8), blocks.bucket(draws.n_resamples, 256), 2048)
    return summary.from_area(draws.map_counts(work, lanes))
