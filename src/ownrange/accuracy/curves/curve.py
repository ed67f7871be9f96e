"""The curve type: every kind of ROC curve has these summaries, intervals and band."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ownrange.accuracy import inputs
from ownrange.accuracy.curves.band import Band, curve_band
from ownrange.accuracy.curves.binormal import binormal_fit
from ownrange.accuracy.curves.summaries import Summary, logit_interval, safeguard, score_interval
from ownrange.accuracy.curves.vertices import SLACK, Vertices
from ownrange.accuracy.measures import Estimate, Measures, wald
from ownrange.accuracy.study import Study
from ownrange.arguments import choice, probability
from ownrange.resampling import intervals
from ownrange.resampling.distribution import Distribution
from ownrange.resampling.intervals import Bounds, Level
from ownrange.resampling.result import Interval
from ownrange.results import Result

_ERROR_RESAMPLES = 200  # a standard error from so many is itself within about 5%


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Curve(Result):
    """An ROC curve, and how to estimate it again from reweighted rows.

    `refit` repeats every step of the estimation, so intervals carry the error of any fitted model.
    `thresholds` has the marker's value at each vertex, where one value serves everybody.
    `influence` is each row's share of the AUC's error, where a formula gives it.
    """

    title: str
    vertices: Vertices
    study: Study
    refit: Callable[[np.ndarray], Vertices]
    thresholds: np.ndarray | None = None
    influence: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    @property
    def fpf(self) -> np.ndarray:
        return self.vertices.fpf

    @property
    def tpf(self) -> np.ndarray:
        return self.vertices.tpf

    @property
    def n_cases(self) -> int:
        return self.study.n_cases

    @property
    def n_controls(self) -> int:
        return self.study.n_controls

    @property
    def auc(self) -> float:
        """The probability that a case ranks above a control, with ties counted half."""
        return self.vertices.auc

    @cached_property
    def auc_se(self) -> float:
        """From the influence function (DeLong's, for a plain curve), or else by the bootstrap."""
        if self.influence is not None:
            return float(np.sqrt(self.study.variance(self.influence)))
        if min(self.study.subjects) < 2:
            return np.nan
        return float(np.nanstd(self.replicates(Summary("auc"), _ERROR_RESAMPLES, 0), ddof=1))

    def auc_interval(self, *, confidence: float = 0.95, method: str = "logit") -> Estimate:
        """The AUC's interval from its standard error.

        `logit` stays inside [0, 1], and becomes a score interval where the error is estimated as
        zero. `wald` is the plain AUC ± z·SE.
        """
        if choice(method, "method", ("logit", "wald")) == "wald":
            return wald(self.auc, self.auc_se, confidence)
        probability(confidence, "confidence")
        if np.isnan(self.auc_se):
            return Estimate(self.auc, 0.0, 1.0, np.nan)
        if self.auc_se < SLACK or not SLACK < self.auc < 1 - SLACK:
            ends = score_interval(self.auc, *self.study.subjects, confidence)
            return Estimate(self.auc, *ends, self.auc_se)
        return logit_interval(self.auc, self.auc_se, min(self.study.subjects), confidence)

    def tpf_at(self, fpf: Any, *, interpolate: bool = False) -> Any:
        """ROC(f): the largest TPF with an FPF of at most `fpf`, which may be a list."""
        return self.vertices.tpf_at(inputs.fractions(fpf, "fpf"), interpolate)

    def fpf_at(self, tpf: Any, *, interpolate: bool = False) -> Any:
        """The inverse: the smallest FPF with a TPF of at least `tpf`, which may be a list."""
        return self.vertices.fpf_at(inputs.fractions(tpf, "tpf"), interpolate)

    def partial_auc(self, fpf: float, *, standardised: bool = False) -> float:
        """The area up to `fpf`; standardised, it runs from 1/2 (useless) to 1 (perfect)."""
        name = "standardised_partial_auc" if standardised else "partial_auc"
        return Summary.of(name, inputs.fraction(fpf, "fpf"))(self.vertices)

    def bootstrap(
        self,
        statistic: str = "auc",
        at: float | None = None,
        *,
        interpolate: bool = False,
        method: str = "auto",
        n_resamples: int = 2000,
        confidence: float = 0.95,
        seed: int = 0,
    ) -> Interval:
        """An interval for `auc`, or for `partial_auc`, `standardised_partial_auc`, `tpf_at` or
        `fpf_at` at the fraction `at`. `auto` is BCa for the AUC where there is an influence
        function to take the acceleration from, and otherwise the percentile interval.
        """
        summary, level = Summary.of(statistic, at, interpolate), Level(confidence)
        method = chosen_method(method, summary, self)
        spread = Distribution.of(self.replicates(summary, n_resamples, seed)[None])
        found, texts = curve_bounds([self], summary, spread, method, level)
        return Interval.of(
            found,
            level,
            shape=(),
            n=self.study.n_units,
            status=texts,
            statistic=summary.label,
            method=method,
            n_resamples=n_resamples,
            distributions=[spread.row(0)],
        )

    def band(
        self,
        *,
        simultaneous: bool = True,
        n_resamples: int = 2000,
        confidence: float = 0.95,
        seed: int = 0,
    ) -> Band:
        """A band that holds the whole curve, or with `simultaneous=False` each point of it."""
        resampled = partial(self.resampled, n_resamples=n_resamples, seed=seed)
        return curve_band(self.vertices, self.study, resampled, simultaneous, confidence)

    def binormal(
        self, *, n_resamples: int = 500, confidence: float = 0.95, seed: int = 0
    ) -> Measures:
        """Fit ROC(f) = Φ(a + b·Φ⁻¹(f)) from ranks alone: `a`, `b` and the smooth `auc`."""
        resampled = partial(self.resampled, n_resamples=n_resamples, seed=seed)
        return binormal_fit(self.vertices, resampled, confidence)

    def replicates(
        self, summary: Summary, n_resamples: int, seed: int, stream: int = 0
    ) -> np.ndarray:
        """The summary in each resample. Curves of one study share their resamples."""
        return self.resampled(summary, n_resamples, seed, stream)[0]

    def resampled(
        self, statistic: Callable[[Vertices], Any], n_resamples: int, seed: int, stream: int = 0
    ) -> np.ndarray:
        """Any function of the curve in each resample: (values, resamples)."""

        def once(weights: np.ndarray) -> Any:
            vertices = self.refit(weights)
            return statistic(vertices) if np.isfinite(vertices.tpf[-1] + vertices.fpf[-1]) else None

        return self.study.replicate(once, n_resamples, seed, stream)

    def to_dict(self) -> dict[str, np.ndarray]:
        columns = {"fpf": self.fpf, "tpf": self.tpf}
        return columns if self.thresholds is None else {"threshold": self.thresholds, **columns}

    def summary(self) -> str:
        points = ", ".join(f"ROC({f}) = {self.tpf_at(f):.3f}" for f in (0.05, 0.1, 0.2))
        area = f"AUC {self.auc_interval()} at 95%, standard error {self.auc_se:.3g}"
        return "\n".join([f"{self.title}: {self.study.describe()}", points, area, *self.notes])


def chosen_method(method: str, summary: Summary, curve: Curve) -> str:
    accelerated = summary.name == "auc" and curve.influence is not None
    if choice(method, "method", ("auto", "percentile", "basic", "bca")) == "auto":
        return "bca" if accelerated else "percentile"
    return method


def curve_bounds(
    curves: Sequence[Curve], summary: Summary, spread: Distribution, method: str, level: Level
) -> tuple[Bounds, np.ndarray]:
    """Each curve's bounds and status, from its row of `spread`."""
    estimates = np.array([summary(curve.vertices) for curve in curves])
    acceleration = np.full(len(curves), np.nan)
    for i, curve in enumerate(curves):
        if method == "bca" and summary.name == "auc" and curve.influence is not None:
            shares = curve.study.by_unit(curve.influence)
            squares = shares * shares
            if squares.sum() > SLACK**2:
                acceleration[i] = squares @ shares / squares.sum() ** 1.5 / 6
    found = intervals.bounds(estimates, spread, method, level, acceleration=acceleration)
    return safeguard(summary, found, [curve.study for curve in curves], level.confidence)
