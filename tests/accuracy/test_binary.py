import numpy as np
import pytest
from accuracy_data import holds
from pytest import approx
from scipy import stats

from ownrange.accuracy import binary_accuracy, two_by_two


def test_the_lectures_examples():
    found = two_by_two(tp=797, fn=203, fp=259, tn=741, prevalence=0.698)
    # The printed TPF, FPF and prevalence are rounded, which moves the NPV by up to 0.0015.
    assert (found.ppv, found.positive_rate) == approx((0.877, 0.634), abs=6e-4)
    assert found.npv == approx(0.611, abs=1.5e-3)
    assert found.misclassification == approx(0.259 * 0.302 + 0.203 * 0.698)
    good = two_by_two(tp=80, fn=20, fp=10, tn=90)
    assert (good.odds_ratio, good.positive_likelihood_ratio) == approx((36, 8))
    assert list(good.to_dict()["measure"][:2]) == ["tpf", "fpf"]


def test_intervals_agree_with_scipy():
    found = two_by_two(tp=41, fn=9, fp=12, tn=88, cohort=True)
    for name, hits, trials in (("tpf", 41, 50), ("fpf", 12, 100), ("ppv", 41, 53), ("npv", 88, 97)):
        expected = stats.binomtest(hits, trials).proportion_ci(method="wilson")
        assert found[name][1:3] == approx(tuple(expected))
    ratio = stats.contingency.relative_risk(41, 50, 12, 100).confidence_interval()
    assert found["positive_likelihood_ratio"][1:3] == approx(tuple(ratio))
    woolf = np.sqrt(1 / 41 + 1 / 9 + 1 / 12 + 1 / 88)
    assert found["odds_ratio"].high == approx(found.odds_ratio * np.exp(1.959964 * woolf))


def test_the_samples_prevalence_is_never_assumed():
    found = two_by_two(tp=8, fn=2, fp=1, tn=9)
    assert "ppv" not in found.to_dict()["measure"]
    with pytest.raises(ValueError, match="prevalence"):
        _ = found.ppv
    with pytest.raises(ValueError, match="not both"):
        two_by_two(tp=8, fn=2, fp=1, tn=9, cohort=True, prevalence=0.1)


def test_no_false_positive_does_not_make_a_positive_certain():
    found = two_by_two(tp=20, fn=0, fp=0, tn=30, prevalence=0.01)
    assert found.ppv == 1 and holds(found["ppv"], 0.1)
    assert found.odds_ratio == found["odds_ratio"].high == np.inf
    assert 1 < found["odds_ratio"].low < 100


def test_copies_of_a_subject_add_nothing():
    test, disease = np.repeat([[1, 0, 1, 0], [1, 1, 0, 0]], [17, 4, 3, 20], axis=1)
    rows = np.arange(44).repeat(3)
    once = binary_accuracy(test, disease, prevalence=0.2)
    thrice = binary_accuracy(test[rows], disease[rows], prevalence=0.2, clusters=rows)
    for name, expected in once.estimates.items():
        assert thrice[name] == approx(expected), name


def test_labels_and_gaps():
    test, disease = ["+", "-", "+", None], ["ill", "ill", "well", "well"]
    found = binary_accuracy(test, disease, positive="ill", test_positive="+", nan_policy="omit")
    assert (found.tpf, found.fpf) == (0.5, 1)
    with pytest.raises(ValueError, match="both classes"):
        two_by_two(tp=0, fn=0, fp=1, tn=3)
    with pytest.raises(ValueError, match="whole number"):
        two_by_two(tp=-1, fn=2, fp=1, tn=3)
