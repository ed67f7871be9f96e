"""The exact bootstrap distribution of one order statistic, or of two neighbours.

Ranks count from 0. The value of rank k in a resample of n is at most the sample's rank i when
more than k draws fall on ranks 0 to i, and the number that do is binomial.
"""

from functools import lru_cache

import numpy as np
from scipy.special import bdtrc, gammaln

_NEGLIGIBLE = 1e-13
# The probability of all the pairs that are left out. Every pair kept is a value to sort.
_MOST_LOST = 1e-7
# Neighbours g ranks apart leave g - 1 values undrawn, which has a probability under exp(1 - g).
_WIDEST_GAP = 32
_KEPT_TABLES = 128  # one for each size of sample, which many groups and calls have in common


@lru_cache(maxsize=_KEPT_TABLES)
def single(n: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The ranks that order statistic k can take in a resample, and their probabilities."""
    reach = int(4 * np.sqrt(n)) + _WIDEST_GAP  # 8 standard deviations at the median
    edges = np.arange(max(k - reach, 0), min(k + reach, n) + 1)
    probability = np.diff(bdtrc(k, n, edges / n))
    kept = probability > _NEGLIGIBLE
    return edges[:-1][kept], probability[kept]


@lru_cache(maxsize=_KEPT_TABLES)
@np.errstate(divide="ignore", invalid="ignore")
def neighbours(n: int, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ranks i and j that order statistics k and k + 1 can take, and their probabilities.

    For i < j, exactly k + 1 draws fall on ranks up to i and reach i, and the others fall on ranks
    from j and reach j. What remains of the probability of i belongs to i = j.
    """
    rank, marginal = single(n, k)
    i = rank[:, None]
    j = i + np.arange(_WIDEST_GAP + 1)
    below, above = k + 1, n - k - 1
    ways = gammaln(n + 1) - gammaln(below + 1) - gammaln(above + 1)
    joint = np.exp(ways + _log_reaching(i + 1, below, n) + _log_reaching(n - j, above, n))
    joint[j >= n] = 0
    joint[:, 0] = marginal - joint[:, 1:].sum(axis=1)
    kept = joint > _MOST_LOST / joint.size
    return np.broadcast_to(i, j.shape)[kept], j[kept], joint[kept]


def _log_reaching(cells: np.ndarray, draws: int, n: int) -> np.ndarray:
    """The log probability that all draws fall on `cells` of n ranks, and one on the innermost."""
    return draws * np.log(cells / n) + np.log(-np.expm1(draws * np.log1p(-1 / cells)))
