"""Run the Kalman filters along each subject's baseline, and judge from the beliefs they leave."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from ownrange.cohort import segments
from ownrange.kernels import blocks
from ownrange.kernels import filter as kalman
from ownrange.kernels.filter import NODES, Z_RANGE, Belief, Reading
from ownrange.kernels.population import Population
from ownrange.kernels.tails import Answer, Query
from ownrange.models import quadrature
from ownrange.models.baselines import Baselines
from ownrange.priors.prior import Prior

MOST_COARSE = 64  # readings of one subject on the usual nodes
LANE = 256  # readings in one stretch of a long series
REFINE = 16  # nodes in σ for a long series, as a multiple of the usual

STRANGER_WEIGHT = 1e-9

Priors = Callable[[np.ndarray], Population]


def as_readings(known: Baselines) -> Reading:
    """The baseline as the filter takes it."""
    first = segments.starts(known.readings.subject)
    gap = np.where(first, 0.0, np.diff(known.readings.time, prepend=0.0))
    return Reading(known.value, gap, known.rounding, known.readings.censored.astype(float), first)


def judge_tracked(
    prior: Prior,
    priors: Priors,
    known: Baselines,
    rows: np.ndarray,
    time: np.ndarray,
    query: Query,
    sides: range,
) -> Answer:
    """Answer the questions in `rows`. `priors` gives the parameters for an array of subjects."""
    if prior.outliers:
        priors = partial(_with_stranger, priors)
    subject, n, last = known.subject[rows], known.n[rows], known.last[rows]
    gap = np.where(n > 0, time - np.append(known.readings.time, 0)[last], 0.0)
    answer = Answer(np.empty((len(n), 2)), np.empty((len(n), 2)), np.empty(len(n)))
    terms = {"outliers": bool(prior.outliers), "censoring": bool(known.readings.censored.any())}

    # After n readings log σ is known to 1/√(2n). Nodes may be 1.3 times that apart.
    spacing = np.log(prior.within_gsd) * np.ptp(Z_RANGE) / (NODES - 1)
    most = int(min(0.85 / max(spacing, 1e-3) ** 2, MOST_COARSE))
    batches = (
        _untouched(priors, subject, np.flatnonzero(n == 0)),
        _short(priors, known, last, np.flatnonzero((n > 0) & (n <= most)), most, terms),
        _long(priors, known, last, np.flatnonzero(n > most), terms),
    )
    for batch in batches:
        for these, beliefs in batch:
            population = priors(subject[these])
            found = blocks.run(
                kalman.judge,
                (population, *beliefs, gap[these], quadrature.take(query, these)),
                quadrature.settings(sides),
                block=quadrature.block_size(population, 256),
                outliers=terms["outliers"],
            )
            quadrature.put(answer, these, found)
    return answer


def _with_stranger(priors: Priors, subject: np.ndarray) -> Population:
    """Add a faint, broad component for someone whose set point is far from everyone's.

    The filters would take each of that person's readings for a slip. With this component, two or
    three that agree are enough to settle into their own range.
    """
    p = priors(subject)
    weight = np.exp(p.log_weight)
    mean = (weight * p.mean).sum(axis=-1, keepdims=True)
    between = (weight * (p.sd**2 + (p.mean - mean) ** 2)).sum(axis=-1, keepdims=True)
    sd = kalman.WILD_SPAN * np.sqrt(between + np.exp(2 * p.log_spread)[..., None])
    return p._replace(
        log_weight=np.append(p.log_weight, np.full_like(mean, np.log(STRANGER_WEIGHT)), axis=-1),
        mean=np.append(p.mean, mean, axis=-1),
        sd=np.append(p.sd, sd, axis=-1),
    )


Batches = Iterator[tuple[np.ndarray, tuple[Belief, np.ndarray]]]


def _untouched(priors: Priors, subject: np.ndarray, these: np.ndarray) -> Batches:
    if these.size:
        prior, z = priors(subject[these]), np.linspace(*Z_RANGE, NODES)
        parts = (prior.log_weight[..., None] - z * z / 2, prior.mean[..., None])
        belief = Belief(*np.broadcast_arrays(*parts, prior.sd[..., None] ** 2))
        yield these, (belief, np.broadcast_to(z, (len(these), NODES)))


def _short(
    priors: Priors, known: Baselines, last: np.ndarray, these: np.ndarray, most: int, terms: Any
) -> Batches:
    """Many subjects to a lane, on the usual nodes."""
    if not these.size:
        return
    subject = known.readings.subject
    wanted = np.isin(subject, subject[last[these]]) & (segments.positions(subject) < most)
    needed = np.flatnonzero(wanted)
    index, slot = segments.lanes(subject[needed], MOST_COARSE)
    slot = slot[np.searchsorted(needed, last[these])]
    population = priors(subject[needed[index]])
    rows = (population, quadrature.take(as_readings(known), needed[index]), _blank(population, 1))
    block = quadrature.block_size(population, 16)
    beliefs, _ = blocks.run(kalman.track, rows, block=block, grow=8, refine=1, **terms)
    yield these, quadrature.take(beliefs, np.divmod(slot, MOST_COARSE))


def _long(
    priors: Priors, known: Baselines, last: np.ndarray, these: np.ndarray, terms: Any
) -> Batches:
    """One lane on finer nodes, a stretch at a time, so that memory does not grow with a series."""
    if not these.size:
        return
    subject = known.readings.subject
    needed = np.flatnonzero(np.isin(subject, subject[last[these]]))
    these = these[np.argsort(last[these], kind="stable")]
    place = np.searchsorted(needed, last[these])
    readings, carried = as_readings(known), None
    for start in range(0, place[-1] + 1, LANE):
        index = needed[np.minimum(start + np.arange(LANE), len(needed) - 1)][None]
        population = priors(subject[index])
        rows = (population, quadrature.take(readings, index), carried or _blank(population, REFINE))
        beliefs, carried = blocks.run(kalman.track, rows, block=1, grow=1, refine=REFINE, **terms)
        now = slice(*np.searchsorted(place, [start, start + LANE]))
        if now.stop > now.start:
            yield these[now], quadrature.take(beliefs, (0, place[now] - start))


def _blank(population: Population, refine: int) -> Belief:
    """A lane starts with a subject's first reading, which discards this."""
    lanes, _, components = population.mean.shape
    return jax.tree.map(
        lambda x: np.full((lanes, components, NODES * refine), x), Belief(0.0, 0.0, 1.0)
    )
