import numpy as np
import pytest
from accuracy_data import binormal, holds, operating_points, pairs_auc, reference, table
from pytest import approx
from scipy.special import ndtr, ndtri

import ownrange as own
from ownrange.accuracy import adjusted_roc, roc_regression


@pytest.mark.parametrize("name", ["psa", "psa_last"])
@pytest.mark.parametrize("residuals", ["empirical", "normal"])
def test_agrees_with_rocnreg(shared, name, residuals):
    data = table(shared, "psa")
    data = data.loc[data.groupby("id").age.idxmax()] if name == "psa_last" else data
    expected = reference(shared, f"{name}.aroc_age_{residuals}")
    curve = adjusted_roc(
        np.log(data.marker1), data.status, covariates=data[["age"]], residuals=residuals
    )
    assert curve.tpf_at(expected["fpf"]) == approx(expected["aroc"], abs=1e-8)
    assert curve.auc == approx(expected["aauc"], abs=1e-8)
    assert curve.partial_auc(0.2) / 0.2 == approx(expected["pauc_0.2_over_0.2"], abs=1e-8)
    fit = curve.control_regression(n_resamples=10)
    assert [fit.intercept, fit.age] == approx(expected["control_coef"], abs=1e-8)
    assert fit.sigma == approx(expected["sigma"], abs=1e-8)
    pooled = own.roc(data.marker1, data.status).auc
    assert pooled == approx(reference(shared, f"{name}.pooled_auc"), abs=1e-8)


def test_strata_average_their_own_curves_with_ties():
    marker, disease = binormal(0, 45, 70)
    site = np.random.default_rng(0).integers(0, 3, 115)
    marker = (marker + site).round()
    curve = adjusted_roc(marker, disease, strata=site)
    parts = [(marker[site == s], disease[site == s]) for s in range(3)]
    weights = [part[1].sum() for part in parts]
    assert curve.auc == approx(np.average([pairs_auc(*p) for p in parts], weights=weights))
    for f in (0, 0.1, 0.3, 0.62, 1):
        each = [tpf[fpf <= f].max() for fpf, tpf in (operating_points(*p) for p in parts)]
        assert curve.tpf_at(f) == approx(np.average(each, weights=weights))


def test_a_matched_study_needs_adjustment():
    marker, disease = binormal(1, 600, 600, 1.5)
    age, pair = np.tile(np.random.default_rng(9).normal(size=600), 2), np.arange(1200) % 600
    marker, truth = marker + 1.5 * age, ndtr(1.5 / np.sqrt(2))
    assert own.roc(marker, disease).auc < truth - 0.1
    for how in ({"covariates": age}, {"covariates": age, "strata": age > 0}):
        found = adjusted_roc(
            -marker, disease, direction="lower", clusters=pair, **how
        ).auc_interval()
        assert holds(found, truth) and found.high - found.low < 0.06


def test_regression_recovers_effects_on_intercept_and_slope():
    noise, disease = binormal(2, 2000, 2000, 0)
    x = np.arange(4000) % 2
    a, b = 0.8 + 0.5 * x, 1 - 0.4 * x
    marker = 0.7 * x + np.where(disease, (a + noise) / b, noise)
    options = {"interactions": True, "n_resamples": 60}
    fit = roc_regression(marker, disease, {"x": x}, **options)
    for name, truth in {"intercept": 0.8, "x": 0.5, "slope": 1, "x:slope": -0.4}.items():
        assert abs(fit[name].estimate - truth) < 3 * fit[name].standard_error < 0.3
    assert fit.auc_at(1).estimate == approx(ndtr(1.3 / np.hypot(1, 0.6)), abs=0.02)
    assert fit.tpf_at(0.1, {"x": 0}).estimate == approx(ndtr(0.8 + ndtri(0.1)), abs=0.04)
    assert roc_regression(marker, disease, {"x": x}, adjust=None, **options)["x"].low > 0.7
    by_strata = roc_regression(marker, disease, {"x": x}, strata=x, **options)
    assert by_strata.x == approx(fit.x, abs=0.05)


def test_a_covariate_of_cases_only():
    marker, disease = binormal(3, 500, 500, 2)
    lag = np.where(disease, np.linspace(0, 8, 1000), np.nan)
    fit = roc_regression(marker - 0.3 * np.nan_to_num(lag), disease, {"lag": lag}, n_resamples=40)
    assert fit.lag == approx(-0.3, abs=0.1) and fit["lag"].high < 0


def test_refusals():
    marker, disease = binormal(4, 20, 20)
    for options, message in [
        ({}, "covariates or strata"),
        ({"strata": np.arange(40) // 10}, "no controls"),
        ({"covariates": disease}, "among controls"),
        ({"covariates": np.where(disease, np.nan, 1)}, "missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            adjusted_roc(marker, disease, **options)
    with pytest.raises(ValueError, match="no finite solution"):
        roc_regression(marker + 50 * disease, disease, np.arange(40) % 2)
