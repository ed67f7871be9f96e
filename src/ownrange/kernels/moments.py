"""Statistics that are smooth functions of sums, so that resampling is one matrix product.

Each unit has features, such as d and d², where d is a value less the sample's `centre`. Measuring
from the centre keeps the digits that a large offset would cancel. A formula turns the number of
values and the sums of the features into the statistic, which has one arm, or two for a difference.
"""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ownrange.kernels import draws

Sums = Sequence[Array]
Formula = Callable[[Sums, Array, Array], Array]

# A difference of sums below this share of its terms is rounding error.
_CANCELLED = 1e-13
# Up to this many strata, their totals are cheapest as further matrix products.
FEW_STRATA = 8


class Features(NamedTuple):
    """What differs from sample to sample."""

    arms: Sequence[Sequence[Array]]  # each arm's features, each (samples, units)
    centre: Array  # (samples, variables)


class Common(NamedTuple):
    """What all samples have in common."""

    tallies: Sequence[Array]  # each arm's number of values in each unit, (units,)
    limits: Array  # (2,): the specification limits of Cp and Cpk


def mean(sums: Sums, centre: Array, limits: Array) -> Array:
    return centre[0] + sums[1] / sums[0]


def geometric_mean(sums: Sums, centre: Array, limits: Array) -> Array:
    return centre[0] * jnp.exp(sums[1] / sums[0])


def variance(sums: Sums, centre: Array, limits: Array) -> Array:
    return _sum_of_squares(sums[0], sums[1], sums[2]) / (sums[0] - 1)


def sd(sums: Sums, centre: Array, limits: Array) -> Array:
    return jnp.sqrt(variance(sums, centre, limits))


def cv(sums: Sums, centre: Array, limits: Array) -> Array:
    return sd(sums, centre, limits) / mean(sums, centre, limits)


def cp(sums: Sums, centre: Array, limits: Array) -> Array:
    return (limits[1] - limits[0]) / (6 * sd(sums, centre, limits))


def cpk(sums: Sums, centre: Array, limits: Array) -> Array:
    middle = mean(sums, centre, limits)
    return jnp.minimum(limits[1] - middle, middle - limits[0]) / (3 * sd(sums, centre, limits))


def correlation(sums: Sums, centre: Array, limits: Array) -> Array:
    n, x, y, xx, yy, xy = sums
    scale = jnp.sqrt(_sum_of_squares(n, x, xx)) * jnp.sqrt(_sum_of_squares(n, y, yy))
    return jnp.where(scale > 0, jnp.clip((xy - x * y / n) / scale, -1, 1), jnp.nan)


def _sum_of_squares(n: Array, total: Array, squares: Array) -> Array:
    centred = squares - total**2 / n
    return jnp.where(centred > _CANCELLED * squares, centred, 0.0)


def jackknife(
    rows: tuple[Features, Array], common: Common, *, formula: Formula
) -> tuple[Array, Array]:
    """Each sample's statistic, and its values without each unit in turn: (samples, units).

    With the features comes each sample's number of units. The padding beyond them gives NaN.
    """

    def one(sample: Features, n_units: Array) -> tuple[Array, Array]:
        real = jnp.arange(len(common.tallies[0])) < n_units
        features, statistic = _prepared(formula, sample, common)
        features = [jnp.where(real, f, 0.0) for f in features]
        without_each = statistic([f.sum() - f for f in features])
        return statistic([f.sum() for f in features]), jnp.where(real, without_each, jnp.nan)

    return jax.vmap(one)(*rows)


def replicates(samples: Features, shared: tuple[Common, Array], *, formula: Formula) -> Array:
    """The statistic in each row of counts, (resamples, units), as (samples, resamples)."""
    common, counts = shared
    weights = counts.astype(common.limits.dtype).T

    def one(sample: Features) -> Array:
        features, statistic = _prepared(formula, sample, common)
        return statistic([f @ weights for f in features])

    return jax.vmap(one)(samples)


