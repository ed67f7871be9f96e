"""A caller's own statistic, applied to every resample of a block."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def apply(
    columns: Sequence[Array], indices: Sequence[Array], *, function: Callable[..., ArrayLike]
) -> Array:
    """The function of each resample of each sample: (samples, outputs, resamples).

    Each variable has its values in `columns`, (samples, values), and the values that are drawn in
    `indices`, (resamples, length).
    """

    def one(sample: Sequence[Array], index: Sequence[Array]) -> Array:
        resample = (values[i] for values, i in zip(sample, index, strict=True))
        return jnp.ravel(jnp.asarray(function(*resample), float))

    return jax.vmap(jax.vmap(one, (None, 0), 1), (0, None))(columns, indices)
