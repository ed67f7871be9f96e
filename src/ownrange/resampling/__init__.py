"""Bootstrap intervals and tests."""

from ownrange.resampling.calibration import Calibration, calibrate
from ownrange.resampling.diagnostics import BoundStability, Normality, normality, stability
from ownrange.resampling.draws import MOST_RESAMPLES
from ownrange.resampling.estimation import bootstrap
from ownrange.resampling.hypotheses import Significance, bootstrap_test
from ownrange.resampling.result import Interval

__all__ = [
    "MOST_RESAMPLES",
    "BoundStability",
    "Calibration",
    "Interval",
    "Normality",
    "Significance",
    "bootstrap",
    "bootstrap_test",
    "calibrate",
    "normality",
    "stability",
]
