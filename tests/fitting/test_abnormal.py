"""A default fit to a cohort that is not clean."""

from dataclasses import replace

import numpy as np
import pytest

import ownrange as own

PLAIN = own.Prior("lognormal", [(1, 50, 1.3)], 0.1, 1.3)
TIMES = np.arange(10) * 90.0


@pytest.mark.parametrize(
    ("truth", "doping"),
    [
        (own.load_prior("te-male"), own.Doping("spike", 3, 0.1)),
        (PLAIN, own.Doping("step", 2, 0.1)),
        (replace(PLAIN, outliers=(0.1, 2, -0.6, 0.05)), own.Doping("spike", 0.125, 0.1)),
    ],
    ids=["te-spike", "step", "fall"],
)
def test_the_fit_does_not_learn_the_doping(truth, doping):
    cohort = own.simulate(truth, 600, times=TIMES, doping=doping)
    fitted = own.fit_prior(cohort.values, times=TIMES)
    ours, ideal = (
        own.screen(cohort.values, times=TIMES, prior=p, side="both") for p in (fitted, truth)
    )
    found = [(result.flagged & cohort.exposed).any(axis=1).sum() for result in (ours, ideal)]
    assert found[0] >= 0.85 * found[1] > 20
    assert 0.6 < np.mean(ours.p_value[~cohort.doped] < 0.01) / 0.01 < 1.5

    aside = fitted.fit.set_aside
    assert aside.abnormal_share == pytest.approx(doping.prevalence, rel=0.25)
    assert (aside.rise if doping.size > 1 else aside.fall) == pytest.approx(doping.size, rel=0.15)
    assert str(fitted).splitlines()[1].startswith("More flags than α")

    history = cohort.clean[0, :5]
    limits = [
        own.predictive(h, fitted, times=TIMES[: len(h)]).isf(0.001)
        for h in (history, [*history, history.mean() * doping.size**1.2])
    ]
    assert limits[1] == pytest.approx(limits[0], rel=0.1)


def test_exposed_readings_are_left_out():
    cohort = own.simulate(PLAIN, 100, 6, doping=own.Doping("step", 1.3, 0.3))
    options = {"family": "lognormal", "components": 1, "outliers": False, "abnormal": False}
    marked = own.fit_prior(cohort.values, exposed=cohort.exposed, **options)
    dropped = own.fit_prior(np.where(cohort.exposed, np.nan, cohort.values), **options)
    assert marked.within == pytest.approx(dropped.within, rel=1e-3)


def test_the_reported_rate_counts_every_reading_that_screen_tests():
    rng = np.random.default_rng(0)
    values = own.simulate(PLAIN, 600, 8)
    values *= np.exp(rng.pareto(2, values.shape) * 3 * (rng.random(values.shape) < 0.02))
    fitted = own.fit_prior(values, family="lognormal", components=1)
    table = fitted.fit.calibration
    (row,) = np.flatnonzero((table.n == "all") & (table.side == "both") & (table.alpha == 0.001))
    assert table.tests[row] == values.size
    assert table.low[row] < own.screen(values, prior=fitted).flagged.mean() < table.high[row]
    assert fitted.fit.detectable.rise[-1] < 2.5  # nor have the wild readings blinded it


def test_the_verdict_says_what_the_prior_can_see():
    fitted = own.fit_prior(own.simulate(PLAIN, 300, 8), family="lognormal", components=1)
    assert str(fitted).splitlines()[1].startswith("α held")
    for n, rise in zip((0, 3, 10), fitted.fit.detectable.rise, strict=True):
        values = own.simulate(fitted, 1000, 11, seed=5)
        values[:, n] *= rise
        flagged = own.screen(values, prior=fitted, check_scale=False).flagged
        assert flagged[:, n].mean() == pytest.approx(0.5, abs=0.1)


def test_a_fit_to_daily_readings_still_sees_a_rise_months_later():
    truth = replace(PLAIN, within=0.02, fading=(25.0, -1 / np.log(0.8)))
    fitted = own.fit_prior(own.simulate(truth, 400, times=range(6)), times=range(6))
    assert own.screen([50, 49, 52, 251], times=TIMES[:4], prior=fitted).flagged.tolist() == [
        0,
        0,
        0,
        1,
    ]


def test_a_fading_state_is_found_where_gaps_are_mixed():
    truth, times = (
        replace(PLAIN, within=0.04, fading=(6.0, 5.0)),
        np.cumsum([0, 1, 1, 2, 60] * 3)[1:] + np.arange(14),
    )
    fitted = own.fit_prior(own.simulate(truth, 300, times=times), times=times, family="lognormal")
    assert fitted.drift is None
    assert fitted.fading == pytest.approx(truth.fading, rel=0.4)
