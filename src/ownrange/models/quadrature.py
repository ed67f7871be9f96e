"""Run the quadrature kernels for a steady set point, each row on the rule that it needs."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ownrange.kernels import blocks, normal, normal_cv, pairs
from ownrange.kernels.normal import Moments
from ownrange.kernels.normal_cv import Bounds
from ownrange.kernels.population import Population
from ownrange.kernels.tails import Answer, Mixture, Query, Settings

# Leaving out posterior mass below exp(-20) keeps tails of 1e-6 within 1%. Rows with a smaller
# tail or level than FAR_TAIL are done again on a wider window.
DEPTH, FAR_DEPTH, FAR_TAIL = 20.0, 52.0, 3e-7

# Nodes in log CV and in log μ. The ridge has faded by LONG_FROM readings.
SHORT_RULE, LONG_RULE, CENSORED_RULE = (32, 48), (32, 18), (20, 64)
LONG_FROM = 12


def take(tree: Any, rows: Any) -> Any:
    return jax.tree.map(lambda column: column[rows], tree)


def put(answer: Answer, rows: np.ndarray, found: Answer) -> None:
    for whole, part in zip(answer, found, strict=True):
        whole[rows] = part


def repeated(tree: Any, shape: tuple[int, ...]) -> Any:
    return jax.tree.map(lambda a: np.broadcast_to(a, (*shape, *np.shape(a))), tree)


def block_size(prior: Population, rows_for_two_components: int) -> int:
    """Fewer rows for a prior with many components, so that a block's memory stays the same."""
    return max(1, 2 * rows_for_two_components // max(2, prior.mean.shape[-1]))


def judge(
    family: str,
    prior: Population,
    baseline: Moments,
    query: Query,
    bounds: Bounds | None,
    sides: range,
) -> Answer:
    """Every argument has one row per question."""
    if family != "normal-cv":
        block = block_size(prior, 256)
        return _to_depth(normal.judge, (prior, baseline, query), sides, block=block)
    size = len(baseline.n)
    answer = Answer(np.empty((size, 2)), np.empty((size, 2)), np.empty(size))
    censored = np.zeros(size, bool) if bounds is None else bounds.count[:, 0] > 0
    long, first = (baseline.n >= LONG_FROM) & ~censored, (baseline.n == 0) & ~censored
    for chosen, rule, its_bounds, block in (
        (~long & ~first & ~censored, SHORT_RULE, None, 16),
        (long, LONG_RULE, None, 32),
        (censored, CENSORED_RULE, bounds, 32),
    ):
        if chosen.any():
            rows = take((prior, baseline, its_bounds, query), chosen)
            found = _to_depth(normal_cv.judge, rows, sides, block_size(prior, block), rule=rule)
            put(answer, chosen, found)
    if first.any():
        put(answer, first, judge_first(take(prior, first), take(query, first), sides))
    return answer


def judge_first(prior: Population, query: Query, sides: range) -> Answer:
    """First readings under one prior share their limits, and rounded ones share their tails."""
    priors = np.column_stack(prior)

    def distinct(key: np.ndarray, wanted: range) -> Answer:
        _, index, back = np.unique(np.c_[priors, key], True, True, axis=0)
        rows = take((prior, query), index)
        found = _to_depth(normal_cv.judge_first, rows, wanted, block_size(prior, 8))
        return take(found, back.ravel())

    answer = distinct(query.points, range(0))
    return answer._replace(limits=distinct(query.levels, sides).limits) if sides else answer


def judge_pairs(listed: Any, baseline: Moments, query: Query, sides: range) -> Answer:
    size = blocks.bucket(len(listed), 128)
    mean, cv = np.resize(listed, (size, 2)).T
    mixture = Mixture(np.where(np.arange(size) < len(listed), 0, -np.inf), mean, mean * cv)
    shared = mixture, settings(sides)
    return blocks.run(pairs.judge, (baseline, query), shared, block=max(65_536 // size, 1))


def _to_depth(
    kernel: Callable[..., Answer], rows: tuple[Any, ...], sides: range, block: int, **static: Any
) -> Answer:
    def run(these: Any, wanted: range, depth: float) -> Answer:
        return blocks.run(kernel, these, settings(wanted, depth), block=block, **static)

    query = rows[-1]
    answer = run(rows, sides, DEPTH)
    far = ((answer.tails < FAR_TAIL) & np.isfinite(query.points)).any(axis=1)
    if far.any():
        found = run(take(rows, far), range(0), FAR_DEPTH)
        answer.tails[far], answer.density[far] = found.tails, found.density
    far = (np.minimum(query.levels, 1 - query.levels) < FAR_TAIL).any(axis=1)
    if sides and far.any():
        answer.limits[far] = run(take(rows, far), sides, FAR_DEPTH).limits
    return answer


def settings(sides: range, depth: float = DEPTH) -> Settings:
    return Settings(np.array([sides.start, sides.stop]), depth)
