import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cocaine import COCAINE
from scipy import stats

from ownrange import bootstrap

OPTIONS = {"method": "bca", "n_resamples": 200}


@pytest.mark.parametrize("function", [np.mean, jnp.mean, lambda x: sum(map(float, x)) / len(x)])
def test_every_way_of_calling_gives_the_named_result(function):
    ci, named = bootstrap(COCAINE, function, **OPTIONS), bootstrap(COCAINE, "mean", **OPTIONS)
    assert [ci.estimate, ci.low, ci.high] == pytest.approx([named.estimate, named.low, named.high])


def test_a_traceable_function_is_compiled():
    calls = []

    def mean(x):
        calls.append(isinstance(x, jax.core.Tracer))
        return x.mean()

    bootstrap(COCAINE, mean, **OPTIONS)
    assert any(calls) and len(calls) < 20


def test_a_changed_closure_is_not_served_from_the_cache():
    def share(x):
        return (x > cutoff).mean()

    for value in (20, 200):
        cutoff = value
        values = bootstrap(COCAINE, share, **OPTIONS).distribution()[0]
        assert values.mean() == pytest.approx(share(COCAINE), abs=0.02)


def test_vectors_and_pairs():
    y = 2 * COCAINE + np.random.default_rng(0).normal(size=45)
    ci = bootstrap((COCAINE, y), lambda a, b: np.polyfit(a, b, 1), paired=True, **OPTIONS)
    assert ci.estimate == pytest.approx(np.polyfit(COCAINE, y, 1))
    assert 1.99 < ci.low[0] < ci.high[0] < 2.01


def test_nested_resamples_studentize():
    ci = bootstrap(COCAINE, np.mean, method="studentized", n_resamples=1000)
    named = bootstrap(COCAINE, n_resamples=1000)
    assert [ci.low, ci.high] == pytest.approx([named.low, named.high], abs=0.3 * ci.standard_error)


def test_the_grouped_jackknife_of_a_large_sample():
    x = np.random.default_rng(0).exponential(size=3000)
    ci = bootstrap(x, np.mean, n_resamples=20)
    assert ci.acceleration == pytest.approx(stats.skew(x) / (6 * np.sqrt(len(x))), abs=0.002)


def test_pairs_that_are_not_declared_are_refused():
    with pytest.raises(ValueError, match="paired=True"):
        bootstrap((COCAINE, COCAINE**2), lambda a, b: np.corrcoef(a, b)[0, 1])


def test_a_function_must_return_numbers():
    with pytest.raises(ValueError, match="numbers"):
        bootstrap(COCAINE, lambda x: None)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_closures_over_large_arrays_each_get_their_own_kernel(wrap):
    """They agree on the sample itself, and differ only in resamples with a higher mean."""

    def stepped(height):
        edges = COCAINE.mean() + np.linspace(1, 2, 200)
        steps = np.full(200, height / 200)
        return wrap(lambda x: x.mean() + (x.mean() > edges) @ steps)

    options = {"method": "percentile", "n_resamples": 200}
    plain = bootstrap(COCAINE, "mean", **options).high
    for height in (10.0, 500.0):
        assert bootstrap(COCAINE, stepped(height), **options).high == pytest.approx(plain + height)
