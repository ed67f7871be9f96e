import numpy as np
import pytest
from cocaine import COCAINE

from ownrange.resampling import normality, stability


def test_normality_of_the_cocaine_data():
    found = normality(COCAINE)
    assert found.ks_p_value == pytest.approx(0.008376, abs=5e-7)
    assert found.distance == pytest.approx(0.242, abs=5e-4)
    assert 0 < found.p_value <= 0.001
    assert found.log_p_value == pytest.approx(0.09, abs=0.01)


@pytest.mark.parametrize("n", [8, 1000])
def test_lilliefors_keeps_its_level(n, monkeypatch):
    monkeypatch.setattr("scipy.stats.kstwo.sf", lambda distance, n: distance)  # slow, and unused
    p = normality(np.random.default_rng(0).normal(3, 2, (4000, n))).p_value
    assert np.mean(p <= 0.05) == pytest.approx(0.05, abs=0.012)


def test_groups_that_cannot_be_tested():
    found = normality([1, 2, *[5] * 4, -1, 2, 3, 7], groups=[0] * 2 + [1] * 4 + [2] * 4)
    assert list(found.status) == ["too few values", "degenerate", "ok"]
    assert np.isnan(found.log_p_value[2])


def test_table_2():
    table = stability(COCAINE, "median", method="percentile").to_dict()
    assert list(table["n_resamples"]) == [50, 100, 500, 1000, 2000]
    assert (table["low_median"][-1], table["high_median"][-1]) == (23.9, 85.8)
    assert table["low_range"][-2:] == pytest.approx([0.8, 0.8])
    assert table["high_range"][-2:] == pytest.approx([2.8, 2.8])
    assert np.all(table["low_range"][:2] > 3) and np.all(table["high_range"][:2] > 8)


def test_stability_follows_one_interval():
    with pytest.raises(ValueError, match="one interval"):
        stability(COCAINE, "reference_limits")
