"""What can be wrong with an interval. Flags are combined with `|`, and shown as text."""

import numpy as np

EMPTY = 1 << 0
TOO_FEW = 1 << 1
UNDEFINED = 1 << 2
NEEDS_CENSORED = 1 << 3
DEGENERATE = 1 << 4
LOW_UNBOUNDED = 1 << 5
HIGH_UNBOUNDED = 1 << 6
NO_ACCELERATION = 1 << 7
ONE_SIDED_DISTRIBUTION = 1 << 8
STUDENT = 1 << 9
UNDEFINED_RESAMPLES = 1 << 10
FEW_RESAMPLES = 1 << 11
LONE_UNIT = 1 << 12
EXTRAPOLATED = 1 << 13
ESTIMATE_BELOW = 1 << 14
LOW_BELOW = 1 << 15
HIGH_BELOW = 1 << 16
ESTIMATE_ABOVE = 1 << 17
LOW_ABOVE = 1 << 18
HIGH_ABOVE = 1 << 19
ESTIMATE_CENSORED = 1 << 20
MEAN_NEAR_ZERO = 1 << 21
P_LIMITED = 1 << 22
CUT_BACK = 1 << 23

_TEXT = {
    EMPTY: "empty",
    TOO_FEW: "too few values",
    UNDEFINED: "statistic undefined",
    NEEDS_CENSORED: "refused: needs values beyond the LOQ",
    DEGENERATE: "degenerate",
    LOW_UNBOUNDED: "unbounded below",
    HIGH_UNBOUNDED: "unbounded above",
    NO_ACCELERATION: "acceleration undefined (0/0), taken as 0",
    ONE_SIDED_DISTRIBUTION: "every resample on one side of the estimate",
    STUDENT: "resamples without spread: Student's t used",
    UNDEFINED_RESAMPLES: "undefined resamples left out",
    FEW_RESAMPLES: "needs more resamples",
    LONE_UNIT: "a stratum of one adds no variance",
    EXTRAPOLATED: "outside the calibrated range",
    ESTIMATE_BELOW: "estimate < LOQ",
    LOW_BELOW: "lower bound < LOQ",
    HIGH_BELOW: "upper bound < LOQ",
    ESTIMATE_ABOVE: "estimate > ULOQ",
    LOW_ABOVE: "lower bound > ULOQ",
    HIGH_ABOVE: "upper bound > ULOQ",
    ESTIMATE_CENSORED: "estimate needs a value beyond the LOQ",
    MEAN_NEAR_ZERO: "the mean may be 0",
    P_LIMITED: "too few distinct values for a smaller p",
    CUT_BACK: "resamples with almost no spread: bound cut back",
}


def describe(flags: np.ndarray) -> np.ndarray:
    """An object array of text: "ok", or the faults joined by semicolons."""
    distinct, index = np.unique(flags, return_inverse=True)
    texts = ["; ".join(t for flag, t in _TEXT.items() if code & flag) or "ok" for code in distinct]
    return np.array(texts, object)[index.ravel()].reshape(np.shape(flags))
