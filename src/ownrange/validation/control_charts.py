"""CUSUM and EWMA, the usual rivals for lasting moves, on each person's normal scores.

A chart's limit is usually set by its average run length. Here each statistic becomes a p-value
under independent N(0, 1) scores, so that α means the same as for every other method. Both
functions return [N, 2] tail probabilities, upper and lower.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.special import ndtr

from ownrange.evidence.series import Series

ALLOWANCE = 0.5  # Page's k, the textbook choice: best for a shift of one SD
SMOOTHING = 0.2  # Roberts's λ, likewise for about one SD
# The CUSUM's tail is tabulated at these sums, for series of up to so many readings. It falls as
# exp(−2k·sum) beyond the last, and has stopped growing with the series by then.
_SUMS, _LONGEST = np.linspace(0, 40, 401), 200


def cusum(series: Series) -> np.ndarray:
    """C = max(0, C + z − k) for a rise, and the same of −z for a fall. It is never reset."""
    sums = _along(series, lambda last, z: np.maximum(last + z - ALLOWANCE, 0))
    place = np.minimum(np.nan_to_num(sums), _SUMS[-1]) / _SUMS[1]
    cell = np.minimum(place.astype(int), len(_SUMS) - 2)
    table, row = _cusum_log_tails(), np.minimum(series.earlier, _LONGEST - 1)[:, None]
    log_p = table[row, cell] + (place - cell) * (table[row, cell + 1] - table[row, cell])
    log_p -= 2 * ALLOWANCE * np.maximum(sums - _SUMS[-1], 0)
    return np.where(sums == 0, 1.0, np.exp(log_p))


def ewma(series: Series) -> np.ndarray:
    """E = (1 − λ)·E + λ·z from zero, against its exact SD after that many readings."""
    mean = _along(series, lambda last, z: (1 - SMOOTHING) * last + SMOOTHING * z)
    variance = SMOOTHING / (2 - SMOOTHING) * (1 - (1 - SMOOTHING) ** (2 * series.earlier + 2.0))
    return np.asarray(ndtr(-mean / np.sqrt(variance)[:, None]))


def _along(series: Series, step: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """[N, 2]: a statistic of z and of −z, carried on from an earlier day's joining score."""
    z = series.score[:, None] * [1.0, -1.0]
    state = np.zeros((len(z) + 1, 2))  # the last row is the start
    last = np.append(np.flatnonzero(series.joins), -1)[series.history_ends() - 1]
    last[series.earlier == 0] = -1
    order = np.argsort(series.earlier, kind="stable")
    for begin, end in pairwise([0, *np.cumsum(np.bincount(series.earlier))]):
        rows = order[begin:end]
        state[rows] = step(state[last[rows]], z[rows])
    return state[:-1]


@cache
def _cusum_log_tails() -> np.ndarray:
    """[readings − 1, sum]: log S, where S(c) = P(C > c).

    One more reading gives S'(c) = P(z − k > c) + ∫ φ(c − u + k)·S(u) du, over u > 0.
    """
    kernel = (
        np.exp(-((_SUMS[:, None] - _SUMS + ALLOWANCE) ** 2) / 2) / np.sqrt(2 * np.pi) * _SUMS[1]
    )
    kernel[:, [0, -1]] /= 2
    tails = [ndtr(-_SUMS - ALLOWANCE)]
    while len(tails) < _LONGEST:
        tails.append(tails[0] + kernel @ tails[-1])
    return np.asarray(np.log(np.maximum(tails, np.finfo(float).tiny)))
