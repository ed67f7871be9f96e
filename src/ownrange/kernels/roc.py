"""Summaries of the empirical ROC curve in many resamples at once, with no sort.

A resample only changes how often each row counts, so each marker is ranked once, on the host. A
kernel walks down that ranking with a lane for each resample. `counts` is (units, resamples).
"""

from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

Numbers = TypeVar("Numbers")  # NumPy's arrays on the way to a kernel, and JAX's inside it
State = tuple[Array, ...]  # running totals, each (resamples,)


class Walk(NamedTuple, Generic[Numbers]):
    """Rows from the highest marker to the lowest, cases first among ties: (markers, rows).

    A row of padding is neither a case nor a control.
    """

    unit: Numbers  # its row of `counts`
    case: Numbers  # 1 or 0
    control: Numbers  # 1 or 0
    first: Numbers  # whether the row starts a block of ties


def concordance(walks: Walk[Array], counts: Array, *, ties: bool) -> Array:
    """Twice the Mann–Whitney statistic: (markers, resamples).

    Counting is exact, and in the integers of `walks.case`: the narrower, the faster. Pairs are
    counted in integers of twice that width.
    """
    narrow = walks.case.dtype
    wide = jnp.int32 if narrow == jnp.int16 else jnp.int64

    def step(state: State, row: Walk[Array]) -> tuple[State, None]:
        above, cases, pairs = state
        weight = counts[row.unit].astype(narrow)
        above = jnp.where(row.first, cases, above) if ties else above
        cases += weight * row.case
        # A control scores 2 for each case above its block, and 1 for each case within it. With no
        # ties, every case so far is above it, and the doubling is left to the end.
        score = above + cases if ties else cases
        return (above, cases, pairs + (weight * row.control).astype(wide) * score), None

    def one(walk: Walk[Array]) -> Array:
        zero = jnp.zeros(counts.shape[1], narrow)
        start: State = zero, zero, zero.astype(wide)
        (*_, pairs), _ = jax.lax.scan(step, start, walk)
        return pairs if ties else 2 * pairs

    return jax.lax.map(one, walks)


def summary(
    rows: tuple[Walk[Array], Array],
    shared: tuple[Array, Array, Array],
    *,
    statistic: str,
    interpolate: bool,
) -> Array:
    """`partial_auc`, `tpf_at` or `fpf_at`, as a sum over segments: (markers, resamples).

    With the walks come the resamples' numbers of cases and of controls: (markers, 2, resamples).
    `shared` holds the counts, the fraction at which the curve is read, and the slack in it.
    """
    counts, at, slack = shared

    def one(marker: tuple[Walk[Array], Array]) -> Array:
        walk, (cases, controls) = marker

        def segment(x0: Array, y0: Array, x: Array, y: Array) -> Array:
            """The part of a block that runs from x0 controls and y0 cases to x and y."""
            if statistic == "fpf_at":
                needed = (y0 < (at - slack) * cases) * 1.0
                if interpolate:
                    needed *= jnp.where(y > y0, jnp.minimum((at * cases - y0) / (y - y0), 1), 1)
                return (x - x0) * needed / controls
            inside = (x <= (at + slack) * controls) * 1.0
            if interpolate or statistic == "partial_auc":
                inside = jnp.where(x > x0, ((at * controls - x0) / (x - x0)).clip(0, 1), inside)
            rise = (y - y0) * inside / cases
            if statistic == "tpf_at":
                return rise
            return rise * (at - (x0 + inside * (x - x0) / 2) / controls)

        def step(state: State, row: Walk[Array]) -> tuple[State, None]:
            x0, y0, x, y, total = state
            total += jnp.where(row.first, segment(x0, y0, x, y), 0)
            x0, y0 = jnp.where(row.first, x, x0), jnp.where(row.first, y, y0)
            weight = counts[row.unit]
            return (x0, y0, x + weight * row.control, y + weight * row.case, total), None

        start: State = (jnp.zeros_like(cases),) * 5
        (*last_block, total), _ = jax.lax.scan(step, start, walk)
        return total + segment(*last_block)

    return jax.lax.map(one, rows)
