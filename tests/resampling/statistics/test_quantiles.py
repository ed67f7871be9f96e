from itertools import product

import numpy as np
import pytest
from cocaine import COCAINE
from scipy import stats

from ownrange import bootstrap
from ownrange.resampling.statistics import order_statistics


@pytest.mark.parametrize(("n", "q"), [(5, 0.5), (6, 0.5), (5, 0.1), (6, 0.93), (2, 0.5)])
def test_exact_distribution_against_every_resample(n, q):
    x = np.random.default_rng(n).lognormal(size=n)
    every = np.quantile(np.array(list(product(x, repeat=n))), q, axis=1)
    ci = bootstrap(x, "quantile", q=q)
    values, probabilities = ci.distribution()
    for value in values + 1e-9:
        assert probabilities[values < value].sum() == pytest.approx(np.mean(every < value))
    assert ci.standard_error == pytest.approx(every.std())
    assert ci.estimate == pytest.approx(np.quantile(x, q))


@pytest.mark.parametrize(("n", "k"), [(200_000, 100_000), (200_000, 3), (1000, 998)])
def test_no_probability_is_lost_in_large_samples(n, k):
    assert order_statistics.single(n, k)[1].sum() == pytest.approx(1, abs=1e-9)
    assert order_statistics.neighbours(n, k)[2].sum() == pytest.approx(1, abs=1e-6)


def test_distribution_function_of_the_cocaine_median():
    values, probabilities = bootstrap(COCAINE, "median").distribution()
    found = [probabilities[values <= x].sum() for x in (23.1, 85.8)]
    assert found == pytest.approx([0.0232, 0.9768], abs=5e-5)


def test_exact_and_random_agree_with_scipy():
    x = np.random.default_rng(0).lognormal(size=60)
    theirs = stats.bootstrap((x,), np.median, n_resamples=20_000, rng=0).confidence_interval
    for exact in (True, False):
        ci = bootstrap(x, "median", exact=exact, n_resamples=20_000)
        assert [ci.low, ci.high] == pytest.approx(theirs, abs=0.2 * ci.standard_error)


@pytest.mark.parametrize("design", ["plain", "strata", "clusters", "paired", "two samples"])
def test_ranks_give_what_sorting_each_resample_gives(design):
    rng = np.random.default_rng(0)
    x, y = rng.lognormal(size=(2, 15))
    data = {"paired": (x, y), "two samples": (x, y[:11])}.get(design, x)
    options = {"paired": design == "paired", "n_resamples": 60}
    if design in ("strata", "clusters"):
        options[design] = rng.permutation(15) % (2 if design == "strata" else 6)

    def plain(a, b=(0,)):
        return np.quantile(a, 0.4) - np.quantile(b, 0.4)

    ours = bootstrap(data, "quantile", q=0.4, exact=False, **options)
    slow = bootstrap(data, plain, **options)
    assert ours.distribution()[0] == pytest.approx(slow.distribution()[0])
    assert ours.acceleration == pytest.approx(slow.acceleration, abs=1e-12)


def test_studentized_median_covers():
    x = np.random.default_rng(0).normal(size=(600, 60))
    ci = bootstrap(x, "median", method="studentized", n_resamples=500)
    assert 0.88 < np.mean((ci.low < 0) & (ci.high > 0)) < 0.98


def test_unsupported_bounds_name_the_size_that_they_need():
    ci = bootstrap(COCAINE, "reference_limits")
    assert ci.estimate == pytest.approx(np.quantile(COCAINE, [0.025, 0.975]))
    assert (ci.low[0], ci.high[1]) == (-np.inf, np.inf)
    assert np.isfinite([ci.high[0], ci.low[1]]).all()
    assert list(ci.status) == ["unbounded below", "unbounded above"]
    needed = ci.n_needed[1]
    assert 0.975**needed <= 0.05 < 0.975 ** (needed - 1)
    for n, bounded in [(needed - 1, False), (needed, True)]:
        assert np.isfinite(bootstrap(np.arange(n), "quantile", q=0.975).high) == bounded
    assert bootstrap(COCAINE, "quantile", q=0.975, side="lower").status == "ok"
