"""Random resamples. A draw depends only on the key, the resample's number and the slot's.

So neither the block size, the padding nor the device can change a result. `shared` is
`(key, first, size)`: slot i draws one of the `size[i]` units that start at `first[i]`, which are
its stratum. A slot of padding has size 0.
"""

import jax
import jax.numpy as jnp
from jax import Array

Slots = tuple[Array, Array, Array]  # a uint64 key, then two int32 arrays of (slots,)

_SCATTERS = 4  # parts of a block that are counted side by side
# Up to this many slots, handing scatters to other cores costs more than it saves.
_FEW_SLOTS = 128


def indices(resamples: Array, shared: Slots) -> Array:
    """From the resamples' numbers to the unit that each slot draws: (resamples, slots)."""
    key, first, size = shared
    return _scaled(uniforms(resamples, key, len(first)), first, size)


def counts(resamples: Array, shared: Slots) -> Array:
    """How often each unit is drawn: (resamples, units).

    A byte is enough: a count is binomial with mean 1, and passes 255 with probability under 1e-500.
    """
    real = shared[2] > 0
    # A CPU runs one scatter on one core, but independent scatters side by side.
    parts = jnp.array_split(
        resamples, 1 if len(real) <= _FEW_SLOTS else min(_SCATTERS, len(resamples))
    )
    return jnp.concatenate([_tally(indices(part, shared), real) for part in parts])


def uniforms(resamples: Array, key: Array, slots: int) -> Array:
    """32 random bits for each draw, whatever the size of the sample: (resamples, slots)."""
    counter = (resamples.astype(jnp.uint64)[:, None] << 32) | jnp.arange(slots, dtype=jnp.uint64)
    return (_split_mix(key, counter) >> 32).astype(jnp.uint32)


def plain_counts(bits: Array, n_units: Array) -> Array:
    """`counts` for one stratum of `n_units`, from `uniforms` that serve samples of many sizes."""
    real = jnp.arange(bits.shape[1]) < n_units
    return _tally(_scaled(bits, jnp.int32(0), n_units), real)


def _scaled(bits: Array, first: Array, size: Array) -> Array:
    return first + ((bits.astype(jnp.uint64) * size.astype(jnp.uint64)) >> 32).astype(jnp.int32)


def _tally(drawn: Array, real: Array) -> Array:
    def one(units: Array) -> Array:
        cells = jnp.zeros(len(real), jnp.uint8).at[units]
        return cells.add(
            real.astype(jnp.uint8), mode="promise_in_bounds", wrap_negative_indices=False
        )

    return jax.vmap(one)(drawn)


def _split_mix(key: Array, counter: Array) -> Array:
    """Term `counter` of Steele, Lea and Flood's SplitMix64: two multiplications for 64 bits."""
    z = key + counter * jnp.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * jnp.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * jnp.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)
