"""The paper's test of a sequence: are the latest readings, together, too far from expected?"""

from functools import lru_cache

import numpy as np
from scipy.special import erfc, log_ndtr

from ownrange.evidence import null
from ownrange.evidence.series import Series
from ownrange.priors.persistence import Tail

SEQUENCE = 4  # earlier readings in the test

# Five scores within ±9.3 reach a normal deviate of 21.
_DEVIATES = np.linspace(22, 0, 441)


def sequence_p(series: Series, tail: Tail | None = None) -> np.ndarray:
    """χ² test of each squared score plus those of the last joining readings of earlier days."""
    n = series.earlier
    half = recent_sum(series, series.score**2) / 2
    # The χ² tail in closed form, for min(n, 4) + 1 degrees of freedom.
    root, fall = np.sqrt(half), np.exp(-half)
    odd = erfc(root) + fall * root * (2 / np.sqrt(np.pi)) * ((n > 0) + (n > 2) * half / 1.5)
    p = np.minimum(np.where((n == 1) | (n == 3), fall * (1 + (n == 3) * half), odd), 1.0)
    if tail is None or tail == Tail():
        return np.asarray(p)
    return np.where(n > 0, np.exp(np.interp(np.log(p), *_correction(tail))), p)


def recent_sum(series: Series, terms: np.ndarray) -> np.ndarray:
    """Each reading's term, plus those of the earlier readings in its test."""
    joining, earlier = terms[series.joins], series.earlier[series.joins]
    window = np.append(joining, 0.0)  # the sum up to each joining reading, and 0 for none
    for back in range(1, SEQUENCE):
        window[back:-1] += joining[:-back] * (earlier[back:] >= back)
    return np.asarray(terms + window[np.where(series.earlier > 0, series.history_ends() - 1, -1)])


@lru_cache(maxsize=256)
def _correction(tail: Tail) -> tuple[np.ndarray, np.ndarray]:
    """log p under the model and under the tail, with p read as a two-sided normal deviate."""
    return np.log(2) + log_ndtr(-_DEVIATES), np.log(2) + null.corrected_log_p(_DEVIATES, tail)
