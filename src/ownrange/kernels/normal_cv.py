"""The predictive of the paper's model: readings are N(μ, (μ·CV)²). Sottas et al., (2.3) and (4.1).

The double integral is a trapezoid rule whose nodes follow each baseline's own posterior: for
each mixture component a window in log CV, and for each CV a window in v = log μ. A fixed grid
would be too coarse for long, tight series, and one rule around the mode would miss the ridge
(CV near 1, μ far above the readings) that sets the limits of short ones.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import log_ndtr

from ownrange.kernels.normal import Moments
from ownrange.kernels.population import LOG_ROOT_2PI, Population, spread_nodes
from ownrange.kernels.tails import (
    Answer,
    Mixture,
    Query,
    Settings,
    answer,
    answer_mixture,
    normal_tail,
)


class Bounds(NamedTuple):
    """A baseline's censored readings, as [S] distinct bounds with the used ones first."""

    value: Any
    sign: Any  # -1 for "below the value", +1 for "above"
    count: Any


class Nodes(NamedTuple):
    """[K, J, I] nodes. `log_likelihood` includes each node's cell, in v and in z."""

    log_likelihood: Array
    v: Array
    z: Array


def posterior_nodes(
    prior: Population, baseline: Moments, bounds: Bounds | None, depth: Array, rule: tuple[int, int]
) -> Nodes:
    n = baseline.n
    # Floors keep identical readings, and readings that are all zero, off a singularity.
    mean = jnp.maximum(baseline.mean, 1e-12 * jnp.exp(prior.mean.min()))
    variance = jnp.maximum(baseline.variance, 1e-14 * mean**2)
    square = mean**2 + variance

    def log_likelihood(z: Array) -> Callable[[Array], Array]:
        log_cv = prior.log_spread + prior.spread_sd * z
        precision = jnp.exp(-log_cv)

        def of_v(v: Array) -> Array:
            u = jnp.exp(-v)
            misfit = ((mean * u - 1) ** 2 + variance * u**2) * precision**2
            exact = -n * (v + log_cv + misfit / 2 + LOG_ROOT_2PI)
            if bounds is None:
                return exact

            def add(slot: Array, total: Array) -> Array:
                inside = log_ndtr(bounds.sign[slot] * (1 - bounds.value[slot] * u) * precision)
                return total + bounds.count[slot] * inside

            return jax.lax.fori_loop(0, (bounds.count > 0).sum(), add, exact)

        return of_v

    def component(centre: Array, sd: Array) -> Nodes:
        def given(z: Array) -> tuple[Callable[[Array], Array], Array, Array]:
            """The log posterior of v at these CVs, with its mode and its width there."""
            likelihood = log_likelihood(z)

            def log_density(v: Array) -> Array:
                return likelihood(v) - ((v - centre) / sd) ** 2 / 2

            # The likelihood alone peaks where 1/μ solves a quadratic.
            cv2 = jnp.exp(2 * (prior.log_spread + prior.spread_sd * z))
            alone = jnp.log(2 * square / (mean + jnp.sqrt(mean**2 + 4 * cv2 * square)))
            between = alone + (centre - alone) / (1 + n * sd**2 * (2 + 1 / cv2))
            ridge = jnp.maximum(centre - n * sd**2, alone)
            return log_density, *_mode(log_density, jnp.stack([alone, between, ridge]), sd)

        def laplace(z: Array) -> Array:
            log_density, mode, width = given(z)
            return log_density(mode) + jnp.log(width) - z * z / 2

        top = jnp.sqrt(square) if bounds is None else jnp.maximum(square**0.5, bounds.value.max())
        count = n if bounds is None else n + bounds.count.sum()
        largest = 1.5 * jnp.maximum(top * jnp.exp(-centre), 1)
        z = spread_nodes(
            laplace, prior, count, jnp.sqrt(variance / square), largest, depth, rule[0]
        )

        log_density, mode, width = given(z)
        peak = log_density(mode)
        height = peak + jnp.log(width) - z * z / 2
        low, high = _edges(log_density, mode, width, peak, depth + height - height.max())
        step = (high - low) / (rule[1] - 1)
        v = low[:, None] + step[:, None] * np.arange(float(rule[1]))
        cell = jnp.log(step * (z[1] - z[0]))
        return Nodes(log_likelihood(z[:, None])(v) + cell[:, None], v, z[:, None])

    return jax.vmap(component)(prior.mean, prior.sd)


