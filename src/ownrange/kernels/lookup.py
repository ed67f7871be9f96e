"""Tables of the `normal-cv` predictive for one prior, and interpolation in them.

For a given n, the tail probability at x depends on three numbers: the baseline's mean m, its
sample CV r, and x/m. Written in u = m/μ, the integrand of Sottas et al. (2.5) factors into

    prior(m/u)  ×  prior(CV) · likelihood(u, CV; r)  ×  Φ((u·x/m - 1) / CV),

so on shared nodes the quadrature for a whole table is two matrix products. An entry that could
not be interpolated to tolerance is NaN, and so is any lookup that touches it.
"""

import math
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logsumexp
from jax.scipy.stats import norm

from ownrange.kernels.parameters import Parameters
from ownrange.kernels.tails import normal_tail

LOGIT_TOLERANCE = 1e-3  # for each axis; an error in the logit is a relative error in p
LIMIT_TOLERANCE = 2.5e-5  # likewise, relative to the limit
LARGEST_LOGIT = 18.0
_SMALLEST_TOTAL = 1e-18  # below it, the terms that float32 drops could matter in a tail


class Grid(NamedTuple):
    """A table's axes are even in log m, in asinh(r / unit) and in asinh((x/m - 1) / unit).

    With a last axis on each field, it holds the grids of n = 1, 2, ...
    """

    start: Any  # [3]
    step: Any  # [3]
    unit: Any

    def take(self, index: Any) -> "Grid":
        return Grid(*(field[..., index] for field in self))


SHAPE = (112, 40, 128)
MARGIN = 4  # entries at each end of the m axis that only serve interpolation
CELLS = SHAPE[0] - 1 - 2 * MARGIN

# The limits of very short baselines turn sharply with m, so they split its range among several
# tables. This is the number of tables for n = 1, 2, ...
PIECES = (3, 3, 2) + (1,) * 29
FIRST_TABLE = tuple(accumulate(PIECES, initial=0))


def tabulate(
    rows: tuple[Array, ...], shared: tuple[Parameters, Grid, Array]
) -> tuple[Array, Array]:
    """The upper tail's logit as [m·r, x], and both limits over m as [m, r, 2].

    A row is a table: its n, its axes m, r and x/m - 1, and its nodes in log u with their cells.
    """
    prior, grids, levels = shared
    z = jnp.linspace(-6.5, 7.5, 44, dtype=jnp.float32)
    log_cv = prior.log_spread + prior.spread_sd * z

    def one(n: Array, mean: Array, r: Array, excess: Array, log_u: Array, log_cell: Array) -> Any:
        grid = grids.take(n.astype(jnp.int32) - 1)
        du, precision = jnp.expm1(log_u)[:, None, None], jnp.exp(-log_cv)
        misfit = (du**2 + ((1 + du) * r[:, None]) ** 2) * precision**2 / 2
        log_weight = n * (log_u[:, None, None] - log_cv - misfit) - z * z / 2  # [u, r, CV]
        log_weight += log_cell[:, None, None]
        weight = _flushed_exp(log_weight - log_weight.max(axis=0).max(axis=1)[:, None])

        score = (du + excess + du * excess) * precision[:, None]  # [u, CV, x]
        outward = jnp.where(excess > 0, 1, -1).astype(score.dtype)  # the smaller tail, as a rule
        beyond = weight @ normal_tail(outward * score)[0]  # [u, r, x]

        distance = (jnp.log(mean)[:, None] - log_u)[..., None] - prior.mean  # [m, u, K]
        log_prior = logsumexp(prior.log_weight + norm.logpdf(distance, 0, prior.sd), -1)
        set_point = _flushed_exp(log_prior - log_prior.max(axis=1, keepdims=True))

        tail = (set_point @ beyond.reshape(len(log_u), -1)).reshape(SHAPE)
        total = (set_point @ weight.sum(axis=2))[..., None]
        total = jnp.where(total > _SMALLEST_TOTAL, total, jnp.nan)
        logit = outward * jnp.log(tail / (total - tail))
        target = jnp.log(levels / (1 - levels)) * jnp.array([1.0, -1.0], levels.dtype)
        limits = jax.vmap(lambda t: _invert(logit, t, grid), out_axes=-1)(target)
        smooth = _roughness(logit, order=4) < LOGIT_TOLERANCE
        logit = jnp.where(smooth & (abs(logit) < LARGEST_LOGIT), logit, jnp.nan)
        # In its own shape it would be written over its input, in a loop that is not vectorised.
        return logit.reshape(-1, SHAPE[2]), limits

    return jax.vmap(one)(*rows)


def _flushed_exp(x: Array) -> Array:
    return jnp.where(x > -70, jnp.exp(x), 0)


