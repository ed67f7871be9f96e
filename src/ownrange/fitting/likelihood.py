"""A cohort's marginal likelihood, series by series, as a pure function of θ."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp

from ownrange.cohort import segments
from ownrange.cohort.layout import Readings
from ownrange.fitting.design import Design
from ownrange.fitting.explanations import ORDINARY, SPIKE, SPIKES, Explanations, Sizes, explain
from ownrange.fitting.structure import Events, Form, Structure, jacobian
from ownrange.fitting.training import changes, on_scale, robust_sd
from ownrange.kernels.parameters import SLIP_SPAN, Abnormal, Parameters
from ownrange.models import marginal
from ownrange.models.baselines import Baselines
from ownrange.models.family import Family, Marginal

# The chance of a slip, or of a far person, in a series. It is far lower than in screening, so that
# real far readings widen the outlier term, which sets the limits.
_SLIP_CHANCE = 1e-5
_WILD = 12.0  # typical changes between readings, as a misplaced point gives for T/E
_NONSENSE_CHANCE = 1e-9  # that a whole series says nothing: this bounds the pull of any one


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Training readings, with all that does not depend on a model's form or on θ."""

    readings: Readings
    family: Family
    sizes: Sizes
    design: Design
    rough_coefficients: np.ndarray

    @classmethod
    def of(cls, readings: Readings, family: Family) -> "TrainingData":
        design, value = Design.of(readings.covariates), on_scale(readings, family.positive)
        coefficients = design.rough_coefficients(value, readings)
        shift = design.matrix(readings.covariates) @ coefficients
        value = value - shift
        spread = robust_sd(value - np.median(value))
        noise = max(robust_sd(changes(value, readings)), 1e-3 * spread)
        sizes = Sizes.of(float(np.median(value)), spread, noise, family.positive)
        return cls(readings._replace(shift=shift), family, sizes, design, coefficients)

    def take(self, chosen: np.ndarray) -> "TrainingData":
        return TrainingData(
            self.readings.take(chosen),
            self.family,
            self.sizes,
            self.design,
            self.rough_coefficients,
        )

    def structure(self, form: Form) -> Structure:
        gaps = np.diff(self.readings.time)[~segments.starts(self.readings.subject)[1:]]
        subjects = len(self.readings.time) - len(gaps)
        gap = float(np.median(gaps)) if gaps.size else 1.0
        return Structure(form, self.sizes, self.design, gap, subjects, len(gaps) / subjects)

    @cached_property
    def explanations(self) -> Explanations:
        return explain(self.readings, self.family, self.sizes)

    @cached_property
    def subjects(self) -> np.ndarray:
        return np.unique(self.readings.subject)

    def by_subject(self, by_series: np.ndarray) -> np.ndarray:
        return np.add.reduceat(
            by_series, np.flatnonzero(segments.starts(self.explanations.subject))
        )

    def slips(self) -> np.ndarray:
        """Which readings are plainly typing slips, for the methods that have no likelihood."""
        cases = self.explanations
        # Normal readings with a large CV come close to zero now and then, which is far in logs.
        least = _WILD * np.where((cases.size < 0) & self.family.spread_is_cv, 2, 1)
        events = cases.event_of[abs(cases.size) > least * self.sizes.noise]
        plain = np.isin(
            cases.readings.subject, events[np.isin(cases.kind[events], (SPIKE, SPIKES))]
        )
        place = np.argsort(self.readings.row)
        at = place[np.searchsorted(self.readings.row, cases.readings.row[plain], sorter=place)]
        slips = np.zeros(len(place), bool)
        slips[at[cases.readings.value[plain] != self.readings.value[at]]] = True
        return slips

    @cached_property
    def matrix(self) -> np.ndarray:
        return self.design.matrix(self.explanations.readings.covariates)

    @cached_property
    def unshifted(self) -> "_Prepared":
        return _prepare(self.family, self.explanations.readings)

    @cached_property
    def log_nonsense(self) -> np.ndarray:
        """Each series' density if all its readings were slips."""
        readings = self.explanations.readings.take(slice(len(self.readings.row)))
        stretch = on_scale(readings, logs=True) if self.family.positive else 0.0
        flat = -np.log(SLIP_SPAN * self.sizes.spread) - stretch
        each = np.where(readings.censored == 0, flat, np.log(0.5))
        return np.log(_NONSENSE_CHANCE) + np.bincount(readings.subject, each)


