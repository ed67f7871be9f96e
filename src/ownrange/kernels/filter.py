"""`normal` and `lognormal` with drift, outliers or censored readings: a bank of Kalman filters.

There is one scalar filter for the set point per mixture component and per node in σ. An outlier
is a wider noise component, and a censored reading a truncation. Each is collapsed back to one
normal by matching moments; with neither, the filter is exact.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr, logsumexp

from ownrange.kernels.population import LOG_ROOT_2PI, Population
from ownrange.kernels.tails import Answer, Mixture, Query, Settings, answer_mixture

NODES = 48
Z_RANGE = (-7.0, 8.5)

# A typing slip lies so far out that even the outlier term would blame it on a huge σ. Beside
# that term, this share of readings is taken to say nothing about the person, and to be spread
# evenly over this many population SDs. It protects the baseline and never enters a p-value.
WILD_RATE = 1e-3
WILD_SPAN = 10.0


class Reading(NamedTuple):
    value: Any
    gap: Any  # days since the subject's last reading
    rounding: Any  # variance that rounding alone gives it
    censored: Any  # -1, 0 or +1
    first: Any  # whether it starts a new subject


class Belief(NamedTuple):
    """[K, J]: each filter's posterior log weight, and its mean and variance of the set point."""

    log_weight: Any
    mean: Any
    variance: Any


def initial(prior: Population, log_node_weight: Array) -> Belief:
    parts = prior.log_weight[:, None] + log_node_weight, prior.mean[:, None], prior.sd[:, None] ** 2
    return Belief(*jnp.broadcast_arrays(*parts))


def update(
    belief: Belief,
    prior: Population,
    sigma: Array,
    reading: Reading,
    population_sd: Array,
    wild_rate: float,
    outliers: bool,
    censoring: bool,
) -> Belief:
    """Absorb one reading. The weights gain its log density, and are not renormalised."""
    variance = belief.variance + prior.drift * sigma**2 * reading.gap

    def branch(shift: Array, noise: Array) -> tuple[Any, Any, Any, Any]:
        """The density, as exp(first) × second, and its log's slope and curvature in the mean."""
        # The noise is never less than rounding alone would give.
        precision = 1 / (variance + jnp.sqrt(noise**2 + reading.rounding**2))
        root = jnp.sqrt(precision)
        z = (reading.value - belief.mean - shift) * root
        log_phi = -z * z / 2 - LOG_ROOT_2PI
        exact = log_phi, root, z, 1.0
        if censoring:
            # Far on the wrong side of its bound, a reading is as good as on the bound.
            inside = -reading.censored * z
            log_mass = log_ndtr(inside)
            hazard = jnp.where(inside < -1e3, -inside, jnp.exp(jnp.minimum(log_phi - log_mass, 8)))
            bend = jnp.where(inside < -1e3, 1.0, jnp.clip(hazard * (hazard + inside), 0, 1))
            bound = log_mass, 1.0, reading.censored * hazard, bend
            exact = jax.tree.map(lambda a, b: jnp.where(reading.censored == 0, a, b), exact, bound)
        return *exact[:2], exact[2] * root, exact[3] * precision

    branches = [branch(shift * sigma, (sd * sigma) ** 2) for _, shift, sd in prior.noises(outliers)]
    if outliers:
        # The wild share keeps the sum from underflowing, so no branch needs a slow logarithm.
        total = wild_rate / jnp.where(reading.censored == 0, WILD_SPAN * population_sd, 2.0)
        slope = second = jnp.zeros_like(variance)
        for (share, _, _), parts in zip(prior.noises(outliers), branches, strict=True):
            exponent, factor, its_slope, its_curvature = parts
            weight = share * factor * jnp.exp(exponent)
            total, slope = total + weight, slope + weight * its_slope
            second += weight * (its_curvature - its_slope**2)
        slope /= total
        log_density, curvature = jnp.log(total), second / total + slope**2
    else:
        exponent, factor, slope, curvature = branches[0]
        log_density = exponent + jnp.log(factor)
    shrunk = variance * jnp.maximum(1 - variance * curvature, 1e-12)
    return Belief(belief.log_weight + log_density, belief.mean + variance * slope, shrunk)


def _population_sd(prior: Population) -> Array:
    weight = jnp.exp(prior.log_weight)
    between = weight @ (prior.sd**2 + (prior.mean - weight @ prior.mean) ** 2)
    return jnp.sqrt(between + jnp.exp(2 * prior.log_spread))


def track(
    rows: tuple[Population, Reading, Belief],
    _: tuple[()],
    refine: int,
    outliers: bool,
    censoring: bool,
) -> tuple[tuple[Belief, Array], Belief]:
    """Run lanes of readings, subjects end to end, on `refine` times the usual nodes in σ.

    Returns the belief after each reading, on NODES nodes around its posterior, with their z;
    and each lane's full belief, from which the next stretch of a long series carries on.
    """
    z = jnp.linspace(*Z_RANGE, NODES * refine)

    def step(belief: Belief, item: tuple[Population, Reading]) -> tuple[Belief, Any]:
        prior, reading = item
        fresh = initial(prior, -z * z / 2)
        belief = jax.tree.map(lambda a, b: jnp.where(reading.first, a, b), fresh, belief)
        sigma = jnp.exp(prior.log_spread + prior.spread_sd * z)
        belief = update(
            belief, prior, sigma, reading, _population_sd(prior), WILD_RATE, outliers, censoring
        )
        belief = belief._replace(log_weight=belief.log_weight - belief.log_weight.max())
        if refine == 1:
            return belief, (belief, z)
        kept = _around_posterior(belief.log_weight, refine)
        return belief, (jax.tree.map(lambda a: a[:, kept], belief), z[kept])

    def lane(priors: Population, readings: Reading, start: Belief) -> Any:
        return jax.lax.scan(step, start, (priors, readings))[::-1]

    return jax.vmap(lane)(*rows)


def _around_posterior(log_weight: Array, refine: int) -> Array:
    index = jnp.arange(NODES * refine)
    weight = jnp.exp(log_weight - logsumexp(log_weight)).sum(axis=0)
    centre = weight @ index
    stride = jnp.clip(jnp.ceil(jnp.sqrt(weight @ (index - centre) ** 2) / 3), 1, refine)
    start = jnp.clip(jnp.round(centre) - stride * NODES // 2, 0, NODES * (refine - stride))
    return (start + stride * jnp.arange(NODES)).astype(int)


def judge(
    rows: tuple[Population, Belief, Array, Array, Query], settings: Settings, outliers: bool
) -> Answer:
    """The predictive `gap` days after each belief."""

    def one(prior: Population, belief: Belief, z: Array, gap: Array, query: Query) -> Answer:
        sigma = jnp.exp(prior.log_spread + prior.spread_sd * z)
        variance = belief.variance + prior.drift * sigma**2 * gap
        share, shift, sd = jnp.array(prior.noises(outliers)).T[..., None, None]
        log_weight, mean = belief.log_weight + jnp.log(share), belief.mean + shift * sigma
        mixture = Mixture(log_weight, mean, jnp.sqrt(variance + (sd * sigma) ** 2))
        return answer_mixture(mixture, query, settings)

    return jax.vmap(one)(*rows)
