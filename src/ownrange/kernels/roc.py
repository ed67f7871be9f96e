"""Summaries of the empirical ROC curve in many resamples at once, with no sort.

A resample only changes how often each row counts, so each marker is ranked once, on the host. A
kernel walks down that ranking with a lane for each resample. `counts` is (units, resamples).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Walk(NamedTuple):
    """Rows from the highest marker to the lowest, cases first among ties: (markers, rows).

    A row of padding is neither a case nor a control.
    """

    unit: Any
    case: Any
    control: Any
    last: Any  # whether the row ends its block of ties


def auc(walks: Walk, counts: jax.Array) -> jax.Array:
    """The Mann–Whitney statistic over cases × controls: (markers, resamples)."""

    def step(state: tuple[jax.Array, ...], row: Walk) -> tuple[tuple[jax.Array, ...], None]:
        above, cases, controls, pairs = state
        case, control = counts[row.unit] * row.case, counts[row.unit] * row.control
        cases += case
        # A control scores 2 for each case above its block, and 1 for each case within it.
        pairs += control * (above + cases)
        return (jnp.where(row.last, cases, above), cases, controls + control, pairs), None

    def one(walk: Walk) -> jax.Array:
        zero = jnp.zeros(counts.shape[1], walk.case.dtype)
        (_, cases, controls, pairs), _ = jax.lax.scan(step, (zero,) * 4, walk, unroll=4)
        return pairs.astype(jnp.float64) / (2 * cases * controls).astype(jnp.float64)

    return jax.lax.map(one, walks)


def summary(
    walks: Walk, shared: tuple[jax.Array, ...], *, statistic: str, interpolate: bool
) -> jax.Array:
    """`partial_auc`, `tpf_at` or `fpf_at`, as a sum over the curve's segments."""
    counts, at, slack = shared

    def one(walk: Walk) -> jax.Array:
        def tally(state: tuple[jax.Array, ...], row: Walk) -> tuple[tuple[jax.Array, ...], None]:
            weight = counts[row.unit]
            return (state[0] + weight * row.control, state[1] + weight * row.case), None

        zero = jnp.zeros(counts.shape[1], walk.case.dtype)
        (controls, cases), _ = jax.lax.scan(tally, (zero, zero), walk)

        def step(state: tuple[jax.Array, ...], row: Walk) -> tuple[tuple[jax.Array, ...], None]:
            # The segment runs from (x0, y0) to (x, y), in numbers of controls and of cases.
            x0, y0, x, y, total = state
            (x, y), _ = tally((x, y), row)
            if statistic == "fpf_at":
                needed = (y0 < (at - slack) * cases) * 1.0
                if interpolate:
                    needed *= jnp.where(y > y0, jnp.minimum((at * cases - y0) / (y - y0), 1), 1)
                part = (x - x0) * needed / controls
            else:
                inside = (x <= (at + slack) * controls) * 1.0
                if interpolate or statistic == "partial_auc":
                    inside = jnp.where(x > x0, ((at * controls - x0) / (x - x0)).clip(0, 1), inside)
                part = (y - y0) * inside / cases
                if statistic == "partial_auc":
                    part *= at - (x0 + inside * (x - x0) / 2) / controls
            ended = [jnp.where(row.last, *pair) for pair in ((x, x0), (y, y0), (part, zero))]
            return (ended[0], ended[1], x, y, total + ended[2]), None

        state, _ = jax.lax.scan(step, (zero,) * 5, walk)
        return jnp.where(cases * controls > 0, state[-1], jnp.nan)

    return jax.lax.map(one, walks)