def _mode(log_density: Callable[[Array], Array], starts: Array, sd: Array) -> tuple[Array, Array]:
    """Newton's method from the best of the starts; the prior's curvature is the least assumed."""

    def slope(v: Array) -> Array:
        return jax.jvp(log_density, (v,), (jnp.ones_like(v),))[1]

    def step(state: Any) -> Any:
        v, _, _, count = state
        first, second = jax.jvp(slope, (v,), (jnp.ones_like(v),))
        curvature = jnp.maximum(-second, sd**-2)
        move = jnp.clip(first / curvature, -1, 1)
        return v + move, curvature, (move**2 * curvature).max(), count + 1

    v = jnp.take_along_axis(starts, log_density(starts).argmax(axis=0)[None], axis=0)[0]
    start = (v, jnp.ones_like(v), jnp.array(jnp.inf), jnp.array(0))
    v, curvature, _, _ = jax.lax.while_loop(lambda s: (s[2] > 0.1) & (s[3] < 30), step, start)
    return v, curvature**-0.5


def _edges(
    log_density: Callable[[Array], Array], mode: Array, width: Array, peak: Array, depth: Array
) -> Array:
    """Where the log density has fallen by `depth` on either side, by bisecting the log distance."""
    depth = jnp.maximum(depth, 4.0)
    gaussian = jnp.array([[-1.0], [1.0]]) * width * jnp.sqrt(2 * depth)

    def halve(i: Array, outer: Array) -> Array:
        trial = outer * jnp.exp(-3.0 * 0.5**i)
        return jnp.where(log_density(mode + trial) < peak - depth, trial, outer)

    return mode + jax.lax.fori_loop(0, 6, halve, gaussian * jnp.exp(3.5))


def log_prior(prior: Population, v: Array, z: Array) -> Array:
    height = prior.log_weight - jnp.log(prior.sd) - 2 * LOG_ROOT_2PI
    height, mean, sd = (a[:, None, None] for a in (height, prior.mean, prior.sd))
    return height - (((v - mean) / sd) ** 2 + z**2) / 2


def judge(
    rows: tuple[Population, Moments, Bounds | None, Query],
    settings: Settings,
    rule: tuple[int, int],
) -> Answer:
    """`rule` is the number of nodes in log CV and in log μ."""

    def one(prior: Population, baseline: Moments, bounds: Bounds | None, query: Query) -> Answer:
        nodes = posterior_nodes(prior, baseline, bounds, settings.depth, rule)
        mu, cv = 1 / jnp.exp(-nodes.v), jnp.exp(prior.log_spread + prior.spread_sd * nodes.z)
        log_weight = nodes.log_likelihood + log_prior(prior, nodes.v, nodes.z)
        return answer_mixture(Mixture(log_weight, mu, mu * cv), query, settings)

    return jax.vmap(one)(*rows)


def judge_first(rows: tuple[Population, Query], settings: Settings) -> Answer:
    """With no baseline, μ is far less certain than a reading given μ.

    The integrand then has a sharp step where μ passes the point asked about, so the nodes in
    log μ crowd around that point and thin out away from it.
    """
    reach = jnp.sqrt(2 * settings.depth)
    z = jnp.linspace(-reach, reach, 28)[:, None]
    even = jnp.linspace(0.0, 1.0, 96)

    def one(prior: Population, query: Query) -> Answer:
        mean, sd = prior.mean[:, None, None], prior.sd[:, None, None]
        cv = jnp.exp(prior.log_spread + prior.spread_sd * z)
        crowding = jnp.minimum(2 * cv / sd, 3.0)
        scale = jnp.exp(prior.mean.min())

        def tail(sign: Array, x: Array) -> tuple[Array, Array]:
            focus = jnp.clip((jnp.log(abs(x) * scale + 1e-300) - mean) / sd, -reach, reach)
            low, high = (jnp.arcsinh((end - focus) / crowding) for end in (-reach, reach))
            grow = jnp.exp(low + (high - low) * even)
            score = focus + crowding * (grow - 1 / grow) / 2
            cell = crowding * (grow + 1 / grow) * (high - low)
            log_weight = prior.log_weight[:, None, None] - (score**2 + z**2) / 2
            weight = cell * jnp.exp(log_weight.astype(jnp.float32))
            u = scale * jnp.exp(-mean - sd * score)
            beyond, density = normal_tail((sign * (x * u - 1) / cv).astype(jnp.float32))
            total = weight.sum()
            return (weight * beyond).sum() / total, (weight * density * u / cv).sum() / total

        return answer(tail, jnp.array(0.0), scale, query, settings)

    return jax.vmap(one)(*rows)
