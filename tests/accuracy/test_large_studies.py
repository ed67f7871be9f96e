"""On 100,000 rows an n × n array would take at least 10 GB."""

import tracemalloc

import numpy as np
import pytest

from ownrange import accuracy

N = 100_000
random = np.random.default_rng(0)
disease, age = random.random(N) < 0.3, random.normal(size=N)
marker = disease + 0.3 * age + random.normal(size=N)
seen = np.where(random.random(N) < np.where(marker > 1, 0.9, 0.3), disease, np.nan)
time = random.exponential(np.exp(-marker))
tests = random.random((N, 4)) < np.where(disease, 0.8, 0.1)[:, None]
subject, FEW = np.arange(N) // 2, {"n_resamples": 3}

METHODS = {
    "roc": lambda: accuracy.roc(marker, disease, clusters=subject).youden(**FEW),
    "combine": lambda: accuracy.incremental_value(age, marker, disease, folds=2, **FEW),
    "strata": lambda: accuracy.adjusted_roc(marker, disease, strata=np.arange(N) // 50).band(**FEW),
    "regression": lambda: accuracy.roc_regression(marker, disease, age, **FEW),
    "cumulative": lambda: accuracy.time_dependent_roc(marker, time, tests[:, 0], 1).auc_se,
    "incident": lambda: accuracy.time_dependent_roc(marker, time, tests[:, 0], 1, kind="incident"),
    "lag": lambda: accuracy.roc_by_lag(marker, disease, time, [0, 1, 9], clusters=subject).auc_se,
    "verified": lambda: accuracy.verification_corrected(marker > 1, seen, covariates=age, **FEW),
    "bounds": lambda: accuracy.verification_bounds(marker > 1, seen, clusters=subject),
    "imputed": lambda: accuracy.verification_corrected_roc(marker, seen).bootstrap(**FEW),
    "relative": lambda: accuracy.relative_accuracy(tests[:, 0], tests[:, 1], disease),
    "composite": lambda: accuracy.composite_reference(tests[:, 0], tests[:, 1:]),
    "latent": lambda: accuracy.latent_class(tests, clusters=subject, **FEW),
}


@pytest.mark.parametrize("name", METHODS)
def test_memory_is_linear(name):
    tracemalloc.start()
    try:
        METHODS[name]()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1000 * N
