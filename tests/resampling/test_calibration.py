import numpy as np
import pytest
from scipy import stats

from ownrange.resampling import calibrate

X = np.repeat([5.0, 10, 50, 100, 500, 1000], 3)
Y = (0.02 + 0.01 * X - 1e-6 * X**2) * np.random.default_rng(0).normal(1, 0.03, len(X))


@pytest.mark.parametrize(("weights", "power"), [("1", 0), ("1/x", 1), ("1/x²", 2)])
@pytest.mark.parametrize(("fit", "degree"), [("linear", 1), ("quadratic", 2)])
def test_estimates(weights, power, fit, degree):
    responses = np.linspace(0.5, 8, 10)
    curve = calibrate(X, Y, fit=fit, weights=weights, unknowns=responses, n_resamples=100)
    expected = np.polyfit(X, Y, degree, w=X ** (-power / 2))
    assert curve.estimate[: degree + 1] == pytest.approx(expected[::-1])
    assert np.polyval(expected, curve.concentration.estimate) == pytest.approx(responses)
    assert np.all((curve.low < curve.estimate) & (curve.estimate < curve.high))


def test_pairs_agree_with_scipy():
    def slope(x, y, axis):
        dx = x - x.mean(axis, keepdims=True)
        return (dx * y).sum(axis) / (dx * dx).sum(axis)

    theirs = stats.bootstrap((X, Y), slope, paired=True, n_resamples=10_000, rng=0)
    ours = calibrate(X, Y, resample="pairs", method="bca", n_resamples=10_000).slope
    assert [ours.low, ours.high] == pytest.approx(
        theirs.confidence_interval, abs=0.3 * ours.standard_error
    )


@pytest.mark.parametrize(("resample", "weights"), [("residuals", "1"), ("pairs", "1/x2")])
def test_coverage_when_the_scatter_grows_with_the_concentration(resample, weights):
    rng, unknown, hits = np.random.default_rng(0), np.array([30, 700]), []
    for seed in range(100):
        y, responses = (2 + x * rng.normal(1, 0.05, len(x)) for x in (X, unknown))
        options = {"resample": resample, "weights": weights, "n_resamples": 128, "seed": seed}
        curve = calibrate(X, y, unknowns=responses, **options)
        hits.append((curve.low < [2, 1, *unknown]) & (curve.high > [2, 1, *unknown]))
    assert np.all(np.mean(hits, axis=0) > 0.85) and 0.9 < np.mean(hits) < 0.98


def test_the_specimens_own_scatter_counts():
    found = [calibrate(X, Y, weights="1/x2", unknowns=2, measurements=m) for m in (1, 4, None)]
    widths = [curve.concentration.high - curve.concentration.low for curve in found]
    assert widths[0] > 1.4 * widths[1] > 1.4 * widths[2]


def test_statuses():
    exact = calibrate(X, 1 + 2 * X, unknowns=[21, 5001])
    assert exact.low == pytest.approx([1, 2, 10, 2500])
    assert list(exact.status[2:]) == ["degenerate", "degenerate; outside the calibrated range"]
    flat = calibrate(X, np.tile([1.0, 2, 3], 6) + 1e-5 * X, unknowns=2).concentration
    assert (flat.low, flat.high) == (-np.inf, np.inf)
    unreached = calibrate(X, Y, fit="quadratic", unknowns=1000).concentration
    assert unreached.status == "statistic undefined"


def test_many_curves():
    curves = calibrate([*X, 1, 2], [*Y, 1, 2], groups=["a"] * 18 + ["b"] * 2)
    assert list(curves.slope.status) == ["ok", "too few values"]
    assert curves.slope.low[0] == calibrate(X[::-1], Y[::-1]).slope.low


def test_bad_arguments():
    with pytest.raises(ValueError, match="blank"):
        calibrate([0, 1, 2, 3], [0, 1, 2, 4], weights="1/x")
    with pytest.raises(ValueError, match="at least 5 standards"):
        calibrate([1, 2, 3], [1, 2, 4], fit="quadratic")
