"""Estimate how far real people's trends and sequences overshoot the model's level.

Real people change for real, so sums of their scores have heavier tails than chance gives. The
cohort may also hold doping or disease, which the correction must not learn. Those push a marker
one way, and ordinary life pushes it both ways. So the tail is measured among rises and among falls
apart, and the lighter of the two is taken for the clean one.
"""

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from ownrange.evidence import sequence
from ownrange.evidence.series import Series
from ownrange.evidence.trends import find_trends
from ownrange.priors.persistence import MOST_HEAVINESS, Persistence, Tail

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
    mean *= abs(mean) > 2 * SIGNIFICANT / np.sqrt(len(scores))
    centred = middle._replace(score=middle.score - mean)
    trend = lighter_tail([find_trends(centred, side).p[tested] for side in ("upper", "lower")])

    p = sequence.sequence_p(cautious)[tested]
    rising = sequence.recent_sum(cautious, cautious.score * abs(cautious.score))[tested] > 0
    halves = [np.where(rising == rises, p / 2, 1 - p / 2) for rises in (True, False)]
    found = Persistence(round(mean, 4), *trend, *lighter_tail(halves))
    return None if found == Persistence() else found


def lighter_tail(sides: list[np.ndarray]) -> Tail:
    """The scaled t that matches the lighter side's quantiles, from one-sided p-values."""
    size = len(sides[0])
    levels = LEVELS[size * LEVELS >= LEAST_BEYOND]
    nominal = -ndtri(levels)
    found = np.min([-ndtri(np.quantile(p, levels)) for p in sides], axis=0)
    density = np.exp(-(nominal**2) / 2) / np.sqrt(2 * np.pi)
    error = np.sqrt(OVERLAP * levels * ndtr(nominal) / size) / density
    if not (found - nominal > SIGNIFICANT * error).any():
        return Tail()
    with np.errstate(divide="ignore"):
        shapes = np.where(_HEAVINESS[:, None], -stdtrit(1 / _HEAVINESS[:, None], levels), nominal)
    scales = shapes @ found / (shapes**2).sum(axis=1)
    best = np.argmin(((scales[:, None] * shapes - found) ** 2).sum(axis=1))
    return Tail(
        round(max(float(scales[best]), 0.1), 4),
        min(round(float(_HEAVINESS[best]), 4), MOST_HEAVINESS),
    )
