"""Normal scores: each reading's place in its predictive distribution, on one scale."""

import numpy as np
from scipy.special import ndtri

from ownrange.cohort.layout import Readings
from ownrange.evidence import persistence
from ownrange.evidence.series import Series
from ownrange.priors.persistence import Persistence
from ownrange.screening.verdicts import SMALLEST_P


def cautious_score(tails: np.ndarray) -> np.ndarray:
    """The least extreme normal score that rounding or censoring allows."""
    above, below = np.maximum(tails, SMALLEST_P).T
    return ndtri(np.minimum(np.minimum(above, below), 0.5)) * np.where(above < below, -1, 1)


def normal_score(readings: Readings, tails: np.ndarray) -> np.ndarray:
    """Each reading's normal score, and NaN for a censored one."""
    middle = cautious_score(tails)
    # The middle of a rounded reading's range of probabilities; a far tail keeps its own score.
    rounded = np.flatnonzero((readings.step > 0) & (abs(middle) < 4))
    above, below = tails.take(rounded, axis=0).T
    middle[rounded] = ndtri((below + 1 - above) / 2)
    middle[readings.censored != 0] = np.nan
    return middle


def middle_series(readings: Readings, tails: np.ndarray, score: np.ndarray) -> Series:
    """The scores that trends add up: `normal_score`, and a censored reading's median one.

    Cautious scores would not do. Every "below the limit" would count as no lower than usual, and
    the sums of a marker that is often censored would lean upwards.
    """
    rows = np.flatnonzero(readings.censored)
    if rows.size:
        above, score = readings.censored[rows] > 0, score.copy()
        beyond = np.maximum(tails[rows, np.where(above, 0, 1)] / 2, SMALLEST_P)
        score[rows] = np.where(above, -1, 1) * ndtri(beyond)
    return Series.of(readings.subject, readings.day_starts(), score, readings.joining())


def cautious_series(readings: Readings, tails: np.ndarray, baseline: np.ndarray) -> Series:
    """The scores that the sequence test squares."""
    return Series.of(readings.subject, readings.day_starts(), cautious_score(tails), baseline)


def estimate_persistence(readings: Readings, tails: np.ndarray) -> Persistence | None:
    """The correction for a cohort's trends and sequences, or None if it shows no need of one."""
    return persistence.estimate(
        middle_series(readings, tails, normal_score(readings, tails)),
        cautious_series(readings, tails, readings.joining()),
    )
