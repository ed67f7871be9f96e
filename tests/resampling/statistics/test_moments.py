"""Each statistic and each scheme, against plain NumPy on the same resamples."""

import numpy as np
import pytest
from scipy import stats

from ownrange import bootstrap
from ownrange.resampling.draws import Draws
from ownrange.resampling.samples import gather
from ownrange.resampling.statistics.moments import MOMENTS

X, Y = np.random.default_rng(0).lognormal(size=(2, 14))


def sd(x):
    return np.std(x, ddof=1)


PLAIN = {
    "mean": np.mean,
    "geometric_mean": stats.gmean,
    "sd": sd,
    "variance": lambda x: sd(x) ** 2,
    "cv": lambda x: sd(x) / x.mean(),
    "cp": lambda x: 9 / (6 * sd(x)),
    "cpk": lambda x: min(8 - x.mean(), x.mean() + 1) / (3 * sd(x)),
    "correlation": lambda x, y: np.corrcoef(x, y)[0, 1],
}


@pytest.mark.parametrize("name", PLAIN)
def test_statistics(name):
    order = np.argsort(X)
    data = (X[order], Y[order]) if name == "correlation" else (X[order],)
    limits = (-1, 8) if name.startswith("cp") else None
    ci = bootstrap(data, name, method="bca", limits=limits, n_resamples=100)
    drawn = Draws(np.array([14]), 100, 0).indices(0, 100)
    replicates = [PLAIN[name](*(v[i] for v in data)) for i in drawn]
    assert ci.estimate == pytest.approx(PLAIN[name](*data), rel=1e-12)
    assert ci.distribution()[0] == pytest.approx(np.sort(replicates), rel=1e-10)
    jackknife = np.array([PLAIN[name](*(np.delete(v, i) for v in data)) for i in range(14)])
    d = jackknife.mean() - jackknife
    assert ci.acceleration == pytest.approx(np.sum(d**3) / (6 * np.sum(d**2) ** 1.5))


@pytest.mark.parametrize(("name", "scale"), [("mean", np.positive), ("geometric_mean", np.log)])
def test_studentized_interval(name, scale):
    x = scale(np.sort(X))
    resamples = x[Draws(np.array([14]), 2000, 0).indices(0, 2000)]
    t = (resamples.mean(axis=1) - x.mean()) / stats.sem(resamples, axis=1)
    widened = stats.norm.cdf(stats.norm.ppf(0.025) * 14 / 13)
    upper, lower = np.quantile(t, [0.975, 0.025], method="hazen")
    levels = [0.975, widened] if -lower > upper else [1 - widened, 0.025]
    expected = x.mean() - np.quantile(t, levels, method="hazen") * stats.sem(x)
    ci = bootstrap(X, name)
    assert ci.method == "studentized"
    assert scale([ci.low, ci.high]) == pytest.approx(expected)


def error(*data, name="mean", **design):
    (batch,) = gather(data, **design).batches()
    (found,) = MOMENTS[name].replicate(batch, Draws(batch.sizes, 10, 0), "studentized")
    return found.pivots.error[0]


def test_standard_errors_of_each_scheme():
    assert error(X, Y, paired=True) == pytest.approx(stats.sem(X - Y))
    assert error(X, Y[:9]) == pytest.approx(np.hypot(stats.sem(X), stats.sem(Y[:9])))
    by_cluster = stats.sem(X.reshape(7, 2).mean(axis=1))
    assert error(X, clusters=np.arange(14) // 2) == pytest.approx(by_cluster)
    assert error(X.repeat(2), Y.repeat(2), clusters=np.arange(28) // 2) == pytest.approx(
        stats.sem(X - Y)
    )


@pytest.mark.parametrize("count", [2, 10])
def test_stratified_standard_error(count):
    x = np.random.default_rng(1).normal(np.arange(count)[:, None], size=(count, 3))
    expected = np.linalg.norm(stats.sem(x, axis=1)) / count
    assert error(x.ravel(), strata=np.arange(count).repeat(3)) == pytest.approx(expected)


def test_delta_method_for_the_sd():
    influence = (X - X.mean()) ** 2 * 14 / 13 / (2 * sd(X))
    assert error(X, name="sd") == pytest.approx(stats.sem(influence))


def test_copies_within_a_cluster_add_nothing():
    single = bootstrap(np.sort(X))
    copied = bootstrap(np.sort(X).repeat(4), clusters=np.arange(14).repeat(4))
    assert [copied.low, copied.high] == pytest.approx([single.low, single.high])


def test_groups_with_different_designs():
    groups, strata = np.repeat([0, 1], 14), np.r_[np.arange(14) % 2, np.arange(14) < 5]
    both = bootstrap(np.r_[X, Y], groups=groups, strata=strata)
    assert both.low[1] == bootstrap(Y, strata=strata[14:]).low
    compared = bootstrap((np.r_[X, Y], np.r_[Y, X[:5]]), groups=(groups, groups[:19]))
    assert compared.high[1] == bootstrap((Y, X[:5])).high


def test_an_extreme_outlier_leaves_the_other_resamples_accurate():
    values = bootstrap([*X, 1e12], "sd", method="percentile").distribution()[0]
    assert 0.1 * sd(X) < values[10] < sd(X)


@pytest.mark.parametrize(("name", "n"), [("mean", 10), ("mean", 45), ("sd", 60)])
def test_a_large_batch_rounds_as_a_small_one_does(name, n):
    x = np.random.default_rng(0).lognormal(size=(600, n))
    many, few = (bootstrap(part, name, method="bca") for part in (x, x[:40]))
    for field in ("estimate", "low", "high", "standard_error"):
        assert np.array_equal(getattr(many, field)[:40], getattr(few, field))


@pytest.mark.parametrize("method", ["auto", "bca"])
def test_the_cv_is_unbounded_where_the_mean_may_be_zero(method):
    ci = bootstrap([X - 0.9 * X.mean(), X, -X], "cv", method=method)
    assert (ci.low[0], ci.high[0]) == (-np.inf, np.inf) and "mean may be 0" in ci.status[0]
    assert 0 < ci.low[1] < ci.high[1] < np.inf and -np.inf < ci.low[2] < ci.high[2] < 0


def test_a_table_of_one_column_is_not_taken_for_many_samples():
    with pytest.raises(ValueError, match="last axis"):
        bootstrap(X[:, None])
