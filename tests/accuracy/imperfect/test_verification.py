import numpy as np
import pytest
from accuracy_data import binormal, holds, reference, table
from pytest import approx
from scipy.special import expit

import ownrange as own
from ownrange.accuracy import (
    relative_accuracy,
    verification_bounds,
    verification_corrected,
    verification_corrected_roc,
)

NAMES = {"Sn": "tpf", "Sp": "fpf", "PPV": "ppv", "NPV": "npv"}


def rows(*counts):
    """TN, FP, FN, TP, unverified negatives, unverified positives."""
    return np.repeat([[0, 1] * 3, [0, 0, 1, 1, np.nan, np.nan]], counts, axis=1)


@pytest.mark.parametrize(
    ("name", "columns"), [("hepatic", ["test", "disease"]), ("cad_spect", "TD")]
)
def test_agrees_with_pvbcorrect(shared, name, columns):
    data = table(shared, name)
    found = verification_corrected(*(data[column] for column in columns), method="wald")
    for row in reference(shared, f"{name}.begg_greenes"):
        ours = found[NAMES[row["measure"]]]
        ends = [1 - ours[i] for i in (0, 2, 1)] if row["measure"] == "Sp" else list(ours[:3])
        assert ends == approx([row["Est"], row["LowCI"], row["UppCI"]], abs=1e-8)
        assert ours.standard_error == approx(row["SE"], abs=1e-8)
    sn, sp, *_ = reference(shared, f"{name}.naive")
    assert (found.naive_tpf, 1 - found.naive_fpf) == approx((sn["Est"], sp["Est"]), abs=1e-8)
    assert found["naive_tpf"].standard_error == approx(sn["SE"], abs=1e-8)


def test_covariates_agree_with_pvbcorrect(shared):
    data = table(shared, "cad_spect")
    found = verification_corrected(data["T"], data.D, covariates=data.iloc[:, :3], n_resamples=50)
    expected = [row["Est"] for row in reference(shared, "cad_spect.begg_greenes_covariates")]
    assert [found.tpf, 1 - found.fpf, found.ppv, found.npv] == approx(expected, abs=1e-6)


def test_a_covariate_that_drives_verification():
    random = np.random.default_rng(0)
    symptom, *luck = random.random((4, 40_000))
    symptom = symptom < 0.4
    disease = luck[0] < np.where(symptom, 0.6, 0.1)
    test = luck[1] < np.where(disease, 0.7, 0.2)
    seen = np.where(luck[2] < np.where(test | symptom, 0.9, 0.1), disease, np.nan)
    assert verification_corrected(test, seen)["tpf"].high < 0.6
    assert holds(verification_corrected(test, seen, covariates=symptom, n_resamples=60)["tpf"], 0.7)


def test_no_missed_case_among_few_verified_is_not_a_perfect_test():
    found = verification_corrected(*rows(10, 20, 0, 30, 500, 0))
    assert found.tpf == 1 and found["tpf"].low < 0.3
    with pytest.raises(ValueError, match="nobody with a negative test"):
        verification_corrected(*rows(0, 20, 0, 30, 500, 0))


def test_bounds_run_from_begg_greenes_to_the_worst_case():
    data = rows(54, 32, 27, 231, 140, 166)
    worst, none, some = (verification_bounds(*data, odds_ratio=r) for r in (np.inf, 1, 2))
    assert (worst.tpf_min, worst.tpf_max) == approx((231 / 398, 397 / 424))
    assert (worst.fpf_min, worst.fpf_max) == approx((32 / 226, 198 / 252))
    assert none["tpf_min"] == approx(verification_corrected(*data)["tpf"])
    assert worst.tpf_min < some.tpf_min < none.tpf_min < some.tpf_max < worst.tpf_max
    assert verification_bounds(*rows(0, 20, 0, 30, 70, 0)).tpf_min == approx(0.3)


@pytest.mark.parametrize("how", ["weighted", "imputed", "known"])
def test_corrected_curves_recover_the_full_one(how):
    marker, disease = binormal(1, 3000, 7000, 1.2)
    chance = expit(1.2 * marker - 0.3)
    seen = np.where(np.random.default_rng(2).random(10_000) < chance, disease, np.nan)
    options = {"verification_probability": chance} if how == "known" else {"method": how}
    curve, full = (
        verification_corrected_roc(np.exp(marker), seen, **options),
        own.roc(marker, disease),
    )
    assert curve.auc == approx(full.auc, abs=0.012)
    assert own.roc(marker, seen, nan_policy="omit").auc < full.auc - 0.018
    assert full.auc_se < curve.bootstrap(n_resamples=40).standard_error < 0.015


def test_an_unverified_range_is_not_extrapolated():
    marker, disease = binormal(3, 200, 400)
    with pytest.raises(ValueError, match="nobody was verified"):
        verification_corrected_roc(marker, np.where(marker > 0.5, disease, np.nan))


def test_relative_accuracy_needs_no_double_negatives():
    random = np.random.default_rng(4)
    disease = random.random(5000) < 0.2
    a, b = random.random((2, 5000)) < np.where(disease, [[0.9], [0.6]], [[0.1], [0.2]])
    found = relative_accuracy(a, b, np.where(a | b, disease, np.nan))
    assert found.relative_tpf == approx(a[disease].mean() / b[disease].mean())
    assert holds(found["relative_tpf"], 1.5) and holds(found["relative_fpf"], 0.5)
    variance = (a != b)[disease].sum() / a[disease].sum() / b[disease].sum()
    assert found["relative_tpf"].standard_error / found.relative_tpf == approx(np.sqrt(variance))
    with pytest.raises(ValueError, match="unverified"):
        relative_accuracy(a, b, np.where(a, disease, np.nan))
