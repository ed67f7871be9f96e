"""Evaluate a marker: accuracy, ROC curves, imperfect studies and study design."""

from ownrange.accuracy.binary import binary_accuracy, two_by_two
from ownrange.accuracy.combination import Combination, IncrementalValue, combine, incremental_value
from ownrange.accuracy.covariates.adjusted import AdjustedRoc, adjusted_roc
from ownrange.accuracy.covariates.regression import RocRegression, roc_regression
from ownrange.accuracy.curves.band import Band
from ownrange.accuracy.curves.collection import Curves
from ownrange.accuracy.curves.comparison import Comparison, compare_roc
from ownrange.accuracy.curves.curve import Curve
from ownrange.accuracy.curves.empirical import Roc
from ownrange.accuracy.curves.panel import Panel, roc
from ownrange.accuracy.curves.predictive import PredictiveValues
from ownrange.accuracy.curves.thresholds import Threshold
from ownrange.accuracy.imperfect.latent import LatentClass, latent_class
from ownrange.accuracy.imperfect.reference import composite_reference, reference_corrected
from ownrange.accuracy.imperfect.timedependent import roc_by_lag, time_dependent_roc
from ownrange.accuracy.imperfect.verification import (
    relative_accuracy,
    verification_bounds,
    verification_corrected,
)
from ownrange.accuracy.imperfect.verified_curve import verification_corrected_roc
from ownrange.accuracy.logistic import Logistic
from ownrange.accuracy.measures import Estimate, Measures
from ownrange.accuracy.planning import (
    Plan,
    optimal_ratio,
    plan_auc,
    plan_binary,
    plan_paired_auc,
    plan_roc_point,
)

__all__ = [
    "AdjustedRoc",
    "Band",
    "Combination",
    "Comparison",
    "Curve",
    "Curves",
    "Estimate",
    "IncrementalValue",
    "LatentClass",
    "Logistic",
    "Measures",
    "Panel",
    "Plan",
    "PredictiveValues",
    "Roc",
    "RocRegression",
    "Threshold",
    "adjusted_roc",
    "binary_accuracy",
    "combine",
    "compare_roc",
    "composite_reference",
    "incremental_value",
    "latent_class",
    "optimal_ratio",
    "plan_auc",
    "plan_binary",
    "plan_paired_auc",
    "plan_roc_point",
    "reference_corrected",
    "relative_accuracy",
    "roc",
    "roc_by_lag",
    "roc_regression",
    "time_dependent_roc",
    "two_by_two",
    "verification_bounds",
    "verification_corrected",
    "verification_corrected_roc",
]
