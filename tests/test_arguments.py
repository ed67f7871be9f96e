"""Rows are paired by position, so pandas columns in different orders are an error everywhere."""

import numpy as np
import pandas as pd
import pytest

import ownrange as own
from ownrange import accuracy, resampling

random = np.random.default_rng(0)
DISEASE = np.arange(60) % 2
TABLE = pd.DataFrame({"d": DISEASE, "id": np.arange(60) // 2, "t": random.integers(0, 2, 60)})
TABLE["x"], TABLE["y"] = random.lognormal(DISEASE, size=(2, 60))
SHUFFLED = TABLE.sample(frac=1, random_state=0)

CALLS = {
    "screen": lambda a, b: own.screen(a.x, b.id, prior="te-male"),
    "fit_prior": lambda a, b: own.fit_prior(a.x, a.id, b.y),
    "roc": lambda a, b: own.roc(a.x, b.d),
    "roc of a table": lambda a, b: own.roc(a[["x", "y"]], b.d),
    "roc of a dict": lambda a, b: own.roc({"x": a.x, "y": b.y}, DISEASE),
    "roc in clusters": lambda a, b: own.roc(a.x, a.d, clusters=b.id),
    "compare_roc": lambda a, b: own.compare_roc(a.x, b.y, DISEASE),
    "binary_accuracy": lambda a, b: accuracy.binary_accuracy(a.t, b.d),
    "combine": lambda a, b: accuracy.combine(a[["x", "y"]], b.d),
    "incremental_value": lambda a, b: accuracy.incremental_value(a.x, b.y, a.d),
    "adjusted_roc": lambda a, b: accuracy.adjusted_roc(a.x, a.d, covariates={"y": b.y}),
    "roc_regression": lambda a, b: accuracy.roc_regression(a.x, a.d, b.y),
    "time_dependent_roc": lambda a, b: accuracy.time_dependent_roc(a.x, b.y, a.d, 1),
    "roc_by_lag": lambda a, b: accuracy.roc_by_lag(a.x, a.d, b.y, [0, 9], clusters=None),
    "verification_corrected": lambda a, b: accuracy.verification_corrected(a.t, b.d),
    "verification_bounds": lambda a, b: accuracy.verification_bounds(a.t, b.d),
    "verification_corrected_roc": lambda a, b: accuracy.verification_corrected_roc(a.x, b.d),
    "relative_accuracy": lambda a, b: accuracy.relative_accuracy(a.t, b.t, a.d),
    "reference_corrected": lambda a, b: accuracy.reference_corrected(
        a.t, b.d, reference_tpf=0.9, reference_fpf=0.1
    ),
    "composite_reference": lambda a, b: accuracy.composite_reference(a.t, b[["t", "d"]]),
    "latent_class": lambda a, b: accuracy.latent_class({"a": a.t, "b": a.d, "c": b.t}),
    "groups": lambda a, b: own.bootstrap(a.x, groups=b.d),
    "correlation": lambda a, b: own.bootstrap((a.x, b.y), "correlation"),
    "each sample's clusters": lambda a, b: own.bootstrap((a.x, a.y), clusters=(a.id, b.id)),
    "bootstrap_test": lambda a, b: resampling.bootstrap_test(a.x, b.y, paired=True),
    "calibrate": lambda a, b: resampling.calibrate(a.x, b.y),
    "normality": lambda a, b: resampling.normality(a.x, groups=b.d),
}


@pytest.mark.parametrize("name", CALLS)
def test_different_indexes_are_refused(name):
    with pytest.raises(ValueError, match="different pandas indexes"):
        CALLS[name](TABLE, SHUFFLED)


def test_one_index_in_any_order_and_separate_samples_are_accepted():
    assert own.roc(SHUFFLED.x, SHUFFLED.d).auc == own.roc(TABLE.x, DISEASE).auc
    a, b = TABLE[:30], TABLE[30:]
    found = own.bootstrap((a.x, b.x), strata=(a.d, b.d), method="percentile", n_resamples=20)
    assert found.estimate == pytest.approx(a.x.mean() - b.x.mean())
    apart = own.compare_roc(a.x, b.x, a.d, disease_b=b.d)
    assert apart.estimate_b == own.roc(b.x, b.d).auc
