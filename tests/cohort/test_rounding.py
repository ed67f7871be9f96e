import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ownrange as own

ALPHA = 0.001


@pytest.fixture(scope="module")
def athletes():
    return own.simulate("te-male", 30_000, 12, seed=3)


def rates(values, athletes, **options):
    """Flag rates over α: overall, and among low excretors."""
    flagged = own.screen(values, prior="te-male", alpha=ALPHA, **options).flagged
    return flagged.mean() / ALPHA, flagged[athletes.mean(axis=1) < 0.3].mean() / ALPHA


def two_figures(values):
    unit = 10 ** (np.floor(np.log10(values)) - 1)
    return np.round(values / unit) * unit


@pytest.mark.parametrize("half_fine", [False, True])
@pytest.mark.parametrize(("rounded", "least"), [(lambda v: v.round(1), 0), (two_figures, 0.4)])
def test_rounded_values_keep_alpha(athletes, rounded, least, half_fine):
    values = rounded(athletes)
    if half_fine:
        values[::2] = athletes[::2].round(3)
    for rate in rates(values, athletes):
        assert least <= rate <= 1.2


def test_censored_values_keep_alpha(athletes):
    athletes = athletes[:2500]
    bound = np.quantile(athletes, 0.2)
    values, censored = np.maximum(athletes, bound), -(athletes < bound).astype(int)
    p = own.screen(values, prior="te-male", censored=censored).p_value
    assert 0.6 < (p < 0.01).mean() / 0.01 <= 1.2
    assert (p < ALPHA).mean() <= 1.2 * ALPHA


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_low_excretor_may_round_up(dtype):
    values = np.array([[0.1] * 8 + [0.2], np.linspace(1.001, 1.233, 9).round(3)], dtype)
    result = own.screen(values, prior="te-male")
    assert not result.flagged.any()
    assert (result.resolution[0, 1:] == 0.1).all()
    assert own.screen(values, prior="te-male", resolution=0).flagged[0, -1]


def test_one_fine_value_does_not_remove_a_subjects_protection():
    assert not own.screen([0.1] * 7 + [0.104, 0.2], prior="te-male").flagged.any()


def test_a_step_of_several_sds_protects_the_second_reading():
    prior = own.Prior.from_cvs(0.25, 0.1, 0.4)
    values = own.simulate(prior, 10_000, 3, seed=2).round(1)
    assert (own.screen(values, prior=prior).flagged.mean(axis=0) <= 1.5 * ALPHA).all()


def test_round_values_do_not_imply_an_absurd_step():
    haematocrit = own.Prior.from_cvs(43, 0.028, 0.06, family="normal")
    assert own.screen([40, 40, 40, 50], prior=haematocrit).flagged[-1]
    assert own.screen([0, 0, 0, 0.1, 0, 2.3], prior="te-male").flagged[-1]


def test_a_coarse_step_is_believed_once_the_series_shows_it():
    prior = own.Prior("normal", [(1, 14, 0.8)], 0.4, 1.3)
    steps = own.screen([[14, 14, 15, 14], [14.2, 14, 15, 14]], prior=prior).resolution
    assert steps.tolist() == [[0, 0.1, 1, 1], [0, 0.1, 0.1, 0.1]]
    given = own.screen([14.2, 14.3], prior=prior, resolution=[0.5, np.nan]).resolution
    assert given.tolist() == [0.5, 0.1]


@pytest.mark.parametrize(
    ("value", "mark", "flagged"), [(20, 1, True), (20, -1, False), (11, -1, True), (11, 1, False)]
)
def test_a_censored_reading_is_flagged_only_if_all_its_values_would_be(value, mark, flagged):
    prior = own.Prior("normal", [(1, 14, 0.8)], 0.4)
    result = own.screen([14.1, 14.3, value], prior=prior, censored=[0, 0, mark])
    assert (result.flagged[2], result.status[2]) == (flagged, "censored")


HDL = own.Prior("lognormal", [(1, 55, 1.28)], 0.08, 1.25, outliers=(0.1, 2.2, -0.7, 0.04))


def test_a_values_own_roundness_does_not_widen_its_limits():
    history = [0.101, 0.112, 0.098, 0.108, 0.104, 0.096]
    result = own.screen([[*history, 0.18], [*history, 0.2]], prior="te-male")
    assert result.flagged[:, -1].all()
    assert result.upper[0, -1] == result.upper[1, -1]
    assert own.screen([[50, 50, 20], [50, 50, 21]], prior=HDL).flagged[:, -1].all()


@settings(max_examples=25)
@given(
    st.lists(st.integers(200, 900), max_size=7), st.sampled_from([1, 5, 10, 50, 100]), st.booleans()
)
def test_a_more_extreme_value_never_gets_a_larger_p_value(tenths, step, ratio):
    prior, unit = ("te-male", 500) if ratio else (HDL, 10)
    history = np.round(np.array(tenths) / step) * step / unit
    coming = np.r_[np.arange(50, 2500, 50), np.arange(53, 2500, 71), np.arange(60, 2500, 90)]
    values = np.c_[np.tile(history, (len(coming), 1)), np.sort(coming) / unit]
    for side, sign in (("upper", -1), ("lower", 1)):
        result = own.screen(
            values, np.arange(len(values)), prior=prior, side=side, check_scale=False
        )
        p = result.p_value[:, -1]
        assert (sign * np.diff(p) >= -1e-6 * p[1:]).all()


@pytest.mark.parametrize("family", ["lognormal", "normal", "normal-cv"])
def test_no_limit_of_a_positive_marker_is_below_zero(family):
    prior = own.Prior.from_cvs(0.6, 0.4, 0.6, family=family)
    values = np.maximum(own.simulate(prior, 40, 5).round(1), 0.1)
    result = own.screen(values, prior=prior)
    assert result.lower.min() == result.by_subject().next_lower.min() == 0
    assert np.array_equal(result.flagged, (values < result.lower) | (values > result.upper))


def test_a_fitted_prior_knows_a_step_that_is_larger_than_the_noise():
    values = 5 * np.round(own.simulate(own.Prior.from_cvs(75, 0.02, 0.15), 200, 6) / 5)
    prior = own.fit_prior(values, family="lognormal", components=1)
    assert prior.resolution == 5
    result = own.screen([[75, 75, 75, 75, 75, 70], [75.2, 74.9, 75.3, 75.1, 74.8, 70]], prior=prior)
    assert result.resolution[0].tolist() == [5] * 6
    assert result.resolution[1, -1] < 1
    assert not result.flagged[0].any()
    assert own.screen(values, prior=prior, alpha=0.01).flagged.mean() < 0.015
