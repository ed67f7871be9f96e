"""Statistics that are smooth functions of sums, so that resampling is one matrix product.

Each unit has features, such as 1, d and d², where d is a value less the sample's `centre`.
Measuring from the centre keeps the digits that a large offset would cancel. A formula turns the
sums of the features, (features, ...), into the statistic.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

Formula = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]

# A difference of sums below this share of its terms is rounding error.
_CANCELLED = 1e-13
# Up to this many strata, their totals are cheapest as further rows of the matrix product.
FEW_STRATA = 8


def mean(sums: jax.Array, centre: jax.Array, limits: jax.Array) -> jax.Array:
    return centre[0] + sums[1] / sums[0]


def geometric_mean(sums: jax.Array, centre: jax.Array, limits: jax.Array) -> jax.Array:
    return centre[0] * jnp.exp(sums[1] / sums[0])


def variance(sums: jax.Array, centre: jax.Array, limits: jax.Array) -> jax.Array:
    return _sum_of_squares(sums[0], sums[1], sums[2]) / (sums[0] - 1)


def sd(sums: jax.Array, centre: jax.Array, limits: jax.Array) -> jax.Array:
    return jnp.sqrt(variance(sums, centre, limits))


def cv(sums: jax.Array, centre: jax.Array, limits: jax.Array) -> jax.Array:
    return sd(sums, centre, limits) / mean(sums, centre, limits)


def cp(sums: jax.Array, centre: jax.Array, limits: jax.Array) -> jax.Array:
    return (limits[1] - limits[0]) / (6 * sd(sums, centre, limits))


def cpk(sums: jax.Array, centre: jax.Array, limits: jax.Array) -> jax.Array:
    middle = mean(sums, centre, limits)
    return jnp.minimum(limits[1] - middle, middle - limits[0]) / (3 * sd(sums, centre, limits))


def correlation(sums: jax.Array, centre: jax.Array, limits: jax.Array) -> jax.Array:
    n, x, y, xx, yy, xy = sums
    scale = jnp.sqrt(_sum_of_squares(n, x, xx)) * jnp.sqrt(_sum_of_squares(n, y, yy))
    return jnp.where(scale > 0, jnp.clip((xy - x * y / n) / scale, -1, 1), jnp.nan)


def _sum_of_squares(n: jax.Array, total: jax.Array, squares: jax.Array) -> jax.Array:
    centred = squares - total**2 / n
    return jnp.where(centred > _CANCELLED * squares, centred, 0.0)


def jackknife(rows: Any, limits: jax.Array, *, formula: Formula, difference: bool) -> Any:
    """Each sample's statistic, and its values without each unit in turn."""

    def one(features: jax.Array, centre: jax.Array) -> Any:
        statistic = _statistic(formula, difference, centre, limits)
        sums = features.sum(axis=1)
        return statistic(sums), statistic(sums[:, None] - features)

    return jax.vmap(one)(*rows)


def replicates(rows: Any, shared: Any, *, formula: Formula, difference: bool) -> jax.Array:
    """The statistic of each sample in each resample: (samples, resamples).

    `rows` holds features, (samples, features, units), and centres. `shared` holds counts,
    (resamples, units), and the specification limits.
    """
    counts, limits = shared

    def one(features: jax.Array, centre: jax.Array) -> jax.Array:
        sums = features @ counts.T.astype(features.dtype)
        return _statistic(formula, difference, centre, limits)(sums)

    return jax.vmap(one)(*rows)


def studentized(rows: Any, shared: Any, *, formula: Formula, difference: bool, strata: int) -> Any:
    """Replicates, and the standard error of each by the delta method.

    A unit's influence is L = g·f, for gradient g and features f. The variance adds up the strata:
    (m ΣL² - (ΣL)²) / (m - 1) for one of m units. For a mean that is the usual s²/n. `shared` also
    holds each unit's stratum and each stratum's m. `strata` is their padded number.
    """
    counts, limits, stratum, size = shared
    weights = counts.T.astype(size.dtype)
    per_freedom = jnp.where(size > 1, 1 / (size - 1), 0.0)

    def one(features: jax.Array, centre: jax.Array) -> Any:
        k = len(features)
        if strata <= FEW_STRATA:
            member = stratum == jnp.arange(strata)[:, None]
            by_stratum = (features[:, None] * member) @ weights
            sums = sum(by_stratum[:, h] for h in range(strata))
        else:
            sums = features @ weights
        value, pull_back = jax.vjp(_statistic(formula, difference, centre, limits), sums)
        (gradient,) = pull_back(jnp.ones_like(value))

        pairs = [(i, j) for i in range(k) for j in range(i, k)]
        products = jnp.stack([features[i] * features[j] for i, j in pairs])
        second = (products * (size * per_freedom)[stratum]) @ weights
        terms = [
            (1 if i == j else 2) * gradient[i] * gradient[j] * second[pair]
            for pair, (i, j) in enumerate(pairs)
        ]
        if strata <= FEW_STRATA:
            totals = [sum(gradient[i] * by_stratum[i, h] for i in range(k)) for h in range(strata)]
            shift = sum(per_freedom[h] * total**2 for h, total in enumerate(totals))
        else:
            influence = weights * (features.T @ gradient)
            shift = per_freedom @ jax.ops.segment_sum(influence, stratum, strata) ** 2
        spread = sum(terms) - shift
        noise = _CANCELLED * sum(jnp.abs(term) for term in terms)
        return value, jnp.sqrt(jnp.where(spread > noise, spread, 0.0))

    return jax.vmap(one)(*rows)


def _statistic(
    formula: Formula, difference: bool, centre: jax.Array, limits: jax.Array
) -> Callable[[jax.Array], jax.Array]:
    """The formula of one sample, or its difference between two whose features are stacked."""

    def of(sums: jax.Array) -> jax.Array:
        if not difference:
            return formula(sums, centre, limits)
        half = len(sums) // 2
        return formula(sums[:half], centre[:1], limits) - formula(sums[half:], centre[1:], limits)

    return of
