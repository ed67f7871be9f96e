import numpy as np
import pytest
from accuracy_data import holds, reference, table
from pytest import approx
from scipy import stats
from scipy.special import ndtr

import ownrange as own
from ownrange.accuracy import roc_by_lag, time_dependent_roc


def survival(seed, n):
    random = np.random.default_rng(seed)
    marker = random.normal(size=n)
    onset, loss = random.exponential(np.exp(-marker)), random.exponential(0.7, n)
    return marker, np.minimum(onset, loss), onset <= loss


def true_auc(kind):
    x = np.linspace(-7, 7, 2001)
    controls = stats.norm.pdf(x) * np.exp(-np.exp(x))
    cases = controls * np.exp(x) if kind == "incident" else stats.norm.pdf(x) - controls
    return cases @ (controls.cumsum() - controls / 2) / (cases.sum() * controls.sum())


def test_agrees_with_timeroc(shared):
    data, fits = table(shared, "mayo"), []
    for score in ("mayoscore5", "mayoscore4"):
        expected = reference(shared, f"mayo.{score}.timeROC")
        fits.append(time_dependent_roc(data[score], data.time, data.censor, at=expected["times"]))
        columns = fits[-1].to_dict()
        for ours, theirs in {"auc": "auc", "auc_se": "se", "cases": "cases"}.items():
            assert columns[ours] == approx(expected[theirs], abs=1e-6)
        assert list(columns["controls"]) == expected["controls"]
    found = [own.compare_roc(a, b, paired=True).p_value for a, b in zip(*fits, strict=True)]
    assert found == approx(reference(shared, "mayo.score5_vs_score4.timeROC")["p"], abs=1e-6)


def test_a_case_is_weighted_by_censoring_before_it():
    assert time_dependent_roc([5, 1, 3, 2, 4], [1, 2, 2, 4, 5], [1, 1, 0, 0, 0], at=3).auc == 0.5
    # The censoring at 2 leaves 3 of 4, so the case at 3 weighs 4/3.
    curve = time_dependent_roc([5, 3, 1, 2, 4], [1, 2, 3, 4, 5], [1, 0, 1, 0, 0], at=3)
    assert curve.auc == approx(1 / (1 + 4 / 3))


def test_without_censoring_it_is_the_plain_curve():
    marker, time, _ = survival(0, 200)
    curve = time_dependent_roc(-marker, time, np.ones(200), at=0.3, direction="lower")
    plain = own.roc(marker, time <= 0.3)
    assert curve.tpf == approx(plain.tpf) and curve.auc_se == approx(plain.auc_se, rel=0.01)


def test_weights_remove_the_bias_of_dropping_the_censored():
    marker, time, event = survival(1, 30_000)
    known, truth = event | (time > 1), true_auc("cumulative")
    assert not holds(own.roc(marker[known], time[known] <= 1).auc_interval(), truth)
    assert holds(time_dependent_roc(marker, time, event, at=1).auc_interval(), truth)


def test_the_standard_error_matches_the_bootstrap_with_ties_and_clusters():
    marker, time, event = survival(2, 400)
    rows = np.arange(400).repeat(2)
    curve = time_dependent_roc(marker[rows], time[rows].round(1), event[rows], 0.8, clusters=rows)
    assert curve.bootstrap(n_resamples=600).standard_error == approx(curve.auc_se, rel=0.1)


@pytest.mark.parametrize("window", [None, 0.5])
def test_incident_curve_recovers_the_truth(window):
    curve = time_dependent_roc(*survival(3, 20_000), at=1, kind="incident", window=window)
    assert curve.auc == approx(true_auc("incident"), abs=0.015)


def test_a_window_follows_an_effect_that_ends():
    random = np.random.default_rng(4)
    marker = random.normal(size=1500)
    early = random.exponential(np.exp(-1.5 * marker))
    time = np.where(early < 0.5, early, 0.5 + random.exponential(1, 1500))
    whole, local = (
        time_dependent_roc(marker, time, np.ones(1500), at=1.2, kind="incident", window=window)
        for window in (None, 0.6)
    )
    assert whole.auc > 0.58 and holds(local.bootstrap(n_resamples=60), 0.5)


def test_accuracy_falls_with_the_lag():
    random = np.random.default_rng(5)
    subject, lag = np.arange(600).repeat(3), np.tile([0.5, 1, 3], 600)
    disease = subject < 300
    marker = random.normal(size=600)[subject] + disease * (2 - 0.6 * lag)
    found = roc_by_lag(marker, disease, lag, [0, 1, 2, 2.5, 3], clusters=subject)
    truth = ndtr((2 - 0.6 * np.array([0.5, 1, np.nan, 3])) / np.sqrt(2))
    assert found.auc == approx(truth, abs=0.05, nan_ok=True)
    assert list(found.to_dict()["cases"]) == [300, 300, 0, 300]
    with pytest.raises(ValueError, match="sign"):
        roc_by_lag(marker, disease, -lag, [0, 5], clusters=subject)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"at": 0.5}, "no events"),
        ({"at": 9}, "nobody is followed"),
        ({"event": [1, 2, 2, 1]}, "which is positive"),
        ({"time": [-1, 2, 3, 4]}, "negative"),
        ({"window": 1}, "incident"),
        ({"kind": "incident"}, "infinite"),
    ],
)
def test_bad_input(change, message):
    given = {"marker": [4, 3, 2, 1], "time": [1, 2, 3, 4], "event": [1, 1, 0, 0], "at": 2.5}
    with pytest.raises(ValueError, match=message):
        time_dependent_roc(**given | change)
