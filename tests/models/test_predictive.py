import json

import numpy as np
import pytest
from generated import case, errors, slow_predictive
from scipy import integrate, stats

import ownrange as own
from ownrange.priors.prior import Drift, Outliers

TE = own.load_prior("te-male")


def test_table_1():
    first = own.predictive([], "te-male")
    assert first.isf([0.001, 0.01, 0.1]) == pytest.approx([9.2225, 5.6903, 2.9162], abs=6e-5)
    assert 1 / first.sf([4, 6]) == pytest.approx([26.2, 125.4], abs=0.06)
    assert first.cdf(0) == pytest.approx(4.6e-4, abs=6e-6)
    assert stats.lognorm(np.log(TE.within_gsd), scale=TE.within).sf(0.3) == pytest.approx(
        0.0869, abs=6e-5
    )


def test_reference_limits_and_tails(shared):
    for entry in json.loads((shared / "reference" / "te_limits.json").read_text()):
        found = own.predictive(entry["history"], TE)
        for alpha, limit in entry["upper"].items():
            assert found.isf(float(alpha)) == pytest.approx(limit, rel=2e-5)
        for x, tail in entry["tail"].items():
            assert found.sf(float(x)) == pytest.approx(tail, rel=0.01, abs=1e-20)


@pytest.mark.parametrize(("family", "seeds"), [("normal-cv", 12), ("normal", 4), ("lognormal", 4)])
def test_generated_priors_and_histories(family, seeds):
    for seed in range(seeds):
        limit_error, tail_error = errors(*case(seed, family))
        assert limit_error < 1, seed
        assert tail_error < 0.01, seed


@pytest.mark.parametrize("n", [0, 1, 7, 1000])
def test_closed_form_when_sigma_is_fixed(n):
    history = np.random.default_rng(n).normal(19, 0.6, n)
    precision = 1 / 0.7**2 + n / 0.6**2
    mean = (14 / 0.7**2 + history.sum() / 0.6**2) / precision
    exact = stats.norm(mean, np.sqrt(0.6**2 + 1 / precision))
    found = own.predictive(history, own.Prior("normal", [(1, 14, 0.7)], 0.6))
    q = np.array([1e-10, 1e-5, 0.001, 0.5, 0.9])
    assert found.isf(q) == pytest.approx(exact.isf(q), rel=1e-6)
    assert found.ppf(q) == pytest.approx(exact.ppf(q), rel=1e-6)
    assert found.sf(exact.isf(q)) == pytest.approx(q, rel=1e-4)
    assert found.pdf(exact.isf(q)) == pytest.approx(exact.pdf(exact.isf(q)), rel=1e-4)


@pytest.mark.parametrize("prior", [TE, own.Prior.from_cvs(1.2, 0.2, 0.5)])
@pytest.mark.parametrize("history", [[], [1.0, 1.3]])
def test_density_integrates_to_the_distribution(prior, history):
    found, x = own.predictive(history, prior), np.linspace(0.7, 2, 61)
    assert integrate.simpson(found.pdf(x), x=x) == pytest.approx(
        np.diff(found.cdf([0.7, 2]))[0], rel=1e-4
    )


@pytest.mark.parametrize("n", [3, 300])
def test_drift_against_a_multivariate_normal(n):
    prior = own.Prior("normal", [(1, 14, 0.7)], 0.5, 1.5, Drift(0.8))
    time = np.cumsum(np.random.default_rng(1).uniform(5, 200, n + 1))
    history = own.simulate(prior, 1, times=time[:-1])[0]
    walk = np.minimum.outer(time - time[0], time - time[0]) * 0.8 / 365.25
    z, log_weight, tail = np.linspace(-5, 5, 161), [], []
    x = own.predictive(history, prior, times=time[:-1], at=time[-1]).isf(0.001)
    for sigma in 0.5 * 1.5**z:
        joint = 0.7**2 + sigma**2 * (walk + np.eye(n + 1))
        past, link = joint[:n, :n], joint[:n, n]
        solved = np.linalg.solve(past, np.c_[history - 14, link])
        log_weight.append(-(np.linalg.slogdet(past)[1] + (history - 14) @ solved[:, 0]) / 2)
        mean, variance = 14 + link @ solved[:, 0], joint[n, n] - link @ solved[:, 1]
        tail.append(stats.norm.sf(x, mean, np.sqrt(variance)))
    weight = np.exp(np.array(log_weight) - z**2 / 2 - max(log_weight))
    assert np.average(tail, weights=weight) == pytest.approx(0.001, rel=2e-3)


@pytest.mark.parametrize("position", [0, 1, 5])
@pytest.mark.parametrize("factor", [100, 0.01])
def test_one_wild_reading_leaves_later_limits_alone(position, factor):
    prior = own.Prior(
        "lognormal", [(1, 50, 1.3)], 0.09, 1.3, outliers=Outliers(0.04, 3, -0.5, 0.05)
    )
    clean = [48.0, 52, 50, 47, 55]
    slipped = np.insert(clean, position, 50 * factor)
    limits = [own.predictive(h, prior).ppf([0.0005, 0.9995]) for h in (clean, slipped)]
    assert limits[1] == pytest.approx(limits[0], rel=0.02)


def test_someone_far_from_the_population_settles_into_their_own_range():
    prior = own.Prior("normal", [(1, 14.5, 0.87)], 0.42, 1.4, outliers=Outliers(0.04, 3, 0, 0.07))
    history = np.array([0.1, -0.2, 0.3, 0.2, -0.1, 0.4, 0.1, -0.3, 0.2, 0.1, -0.1, 0.3])
    usual, far = (own.predictive(history + c, prior).ppf([0.001, 0.999]) - c for c in (15, 22))
    assert far == pytest.approx(usual, abs=0.15)


@pytest.mark.parametrize(
    ("prior", "tolerance"), [(TE, 0.003), (own.Prior.from_cvs(0.3, 0.2, 0.6), 0.03)]
)
@pytest.mark.parametrize("bounds", [[0.2], [0.2, 0.25, 0.2]])
def test_censored_readings_enter_as_bounds(prior, tolerance, bounds):
    exact = [0.26, 0.22]
    found = own.predictive(exact + bounds, prior, censored=[0, 0] + [-1] * len(bounds))
    slow = slow_predictive(exact, prior, below=bounds)
    assert found.isf(0.001) == pytest.approx(slow.limit(0.001), rel=tolerance)


def test_a_baseline_that_is_all_censored():
    found = own.predictive([0.2] * 6, TE, censored=[-1] * 6)
    slow = slow_predictive([], TE, below=[0.2] * 6, size=(40, 80))
    assert found.isf(0.001) == pytest.approx(slow.limit(0.001), rel=0.005)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: own.predictive([1, -1], TE), r"history\[1\] = -1 is impossible"),
        (lambda: own.predictive([[1, 2]], TE), "one person's"),
        (lambda: own.predictive([1], TE).isf(1.5), "between 0 and 1"),
        (lambda: own.predictive([1], own.Prior("normal", [(1, 1, 1)], 1, drift=Drift(1))), "times"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
