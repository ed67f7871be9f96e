"""Run the `normal-cv` quadrature, each question on the rule that its baseline needs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ownrange.kernels import blocks, normal_cv
from ownrange.kernels.parameters import Censored, Moments, Parameters
from ownrange.kernels.tails import Answer, Query
from ownrange.models.questions import put, repeated, take, unanswered

# Leaving out posterior mass below exp(-20) keeps tails of 1e-6 within 1%. Rows with a smaller
# tail or level than FAR_TAIL are done again on a wider window.
DEPTH, FAR_DEPTH, FAR_TAIL = 20.0, 52.0, 3e-7

# Nodes in log CV and in log μ. A short baseline leaves open that the CV is near 1 and μ far above
# the readings, and that faint ridge sets its limits. It takes many nodes in μ.
SHORT_RULE, CENSORED_RULE = (32, 48), (20, 64)
# From 12 readings on, the ridge is negligible and the posterior near normal. Each entry is the
# fewest readings, a rule, and the largest CV/√n at which that rule was found to keep its accuracy.
NORMAL_RULES = ((33, (15, 5), 0.035), (33, (17, 8), 0.07), (12, (22, 14), 0.1))
_NODES_IN_BLOCK = 120_000  # more would leave the cache, and fewer would not repay a call


def judge(
    prior: Parameters, baseline: Moments, query: Query, bounds: Censored | None, sides: range
) -> Answer:
    """Every argument has one row per question, except a prior that they all share."""
    n = baseline.n
    answer = unanswered(len(n))
    each_prior = repeated(prior, n.shape) if prior.mean.ndim == 1 else prior
    censored = np.zeros(len(n), bool) if bounds is None else bounds.count[:, 0] > 0
    first, long = (n == 0) & ~censored, (n >= NORMAL_RULES[-1][0]) & ~censored

    def by_search(chosen: np.ndarray, rule: tuple[int, int], its_bounds: Censored | None) -> None:
        if chosen.any():
            rows = take((each_prior, baseline, its_bounds, query), chosen)
            put(answer, chosen, _to_depth(normal_cv.judge, rows, sides, 32, rule=rule))

    def short_ones() -> None:
        by_search(~first & ~long & ~censored, SHORT_RULE, None)
        by_search(censored, CENSORED_RULE, bounds)

    def others() -> None:
        _judge_long(answer, long, prior, baseline, query, sides)
        if first.any():
            put(answer, first, judge_first(take(each_prior, first), take(query, first), sides))

    blocks.together(short_ones, others)
    by_search(long & (np.isnan(answer.density) | _far(answer, query).any(axis=0)), SHORT_RULE, None)
    return answer


def _judge_long(
    answer: Answer,
    wanted: np.ndarray,
    prior: Parameters,
    baseline: Moments,
    query: Query,
    sides: range,
) -> None:
    """Fill in each `wanted` answer by the cheapest rule that serves it, if any does."""
    own, common = (None, prior) if prior.mean.ndim == 1 else (prior, None)
    for fewest, rule, widest in NORMAL_RULES:
        # The kernel tests the posterior's CV, which the prior keeps a little under a wide sample's.
        narrow = baseline.variance < (1.05 * widest * baseline.mean) ** 2 * baseline.n
        chosen = np.flatnonzero(wanted & (baseline.n >= fewest) & narrow & np.isnan(answer.density))
        if chosen.size:
            rows = take((own, baseline, query), chosen)
            shared = common, np.array([sides.start, sides.stop]), widest
            block = blocks.bucket(_NODES_IN_BLOCK // (rule[0] * rule[1]))
            found = blocks.run(normal_cv.judge_long, rows, shared, block=block, rule=rule)
            put(answer, chosen, found)


def judge_first(prior: Parameters, query: Query, sides: range) -> Answer:
    """First readings under one prior share their limits, and rounded ones share their tails."""
    priors = np.column_stack(prior[:5])

    def distinct(key: np.ndarray, wanted: range) -> Answer:
        _, index, back = np.unique(np.c_[priors, key], True, True, axis=0)
        found = _to_depth(normal_cv.judge_first, take((prior, query), index), wanted, 16)
        return take(found, back.ravel())

    answer = distinct(query.points, range(0))
    return answer._replace(limits=distinct(query.level, sides).limits) if sides else answer


def _far(answer: Answer, query: Query) -> np.ndarray:
    """[2, N]: whether each question's tails, and its limits, lie beyond the usual depth."""
    tails = (answer.tails < FAR_TAIL) & np.isfinite(query.points)
    return np.array([tails[:, 0] | tails[:, 1], abs(query.level - 0.5) > 0.5 - FAR_TAIL])


def _to_depth(
    kernel: Callable[..., Answer], rows: Any, sides: range, components: int, **static: Any
) -> Answer:
    """A block holds so many `components`, summed over its rows, to keep its memory the same."""
    block = max(components // rows[0].mean.shape[-1], 1)

    def run(these: Any, wanted: range, depth: float) -> Answer:
        shared = np.array([wanted.start, wanted.stop]), depth
        found = blocks.run(kernel, these, shared, block=block, **static)
        return Answer(*(column.astype(float) for column in found))

    answer = run(rows, sides, DEPTH)
    far_tail, far_level = _far(answer, rows[-1])
    if far_tail.any():
        found = run(take(rows, far_tail), range(0), FAR_DEPTH)
        answer.tails[far_tail], answer.density[far_tail] = found.tails, found.density
    if sides and far_level.any():
        answer.limits[far_level] = run(take(rows, far_level), sides, FAR_DEPTH).limits
    return answer
