import numpy as np
import pytest
from accuracy_data import binormal, reference, sample, table
from pytest import approx

import ownrange as own


@pytest.mark.parametrize(
    "key",
    ["pancreas.ca199_vs_ca125", "asah.s100b_vs_ndka", "asah.s100b_vs_wfns", "asah.ndka_vs_wfns"],
)
def test_paired_delong_agrees_with_proc(shared, key):
    name, a, b = key.replace("_vs_", ".").split(".")
    data, expected = table(shared, name), reference(shared, f"{key}.delong_paired")
    found = own.compare_roc(data[a], data[b], data.status)
    assert (found.z, found.p_value) == approx((expected["z"], expected["p"]), abs=1e-8)
    assert [found.low, found.high] == approx(expected["diff_ci95"], abs=1e-8)
    variances = own.roc(data[[a, b]], data.status).auc_se ** 2
    assert (variances.sum() - found.standard_error**2) / 2 == approx(expected["cov"], abs=1e-12)


def test_unpaired_and_bootstrap_tests_agree_with_proc(shared):
    data = table(shared, "pancreas")
    found = own.compare_roc(data.ca199, data.ca125, data.status, disease_b=data.status)
    expected = reference(shared, "pancreas.ca199_vs_ca125.delong_unpaired")
    assert [found.z, found.degrees_of_freedom, found.p_value] == approx(
        list(expected.values()), abs=1e-8
    )
    point = own.compare_roc(data.ca199, data.ca125, data.status, statistic="tpf_at", at=0.2)
    assert point.p_value == approx(0.046, abs=0.012)


@pytest.mark.parametrize("paired", [True, False])
def test_the_bootstrap_keeps_the_design(paired):
    (a, noise), disease = binormal(0, 60, 60, markers=2)
    rows = np.arange(120).repeat(2)
    columns = a[rows], (a + 0.5 * noise)[rows], disease[rows]
    delong, drawn = (
        own.compare_roc(*columns, paired=paired, clusters=rows, method=method)
        for method in ("delong", "bootstrap")
    )
    once = own.compare_roc(a, a + 0.5 * noise, disease, paired=paired)
    assert delong.standard_error == approx(once.standard_error)
    assert drawn.standard_error == approx(once.standard_error, rel=0.08)


def test_partial_areas_of_separate_studies():
    (a, disease), (b, other) = binormal(1, 80, 90, 2), binormal(2, 70, 110, 0.5)
    found = own.compare_roc(a, b, disease, disease_b=other, statistic="partial_auc", at=0.2)
    expected = own.roc(a, disease).partial_auc(0.2) - own.roc(b, other).partial_auc(0.2)
    assert found.difference == approx(expected) and found.p_value < 1e-4 and not found.paired


def test_no_spread_is_not_certainty():
    marker, disease = sample([4, 5, 6], [1, 2, 3])
    same = own.compare_roc(marker, -marker, disease, direction=("higher", "lower"))
    assert same.p_value == 1 and same.low < -0.3
    assert own.compare_roc(marker, np.ones(6), disease).p_value > 0.05


def test_pairs_lose_a_row_together():
    (a, b), disease = binormal(3, 20, 20, markers=2)
    a[0] = np.nan
    found = own.compare_roc(a, b, disease, nan_policy="omit")
    assert found.p_value == own.compare_roc(a[1:], b[1:], disease[1:]).p_value


def test_bad_designs():
    first, second = own.roc(*binormal(0, 9, 9)), own.roc(*binormal(0, 8, 10))
    with pytest.raises(ValueError, match="paired=True"):
        own.compare_roc(first, second)
    with pytest.raises(ValueError, match="same rows"):
        own.compare_roc(first, second, paired=True)
    with pytest.raises(ValueError, match="DeLong"):
        own.compare_roc(first, second, paired=False, statistic="tpf_at", at=0.1, method="delong")
