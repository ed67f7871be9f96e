"""The predictive of the `normal` family: readings are N(μ, σ²) around a steady set point.

Given σ and the mixture component, μ integrates out in closed form, so the quadrature runs over
σ alone. `lognormal` is the same on the logarithms.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ownrange.kernels.population import Population, log_normal_density, spread_nodes
from ownrange.kernels.tails import Answer, Mixture, Query, Settings, answer_mixture

_NODES = 48


class Moments(NamedTuple):
    """All that the posterior needs from a baseline. The variance divides by n."""

    n: Any
    mean: Any
    variance: Any


def predictive(prior: Population, baseline: Moments, depth: Array) -> Mixture:
    n = baseline.n
    # Identical readings would drive σ to zero, and with it the limits' distance from the mean.
    variance = jnp.maximum(baseline.variance, 1e-14 * jnp.exp(2 * prior.log_spread))

    def component(log_weight: Array, mean: Array, sd: Array) -> Mixture:
        distance = jnp.where(n > 0, baseline.mean - mean, 0.0)

        def log_density(z: Array) -> Array:
            log_sigma = prior.log_spread + prior.spread_sd * z
            noise = jnp.exp(2 * log_sigma)
            within = -(n - 1) * log_sigma - n * variance / (2 * noise)
            between = log_normal_density(jnp.sqrt(n) * distance, noise + n * sd**2)
            return within + between - z * z / 2

        largest = jnp.sqrt(variance + distance**2)
        z = spread_nodes(log_density, prior, n, jnp.sqrt(variance), largest, depth, _NODES)
        noise = jnp.exp(2 * (prior.log_spread + prior.spread_sd * z))
        gain = n * sd**2 / (noise + n * sd**2)
        uncertainty = sd**2 * noise / (noise + n * sd**2)
        log_mass = log_weight + log_density(z) + jnp.log(z[1] - z[0])
        return Mixture(log_mass, mean + gain * distance, jnp.sqrt(noise + uncertainty))

    return jax.vmap(component)(prior.log_weight, prior.mean, prior.sd)


def judge(rows: tuple[Population, Moments, Query], settings: Settings) -> Answer:
    def one(prior: Population, baseline: Moments, query: Query) -> Answer:
        return answer_mixture(predictive(prior, baseline, settings.depth), query, settings)

    return jax.vmap(one)(*rows)
