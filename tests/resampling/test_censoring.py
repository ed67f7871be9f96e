import numpy as np
import pytest
from cocaine import COCAINE

from ownrange import bootstrap


def test_a_quantile_above_the_loq_is_unaffected():
    marked = bootstrap(np.maximum(COCAINE, 17), "median", censored=COCAINE < 17)
    for ci in (marked, bootstrap(COCAINE, "median", loq=17)):
        assert (ci.estimate, ci.low, ci.high, ci.status) == (46.7, 23.9, 85.8, "ok")


def test_a_bound_among_censored_values():
    ci = bootstrap(COCAINE, "median", loq=30)
    assert (ci.estimate, ci.low, ci.high, ci.status) == (46.7, -np.inf, 85.8, "lower bound < LOQ")
    assert ci.reported()["low"][0] == "< LOQ"


def test_an_estimate_among_censored_values_keeps_its_upper_bound():
    ci = bootstrap(COCAINE, "median", loq=60)
    assert np.isnan(ci.estimate) and ci.high == 85.8
    assert "estimate < LOQ" in ci.status
    assert bootstrap(COCAINE, "median", loq=300).high == 300


def test_values_above_an_upper_limit():
    ci = bootstrap(np.minimum(COCAINE, 80), "median", censored=(COCAINE > 80).astype(int))
    assert (ci.estimate, ci.low, ci.high, ci.status) == (46.7, 23.9, np.inf, "upper bound > ULOQ")


def test_bounds_hold_whatever_the_censored_values_were():
    x = np.random.default_rng(0).lognormal(size=(300, 20))
    options = {"q": 0.45, "method": "percentile"}
    true, seen = (bootstrap(x, "quantile", loq=loq, **options) for loq in (None, 0.5))
    assert np.all((seen.low <= true.low) & (seen.high >= true.high))
    assert 0.2 < np.mean(np.isinf(seen.low)) < 0.9


def test_a_difference_needs_both_quantiles_clear_of_the_loq():
    data = (2 * COCAINE, COCAINE)
    assert bootstrap(data, "median", loq=12).low == bootstrap(data, "median").low
    assert "refused" in bootstrap(data, "median", loq=40).status


@pytest.mark.parametrize(
    "options", [{}, {"statistic": np.mean}, {"statistic": "median", "method": "basic"}]
)
def test_what_needs_the_values_is_refused(options):
    with pytest.raises(ValueError, match="LOQ"):
        bootstrap(COCAINE, loq=10, **options)


def test_only_the_group_with_censored_values_is_refused():
    ci = bootstrap([COCAINE, COCAINE + 10], loq=10)
    assert np.isnan(ci.estimate[0]) and "refused" in ci.status[0]
    assert ci.low[1] == bootstrap(COCAINE + 10).low
