"""Bootstrap intervals and tests."""

from ownrange.resampling.calibration import Calibration, calibrate
from ownrange.resampling.diagnostics import Normality, Stability, normality, stability
from ownrange.resampling.draws import MOST_RESAMPLES
from ownrange.resampling.estimation import bootstrap
from ownrange.resampling.hypotheses import Significance, bootstrap_test
from ownrange.resampling.result import Interval

__all__ = [
    "MOST_RESAMPLES",
    "Calibration",
    "Interval",
    "Normality",
    "Significance",
    "Stability",
    "bootstrap",
    "bootstrap_test",
    "calibrate",
    "normality",
    "stability",
]
