"""A caller's own statistic, applied to every resample of a block."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def apply(columns: Any, indices: Any, *, function: Callable[..., Any]) -> jax.Array:
    """From (samples, values) and (resamples, length) to (samples, outputs, resamples)."""

    def one(sample: Any, index: Any) -> jax.Array:
        resample = (values[i] for values, i in zip(sample, index, strict=True))
        return jnp.ravel(jnp.asarray(function(*resample), float))

    return jax.vmap(jax.vmap(one, (None, 0), 1), (0, None))(columns, indices)
