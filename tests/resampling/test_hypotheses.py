import numpy as np
import pytest
from scipy import stats

from ownrange.resampling import bootstrap_test

A, B, C = np.random.default_rng(1).normal([[0.2], [0], [0.6]], [[1], [2], [3]], (3, 60))


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_agrees_with_the_t_tests_on_normal_data(alternative):
    side = {"alternative": alternative}
    pairs = [
        (bootstrap_test(A, null=0.1, **side), stats.ttest_1samp(A, 0.1, **side)),
        (bootstrap_test(A, B, paired=True, **side), stats.ttest_rel(A, B, **side)),
        (bootstrap_test(A, B[:40], **side), stats.ttest_ind(A, B[:40], equal_var=False, **side)),
    ]
    for ours, theirs in pairs:
        assert ours.statistic == pytest.approx(theirs.statistic)
        assert ours.p_value == pytest.approx(theirs.pvalue, abs=0.03)


def test_agrees_with_welchs_anova():
    pytest.importorskip("scipy", minversion="1.16")
    ours, theirs = bootstrap_test(A, B[:40], C), stats.f_oneway(A, B[:40], C, equal_var=False)
    assert ours.statistic == pytest.approx(theirs.statistic)
    assert ours.p_value == pytest.approx(theirs.pvalue, abs=0.03)


@pytest.mark.parametrize("design", [[(10, 4), (30, 1)], [(10, 4), (20, 2), (30, 1)]])
def test_size_when_the_smallest_sample_varies_most(design):
    rng = np.random.default_rng(0)
    samples = [rng.normal(5, sd, (2000, n)) for n, sd in design]
    assert np.mean(stats.f_oneway(*samples, axis=1).pvalue <= 0.05) > 0.15
    assert 0.03 < np.mean(bootstrap_test(*samples, n_resamples=999).p_value <= 0.05) < 0.063


def test_a_p_value_is_never_zero():
    assert bootstrap_test(A + 100, n_resamples=999).p_value == 1 / 1000
    assert bootstrap_test(A, B + 100, C, n_resamples=999).p_value == 1 / 1000
    constant = bootstrap_test([2, 3, 4, 5], [1, 2, 3, 4], paired=True)
    assert (constant.p_value, constant.status) == (1 / 8, "degenerate")
    assert bootstrap_test([1, 1], [1, 1], [1, 1]).p_value == 1


def test_groups_and_clusters():
    found = bootstrap_test([*A, 1.0], groups=[0] * 60 + [1])
    assert list(found.status) == ["ok", "too few values"]
    copied = bootstrap_test(np.sort(A).repeat(3), clusters=np.arange(60).repeat(3))
    assert copied.p_value == found.p_value[0]


@pytest.mark.parametrize("options", [{"paired": True}, {"alternative": "less"}, {"null": 1}])
def test_options_that_three_samples_cannot_take(options):
    with pytest.raises(ValueError, match="two samples"):
        bootstrap_test(A, B, C, **options)


def test_a_triplicate_says_that_its_p_value_has_a_floor():
    far = bootstrap_test([1, 2, 3], null=100)
    assert far.p_value == pytest.approx(2 / 27, abs=0.01)  # all 1s or all 3s
    assert far.status == "too few distinct values for a smaller p"
    assert bootstrap_test([1, 2, 3], null=2.1).status == bootstrap_test(A, null=100).status == "ok"
