"""Quantiles of resamples, found from their counts without sorting anything."""

import jax
import jax.numpy as jnp
from jax import Array


def quantile_ranks(units: Array, shared: tuple[Array, Array]) -> tuple[Array, Array, Array]:
    """Where the quantiles of each resample lie among a sample's sorted values.

    `units` is (samples, values): the unit of each sorted value, and -1 in the padding. `shared`
    holds counts, (resamples, units), and probabilities. Returns the rank below, the rank above and
    the share of the way between them, each (samples, probabilities, resamples).
    """
    counts, probabilities = shared

    def one(unit: Array) -> tuple[Array, Array, Array]:
        weights = jnp.where(unit >= 0, counts[:, unit], 0)
        cumulative = jnp.cumsum(weights, axis=1, dtype=jnp.int32)
        size = cumulative[:, -1]
        position = probabilities[:, None] * (size - 1)
        whole = jnp.floor(position).astype(jnp.int32)

        def rank(place: Array) -> Array:
            return jnp.sum(cumulative <= place[..., None], axis=-1, dtype=jnp.int32)

        share = jnp.where(size > 0, position - whole, jnp.nan)
        return rank(whole), rank(jnp.minimum(whole + 1, size - 1)), share

    return jax.vmap(one)(units)
