"""A model's form, and the unconstrained parameters that an optimiser moves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from ownrange.kernels.population import Population
from ownrange.priors.prior import (
    DAYS_PER_YEAR,
    LARGEST_WITHIN_GSD,
    Component,
    Drift,
    Outliers,
    Prior,
)

# The ranges of the parameters that have two ends.
_SPREAD_SD = (0.02, float(np.log(LARGEST_WITHIN_GSD)))
_OUTLIER_RATE = (1e-4, 0.25)
_OUTLIER_SCALE = (1.5, 20.0)
_FAR_SHARE = (0.0, 0.3)
_NARROWEST = 0.02  # component, in population SDs
_PENALTY_SD = 3.0
_SPREAD_ALLOWANCE = 6.0
_FEWEST_MEMBERS = 6


@dataclass(frozen=True)
class Structure:
    """`origin` and `scale` are the readings' centre and SD on the scale of the set points.

    θ holds the components' log odds against the first, their means and their log SDs; then two
    numbers for the spread; then one for drift and four for outliers, where present.
    """

    family: str
    components: int
    drift: bool
    outliers: bool
    origin: float
    scale: float
    typical_gap: float
    subjects: int
    repeats: float  # readings after the first, per subject

    @property
    def size(self) -> int:
        return 3 * self.components + 1 + self.drift + 4 * self.outliers

    def describe(self) -> str:
        parts = [self.family, f"{self.components} component{'s' * (self.components > 1)}"]
        return ", ".join(parts + ["drift"] * self.drift + ["outliers"] * self.outliers)

    def population(self, theta: np.ndarray) -> Population:
        """θ may have leading axes. It may also be complex, which is how `jacobian` works."""
        k = self.components
        odds, mean, log_sd, rest = np.split(theta, [k - 1, 2 * k - 1, 3 * k - 1], axis=-1)
        zero = np.zeros_like(theta[..., 0])
        odds = np.concatenate([zero[..., None], odds], axis=-1)
        outliers: Any = (zero, zero + 1, zero, zero)
        if self.outliers:
            rate, scale, shift, far = np.moveaxis(rest[..., -4:], -1, 0)
            rate, scale = _within(rate - 2, _OUTLIER_RATE), _within(scale - 2, _OUTLIER_SCALE)
            outliers = rate, scale, shift, _within(far - 2, _FAR_SHARE)
        return Population(
            odds - np.log(np.exp(odds).sum(axis=-1, keepdims=True)),
            self.origin + self.scale * mean,
            self.scale * (_NARROWEST + np.exp(log_sd)),
            rest[..., 0] + np.log(self.scale) - 1,
            _within(rest[..., 1] - 1, _SPREAD_SD),
            np.exp(rest[..., 2] - 3) / self.typical_gap if self.drift else zero,
            *outliers,
        )

    def jacobian(self, theta: np.ndarray) -> Population:
        """Each field's derivative in each θ, on a leading axis, by complex steps."""
        stepped = self.population(theta + 1e-30j * np.eye(self.size))
        return Population(*(field.imag * 1e30 for field in stepped))

    def start(self, weight: Any, mean: Any, sd: Any, spread: float) -> np.ndarray:
        """θ for these components and this typical spread, with ordinary values for the rest."""
        log_sd = np.log(np.maximum(sd / self.scale - _NARROWEST, _NARROWEST))
        known = np.log(weight[1:] / weight[0]), (mean - self.origin) / self.scale, log_sd
        theta = np.concatenate([*known, [np.log(spread / self.scale) + 1]])
        return np.pad(theta, (0, self.size - len(theta)))

    def penalty(self) -> np.ndarray:
        """The precision of a weak pull of each θ toward zero, which is an ordinary value.

        It keeps the optimum finite when the data prefer a boundary, such as one σ for all. It
        weighs less than one subject.
        """
        return np.full(self.size, _PENALTY_SD**-2)

    def for_new_people(self, theta: np.ndarray) -> Population:
        """The population at θ, widened for the error of estimating it from so many subjects.

        Taken as known, an estimate from 20 people flags new ones at several times α. A component
        gets the width at which a normal matches Student's predictive t in the far tail. The
        variance of log σ gains a multiple of what one subject's estimate of it has, over their
        number; simulation set the multiple. Both corrections fall as one over the subjects.
        """
        p = self.population(theta)
        members = np.maximum(self.subjects * np.exp(p.log_weight), _FEWEST_MEMBERS)
        student = stdtrit(members - 1, 0.999) / ndtri(0.999)
        noise = p.spread_sd**2 + 1 / (2 * max(self.repeats, 0.25))
        spread_sd = np.sqrt(p.spread_sd**2 + _SPREAD_ALLOWANCE * noise / self.subjects)
        sd = p.sd * student * np.sqrt((members + 1) / (members - 1))
        return p._replace(sd=sd, spread_sd=np.minimum(spread_sd, _SPREAD_SD[1]))

    def prior(self, theta: np.ndarray, **labels: Any) -> Prior:
        """The prior for new people. The components stay in θ's order."""
        p = self.for_new_people(theta)
        centre, width = (p.mean, p.sd) if self.family == "normal" else np.exp([p.mean, p.sd])
        groups = np.column_stack([np.exp(p.log_weight), centre, width]).tolist()
        return Prior(
            self.family,
            tuple(Component(*group) for group in groups),
            float(np.exp(p.log_spread)),
            min(float(np.exp(p.spread_sd)), LARGEST_WITHIN_GSD),
            Drift(float(p.drift) * DAYS_PER_YEAR, self.typical_gap) if self.drift else None,
            Outliers(*map(float, p[-4:])) if self.outliers else None,
            **labels,
        )

    def ordered(self, theta: np.ndarray) -> np.ndarray:
        """The same prior, with its components in increasing order of their means."""
        k = self.components
        table = np.append(0.0, theta[: 3 * k - 1]).reshape(3, k)
        table = table[:, np.argsort(table[1])]
        table[0] -= table[0, 0]
        return np.append(table.ravel()[1:], theta[3 * k - 1 :])


def _within(x: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    return ends[0] + (ends[1] - ends[0]) / (1 + np.exp(-x))
