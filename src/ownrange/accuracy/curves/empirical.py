"""The empirical ROC curve of one marker."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ownrange.accuracy import inputs
from ownrange.accuracy.curves import thresholds
from ownrange.accuracy.curves.curve import Curve
from ownrange.accuracy.curves.predictive import PredictiveValues, predictive_values
from ownrange.accuracy.curves.summaries import Summary
from ownrange.accuracy.curves.thresholds import Threshold
from ownrange.accuracy.curves.vertices import SLACK, Ranking, Vertices
from ownrange.accuracy.study import Study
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
        error = np.where(study.case, case_placement, control_placement) - vertices.auc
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
        return thresholds.choose(self, self.ranking.block, rule, n_resamples, confidence, seed)

    def threshold_at_tpf(
        self, tpf: float, *, n_resamples: int = 2000, confidence: float = 0.95, seed: int = 0
    ) -> Threshold:
        """The strictest threshold whose TPF is at least `tpf`."""
        rule = thresholds.FixedTpf(inputs.fraction(tpf, "tpf"))
        return thresholds.choose(self, self.ranking.block, rule, n_resamples, confidence, seed)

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
        return thresholds.choose(self, self.ranking.block, rule, n_resamples, confidence, seed)

    def youden(
        self, *, n_resamples: int = 2000, confidence: float = 0.95, seed: int = 0
    ) -> Threshold:
        """The threshold with the largest TPF − FPF. `.thresholds` lists all that tie for it."""
        rule = thresholds.LeastCost("the largest TPF − FPF (Youden)", 1.0, 1.0)
        return thresholds.choose(self, self.ranking.block, rule, n_resamples, confidence, seed)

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
        sign = inputs.sign(self.direction)
        return predictive_values(
            self.ranking, self.study, sign, thresholds, prevalence, cohort, confidence
        )


def _reweighted(ranking: Ranking, study: Study, weights: np.ndarray) -> Vertices:
    return ranking.vertices(weights * study.case, weights * study.control)


def ranked_replicates(
    curves: Sequence[Roc], units: Sequence[np.ndarray], summary: Summary, draws: Draws
) -> np.ndarray:
    """The summary of each curve in the same resamples, on the kernels: (curves, resamples).

    `units` holds, for each curve, the unit of `draws` that each of its rows belongs to.
    """
    # Markers with no gaps share a study, and so their class sizes in every resample.
    owners = {curve.study: unit for curve, unit in zip(curves, units, strict=True)}
    most_rows = draws.n_units * max(np.bincount(unit).max() for unit in owners.values())
    whole = np.int16 if 2 * most_rows < 2**15 else np.int32
    length = blocks.bucket(max(map(len, units)), 256)
    shape, ties = (len(curves), length), False
    walks = kernels.Walk[np.ndarray](
        *(np.zeros(shape, kind) for kind in (np.int32, whole, whole, bool))
    )
    for i, (curve, unit) in enumerate(zip(curves, units, strict=True)):
        order, block, case = curve.ranking.order, curve.ranking.block, curve.study.case
        rows = slice(len(order))
        walks.first[i, rows] = True
        if len(curve.ranking.values) < len(order):
            ties = True
            order = order[np.argsort((2 * block + ~case)[order], kind="stable")]
            walks.first[i, rows] = np.diff(block[order], prepend=-1) != 0
        walks.unit[i, rows], walks.case[i, rows] = unit[order], case[order]
        walks.control[i, rows] = 1 - walks.case[i, rows]

    at_once = 1 if len(curves) == 1 else 4

    def work(counts: np.ndarray) -> np.ndarray:
        lanes = np.ascontiguousarray(counts.T)
        sizes = {study: _class_sizes(study, unit, lanes) for study, unit in owners.items()}
        totals = np.array([sizes[curve.study] for curve in curves])
        if summary.name == "auc":
            pairs = blocks.run(
                kernels.concordance, walks, lanes, kind="bulk", block=at_once, ties=ties
            )
            return pairs / (2 * totals[:, 0] * totals[:, 1])
        found = blocks.run(
            kernels.summary,
            (walks, totals),
            (lanes, summary.at, SLACK),
            kind="bulk",
            block=at_once,
            statistic=summary.name.removeprefix("standardised_"),
            interpolate=summary.interpolate,
        )
        return np.where(np.isnan(totals[:, 0] + totals[:, 1]), np.nan, found)

    lanes = min(
        max(_BLOCK_COUNTS // blocks.bucket(max(length, draws.width)), 8),
        blocks.bucket(draws.n_resamples, 256),
        2048,
    )
    return summary.from_area(draws.map_counts(work, lanes))


def _class_sizes(study: Study, unit: np.ndarray, lanes: np.ndarray) -> np.ndarray:
    """The numbers of cases and of controls in each resample, or NaN for none: (2, resamples)."""
    if not study.clustered and unit is study.unit:  # the strata fix them
        return np.repeat([[float(study.n_cases)], [study.n_controls]], lanes.shape[1], axis=1)
    sizes = [lanes[unit[rows]].sum(axis=0, dtype=np.int32) for rows in (study.case, study.control)]
    return np.where(np.equal(sizes, 0), np.nan, sizes)
