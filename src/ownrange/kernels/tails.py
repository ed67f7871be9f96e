"""Tail probabilities and limits of a predictive distribution.

Every family ends in the same question, with the upper side first and the lower side second: how
much probability lies beyond a point, and beyond which point lies a given probability?
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_MOST_STEPS = 80
_LAST_STEP = 5e-4  # Newton's error after a step this small is about its square


def _mills_polynomial() -> list[float]:
    """P(Z > z) / (t · density) is smooth in t = 1 / (1 + z/4). Beyond z = 14 float32 underflows."""
    t = 0.61 + 0.39 * np.cos(np.linspace(0, np.pi, 40))
    ratio = [math.erfc(z / 2**0.5) * math.exp(z * z / 2) * (math.pi / 2) ** 0.5 for z in 4 / t - 4]
    return np.polyfit(2 * t - 1, ratio / t, 8).tolist()


_MILLS = _mills_polynomial()


class Query(NamedTuple):
    points: Any  # [2] where to take the upper and the lower tail
    levels: Any  # [2] tail probabilities whose limits are wanted


class Settings(NamedTuple):
    sides: Any  # [2] limits are solved for sides[0] <= side < sides[1]
    depth: Any  # posterior mass below exp(-depth) of the peak is left out


class Answer(NamedTuple):
    tails: Any  # [2]
    limits: Any  # [2] infinite where not asked for, NaN where the search did not converge
    density: Any  # at points[0]


class Mixture(NamedTuple):
    """A mixture of normal distributions. The weights need not sum to one."""

    log_weight: Any
    mean: Any
    sd: Any


def normal_tail(z: Array) -> tuple[Array, Array]:
    """P(Z > z) to float32's relative accuracy, and the density at z, from one exponential."""
    density = jnp.exp(-z * z / 2) * (2 * math.pi) ** -0.5
    t = 1 / (1 + abs(z) / 4)
    smaller = density * t * reduce(lambda total, c: total * (2 * t - 1) + c, _MILLS, 0 * t)
    return jnp.where(z > 0, smaller, 1 - smaller), density


def answer_mixture(mixture: Mixture, query: Query, settings: Settings) -> Answer:
    """Measured from its heaviest member, a mixture loses nothing in float32."""
    log_weight, mean, sd = jnp.broadcast_arrays(*mixture)
    # On a CPU, argmax is far slower than max, so it searches one axis at a time.
    heaviest: tuple[Array, ...] = ()
    for _ in log_weight.shape:
        rest = log_weight[heaviest]
        heaviest += (rest.max(axis=range(1, rest.ndim)).argmax(),)
    centre, scale = mean[heaviest], sd[heaviest]
    weight = jnp.exp((log_weight - log_weight[heaviest]).astype(jnp.float32))
    offset = jnp.clip((mean - centre) / scale, -1e15, 1e15).astype(jnp.float32)
    sharpness = jnp.clip(scale / sd, 1e-15, 1e15).astype(jnp.float32)
    total = weight.sum()

    def tail(sign: Array, x: Array) -> tuple[Array, Array]:
        z = sign.astype(jnp.float32) * (x.astype(jnp.float32) - offset) * sharpness
        beyond, density = normal_tail(z)
        sums = (weight * beyond).sum(), (weight * sharpness * density).sum()
        return (sums[0] / total).astype(float), (sums[1] / total).astype(float)

    return answer(tail, centre, scale, query, settings)


def answer(
    tail: Callable[[Array, Array], tuple[Array, Array]],
    centre: Array,
    scale: Array,
    query: Query,
    settings: Settings,
) -> Answer:
    """`tail(sign, x)` gives the probability beyond `centre + scale * x`, and the density of x."""
    signs = jnp.array([1.0, -1.0])
    points = jnp.clip((query.points - centre) / scale, -1e20, 1e20)
    tails, densities = jax.lax.map(lambda pair: tail(*pair), (signs, points))

    def solve(side: Array, limits: Array) -> Array:
        # The smaller tail is the accurate one.
        level = query.levels[side]
        x = _limit(tail, jnp.where(level > 0.5, -1, 1) * signs[side], jnp.minimum(level, 1 - level))
        return limits.at[side].set(centre + scale * x)

    limits = jax.lax.fori_loop(settings.sides[0], settings.sides[1], solve, signs * jnp.inf)
    return Answer(jnp.minimum(tails, 1.0), limits, densities[0] / scale)


def _limit(tail: Callable[[Array, Array], tuple[Array, Array]], sign: Array, level: Array) -> Array:
    """Newton steps on the log tail in y = asinh(sign x), where even a heavy tail is near linear.

    A step that leaves the bracket, or fails to shrink, gives way to bisection.
    """

    def step(state: Any) -> Any:
        y, low, high, last, count = state
        beyond, density = tail(sign, sign * jnp.sinh(y))
        excess = jnp.log(beyond / level)
        low, high = jnp.where(excess > 0, y, low), jnp.where(excess > 0, high, y)
        newton = y + jnp.clip(excess * beyond / (density * jnp.cosh(y)), -2, 2)
        bracketed = jnp.isfinite(high - low)
        trusted = (newton >= low) & (newton <= high) & (~bracketed | (abs(newton - y) < last))
        cautious = jnp.where(bracketed, (low + high) / 2, y + jnp.sign(excess))
        new = jnp.where(trusted, newton, cautious)
        # A narrow component far from the centre is steep in y, so the tail must be close too.
        done = (trusted & (abs(new - y) < _LAST_STEP) & (abs(excess) < 0.02)) | (high - low < 1e-7)
        return new, low, high, jnp.where(done, 0.0, abs(new - y) + 1e-12), count + 1

    guess = jnp.arcsinh(1.1 * jnp.sqrt(-2 * jnp.log(2 * level)))
    start = (guess, jnp.array(-jnp.inf), jnp.array(jnp.inf), jnp.array(jnp.inf), jnp.array(0))
    y, _, _, last, _ = jax.lax.while_loop(lambda s: (s[3] > 0) & (s[4] < _MOST_STEPS), step, start)
    return jnp.where(last == 0, sign * jnp.sinh(y), jnp.nan)
