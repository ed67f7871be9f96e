import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from accuracy_data import binormal, holds, operating_points, pairs_auc, reference, sample, table
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from scipy.special import ndtr, ndtri

import ownrange as own

MARKERS = ["pancreas.ca199", "pancreas.ca125", "asah.s100b", "asah.ndka", "asah.wfns"]
tied = st.lists(st.integers(0, 6), min_size=1, max_size=12)


@pytest.mark.parametrize("key", [*MARKERS, "pancreas.combined"])
def test_agrees_with_proc(shared, key):
    name, column = key.split(".")
    data = table(shared, name)
    if column == "combined":
        data[column] = own.accuracy.combine(np.log(data[["ca199", "ca125"]]), data.status).score
    curve = own.roc(data[column], data.status)
    found = {
        "auc": curve.auc,
        "delong_var": curve.auc_se**2,
        "delong_ci95": list(curve.auc_interval(method="wald")[1:3]),
    }
    for f in (0.05, 0.2):
        found[f"pauc_raw_{f}"] = curve.partial_auc(f)
        found[f"pauc_mcclish_{f}"] = curve.partial_auc(f, standardised=True)
        found[f"roc_step_{f}"] = curve.tpf_at(f)
        found[f"roc_interp_{f}"] = curve.tpf_at(f, interpolate=True)
    for entry, value in found.items():
        assert value == approx(reference(shared, f"{key}.{entry}"), abs=1e-8), entry
    (expected,), youden = reference(shared, f"{key}.youden"), curve.youden(n_resamples=20)
    assert list(youden.thresholds) == approx([expected["observed_threshold_ge"]], abs=1e-8)
    assert youden.apparent_tpf == approx(expected["sensitivity"], abs=1e-8)
    assert youden.apparent_fpf == approx(1 - expected["specificity"], abs=1e-8)


def test_the_lectures_points(shared):
    data = table(shared, "pancreas")
    panel = own.roc(data[["ca125", "ca199"]], data.status)
    assert list(panel.tpf_at(0.2).round(2)) == [0.49, 0.78]
    assert list(panel.auc.round(4)) == [0.7056, 0.8614]


@pytest.mark.parametrize(
    ("cases", "controls", "auc"),
    [
        ([2, 2, 3], [1, 2, 2], 7 / 9),
        ([1, 2, 4], [3, 5, 6], 1 / 9),
        ([2, np.inf], [1, 3, np.inf], 7 / 12),
        ([1 + 1e-9, 1 + 3e-9], [1, 1 + 2e-9], 0.75),
        ([3], [1, 2, 4], 2 / 3),
        ([7] * 50_000, [7] * 50_000, 0.5),
    ],
)
def test_known_areas(cases, controls, auc):
    curve = own.roc(*sample(cases, controls))
    assert curve.auc == approx(auc, abs=1e-14)
    for found in (curve.auc_interval(), curve.bootstrap(n_resamples=20)):
        assert 0 <= found.low < found.high <= 1


def test_known_variances():
    assert own.roc(*sample([2, 2, 3], [1, 2, 2])).auc_se ** 2 == approx(2 / 81)
    assert np.isnan(own.roc(*sample([3], [1, 2, 4])).auc_se)
    marker, disease = (column.repeat(4) for column in sample([2, 4, 6], [1, 3, 5]))
    assert own.roc(marker, disease, clusters=marker).auc_se ** 2 == approx(2 / 27)


def test_perfect_separation_has_no_interval_of_zero_width():
    curve = own.roc(*sample([4, 5, 6], [1, 2, 3]))
    assert curve.auc == 1
    points = [("auc", None), ("partial_auc", 0.9), ("tpf_at", 0.9), ("fpf_at", 0.1)]
    for found in [curve.auc_interval(), *(curve.bootstrap(*point) for point in points)]:
        assert found.high - found.low > 0.3
    assert curve.band(n_resamples=50).low[50] < 0.5


@given(tied, tied, st.sampled_from([0, 0.1, 0.25, 1 / 3, 0.5, 1]))
def test_matches_brute_force(cases, controls, at):
    marker, disease = sample(cases, controls)
    fpf, tpf = operating_points(marker, disease)
    for curve in (own.roc(marker, disease), own.roc(-marker, disease, direction="lower")):
        assert curve.auc == approx(pairs_auc(marker, disease))
        assert curve.tpf_at(at) == approx(tpf[fpf <= at + 1e-9].max())
        assert curve.fpf_at(at) == approx(fpf[tpf >= at - 1e-9].min())


def test_clusters_on_psa(shared):
    data = table(shared, "psa")
    plain, curve = (own.roc(data.marker1, data.status, clusters=c) for c in (None, data.id))
    assert curve.auc == approx(reference(shared, "psa.pooled_auc"), abs=1e-8)
    assert (curve.auc_se, plain.auc_se) == approx((0.032, 0.016), abs=6e-4)
    assert curve.bootstrap().standard_error == approx(0.032, abs=0.002)


def test_subjects_with_both_statuses():
    random = np.random.default_rng(0)
    subject, disease = np.arange(60).repeat(2), np.tile([0, 1], 60)
    marker = 2 * random.normal(size=60)[subject] + disease + 0.3 * random.normal(size=120)
    curve = own.roc(marker, disease, clusters=subject)
    assert curve.auc_se < own.roc(marker, disease).auc_se / 2
    assert curve.bootstrap().standard_error == approx(curve.auc_se, rel=0.2)


def test_bca_agrees_with_scipy():
    marker, disease = binormal(1, 30, 40, 1.5)
    theirs = stats.bootstrap(
        (marker[disease], marker[~disease]),
        lambda a, b, axis: (
            stats.mannwhitneyu(a, b, axis=axis).statistic / a.shape[-1] / b.shape[-1]
        ),
        n_resamples=8000,
        rng=0,
    )
    ours = own.roc(marker, disease).bootstrap("auc", n_resamples=8000)
    assert (ours.low, ours.high) == approx(tuple(theirs.confidence_interval), abs=0.008)