def studentized(
    samples: Features, shared: tuple[Common, Array, Array, Array], *, formula: Formula
) -> tuple[Array, Array]:
    """Replicates, and the standard error of each by the delta method: (samples, resamples).

    A unit's influence is L = g·f, for gradient g and features f. The variance adds up the strata:
    (m ΣL² - (ΣL)²) / (m - 1) for one of m units. For a mean that is the usual s²/n. `stratum` is
    each unit's, and `size` is each stratum's m.
    """
    common, counts, stratum, size = shared
    weights = counts.astype(common.limits.dtype).T
    per_freedom = jnp.where(size > 1, 1 / (size - 1), 0.0)
    inflation = (size * per_freedom)[stratum]
    strata = range(len(size))

    def one(sample: Features) -> tuple[Array, Array]:
        features, statistic = _prepared(formula, sample, common)
        if len(strata) <= FEW_STRATA:
            by_stratum = [[(f * (stratum == h)) @ weights for f in features] for h in strata]
            sums = [sum(parts) for parts in zip(*by_stratum, strict=True)]
        else:
            sums = [f @ weights for f in features]
        value, pull_back = jax.vjp(statistic, sums)
        (g,) = pull_back(jnp.ones_like(value))

        squares = [
            (1 if i == j else 2) * g[i] * g[j] * ((features[i] * features[j] * inflation) @ weights)
            for i, j in combinations_with_replacement(range(len(features)), 2)
        ]
        if len(strata) <= FEW_STRATA:
            totals = [sum(map(jnp.multiply, g, parts)) for parts in by_stratum]
            shift = sum(per_freedom[h] * totals[h] ** 2 for h in strata)
        else:
            influence = weights * sum(map(jnp.outer, features, g))
            shift = per_freedom @ jax.ops.segment_sum(influence, stratum, len(strata)) ** 2
        spread = sum(squares) - shift
        noise = _CANCELLED * sum(map(jnp.abs, squares))
        return value, jnp.sqrt(jnp.where(spread > noise, spread, 0.0))

    return jax.vmap(one)(samples)


def by_size(
    tiles: tuple[Features, Array],
    shared: tuple[Common, Array, Array],
    *,
    formula: Formula,
    studentize: bool,
) -> tuple[Array, ...]:
    """`replicates` or `studentized` for plain samples of many sizes: (tiles, samples, resamples).

    A tile is some samples of one size, which comes with it. `shared` holds the key and the
    resamples' numbers. With `studentize`, the estimates' own standard errors come last.
    """
    common, key, resamples = shared
    slots = jnp.arange(len(common.tallies[0]))
    bits = draws.uniforms(resamples, key, len(slots))

    def one(tile: tuple[Features, Array]) -> tuple[Array, ...]:
        samples, n_units = tile
        counts = draws.plain_counts(bits, n_units)
        if not studentize:
            return (replicates(samples, (common, counts), formula=formula),)
        strata = jnp.zeros_like(slots), n_units[None].astype(common.limits.dtype)
        resampled, observed = (
            studentized(samples, (common, drawn, *strata), formula=formula)
            for drawn in (counts, (slots < n_units)[None])
        )
        return *resampled, observed[1]

    return jax.lax.map(one, tiles)


def _prepared(
    formula: Formula, sample: Features, common: Common
) -> tuple[list[Array], Callable[[Sums], Array]]:
    """All the features in one list, and the statistic as a function of their sums."""
    (arms, centre), (tallies, limits) = sample, common

    def statistic(sums: Sums) -> Array:
        if len(arms) == 1:
            return formula(sums, centre, limits)
        half = len(sums) // 2
        return formula(sums[:half], centre[:1], limits) - formula(sums[half:], centre[1:], limits)

    return [f for tally, arm in zip(tallies, arms, strict=True) for f in (tally, *arm)], statistic
