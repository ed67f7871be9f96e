"""A cohort's marginal likelihood under one model form, subject by subject."""

from typing import Any

import jax
import numpy as np
from scipy.special import logsumexp

from ownrange.cohort import segments
from ownrange.cohort.layout import Readings
from ownrange.fitting.structure import Structure
from ownrange.kernels import blocks, marginal
from ownrange.kernels.marginal import Focus
from ownrange.kernels.population import Population
from ownrange.models import quadrature
from ownrange.models.baselines import Baselines
from ownrange.models.tracking import as_readings

_RULE, _CENSORED_RULE = (16, 20), (14, 40)
_LANE, _BLOCK = 64, 4096  # readings; lanes for longer series are 8, 64, ... times as long


class Likelihood:
    """Called with θ, gives each subject's log likelihood [S] and its gradient in θ [S, P].

    The density is that of the readings as reported, so that families can be compared.
    """

    def __init__(self, structure: Structure, readings: Readings) -> None:
        self.structure = structure
        first = segments.starts(readings.subject)
        self.subjects = readings.subject[first]
        self._group = np.cumsum(first) - 1
        self._n = np.bincount(self._group)
        known = Baselines(readings, self.subjects, self._n, structure.family)
        self._log_jacobian = np.zeros(len(self._n))
        if structure.family == "lognormal":
            self._log_jacobian -= np.bincount(self._group, known.value * (readings.censored == 0))
        self._parts: Any = (
            _Steady(known) if structure.family == "normal-cv" else _Tracked(known, structure)
        )

    def __call__(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        population, jacobian = self.structure.population(theta), self.structure.jacobian(theta)
        logs, scores = [], []
        for k in range(self.structure.components):
            log_likelihood, gradient = self._parts(_component(population, k), k)
            logs.append(log_likelihood)
            scores.append(np.column_stack(gradient) @ np.array(_component(jacobian, k)))
        total = logsumexp(logs, axis=0)
        share = np.exp(logs - total)
        return total + self._log_jacobian, np.einsum("ks,ksp->sp", share, scores)


def _component(population: Population, k: int) -> Population:
    return Population._make([field[..., k] for field in population[:3]] + list(population[3:]))


class _Steady:
    """`normal-cv`, from each subject's moments and bounds."""

    def __init__(self, known: Baselines) -> None:
        self._size = len(known.n)
        exact, censored = np.flatnonzero(~known.censored), np.flatnonzero(known.censored)
        self._batches: list[Any] = [(exact, quadrature.take(known.moments, exact), None, _RULE)]
        if censored.size:
            moments = quadrature.take(known.moments, censored)
            self._batches.append((censored, moments, known.bounds(censored), _CENSORED_RULE))

    def __call__(self, prior: Population, _: int) -> tuple[np.ndarray, np.ndarray]:
        found = np.empty((1 + len(prior), self._size))
        for rows, moments, bounds, rule in self._batches:
            if rows.size:
                priors = quadrature.repeated(prior, rows.shape)
                out = blocks.run(
                    marginal.of_normal_cv, (priors, moments, bounds), block=128, rule=rule
                )
                found[:, rows] = jax.tree.leaves(out)
        return found[0], found[1:]


class _Tracked:
    """`normal` and `lognormal`, by Gauss–Hermite nodes that follow each subject's posterior.

    Between calls it keeps what each subject's readings say about log σ, as a normal likelihood.
    Joined with the next prior, that places the next nodes.
    """

    def __init__(self, known: Baselines, structure: Structure) -> None:
        readings, n = as_readings(known), known.n
        group = np.cumsum(readings.first) - 1
        last = np.roll(readings.first, -1)
        self._size, self._scale = len(n), structure.scale
        self._terms: dict[str, Any] = {
            "outliers": structure.outliers,
            "censoring": bool(readings.censored.any()),
        }
        self._batches: list[Any] = []
        widths = _LANE * 8 ** np.ceil(np.log2(np.maximum(n / _LANE, 1)) / 3).astype(int)
        for width in np.unique(widths).tolist():
            rows = np.flatnonzero(widths[group] == width)
            index, slot = segments.lanes(group[rows], width)
            lanes = quadrature.take(readings, rows[index])
            ends = np.zeros(index.shape, bool)
            ends.flat[slot[last[rows]]] = True
            # A spare slot starts afresh, so that it adds nothing to the subject before it.
            spare = np.ones(index.shape, bool)
            spare.flat[slot] = False
            lanes = lanes._replace(first=lanes.first | spare)
            self._batches.append((lanes, ends, group[rows[index]]))

        steps = np.where(readings.first, 0, abs(np.diff(known.value, prepend=0)))
        rough = np.bincount(group, steps + np.sqrt(known.rounding)) / np.maximum(n - 1, 1) / 1.13
        rough = np.maximum(rough, 0.01 * structure.scale)
        self._most = 2.0 * n
        precision = np.minimum(n - 1.0, 30)
        self._evidence = dict.fromkeys(
            range(structure.components), (precision, precision * np.log(rough))
        )
        self._unsettled = set(self._evidence)

    def __call__(self, prior: Population, k: int) -> tuple[np.ndarray, np.ndarray]:
        if k in self._unsettled:
            self._unsettled.remove(k)
            for _ in range(1 + 2 * (len(self._batches) > 1 or self._most.max() > 2 * _LANE)):
                self(prior, k)
        precision, pull = self._evidence[k]
        m, s = prior.log_spread, prior.spread_sd
        joined = 1 + precision * s**2
        focus = Focus(s * (pull - precision * m) / joined, joined**-0.5)

        found = np.empty((3, self._size))
        gradient = np.zeros((len(prior), self._size))
        for lanes, ends, subject in self._batches:
            log_likelihood, slopes, refocus = blocks.run(
                marginal.of_filter,
                (lanes, ends, quadrature.take(focus, subject)),
                (prior, self._scale),
                block=max(_BLOCK // ends.shape[1], 1),
                grow=16 if ends.shape[1] == _LANE else 1,
                **self._terms,
            )
            found[:, subject[ends]] = [a[ends] for a in (log_likelihood, *refocus)]
            gradient += [np.bincount(subject.ravel(), a.ravel(), self._size) for a in slopes]

        if np.isfinite(found).all():
            # Nodes that missed the posterior see it as a spike at their edge: do not shrink to it.
            missed = abs(found[1] - focus.centre) > 2 * focus.width
            width = np.where(missed, 2 * focus.width, np.maximum(found[2], focus.width / 3))
            precision = np.clip((width**-2 - 1) / s**2, 0, self._most)
            self._evidence[k] = precision, found[1] * (1 + precision * s**2) / s + precision * m
        return found[0], gradient
