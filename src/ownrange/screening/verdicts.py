"""From a method's tail probabilities to p-values, limits and flags."""

from typing import NamedTuple

import numpy as np

from ownrange.cohort import segments
from ownrange.cohort.layout import Readings
from ownrange.kernels.tails import Answer
from ownrange.models.questions import LOWER, UPPER, Judge, Progress, Questions

SMALLEST_ALPHA = 1e-12
SMALLEST_P = 1e-20  # the quadrature leaves out about this much of the posterior


class Verdicts(NamedTuple):
    n_previous: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    p_value: np.ndarray  # NaN where the method gave no answer
    flagged: np.ndarray
    tails: np.ndarray  # [N, 2] of the least extreme values that the reading could stand for


def level_for(alpha: float, side: str) -> float:
    return alpha / 2 if side == "both" else alpha


def questions_for(readings: Readings, n: np.ndarray) -> Questions:
    """A rounded or censored reading is judged at the least extreme value that it could be."""
    points = np.empty((len(n), 2))
    points[:, UPPER] = readings.value - readings.step / 2
    points[:, LOWER] = readings.value + readings.step / 2
    points[readings.censored < 0, UPPER] = -np.inf
    points[readings.censored > 0, LOWER] = np.inf
    return Questions(readings.subject, n, readings.time, points, readings.shift)


def p_values(tails: np.ndarray, side: str, smallest: float = SMALLEST_P) -> np.ndarray:
    upper, lower = tails[:, UPPER], tails[:, LOWER]
    p = {"upper": upper, "lower": lower}[side] if side != "both" else 2 * np.minimum(upper, lower)
    return np.clip(p, smallest, 1.0)


def limits_of(answer: Answer, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper limit for a value as reported, so half a rounding step further out."""
    return answer.limits[:, LOWER] - step / 2, answer.limits[:, UPPER] + step / 2


def outside(readings: Readings, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    value, censored = readings.value, readings.censored
    return ((value > upper) & (censored >= 0)) | ((value < lower) & (censored <= 0))


def decide(
    judge: Judge,
    readings: Readings,
    baseline: np.ndarray,
    alpha: float,
    side: str,
    asked: np.ndarray | None = None,
    progress: Progress = None,
) -> Verdicts:
    """Judge the `asked` readings (by default all) on the `baseline` readings of earlier days."""
    n, these = readings.previous(baseline), readings
    if asked is not None:
        n, these = n[asked], readings.take(asked)
    questions = questions_for(these, n)
    answer = judge(readings.take(baseline), questions, level_for(alpha, side), side, progress)
    lower, upper = limits_of(answer, these.step)
    flagged, p = outside(these, lower, upper), p_values(answer.tails, side)
    failed = np.isnan(lower) | np.isnan(upper) | np.isnan(p)
    # Limits are the more accurate of the two, so they settle a reading within tolerance of one.
    close = np.flatnonzero(flagged != (p < alpha))
    p[close] = np.where(flagged[close], np.nextafter(alpha, 0), alpha)
    p[failed], flagged[failed] = np.nan, False
    return Verdicts(n, lower, upper, p, flagged, answer.tails)


def without_flagged(
    judge: Judge, readings: Readings, first: Verdicts, alpha: float, side: str, keep_out: bool
) -> np.ndarray:
    """Judge again, with each flagged reading kept out of the baseline of later ones.

    Returns the readings kept out. With `keep_out`, the flags of the `first` pass stay out
    whatever the second says.

    Each verdict depends on earlier ones, so this guesses them all, judges everything under the
    guess, and repeats from each subject's first wrong guess. Only one guess is consistent.
    """
    joining, subject = readings.joining(), readings.subject
    verdicts = Verdicts(*(column.copy() for column in first))
    forced = first.flagged & keep_out
    out = np.zeros(len(subject), bool)
    for attempt in range(1, len(subject) + 2):
        found = verdicts.flagged | forced
        wrong = (found != out) & joining
        stale = segments.count_before(wrong, subject) > 0
        if not stale.any():
            return found
        out = found
        if attempt & (attempt - 1) == 0:
            # Now and then guess that the last sure limits stay in force, as after a lasting step.
            sure = (segments.at_start(limit, ~stale) for limit in (verdicts.lower, verdicts.upper))
            beyond = outside(readings, *sure)
            out = np.where(stale, beyond | forced, found)
        rows = np.flatnonzero(segments.anywhere(stale, subject))
        again = decide(judge, readings.take(rows), (joining & ~out)[rows], alpha, side, stale[rows])
        for whole, part in zip(verdicts, again, strict=True):
            whole[stale] = part
    raise AssertionError("each attempt settles at least one more reading")
