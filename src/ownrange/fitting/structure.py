"""A model's form, and the unconstrained parameters θ that an optimiser moves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from scipy.special import ndtri, stdtrit

from ownrange.cohort.times import DAYS_PER_YEAR
from ownrange.fitting.design import Design
from ownrange.fitting.explanations import Sizes
from ownrange.kernels.parameters import Fading, Outliers, Parameters
from ownrange.models.families import FAMILIES
from ownrange.priors.prior import LARGEST_WITHIN_GSD, Component, Drift, Prior

T = TypeVar("T")

TERMS = ("drift", "fading", "outliers", "abnormal")

# The ranges of the parameters that have two ends.
_SPREAD_SD = (0.02, float(np.log(LARGEST_WITHIN_GSD)))
_FADING_DAYS = (0.5, 120.0)  # anything slower is drift
_OUTLIER_RATE = (1e-4, 0.25)
_OUTLIER_SCALE = (1.5, 6.0)  # wider ones would become a model of the slips
_FAR_SHARE = (0.0, 0.3)
# Outliers that could lean further, in their own SDs, would become a model of the doping.
_LEAN = (-0.35, 0.35)
_ABNORMAL_SHARE = (0.0, 0.3)  # of series
_ABNORMAL_WIDTH = (0.02, 0.4)  # over its mean, so that abnormal events stay clear of zero
_TRIAL_SIZES = np.arange(-1.5, 3.1, 0.5)  # in θ: from 1.1 to 13 times the least event

_NARROWEST = 0.02  # component, in population SDs
_PENALTY_SD = 3.0
_SPREAD_ALLOWANCE = 6.0  # set by simulation, so that cohorts of 20 hold α for new people
_FAR_ALLOWANCE = 5.0  # only one far outlier in 25 stands out, and a count errs by its square root
_FEWEST_MEMBERS = 6  # of a component, in widening it: Student's t explodes below that


class Form(NamedTuple):
    family: str
    components: int = 1
    drift: bool = False
    fading: bool = False
    outliers: bool = False
    abnormal: bool = False

    def describe(self) -> str:
        parts = [self.family, f"{self.components} component{'s' * (self.components > 1)}"]
        return ", ".join(parts + [term for term in TERMS if getattr(self, term)])


class Events(NamedTuple):
    """How many series are abnormal, and by how much, on the scale of the set points."""

    kinds: np.ndarray  # [3] shares of series with a spike, with several, and with a lasting move
    sides: np.ndarray  # [3] shares of events that are rises, falls, and wild: of any huge size
    mean: np.ndarray  # [2]
    sd: np.ndarray  # [2]


@dataclass(frozen=True)
class Structure:
    """A form, scaled to a cohort so that zero is an ordinary value for every θ."""

    form: Form
    sizes: Sizes
    design: Design
    typical_gap: float
    subjects: int
    repeats: float  # readings after the first, per subject

    @cached_property
    def blocks(self) -> dict[str, slice]:
        """Where each group of numbers lies in θ."""
        k, form = self.form.components, self.form
        widths = {"odds": k - 1, "mean": k, "log_sd": k, "spread": 2, "effects": self.design.size}
        widths |= {
            term: w * getattr(form, term) for term, w in zip(TERMS, (1, 2, 4, 9), strict=True)
        }
        ends = np.cumsum(list(widths.values())).tolist()
        return {
            name: slice(end - w, end) for (name, w), end in zip(widths.items(), ends, strict=True)
        }

    @property
    def size(self) -> int:
        return self.blocks[TERMS[-1]].stop

    def parameters(self, theta: np.ndarray) -> Parameters:
        """θ may have leading axes. It may also be complex, which is how `jacobian` works."""
        form, (centre, spread, noise, _) = self.form, self.sizes
        odds, mean, log_sd = (theta[..., self.blocks[name]] for name in ("odds", "mean", "log_sd"))
        log_spread, spread_sd = self._numbers(theta, "spread")
        found = Parameters(
            np.log(_shares(odds)),
            centre + spread * mean,
            spread * (_NARROWEST + np.exp(log_sd)),
            np.log(noise) + log_spread,
            _within(spread_sd - 1, _SPREAD_SD),
        )
        if form.drift:
            (drift,) = self._numbers(theta, "drift")
            found = found._replace(drift=np.exp(drift - 2) / self.typical_gap)
        if form.fading:
            variance, days = self._numbers(theta, "fading")
            days = np.exp(_within(days, np.log(_FADING_DAYS)))
            found = found._replace(fading=Fading(np.exp(variance), days))
        if form.outliers:
            rate, scale, lean, far = self._numbers(theta, "outliers")
            rate, scale = _within(rate - 2, _OUTLIER_RATE), _within(scale - 1, _OUTLIER_SCALE)
            shift, far = scale * _within(lean, _LEAN), _within(far - 2, _FAR_SHARE)
            found = found._replace(outliers=Outliers(rate, scale, shift, far))
        return found

    def events(self, theta: np.ndarray) -> Events:
        share, side, kinds, mean, width = np.split(
            theta[..., self.blocks["abnormal"]], [1, 3, 5, 7], -1
        )
        mean = self.sizes.event * (1 + np.exp(mean - 0.5))
        kinds = _within(share - 2.5, _ABNORMAL_SHARE) * _shares(kinds)
        return Events(
            kinds, _shares(side - [0, 2]), mean * [1, -1], mean * _within(width, _ABNORMAL_WIDTH)
        )

    def other_events(self, theta: np.ndarray) -> Iterator[np.ndarray]:
        """θ with the rises, or the falls, at each size in turn, and with no share near zero."""
        start = self.blocks["abnormal"].start
        for side, size in product(range(2), _TRIAL_SIZES):
            other = theta.copy()
            other[start] = max(other[start], 0)
            other[start + 1 : start + 3] = 2 * side - 1, 0
            other[start + 5 + side], other[start + 7 + side] = size, -1
            yield other

    def coefficients(self, theta: np.ndarray) -> np.ndarray:
        return self.sizes.spread * theta[..., self.blocks["effects"]]

    def _numbers(self, theta: np.ndarray, name: str) -> np.ndarray:
        return np.moveaxis(theta[..., self.blocks[name]], -1, 0)

    def with_components(self, theta: np.ndarray, weight: Any, mean: Any, sd: Any) -> np.ndarray:
        centre, spread = self.sizes[:2]
        log_sd = np.log(np.maximum(sd / spread - _NARROWEST, _NARROWEST))
        given = np.concatenate([np.log(weight[1:] / weight[0]), (mean - centre) / spread, log_sd])
        return np.append(given, theta[len(given) :])

    def borrowing(self, theta: np.ndarray, other: "Structure", its_theta: np.ndarray) -> np.ndarray:
        """θ, with every group of numbers that another form's fit has too."""
        theta, same = theta.copy(), other.form.components == self.form.components
        for name, block in self.blocks.items():
            its = its_theta[other.blocks[name]]
            alike = (
                other.design is self.design if name == "effects" else len(its) == len(theta[block])
            )
            if alike and (same or name not in ("odds", "mean", "log_sd")):
                theta[block] = its
        return theta

    def penalty(self) -> np.ndarray:
        """The precision of a weak pull of each θ toward zero, which is an ordinary value.

        It keeps the optimum finite when the data prefer a boundary, such as one σ for all. It
        weighs less than one subject.
        """
        return np.full(self.size, _PENALTY_SD**-2)

    def for_new_people(self, theta: np.ndarray) -> Parameters:
        """The population at θ, widened for the error of estimating it from so many subjects.

        Taken as known, an estimate from 20 people flags new ones at several times α. A component
        gets the width at which a normal matches Student's predictive t in the far tail. The
        variance of log σ gains a multiple of what one subject's estimate of it has, over their
        number. The far outliers set the limits and are few, so their share is raised by about its
        standard error, and at most doubled.
        """
        p = self.parameters(theta)
        members = np.maximum(self.subjects * np.exp(p.log_weight), _FEWEST_MEMBERS)
        student = stdtrit(members - 1, 0.999) / ndtri(0.999)
        noise = p.spread_sd**2 + 1 / (2 * max(self.repeats, 0.25))
        spread_sd = np.sqrt(p.spread_sd**2 + _SPREAD_ALLOWANCE * noise / self.subjects)
        sd = p.sd * student * np.sqrt((members + 1) / (members - 1))
        if p.outliers:
            far_readings = self.subjects * (1 + self.repeats) * p.outliers.rate * p.outliers.far
            far = p.outliers.far * (1 + _FAR_ALLOWANCE / np.sqrt(far_readings + _FAR_ALLOWANCE**2))
            p = p._replace(outliers=p.outliers._replace(far=far))
        return p._replace(sd=sd, spread_sd=np.minimum(spread_sd, _SPREAD_SD[1]))

    def prior(self, theta: np.ndarray, **fields: Any) -> Prior:
        """The prior of ordinary variation for new people. The components stay in θ's order."""
        p, family = self.for_new_people(theta), FAMILIES[self.form.family]
        centre, width = np.exp([p.mean, p.sd]) if family.positive else (p.mean, p.sd)
        fields.setdefault("covariates", self.design.effects(self.coefficients(theta)))
        groups = np.column_stack([np.exp(p.log_weight), centre, width]).tolist()
        return Prior(
            family.name,
            tuple(Component(*group) for group in groups),
            float(np.exp(p.log_spread)),
            min(float(np.exp(p.spread_sd)), LARGEST_WITHIN_GSD),
            None if p.drift is None else Drift(float(p.drift) * DAYS_PER_YEAR, self.typical_gap),
            p.outliers and Outliers(*map(float, p.outliers)),
            fading=p.fading and Fading(*map(float, p.fading)),
            far_people=True,
            **fields,
        )

    def ordered(self, theta: np.ndarray) -> np.ndarray:
        """The same prior, with its components in increasing order of their means."""
        k = self.form.components
        table = np.append(0.0, theta[: 3 * k - 1]).reshape(3, k)
        table = table[:, np.argsort(table[1])]
        table[0] -= table[0, 0]
        return np.append(table.ravel()[1:], theta[3 * k - 1 :])


def jacobian(function: Callable[[np.ndarray], T], theta: np.ndarray) -> T:
    """Each result's derivative in each θ, on a leading axis, by complex steps."""
    stepped = function(theta + 1e-30j * np.eye(len(theta)))
    return jax.tree.map(lambda field: field.imag * 1e30, stepped)


def _within(x: np.ndarray, ends: Any) -> np.ndarray:
    return ends[0] + (ends[1] - ends[0]) / (1 + np.exp(-x))


def _shares(log_odds: np.ndarray) -> np.ndarray:
    """From each further share's log odds against the first."""
    odds = np.exp(np.concatenate([np.zeros((*log_odds.shape[:-1], 1)), log_odds], axis=-1))
    return odds / odds.sum(axis=-1, keepdims=True)
