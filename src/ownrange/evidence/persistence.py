"""Estimate how far real people's trends and sequences overshoot the model's level.

Real people change for real, so sums of their scores have heavier tails than chance gives. The
cohort may also hold doping or disease, which the correction must not learn. Those push a marker
one way, and ordinary life pushes it both ways. So the tail is measured among rises and among falls
apart, and the lighter of the two is taken for the clean one.
"""

import numpy as np
from scipy.special import ndtri, stdtrit

from ownrange.evidence import sequence
from ownrange.evidence.series import Series
from ownrange.evidence.trends import find_trends
from ownrange.priors.persistence import LEAST_SCALE, MOST_HEAVINESS, Persistence, Tail

# One-sided levels at which the tail is measured, each only if chance alone would put enough
# readings beyond it.
LEVELS = np.array([0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001])
LEAST_BEYOND = 10
# Neighbouring tests share readings, so about this many count as one independent test.
OVERLAP = 3
# A correction must be this many standard errors from none.
SIGNIFICANT = 2.0

_HEAVINESS = np.linspace(0, MOST_HEAVINESS, 81)


def estimate(middle: Series, cautious: Series) -> Persistence | None:
    """From the scores that trends use, and those that the sequence test uses."""
    tested = middle.joins & (middle.earlier > 0)
    if tested.sum() * LEVELS[1] < LEAST_BEYOND:
        return None
    scores = middle.score[middle.joins]
    # The interquartile mean, which a few per cent of changed readings hardly move.
    low, high = np.quantile(scores, [0.25, 0.75])
    mean = float(np.clip(scores[(scores >= low) & (scores <= high)].mean(), -1, 1))
    # Its standard error is up to twice that of the mean of as many independent scores.
    if abs(mean) < 2 * SIGNIFICANT / np.sqrt(len(scores)):
        mean = 0.0
    centred = middle._replace(score=middle.score - mean)
    trend = [find_trends(centred, side).p[tested] for side in ("upper", "lower")]

    p = sequence.sequence_p(cautious)[tested]
    rising = sequence.recent_sum(cautious, cautious.score * abs(cautious.score))[tested] > 0
    halves = [np.where(rising == rises, p / 2, 1 - p / 2) for rises in (True, False)]

    levels = LEVELS[len(p) * LEVELS >= LEAST_BEYOND]
    deviates = [_lighter_deviates(sides, levels) for sides in (trend, halves)]
    # The same spells lie behind both tails, so an excess in either calls for both corrections.
    if not (deviates + ndtri(levels) > SIGNIFICANT * _errors(levels, len(p))).any():
        return Persistence(round(mean, 4)) if mean else None
    return Persistence(round(mean, 4), *_tail(deviates[0], levels), *_tail(deviates[1], levels))


def _lighter_deviates(sides: list[np.ndarray], levels: np.ndarray) -> np.ndarray:
    """The normal deviates that the one-sided p-values reach as often as each of `levels`."""
    return np.asarray(np.min([-ndtri(np.quantile(p, levels)) for p in sides], axis=0))


def _errors(levels: np.ndarray, size: int) -> np.ndarray:
    """The standard errors of those deviates under the model."""
    density = np.exp(-(ndtri(levels) ** 2) / 2) / np.sqrt(2 * np.pi)
    return np.asarray(np.sqrt(OVERLAP * levels * (1 - levels) / size) / density)


def _tail(deviates: np.ndarray, levels: np.ndarray) -> Tail:
    """The scaled t whose quantiles are nearest to the deviates, by least squares."""
    shapes = -np.vstack([ndtri(levels), stdtrit(1 / _HEAVINESS[1:, None], levels)])
    scales = shapes @ deviates / (shapes**2).sum(axis=1)
    best = np.argmin(((scales[:, None] * shapes - deviates) ** 2).sum(axis=1))
    return Tail(round(max(float(scales[best]), LEAST_SCALE), 4), round(float(_HEAVINESS[best]), 4))
