"""Inputs that could pass for a sound study and give a wrong answer."""

import numpy as np
import pytest

import ownrange as own
from ownrange import accuracy

DISEASE = np.arange(120) < 60
MARKER, OTHER, AGE = np.random.default_rng(0).normal(np.outer([1, 1, 0], DISEASE))


def without(values, row):
    return np.where(np.arange(len(values)) == row, np.nan, values)


def test_curves_that_lost_different_rows_are_not_paired():
    markers = {"a": without(MARKER, 0), "b": without(OTHER, 59)}
    panel = own.roc(markers, DISEASE, nan_policy="omit")
    single = [own.roc(values, DISEASE, nan_policy="omit") for values in markers.values()]
    for a, b in (panel, single):
        with pytest.raises(ValueError, match="only one has index 0"):
            own.compare_roc(a, b, paired=True)
    trimmed = own.compare_roc(single[0], own.roc(OTHER[1:], DISEASE[1:]), paired=True)
    assert trimmed.p_value == own.compare_roc(MARKER[1:], OTHER[1:], DISEASE[1:]).p_value


def test_finished_curves_cannot_be_turned_round():
    a, b = own.roc([MARKER, -OTHER], DISEASE)
    with pytest.raises(ValueError, match="their own disease, direction"):
        own.compare_roc(a, b, paired=True, direction=("higher", "lower"))
    with pytest.raises(ValueError, match="or two curves"):
        own.compare_roc(a, OTHER, DISEASE)


def test_a_null_in_an_arrow_category_is_missing():
    pa = pytest.importorskip("pyarrow")
    labels = pa.chunked_array([pa.array(["well", "ill", None, "ill"]).dictionary_encode()])
    curve = own.roc([1, 2, 9, 3], labels, "ill", nan_policy="omit")
    assert (curve.n_cases, curve.n_controls, curve.auc) == (2, 1, 1)


def test_matched_pairs_as_strata_give_only_the_auc():
    pair = np.tile(np.arange(60), 2)
    curve = accuracy.adjusted_roc(MARKER, DISEASE, strata=pair, clusters=pair)
    assert curve.auc == pytest.approx(np.mean(MARKER[:60] > MARKER[60:]))
    assert "No ROC(f)" in str(curve)
    for refused in (
        lambda: curve.tpf_at(0.05),
        lambda: curve.fpf_at(0.9),
        lambda: curve.partial_auc(0.2),
        curve.band,
        curve.binormal,
        lambda: accuracy.roc_regression(MARKER, DISEASE, AGE, strata=pair),
    ):
        with pytest.raises(ValueError, match="matched sets as clusters"):
            refused()


def test_calling_nobody_positive_finds_nobody():
    found = own.roc(np.append(MARKER, 9), np.append(DISEASE, False)).threshold_at_fpf(0.01)
    assert (found.threshold, found.tpf, found.fpf) == (np.inf, 0, 0)


def test_a_band_has_width_when_every_value_ties():
    band = own.roc(np.ones(120), DISEASE).band(n_resamples=100)
    assert np.all(band.high > band.low)


def test_a_constant_marker_has_a_useless_incident_curve():
    curve = accuracy.time_dependent_roc(np.full(120, 0.1), np.exp(AGE), DISEASE, 1, kind="incident")
    assert curve.auc == pytest.approx(0.5)


def test_lags_omit_untested_readings_on_request():
    lag = np.where(DISEASE, 0.5, np.nan)
    study = without(MARKER, 3), DISEASE, without(lag, 4), [0, 1]
    found = accuracy.roc_by_lag(*study, clusters=None, nan_policy="omit")
    assert found.auc[0] == own.roc(np.delete(MARKER, [3, 4]), np.delete(DISEASE, [3, 4])).auc
    with pytest.raises(ValueError, match="nan_policy"):
        accuracy.roc_by_lag(*study, clusters=None)


def test_a_fitted_curve_takes_a_row_by_its_names():
    pd = pytest.importorskip("pandas")
    fit = accuracy.roc_regression(MARKER, DISEASE, {"age": AGE, "other": OTHER}, n_resamples=100)
    row = {"other": 2.0, "age": -1.0}
    for given in (row, pd.Series(row), pd.DataFrame([row])):
        assert fit.auc_at(given) == fit.auc_at([-1.0, 2.0])


def test_the_command_takes_an_fpf_of_zero(cli, tmp_path):
    (tmp_path / "study.csv").write_text("disease,x\n1,5\n1,4\n1,2\n1,1\n0,3\n0,0\n0,0\n")
    cli("roc", str(tmp_path / "study.csv"), "--fpf", "0", "-o", str(tmp_path / "found.csv"))
    assert np.genfromtxt(tmp_path / "found.csv", delimiter=",", names=True)["tpf_at_0"] == 0.5
