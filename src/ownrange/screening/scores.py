"""Normal scores: each reading's place in its predictive distribution, on one scale."""

import numpy as np
from scipy.special import erfc, ndtri

from ownrange.cohort import segments
from ownrange.cohort.layout import Readings
from ownrange.screening.verdicts import SMALLEST_P

SEQUENCE = 4  # earlier readings in the sequence test


def cautious_score(tails: np.ndarray) -> np.ndarray:
    """The least extreme normal score that rounding or censoring allows."""
    above, below = np.maximum(tails, SMALLEST_P).T
    return ndtri(np.minimum(np.minimum(above, below), 0.5)) * np.where(above < below, -1, 1)


def normal_score(readings: Readings, tails: np.ndarray) -> np.ndarray:
    """Each reading's normal score, and NaN for a censored one."""
    middle = cautious_score(tails)
    # The middle of a rounded reading's range of probabilities; a far tail keeps its own score.
    rounded = np.flatnonzero((readings.step > 0) & (abs(middle) < 4))
    above, below = tails[rounded].T
    middle[rounded] = ndtri((below + 1 - above) / 2)
    middle[readings.censored != 0] = np.nan
    return middle


def sequence_p(score: np.ndarray, readings: Readings, baseline: np.ndarray) -> np.ndarray:
    """χ² test of each squared score plus those of the last baseline readings of earlier days."""
    baseline = baseline & ~np.isnan(score)
    n = readings.previous(baseline)
    squares, subject = score[baseline] ** 2, readings.subject[baseline]
    window = np.append(squares, 0.0)  # the sum up to each baseline reading, and 0 for none
    for back in range(1, SEQUENCE):
        window[back:-1] += squares[:-back] * (subject[back:] == subject[:-back])
    begin = segments.at_start(np.cumsum(baseline) - baseline, segments.starts(readings.subject))
    half = (score**2 + window[np.where(n > 0, begin + n - 1, -1)]) / 2
    # The χ² tail in closed form, for min(n, 4) + 1 degrees of freedom.
    root, fall = np.sqrt(half), np.exp(-half)
    odd = erfc(root) + fall * root * (2 / np.sqrt(np.pi)) * ((n > 0) + (n > 2) * half / 1.5)
    return np.minimum(np.where((n == 1) | (n == 3), fall * (1 + (n == 3) * half), odd), 1.0)
