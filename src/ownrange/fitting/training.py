"""Choose the readings that a prior is fitted to."""

import numpy as np

from ownrange.cohort import rounding, segments
from ownrange.cohort.layout import Readings
from ownrange.priors.prior import FAMILIES

FEWEST_SUBJECTS = 8
FEWEST_WITH_REPEATS = 5
FEWEST_REPEATS = 12
_SLIP_FACTOR = 8  # a misplaced decimal point gives 10, less the reading's own noise


def training_set(readings: Readings, family: str) -> Readings:
    """Each day's first possible reading, less exclusions and typing slips, with rounding steps."""
    readings = candidates(readings, family)
    require_enough(readings)
    readings = _with_steps(readings, family)
    readings = readings.take(~_slips(readings, family))
    require_enough(readings)
    return readings


def candidates(readings: Readings, family: str) -> Readings:
    readings = readings.take(readings.possible(family))
    return readings.take(readings.joining())


def eligible_families(readings: Readings) -> tuple[str, ...]:
    """Those that can have produced the readings. A few zeros or negatives are taken for slips.

    So are any number of negatives with only one or two values, which are codes such as -1.
    """
    value = candidates(readings, "normal").value
    negative, few = value[value < 0], max(0.01 * len(value), 2)
    coded = len(np.unique(negative)) <= 2 and len(negative) < len(value) / 2
    if len(negative) > few and not coded:
        return ("normal",)
    return ("normal-cv", "normal") if (value == 0).sum() > few else FAMILIES


def require_enough(readings: Readings) -> None:
    subjects = int(segments.starts(readings.subject).sum())
    if subjects < FEWEST_SUBJECTS:
        raise ValueError(
            f"too little data: a prior needs usable readings of at least {FEWEST_SUBJECTS} "
            f"subjects, and there are {subjects}"
        )
    exact = readings.take(readings.censored == 0)
    later = ~segments.starts(exact.subject)
    repeated, repeats = len(np.unique(exact.subject[later])), int(later.sum())
    if not repeats:
        raise ValueError(
            "no subject has repeated readings (uncensored, on different days), so within-subject "
            "variation cannot be estimated. Check the subject and time columns, or build a prior "
            "from published CVs with Prior.from_cvs"
        )
    if repeated < FEWEST_WITH_REPEATS or repeats < FEWEST_REPEATS:
        raise ValueError(
            f"too little data: a prior needs {FEWEST_REPEATS} repeated readings among at least "
            f"{FEWEST_WITH_REPEATS} subjects, and there are {repeats} among {repeated}"
        )
    if not np.diff(exact.value)[later[1:]].any():
        raise ValueError("each subject's readings are identical, so there is no variation to fit")


def on_scale(readings: Readings, logs: bool) -> np.ndarray:
    """The values or their logarithms, where a zero stands for a small value."""
    if not logs:
        return readings.value
    positive = readings.value > 0
    small = np.maximum(readings.step / 4, 1e-3 * readings.value[positive].min(initial=1e100))
    return np.log(np.where(positive, readings.value, small))


def robust_sd(deviations: np.ndarray) -> float:
    """From the 80th percentile of their sizes, which coarse rounding seldom makes zero."""
    size = abs(deviations)
    return float(np.quantile(size, 0.8) / 1.2816 or size.mean()) if size.size else 0.0


def _with_steps(readings: Readings, family: str) -> Readings:
    value = readings.value
    pairs = (~segments.starts(readings.subject) & (readings.censored == 0))[1:]
    changes = np.diff(value)[pairs] / np.sqrt(2)
    level = (abs(value[1:]) + abs(value[:-1]))[pairs] / 2
    cv = 0.0 if family == "normal" else robust_sd(changes[level > 0] / level[level > 0])
    return rounding.with_steps_for(
        readings, robust_sd(changes) or 1.0, cv, robust_sd(value - np.median(value))
    )


def _slips(readings: Readings, family: str) -> np.ndarray:
    """Readings that are both many SDs from the subject's others and several times off.

    That is how a zero or a misplaced decimal point looks, and a bad day does not.
    """
    logs = bool(np.mean(readings.value < 0) <= 0.01)
    value = on_scale(readings, logs)
    group = np.cumsum(segments.starts(readings.subject)) - 1
    n = np.bincount(group)
    # The population's median settles which of two readings is the odd one.
    pairs = np.flatnonzero(n == 2)
    voters = np.append(value, np.full(len(pairs), np.median(value)))
    own = segments.medians(voters, np.append(group, pairs), len(n))
    sd = robust_sd(np.diff(value)[group[1:] == group[:-1]]) / np.sqrt(2)
    factor = np.log(_SLIP_FACTOR) if logs else 0.0
    far = max(factor, min(12 * sd, max(6 * sd, np.log(40)))) if logs else 20 * sd

    # A single reading can be compared only with other people's.
    low, high = np.quantile(own, 0.05, method="higher"), np.quantile(own, 0.95, method="lower")
    margin = max(high - low, factor)
    alone = (n[group] == 1) & ((value < low - margin) | (value > high + margin))
    # Normal readings with a large CV come close to zero now and then, which is far on a log scale.
    below = max(far, np.log(50)) if logs and family != "lognormal" and sd > 1 / 8 else far
    below = np.where(readings.value == 0, far, below)
    deviation = value - own[group]
    return ((deviation > far) | (deviation < -below) | alone) & (readings.censored == 0)