def test_intervals_cover():
    markers, disease = binormal(2, 50, 60, 1.2, markers=400)
    panel, auc = own.roc(markers, disease), ndtr(1.2 / np.sqrt(2))
    partial = 0.2 * ndtr(1.2 + ndtri((np.arange(1000) + 0.5) / 5000)).mean()
    for found, truth in [
        (panel.auc_interval(), auc),
        (panel.bootstrap("auc", n_resamples=250), auc),
        (panel.bootstrap("partial_auc", 0.2, n_resamples=250), partial),
        (panel.bootstrap("tpf_at", 0.2, n_resamples=250), ndtr(1.2 + ndtri(0.2))),
        (panel.bootstrap("fpf_at", 0.8, n_resamples=250), ndtr(ndtri(0.8) - 1.2)),
    ]:
        assert 0.92 <= holds(found, truth).mean() <= 0.99


def test_a_bound_that_the_controls_cannot_support():
    found = own.roc(*binormal(0, 200, 30, 3)).bootstrap("tpf_at", 0.01)
    assert found.estimate > 0.3 and found.low == 0 and "too few controls" in found.status


def test_bands_hold_the_curve():
    markers, disease = binormal(3, 150, 150, markers=25)
    bands = [curve.band(n_resamples=100) for curve in own.roc(markers, disease)]
    truth = ndtr(1 + ndtri(bands[0].fpf))
    assert sum(holds(band, truth).all() for band in bands) >= 23
    pointwise = own.roc(markers[0], disease).band(simultaneous=False, n_resamples=200)
    widths = [np.mean(band.high - band.low) for band in (pointwise, bands[0])]
    assert 0.05 < widths[0] < widths[1] < 0.3


def test_binormal_fit_ignores_the_scale():
    marker, disease = binormal(4, 3000, 3000, 0)
    marker = np.where(disease, 2 + 2 * marker, marker)
    for seen in (np.exp(marker), np.digitize(marker, [-1, 0, 1, 2])):
        fit = own.roc(seen, disease).binormal(n_resamples=40)
        assert (fit.a, fit.b, fit.auc) == approx((1, 0.5, ndtr(2 / np.sqrt(5))), abs=0.05)
    with pytest.raises(ValueError, match="overlap"):
        own.roc(*sample([4, 5, 6], [1, 2, 3])).binormal()


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pl.Series, pa.array])
def test_columns_of_any_library(kind):
    curve = own.roc(kind([3.0, 1, 2, 4]), kind(["ill", "well", "ill", "well"]), positive="ill")
    assert curve.auc == 0.5


def test_missing_rows_are_dropped_on_request():
    assert own.roc([3, np.nan, 1, 9], [1, 1, 0, None], nan_policy="omit").auc == 1


@pytest.mark.parametrize(
    ("marker", "disease", "options", "message"),
    [
        ([1, 2], ["case", "control"], {}, "which is positive"),
        ([1, 2], [1, 2], {}, "which is positive"),
        ([1, 2], [1, 2], {"positive": 3}, "only the labels"),
        ([1, 2, 3], [0, 1, 2], {"positive": 1}, "3 labels"),
        ([1, 2], [1, 1], {}, "both classes"),
        ([1, np.nan, 3], [0, 1, 1], {}, "missing at index 1"),
        ([1, 2, 3], [0, None, 1], {}, "disease is missing"),
        ([[1, 2], [3, 4], [5, 6]], [0, 1, 1], {}, "marker per row"),
        ([], [], {}, "some rows"),
        ([1, 2], [0, 1], {"direction": "auto"}, "higher, lower"),
        ([1, 2], [0, 1], {"clusters": [1]}, "must match"),
        ([1, 2], [0, 1], {"clusters": [1, 1]}, "one subject"),
    ],
)
def test_bad_input(marker, disease, options, message):
    with pytest.raises(ValueError, match=message):
        own.roc(marker, disease, **options)


def test_bad_summaries():
    curve = own.roc(*binormal(0, 5, 5))
    for call in (
        lambda: curve.tpf_at(5),
        lambda: curve.partial_auc(0),
        lambda: curve.bootstrap("tpf_at"),
        lambda: curve.bootstrap("auc", 0.2),
        lambda: curve.bootstrap("median"),
        lambda: curve.bootstrap(n_resamples=10**9),
    ):
        with pytest.raises(ValueError):
            call()


def test_results_print_tabulate_and_pickle():
    markers, disease = binormal(0, 30, 30, markers=2)
    curve = own.roc(markers[0], disease)
    for result in (
        curve,
        curve.band(n_resamples=20),
        curve.youden(n_resamples=20),
        curve.predictive_values(cohort=True),
        own.roc(markers, disease),
        own.compare_roc(*markers, disease),
        own.accuracy.incremental_value(*markers, disease, n_resamples=5, folds=2),
    ):
        assert len(pd.DataFrame(result.to_dict())) == len(pl.DataFrame(result.to_dict())) > 0
        assert len(str(result).splitlines()) < 16
        assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_a_screening_score_is_a_marker():
    values = own.simulate("te-male", n_subjects=80, n_readings=6, seed=0)
    doped = np.zeros(values.shape, bool)
    doped[:40, -1] = True
    score = own.screen(np.where(doped, 3 * values, values), prior="te-male").score
    curve = own.roc(score.ravel(), doped.ravel(), clusters=np.arange(80).repeat(6))
    assert curve.auc == approx(pairs_auc(score.ravel(), doped.ravel())) and curve.auc > 0.95
