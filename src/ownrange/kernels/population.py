"""The population prior as kernels see it, and the window that its posterior is summed over."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
FAR = 2.5
_ZOOM_POINTS = 16


class Population(NamedTuple):
    """One subject's prior. Each field gains leading axes when priors differ by row.

    The set point is μ for `normal`, and log μ for `normal-cv` and `lognormal`. The spread is σ,
    or the CV for `normal-cv`. Kernels integrate over its standard score z, with
    log spread = `log_spread + spread_sd * z`, so that a fixed spread needs no special case.
    """

    log_weight: Any  # [K] mixture components of the set point
    mean: Any  # [K]
    sd: Any  # [K]
    log_spread: Any
    spread_sd: Any
    drift: Any  # variance that the set point gains in a day, in units of σ²
    outlier_rate: Any
    outlier_scale: Any  # in units of σ
    outlier_shift: Any  # in units of σ
    outlier_far: Any  # the share of outliers with FAR times that scale and shift

    def noises(self, outliers: bool) -> list[tuple[Any, Any, Any]]:
        """The share, mean and SD of each kind of noise, in units of σ."""
        rate, scale, shift, far = self[-4:]
        usual = (1 - rate, 0.0, 1.0)
        if not outliers:
            return [usual]
        return [usual, (rate * (1 - far), shift, scale), (rate * far, FAR * shift, FAR * scale)]


def spread_nodes(
    log_density: Callable[[Array], Array],
    prior: Population,
    n: Array,
    smallest: Array,
    largest: Array,
    depth: Array,
    nodes: int,
) -> Array:
    """Even nodes in z, over the range where `log_density` is within `depth` of its peak.

    The n readings suggest a spread between `smallest` and `largest`, so every mode lies between
    those and the prior's. Nor can they pull z further than the slope of their log likelihood
    allows. From that bracket a grid zooms in, which keeps every mode that matters.
    """
    s = jnp.maximum(prior.spread_sd, 1e-12)
    reach = jnp.sqrt(2 * depth) + 0.5
    down = jnp.clip((prior.log_spread - jnp.log(smallest) + 1) / s, 0, n * s)
    excess = jnp.log(largest) - prior.log_spread
    up = jnp.clip(excess / s, 0, n * s * jnp.exp(jnp.minimum(2 * excess, 200)))

    def zoom(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        low, high, _ = state
        z = jnp.linspace(low, high, _ZOOM_POINTS)
        height = log_density(z)
        kept = height >= height.max() - depth
        cell = z[1] - z[0]
        new_low = jnp.maximum(jnp.where(kept, z, high).min() - cell, low)
        new_high = jnp.minimum(jnp.where(kept, z, low).max() + cell, high)
        return new_low, new_high, new_high - new_low < 0.6 * (high - low)

    start = (-down - reach, up + reach, jnp.array(True))
    low, high, _ = jax.lax.while_loop(lambda state: state[2], zoom, start)
    return jnp.linspace(low, high, nodes)


def log_normal_density(x: Array, variance: Array | float) -> Array:
    return -0.5 * (x * x / variance + jnp.log(2 * jnp.pi * variance))
