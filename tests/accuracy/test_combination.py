import numpy as np
import pytest
from accuracy_data import binormal, holds, reference, table
from pytest import approx
from scipy.special import ndtr

import ownrange as own
from ownrange.accuracy import combine, incremental_value


@pytest.mark.parametrize("name", ["pancreas", "asah"])
def test_coefficients_agree_with_r(shared, name):
    data, expected = table(shared, name), reference(shared, f"{name}.logistic")
    columns = {
        term: np.log(data[term[4:-1]]) if term.startswith("log") else data[term]
        for term in expected["terms"][1:]
    }
    fit = combine(columns, data.status).logistic
    assert fit.coefficients == approx(expected["coef"], abs=1e-8)
    assert fit.standard_errors == approx(expected["se"], abs=1e-8)
    assert fit.p_values == approx(expected["p"], abs=1e-8)
    assert fit.odds_ratios == approx(expected["exp_coef"], abs=1e-8)
    assert fit.log_likelihood == approx(expected["loglik"], abs=1e-8)


def test_the_lectures_strong_association_with_little_gain(shared):
    data = table(shared, "pancreas")
    found = incremental_value(np.log(data.ca199), np.log(data.ca125), data.status, n_resamples=40)
    assert round(found.extended.logistic.odds_ratios[2], 2) == 2.54
    apparent = [c.apparent.tpf_at(0.05) for c in (found.baseline, found.extended)]
    assert list(np.round(apparent, 2)) == [0.68, 0.71]
    assert holds(found.changes["tpf_at(0.05)"], 0)


def test_cross_validation_sees_through_noise():
    fits = [combine(*binormal(seed, 40, 40, 0, markers=12)) for seed in range(20)]
    assert np.mean([fit.apparent_auc for fit in fits]) > 0.68
    assert np.mean([fit.auc for fit in fits]) == approx(0.5, abs=0.045)


def test_a_real_gain_is_found():
    (old, new), disease = binormal(0, 300, 300, markers=2)
    change = incremental_value(old, new, disease, folds=5, n_resamples=50).changes["auc"]
    assert holds(change, ndtr(1) - ndtr(np.sqrt(0.5))) and change.low > 0


def nearest_neighbour(x, y):
    return lambda new: y[np.abs(new[:, :1] - x[:, 0]).argmin(axis=1)]


def test_a_subject_never_trains_their_own_score():
    marker, disease = binormal(1, 60, 60, 0)
    rows = np.arange(120).repeat(3)
    leaky, sound = (
        combine(marker[rows], disease[rows], model=nearest_neighbour, clusters=clusters)
        for clusters in (None, rows)
    )
    assert leaky.auc > 0.95 and sound.apparent_auc == 1
    assert holds(sound.curve.bootstrap(n_resamples=40), 0.5) and sound.auc < 0.65


def test_an_estimator_object_is_left_unfitted():
    class Means:
        def fit(self, x, y):
            self.direction = x[y == 1].mean(axis=0) - x[y == 0].mean(axis=0)

        def predict_proba(self, x):
            risk = ndtr(x @ self.direction)
            return np.column_stack([1 - risk, risk])

    markers, disease = binormal(2, 100, 100, markers=2)
    model = Means()
    assert combine(markers, disease, model=model).auc == approx(
        combine(markers, disease).auc, abs=0.02
    )
    assert not hasattr(model, "direction")


def test_errors_of_coefficients_allow_for_clusters():
    markers, disease = binormal(3, 150, 150, markers=2)
    rows = np.arange(300).repeat(4)
    copied = combine(markers[:, rows], disease[rows], clusters=rows).logistic
    assert copied.standard_errors == approx(
        combine(markers, disease).logistic.standard_errors, rel=0.2
    )


def test_separation_gives_firths_estimate_and_an_open_interval():
    marker, disease = np.repeat([[1, 0, 0], [1, 1, 0]], [12, 8, 20], axis=1)
    fit = combine(marker, disease).logistic
    assert fit.separated and "infinite" in str(fit)
    assert fit.odds_ratios[1] == approx(12.5 * 20.5 / (8.5 * 0.5))  # Firth adds 1/2 to each cell
    assert 0 < fit.low[1] < fit.coefficients[1] and fit.high[1] == np.inf and fit.p_values[1] < 1e-4
    perfect = combine(np.arange(40), np.arange(40) >= 20)
    assert perfect.logistic.separated and perfect.auc == 1


def test_units_and_offsets_do_not_matter():
    markers, disease = binormal(4, 40, 40, markers=2)
    scaled = markers * [[1e-6], [1e3]] + [[0], [1e9]]
    assert combine(scaled, disease).auc == approx(combine(markers, disease).auc)
    assert combine(markers[0], disease).auc == approx(own.roc(markers[0], disease).auc)


def test_refusals():
    (a, b), disease = binormal(5, 20, 20, markers=2)
    with pytest.raises(ValueError, match="matching"):
        incremental_value(a, b, disease, matched=True)
    with pytest.raises(ValueError, match="twice is constant, or a linear"):
        combine({"a": a, "twice": 2 * a}, disease)
    with pytest.raises(ValueError, match="one score"):
        combine(a, disease, model=lambda x, y: lambda new: [1.0])
    with pytest.raises(ValueError, match="three cases"):
        combine(a, np.arange(40) < 2)
