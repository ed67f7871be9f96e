import numpy as np
import pytest
from scipy import stats

from ownrange.rates import clustered_rate


@pytest.mark.parametrize("events", [0, 3, 40])
def test_one_trial_a_subject_or_copies_of_it_give_wilsons_interval(events):
    hit = (np.arange(40) < events).astype(int)
    expected = stats.binomtest(events, 40).proportion_ci(0.9, method="wilson")
    for copies in (1, 7):
        found = clustered_rate(copies * hit, np.full(40, copies), 0.9)
        assert found == pytest.approx((events / 40, *expected))


@pytest.mark.parametrize("subjects", [20, 200, 1000])
@pytest.mark.parametrize("between", [0.0, 0.9])
def test_the_interval_covers_however_much_the_events_cluster(subjects, between):
    """A share `between` of the variance lies between people, as under a population's limit."""
    rng = np.random.default_rng(0)
    person = rng.normal(0, between**0.5, (400, subjects))
    trials = rng.integers(2, 20, person.shape)
    events = rng.binomial(trials, stats.norm.sf(stats.norm.isf(0.01), person, (1 - between) ** 0.5))
    found = [clustered_rate(*counts, 0.95) for counts in zip(events, trials, strict=True)]
    _, low, high = np.transpose(found)
    assert np.mean((low <= 0.01) & (high >= 0.01)) >= 0.92
    if subjects == 1000 and not between:
        assert np.mean(high - low) == pytest.approx(3.92 * (0.0099 / 10_500) ** 0.5, rel=0.1)
