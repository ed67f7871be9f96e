import numpy as np
import pytest
from accuracy_data import binormal, pairs_auc

import ownrange as own
from ownrange.accuracy.curves.summaries import Summary

SUMMARIES = [
    Summary("auc"),
    Summary("standardised_partial_auc", 0.3),
    *(Summary(name, 0.3, between) for name in ("tpf_at", "fpf_at") for between in (False, True)),
]


@pytest.mark.parametrize("summary", SUMMARIES, ids=str)
@pytest.mark.parametrize("clustered", [False, True])
def test_a_kernel_equals_the_curve_of_the_repeated_rows(summary, clustered):
    marker, disease = binormal(0, 20, 30)
    clusters = np.random.default_rng(0).integers(0, 20, 50) if clustered else None
    for values in (marker, marker.round()):
        curve = own.roc(values, disease, clusters=clusters)
        weights = curve.study.draws(30, 5).counts(0, 30)[:, curve.study.unit]
        curves = [own.roc(values.repeat(w), disease.repeat(w)) for w in weights]
        expected = [summary(resample.vertices) for resample in curves]
        assert curve.replicates(summary, 30, 5) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("cases", [16_000, 40_000])
def test_pairs_do_not_overflow(cases):
    marker, disease = binormal(0, cases, 380, 3)
    curve = own.roc(marker, disease)
    (weights,) = curve.study.draws(2, 0).counts(0, 1)[:, curve.study.unit]
    expected = pairs_auc(marker.repeat(weights), disease.repeat(weights))
    assert curve.replicates(Summary("auc"), 2, 0)[0] == pytest.approx(expected, abs=1e-13)
