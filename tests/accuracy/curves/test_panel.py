import numpy as np
import pytest
from accuracy_data import binormal
from pytest import approx
from scipy import stats

import ownrange as own


def test_a_marker_gives_the_same_alone_and_in_a_panel():
    markers, disease = binormal(0, 25, 35, markers=7)
    panel, alone = own.roc(markers, disease), own.roc(markers[5], disease)
    assert (panel.auc[5], panel.auc_se[5]) == (alone.auc, alone.auc_se)
    assert panel.tpf_at([0.1, 0.2])[5] == approx(alone.tpf_at([0.1, 0.2]))
    many, one = panel.bootstrap(seed=3), alone.bootstrap(seed=3)
    assert (many.low[5], many.high[5]) == approx((one.low, one.high))
    assert type(one) is type(own.bootstrap([1.0, 2, 4], "mean"))


def test_thousands_of_markers_are_ranked_with_few_false_discoveries():
    markers, disease = binormal(1, 40, 40, 0, markers=2000)
    markers[:100] += 1.2 * disease
    panel = own.roc(markers, disease)
    found = panel.q_value <= 0.1
    assert found[:100].mean() > 0.85 and found[100:].sum() / found.sum() < 0.15
    ranked = panel.ranked()
    assert np.all(np.diff(ranked["auc"]) <= 0) and np.all(ranked["marker"][:30] < 100)
    assert np.all(np.diff(panel.ranked(by="p_value")["p_value"]) >= 0)


def test_p_values_hold_when_the_smaller_class_is_more_spread():
    markers, disease = binormal(2, 30, 200, 0, markers=1000)
    markers[:, disease] *= 4
    plain = stats.mannwhitneyu(markers[:, disease], markers[:, ~disease], axis=1).pvalue
    assert np.mean(own.roc(markers, disease).p_value < 0.05) < 0.08 < np.mean(plain < 0.05)


def test_p_values_hold_with_repeated_samples():
    markers, disease = binormal(3, 25, 25, 0, markers=600)
    rows = np.arange(50).repeat(4)
    p = own.roc(markers[:, rows], disease[rows], clusters=rows).p_value
    assert 0.02 < np.mean(p < 0.05) < 0.075


def test_gaps_and_empty_markers_spoil_nothing_else():
    markers, disease = binormal(4, 30, 30, markers=4)
    markers[1, ::3], markers[2, disease], markers[3] = np.nan, np.nan, 7
    with pytest.raises(ValueError, match="marker 1 is missing"):
        own.roc(markers, disease)
    panel = own.roc(dict(zip("abcd", markers, strict=True)), disease, nan_policy="omit")
    alone, found = own.roc(markers[1], disease, nan_policy="omit"), panel.bootstrap()
    assert panel["b"].auc == alone.auc
    assert found.standard_error[1] == approx(alone.auc_se, rel=0.1)
    assert np.isnan(panel.q_value[2]) and found.status[2] == "empty" and panel.rank[2] == 4
    assert (panel.auc[3], panel.p_value[3]) == (0.5, 1)
