import numpy as np
import pytest
from accuracy_data import binormal, reference, table
from pytest import approx
from scipy import stats
from scipy.special import ndtri

import ownrange as own
from ownrange.accuracy import optimal_ratio, plan_auc, plan_binary, plan_paired_auc, plan_roc_point

STUDIES = 600
REACHED = approx(0.905, abs=0.035)  # a planned 0.9, within the simulation's error


def test_agrees_with_proc(shared):
    data = table(shared, "pancreas")
    pilot = own.roc(data[["ca199", "ca125"]], data.status)
    for key, plan in {
        "one_auc": plan_auc(0.8, power=0.9),
        "one_auc_kappa2": plan_auc(0.8, power=0.9, ratio=2),
        "one_auc_power": plan_auc(0.73, n_cases=41, n_controls=72),
        "two_auc_pancreas": plan_paired_auc(*pilot, power=0.9, null_variance="first"),
    }.items():
        expected = [reference(shared, f"power.{key}")[k] for k in ("ncases", "ncontrols", "power")]
        assert [plan.cases, plan.controls, plan.power] == approx(expected, abs=1e-6), key


def test_binary_plan_reaches_its_power():
    plan = plan_binary(0.9, 0.05, min_tpf=0.75, max_fpf=0.2, power=0.9)
    sizes = np.array([plan.n_cases, plan.n_controls])
    errors = np.random.default_rng(0).binomial(sizes, [0.1, 0.05], (5000, 2))
    upper = stats.beta.ppf(np.sqrt(0.95), errors + 1, sizes - errors)  # Clopper and Pearson's
    assert np.all(upper < [0.25, 0.2], axis=1).mean() == approx(plan.power, abs=0.012)
    assert 0.9 <= plan.power < 0.96


def test_roc_point_plan_reaches_its_power():
    plan = plan_roc_point(0.8, 0.1, min_tpf=0.6, power=0.9)
    studies = binormal(1, plan.n_cases, plan.n_controls, ndtri(0.8) - ndtri(0.1), STUDIES)
    found = own.roc(*studies).bootstrap("tpf_at", 0.1, confidence=0.9, n_resamples=250)
    assert np.mean(found.low > 0.6) == REACHED
    assert 0.9 <= plan_roc_point(0.8, 0.1, min_tpf=0.6, n_cases=plan.n_cases).power < 0.905


def test_auc_plan_reaches_its_power():
    plan = plan_auc(0.65, power=0.9, ratio=2)
    studies = binormal(2, plan.n_cases, plan.n_controls, np.sqrt(2) * ndtri(0.65), STUDIES)
    assert np.mean(own.roc(*studies).p_value < 0.05) == REACHED


def test_paired_plan_reaches_its_power():
    plan = plan_paired_auc(0.85, 0.75, correlation=0.6, power=0.9)
    noise, disease = binormal(3, plan.n_cases, plan.n_controls, 0, 2 * STUDIES)
    shifts = np.sqrt(2) * ndtri([[0.85], [0.75]]) * disease
    pairs = np.array([[1, 0], [0.6, 0.8]]) @ noise.reshape(STUDIES, 2, -1) + shifts
    assert np.mean([own.compare_roc(*pair, disease).p_value < 0.05 for pair in pairs]) == REACHED


def test_the_best_ratio_has_the_least_variance():
    ratio = optimal_ratio(0.5, 0.02)

    def spread(k):
        cases = round(1200 / (1 + k))
        return own.roc(*binormal(4, cases, 1200 - cases, -ndtri(0.02), 400)).tpf_at(0.02).std()

    assert spread(ratio) < min(spread(ratio / 4), spread(ratio * 4))
    assert optimal_ratio(0.5, 0.02, case_cost=4) == approx(2 * ratio)
    assert optimal_ratio(pilot=own.roc(*binormal(5, 3000, 3000))) == approx(1, abs=0.06)


@pytest.mark.parametrize(
    "call",
    [
        lambda: plan_auc(0.8),
        lambda: plan_auc(0.8, power=0.9, n_cases=20),
        lambda: plan_auc(0.5, power=0.9),
        lambda: plan_auc(80, power=0.9),
        lambda: plan_paired_auc(0.8, 0.7, power=0.9),
        lambda: plan_roc_point(0.6, 0.1, min_tpf=0.7, power=0.9),
        lambda: plan_binary(0.9, 0.05, min_tpf=0.899999, max_fpf=0.2, power=0.9),
    ],
)
def test_bad_plans(call):
    with pytest.raises(ValueError):
        call()