class _Prepared(NamedTuple):
    marginal: Callable[[Parameters], Marginal]
    log_jacobian: np.ndarray  # [E] from the family's scale to the readings'
    value_by_shift: np.ndarray  # [N] derivative of the value on the family's scale


def _prepare(family: Family, readings: Readings) -> _Prepared:
    n = np.bincount(readings.subject)
    known = Baselines(readings, np.arange(len(n)), n, family.logs)
    log_jacobian = (
        -np.bincount(readings.subject, known.value * (readings.censored == 0)) * family.logs
    )
    by_shift = -known.value if family.spread_is_cv else -np.ones(len(known.value))
    return _Prepared(marginal.prepare(family, known), log_jacobian, by_shift)


class Scores(NamedTuple):
    """The density is that of the readings as reported, so that families can be compared."""

    log_likelihood: np.ndarray  # [series]
    gradient: np.ndarray  # [series, P] in θ
    abnormal: np.ndarray  # [E] the probability of each explanation as an abnormal event
    slip: np.ndarray  # [E] and as a slip, or a far person
    log_density: np.ndarray  # [E] given the explanation, which the abnormal part does not change


def summed(
    structure: Structure, data: TrainingData, theta: np.ndarray, log_density: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each series' log likelihood, and [2, E] its explanations' shares: as events and as slips."""
    cases = data.explanations
    events = np.bincount(cases.event_of, minlength=len(cases.kind))
    slip = events * np.log(_SLIP_CHANCE / (SLIP_SPAN * data.sizes.spread))
    # Slips come in runs, as when one laboratory reports in another unit.
    slip -= np.maximum(events - 1, 0) * np.log(_SLIP_CHANCE) / 2
    weights = [np.where(cases.kind == ORDINARY, 0.0, -np.inf), np.where(events > 0, slip, -np.inf)]
    if structure.form.abnormal:
        weights[0] = _log_chances(structure.events(theta), cases, data.sizes.noise)

    joint = np.array(weights) + log_density
    top = data.log_nonsense.copy()
    np.maximum.at(top, cases.series, joint.max(axis=0))
    shares = np.exp(joint - top[cases.series])
    total = np.bincount(cases.series, shares.sum(axis=0)) + np.exp(data.log_nonsense - top)
    return top + np.log(total), shares / total[cases.series]


def likelihood(structure: Structure, data: TrainingData, theta: np.ndarray) -> Scores:
    cases, block = data.explanations, structure.blocks["abnormal"]
    log_density, gradient = _ordinary(structure, data, theta)
    log_density += cases.log_factor
    log_likelihood, shares = summed(structure, data, theta, log_density)
    gradient *= shares.sum(axis=0)[:, None]
    if structure.form.abnormal:

        def chances(part: np.ndarray) -> np.ndarray:
            padded = np.pad(part, [(0, 0), (block.start, 0)])
            return _log_chances(structure.events(padded), cases, data.sizes.noise)

        gradient[:, block] = (shares[0] * jacobian(chances, theta[block])).T
    by_series = _summing(cases.series) @ gradient
    return Scores(
        log_likelihood, by_series, shares[0] * (cases.kind != ORDINARY), shares[1], log_density
    )


def _ordinary(
    structure: Structure, data: TrainingData, theta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log density of what each explanation leaves [E], and its gradient [E, P]."""
    family, readings = data.family, data.explanations.readings
    if data.design.size:
        shift = data.matrix @ structure.coefficients(theta)
        prepared = _prepare(family, family.without(readings, shift))
        stretched = (readings.censored == 0) * family.positive
        log_jacobian = prepared.log_jacobian - np.bincount(readings.subject, shift * stretched)
    else:
        prepared = data.unshifted
        log_jacobian = prepared.log_jacobian

    parameters, slopes = structure.parameters(theta), jacobian(structure.parameters, theta)
    logs, gradients = [], []
    for k in range(structure.form.components):
        found = prepared.marginal(
            _component(parameters, slice(k, k + 1))._replace(log_weight=np.zeros(1))
        )
        by_field = found.gradient._replace(log_weight=np.ones_like(found.log_likelihood))
        gradient = np.array(jax.tree.leaves(by_field)).T @ jax.tree.leaves(_component(slopes, k))
        if data.design.size:
            by_shift = found.by_value * prepared.value_by_shift - stretched * family.spread_is_cv
            by_effect = _summing(readings.subject) @ (by_shift[:, None] * data.matrix)
            gradient[:, structure.blocks["effects"]] = by_effect * data.sizes.spread
        # A series with a slip in it can overflow, and then this explanation of it has no weight.
        finite = np.isfinite(found.log_likelihood + gradient.sum(axis=1))
        logs.append(np.where(finite, parameters.log_weight[k] + found.log_likelihood, -1e30))
        gradients.append(np.where(finite[:, None], gradient, 0))
    total = logsumexp(logs, axis=0)
    return total + log_jacobian, np.einsum("ke,kep->ep", np.exp(logs - total), gradients)


def _component(parameters: Parameters, k: int | slice) -> Parameters:
    return Parameters._make([field[..., k] for field in parameters[:3]] + list(parameters[3:]))


def _summing(group: np.ndarray) -> csr_array:
    return csr_array((np.ones(len(group)), (group, np.arange(len(group)))))


def _by_side(events: Events, cases: Explanations, noise: float) -> np.ndarray:
    """[..., 3, V]: the joint density of each event's size, and its being a rise, a fall or wild."""
    variance = events.sd[..., None] ** 2 + cases.error
    normal = np.exp(-((cases.size - events.mean[..., None]) ** 2) / (2 * variance))
    normal /= np.sqrt(2 * np.pi * variance)
    # Cauchy's tails with the middle cut out, which leaves ordinary outliers alone. Half of
    # Cauchy's mass is left.
    ratio = abs(cases.size) / (_WILD * noise)
    wild = ratio**6 / (1 + ratio**6) * 2 / (np.pi * _WILD * noise * (1 + ratio**2))
    wild = np.broadcast_to(wild, (*normal.shape[:-2], 1, len(wild)))
    return events.sides[..., None] * np.concatenate([normal, wild], axis=-2) + 1e-200


def _log_chances(events: Events, cases: Explanations, noise: float) -> np.ndarray:
    """[..., E]: each explanation's prior probability, with the density of its events' sizes."""
    ordinary = 1 - events.kinds.sum(axis=-1, keepdims=True)
    # A far person is never abnormal: a true group, such as low excretors of T, would pass for that.
    kinds = np.concatenate([ordinary, events.kinds, np.full_like(ordinary, 1e-200)], axis=-1)
    log_chance = np.log(kinds)[..., cases.kind]
    np.add.at(log_chance.T, cases.event_of, np.log(_by_side(events, cases, noise).sum(axis=-2)).T)
    return log_chance


def event_counts(
    structure: Structure, data: TrainingData, theta: np.ndarray, scores: Scores
) -> np.ndarray:
    """[3]: the expected numbers of rises, falls and wild events in the cohort."""
    if not structure.form.abnormal:
        return np.zeros(3)
    density = _by_side(structure.events(theta), data.explanations, data.sizes.noise)
    return density / density.sum(axis=0) @ scores.abnormal[data.explanations.event_of]


def abnormal_term(
    structure: Structure, data: TrainingData, theta: np.ndarray, scores: Scores
) -> Abnormal:
    """What screening needs of the abnormal part. Its rule for slips covers the wild events."""
    if not structure.form.abnormal:
        return Abnormal()
    events = structure.events(theta)
    rates = event_counts(structure, data, theta, scores)[:2] / len(data.readings.row)
    return Abnormal(*np.column_stack([rates, abs(events.mean), events.sd]).ravel().tolist())