def _invert(logit: Array, target: Array, grid: Grid) -> Array:
    """x/m where the logit crosses `target`, by a quintic through the six nearest entries."""
    last_above = jnp.where(logit > target, jnp.ones_like(logit), 0).sum(axis=-1).astype(int) - 1
    first = jnp.clip(last_above - 2, 0, SHAPE[2] - 7)
    near = jnp.take_along_axis(logit, first[..., None] + jnp.arange(7), axis=-1)
    slope = near[..., 3] - near[..., 2]

    def refine(_: int, t: Array) -> Array:
        value = sum(w * near[..., i] for i, w in enumerate(_lagrange(t, 6)))
        return t - (value - target) / slope

    t = jax.lax.fori_loop(0, 7, refine, jnp.zeros_like(slope))
    c = grid.start[2] + grid.step[2] * (first + 2 + t)
    ratio = 1 + grid.unit * jnp.sinh(c)
    allowed = LIMIT_TOLERANCE * jnp.maximum(abs(ratio), 0.5)
    error = _ERROR[6] * abs(jnp.diff(near, 6)[..., 0] / slope) * grid.step[2]
    good = (first == last_above - 2) & (error * grid.unit * jnp.cosh(c) < allowed)
    return jnp.where(good & (_roughness(ratio, order=8) < allowed), ratio, jnp.nan)


# The error of central interpolation through this many points, per unit of that difference.
_ERROR = {4: 3 / 128, 6: 5 / 1024, 8: 35 / 32768}


def _roughness(table: Array, order: int) -> Array:
    """The error of interpolating around each entry, on the worst axis.

    An entry near an edge takes the figure of the nearest one that has enough neighbours.
    """
    errors = []
    for axis, length in enumerate(table.shape):
        size = length - order
        difference = sum(
            (-1) ** k * math.comb(order, k) * jax.lax.slice_in_dim(table, k, k + size, axis=axis)
            for k in range(order + 1)
        )
        margin = [(order // 2,) * 2 if i == axis else (0, 0) for i in range(table.ndim)]
        errors.append(abs(jnp.pad(difference, margin, mode="edge")))
    return _ERROR[order] * reduce(jnp.maximum, errors)


def _lagrange(t: Array, points: int) -> list[Array]:
    """Weights of even nodes for a point at t in [0, 1] between the middle two."""
    nodes = range(1 - points // 2, 1 + points // 2)
    return [
        math.prod(((t - j) * (1 / (i - j)) for j in nodes if j != i), start=jnp.ones_like(t))
        for i in nodes
    ]


def interpolate(
    rows: tuple[Array, Array, Array, Array], shared: tuple[Array, Array, Grid], sides: range
) -> tuple[Array, Array]:
    """The upper tail's logit at x, and the limits over m. Rows are n - 1, m, r and x/m - 1."""
    row, mean, r, excess = rows
    logits, limits, grids = shared
    row = row.astype(jnp.int32)
    grid = jax.lax.optimization_barrier(grids.take(row))  # a gather would keep the rest scalar
    position = jnp.log(mean), _arcsinh(r / grid.unit), _arcsinh(excess / grid.unit)
    cells = [(p - grid.start[i]) / grid.step[i] for i, p in enumerate(position)]
    pieces = jnp.array(PIECES, mean.dtype)[row]
    piece = jnp.clip(jnp.floor(cells[0] * pieces / CELLS), 0, pieces - 1)
    cells[0] = cells[0] * pieces - piece * CELLS + MARGIN
    table = jnp.array(FIRST_TABLE, mean.dtype)[row] + piece
    ratios = [_read(limits[side], table, cells[:2], 8) for side in sides]
    return _read(logits, table, cells, 4), jnp.stack(ratios, axis=1) if ratios else mean[:, None]


def _arcsinh(x: Array) -> Array:
    """Accurate to float32's absolute error, in a form that a CPU vectorises.

    `jnp.arcsinh` can round differently in the last few rows of a loop, so a result would depend on
    the row's place in its block.
    """
    return jnp.sign(x) * jnp.log(abs(x) + jnp.sqrt(x * x + 1))


def _read(tables: Array, table: Array, cells: list[Array], points: int) -> Array:
    shape = tables.shape[1:]
    index, inside, weights = table.astype(jnp.int32), jnp.array(True), []
    for cell, size in zip(cells, shape, strict=True):
        first = jnp.floor(cell) - (points // 2 - 1)
        inside &= (first >= 0) & (first <= size - points)
        weights.append(_lagrange(cell - jnp.floor(cell), points))
        index = index * size + first.astype(jnp.int32)
    index, weights = jax.lax.optimization_barrier((jnp.where(inside, index, 0), weights))
    flat = tables.ravel()

    def along(axis: int, offset: int) -> Any:
        if axis == len(shape):
            return flat.at[index + offset].get(
                mode="promise_in_bounds", wrap_negative_indices=False
            )
        stride = math.prod(shape[axis + 1 :])
        return sum(w * along(axis + 1, offset + k * stride) for k, w in enumerate(weights[axis]))

    return jnp.where(inside, along(0, 0), jnp.nan)
