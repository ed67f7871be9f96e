import numpy as np
import pytest
from accuracy_data import binormal, holds, operating_points, sample
from pytest import approx
from scipy.special import ndtr, ndtri

import ownrange as own


def test_two_youden_thresholds():
    assert list(own.roc(*sample([2, 4], [1, 3])).youden().thresholds) == [2, 4]


def test_each_rule_is_met_by_its_threshold():
    marker, disease = binormal(0, 80, 120)
    marker = marker.round(1)
    fpf, tpf = operating_points(marker, disease)

    def rates(found):
        positive = marker >= found.threshold
        assert positive[disease].mean() == approx(found.apparent_tpf)
        return positive[~disease].mean(), positive[disease].mean()

    curve, few = own.roc(marker, disease), {"n_resamples": 50}
    assert rates(curve.threshold_at_fpf(0.1, **few))[1] == tpf[fpf <= 0.1].max()
    assert rates(curve.threshold_at_tpf(0.9, **few))[0] == fpf[tpf >= 0.9].min()
    f, t = rates(curve.threshold_at_cost(prevalence=0.1, false_negative_cost=5, **few))
    assert 0.5 * (1 - t) + 0.9 * f == approx(np.min(0.5 * (1 - tpf) + 0.9 * fpf))


def test_a_lower_marker_mirrors_a_higher_one():
    marker, disease = binormal(1, 40, 40)
    up = own.roc(marker, disease).youden(n_resamples=100)
    down = own.roc(-marker, disease, direction="lower").youden(n_resamples=100)
    assert down["threshold"][:3] == (-up.threshold, -up["threshold"].high, -up["threshold"].low)
    assert down["tpf"] == up["tpf"]


def test_the_correction_removes_most_of_the_optimism():
    markers, disease = binormal(2, 30, 30, markers=120)
    found = [curve.youden(n_resamples=60) for curve in own.roc(markers, disease)]
    true = np.mean([ndtr(1 - f.threshold) - ndtr(-f.threshold) for f in found])
    optimism = np.mean([f.apparent_tpf - f.apparent_fpf for f in found]) - true
    assert optimism > 0.09 and abs(np.mean([f.tpf - f.fpf for f in found]) - true) < optimism / 2
    assert np.mean([holds(f["threshold"], 0.5) for f in found]) > 0.88


def test_a_quantile_beyond_the_controls_is_unbounded():
    curve = own.roc(*binormal(3, 40, 40))
    assert curve.threshold_at_fpf(0.01, n_resamples=50)["threshold"].high == np.inf
    assert curve.threshold_at_tpf(0.99, n_resamples=50)["threshold"].low == -np.inf
    found = curve.threshold_at_fpf(0.3, n_resamples=200)["threshold"]
    assert holds(found, ndtri(0.7)) and found.high - found.low < 1.5


def test_predictive_values():
    marker, disease = binormal(4, 4000, 4000)
    curve, cuts = own.roc(marker, disease), np.array([0.0, 1.0, 2.0])
    with pytest.raises(ValueError, match="prevalence"):
        curve.predictive_values()
    found = curve.predictive_values(cuts, prevalence=0.02).to_dict()
    truth = 0.02 * ndtr(1 - cuts) / (0.02 * ndtr(1 - cuts) + 0.98 * ndtr(-cuts))
    assert np.all((found["ppv_low"] < truth) & (truth < found["ppv_high"]))
    cohort = curve.predictive_values(cohort=True)
    assert len(cohort.threshold) == 200
    assert cohort.npv[50] == approx(1 - disease[marker < cohort.threshold[50]].mean())
