"""The interval for a rate whose trials cluster in subjects: Wilson's, at an effective size."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from ownrange import arguments


def clustered_rate(
    events: np.ndarray, trials: np.ndarray, confidence: float
) -> tuple[float, float, float]:
    """The rate and the ends of its interval, from each subject's counts. NaN without a trial."""
    if not trials.any():
        return np.nan, np.nan, np.nan
    rate = float(events.sum() / trials.sum())
    low, high = wilson(rate, effective_size(events, trials), confidence)
    return rate, float(low), float(high)


def effective_size(events: np.ndarray, trials: np.ndarray, subjects: Any = 1.0) -> float:
    """How many independent trials would estimate the rate as well as these subjects do.

    That is the number of trials over the design effect, by which clustering multiplies the
    variance. Only subjects with the rarer outcome show that effect, and a few of them easily miss
    the one person who is flagged every time. So the estimate is averaged with the worst case, in
    which each subject's trials are copies, and that case counts as one more such subject.

    `subjects` says how many have each entry's counts.
    """
    trials = np.asarray(trials, float)
    total = np.sum(subjects * trials)
    rate = np.sum(subjects * events) / total
    worst = np.sum(subjects * trials**2) / total
    showing = min(np.sum(subjects * (events > 0)), np.sum(subjects * (events < trials)))
    if not showing or np.sum(subjects * (trials > 0)) < 2:
        return float(total / worst)
    seen = max(np.sum(subjects * (events - rate * trials) ** 2) / (total * rate * (1 - rate)), 1)
    return float(total * (showing + 1) / (showing * seen + worst))


def wilson(share: Any, size: Any, confidence: float) -> tuple[Any, Any]:
    """Wilson's score interval for a proportion. It has a width at 0 and at 1 too."""
    pull = ndtri(0.5 + arguments.probability(confidence, "confidence") / 2) ** 2 / size
    centre = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)
