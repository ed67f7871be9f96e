"""Infer what each reading was rounded to, from that subject's own values alone.

So neither another subject's finer values nor a partition of the database can change a result.
"""

import numpy as np

from ownrange.cohort import segments
from ownrange.cohort.layout import Readings
from ownrange.priors.prior import Prior

_FINER_DIGITS = 3  # a step under a thousandth of the plausible one counts as exact
# Steps this many times the plausible one are believed once so many readings in a row lie on them.
_COARSER = ((5, 5), (10, 2), (100, 2))
_LONGEST_RUN = 5


def with_steps(readings: Readings, prior: Prior) -> Readings:
    """Fill in the steps that the caller did not give."""
    _, centre, width = max(prior.components, key=lambda c: c.weight)
    if prior.family == "normal":
        return with_steps_for(readings, prior.within, 0.0, np.hypot(width, prior.within))
    population_sd = centre * np.hypot(np.log(width), prior.within)
    return with_steps_for(readings, prior.within * centre, prior.within, population_sd)


def with_steps_for(
    readings: Readings, typical_sd: float, cv: float, population_sd: float
) -> Readings:
    """A value is taken to be as coarse as it looks, up to a step that a laboratory would use.

    That is a power of ten no larger than the typical within-subject SD, or than half the SD at
    this value (two significant figures). So a T/E of 2.0 means 1.95 to 2.05, not 1.5 to 2.5,
    until the subject's run of whole numbers says otherwise.
    """
    unknown = np.isnan(readings.step)
    step = readings.step
    if unknown.any():
        step = np.where(unknown, _infer(readings, typical_sd, cv, population_sd), step)
    return readings._replace(step=np.where(readings.censored == 0, step, 0.0))


def _infer(readings: Readings, typical_sd: float, cv: float, population_sd: float) -> np.ndarray:
    plausible = 10.0 ** np.floor(np.log10(typical_sd))
    step = np.zeros(len(readings.value))
    rounded = np.flatnonzero(_multiple(readings.value, plausible / 10**_FINER_DIGITS))
    value = readings.value[rounded]
    for power in range(-_FINER_DIGITS, 20):
        unit = float(f"{plausible * 10.0**power:.0e}")
        on = _multiple(value, unit) & ((power <= 0) | (unit <= cv * abs(value) / 2))
        rounded, value = rounded[on], value[on]
        step[rounded] = unit

    if (step >= plausible).any():
        voters = np.flatnonzero(
            (readings.censored == 0) & (readings.value != 0)
        )  # 0 is on any step
        seen = segments.positions(readings.subject[voters]) + 1
        for factor, least in _COARSER:
            unit = float(f"{plausible * factor:.0e}")
            on = _multiple(readings.value[voters], unit)
            run = np.minimum(segments.positions(on) + 1, seen) * on
            # A step that would blur the whole population needs the longest run.
            least = least if unit <= 2 * population_sd else _LONGEST_RUN
            believed = voters[run >= np.clip(seen, least, _LONGEST_RUN)]
            step[believed] = np.maximum(step[believed], unit)
    return step


def _multiple(value: np.ndarray, unit: float) -> np.ndarray:
    ratio = value / unit
    nearest = np.rint(ratio)
    # The second test serves values that were stored as float32.
    with np.errstate(over="ignore"):
        stored = (nearest * unit).astype(np.float32) == value
    return (abs(ratio - nearest) <= 1e-13 * abs(ratio)) | stored
