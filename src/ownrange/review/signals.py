"""Each kind of test that a screening makes, in one form."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ownrange.cohort.layout import Cohort
from ownrange.screening.result import Screening

FLAG, TREND = "flag", "trend"
KINDS = (FLAG, TREND)


class Signal(NamedTuple):
    """One kind of test at each reading. The arrays are flat, in the order of the input."""

    marker: str  # or the name of a pattern
    kind: str
    cohort: Cohort
    alpha: float
    p: np.ndarray
    direction: np.ndarray  # positive for high or rising, negative for low or falling
    onset: np.ndarray | None = None  # of a trend: the row of its first reading
    limits: tuple[np.ndarray, np.ndarray] | None = None


def of_marker(name: str, result: Screening) -> Iterator[Signal]:
    common = result.cohort, result.alpha
    limits = result.lower.ravel(), result.upper.ravel()
    yield Signal(
        name, FLAG, *common, result.p_value.ravel(), result.normal_score.ravel(), None, limits
    )
    # A first reading has nothing to form a trend with.
    trend_p = np.where(result.n_previous > 0, result.trend_p, np.nan)
    trend = trend_p.ravel(), result.trend_direction.ravel(), result.trend_onset.ravel()
    yield Signal(name, TREND, *common, *trend, limits)
