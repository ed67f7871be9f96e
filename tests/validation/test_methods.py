"""The methods over time, and users' own."""

from functools import partial

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr

import ownrange as own
from ownrange.evidence.series import Series
from ownrange.priors.prior import Component
from ownrange.validation import control_charts

NORMAL = own.Prior("normal", (Component(1, 50, 5),), 2.0, 1.3)


def series_of(scores, joins=None):
    subject = np.indices(scores.shape)[0].ravel()
    every = np.ones(scores.size, bool)
    return Series.of(subject, every, scores.ravel(), every if joins is None else joins.ravel())


@pytest.mark.parametrize("chart", [control_charts.cusum, control_charts.ewma])
def test_a_charts_p_values_hold_their_level_at_every_length(chart):
    scores = np.random.default_rng(0).normal(size=(20_000, 30))
    tails = chart(series_of(scores)).reshape(*scores.shape, 2)
    for alpha in (0.1, 0.01):
        np.testing.assert_allclose((tails < alpha).mean(axis=(0, 2)), alpha, rtol=0.02 / alpha**0.5)
    assert (tails < 0.001).mean() == pytest.approx(0.001, rel=0.15)


def test_the_charts_equal_their_recursions_and_skip_readings_that_do_not_join():
    scores, joins = np.array([[1.0, 9.0, 2.0, -0.5]]), np.array([[True, False, True, True]])
    ewma = control_charts.ewma(series_of(scores, joins))[:, 0]
    means, sds = [0.2, 1.96, 0.56, 0.348], np.sqrt(0.04 * np.array([1, 1.64, 1.64, 2.0496]))
    np.testing.assert_allclose(ewma, stats.norm.sf(means / sds))
    # After two scores the sum exceeds 2 if z₂ − ½ or z₁ + z₂ − 1 does.
    neither = stats.multivariate_normal([0, 0], [[1, 1], [1, 2]]).cdf([2.5, 3])
    cusum = control_charts.cusum(series_of(scores, joins))
    assert cusum[[0, 2], 0] == pytest.approx([stats.norm.sf(1), 1 - neither], rel=5e-3)
    assert (cusum[:, 1] == 1).all()


def z_score(values, times):
    p = np.full(len(values), np.nan)
    for i in range(2, len(values)):
        z = (values[i] - values[:i].mean()) / values[:i].std(ddof=1)
        p[i] = 2 * ndtr(-abs(z))
    return p


@pytest.mark.parametrize("basal", ["all", "earlier"])
def test_a_function_that_restates_a_comparator_gives_its_table(basal):
    rng = np.random.default_rng(0)
    cohort = own.simulate(NORMAL, 80, 8, doping=own.Doping("step", 1.15, 0.3))
    times = rng.integers(0, 25, cohort.values.shape).cumsum(axis=1) // 4  # some on one day
    options = {"exposed": cohort.exposed, "exclude": rng.random(times.shape) < 0.1, "basal": basal}
    sweep = own.cross_validate(
        cohort.values, None, times, prior=NORMAL, methods=["z-score", z_score], **options
    )
    for table in (sweep.to_dict(), sweep.by_n().to_dict()):
        assert list(dict.fromkeys(table.pop("method"))) == ["z-score", "z_score"]
        for name, column in table.items():
            np.testing.assert_array_equal(*np.split(column, 2), err_msg=name)
    assert sweep.to_dict()["true_positives"].min() > 0


def test_a_function_gets_a_subjects_readings_in_time_order_and_cannot_change_them():
    seen = []

    def spy(values, times):
        seen.append((values.tolist(), times.tolist()))
        values[:] = 0
        return np.ones(len(values))

    columns = [52, 48, np.nan, 51, 49], ["b", "a", "b", "b", "a"], [3, 2, 2, 1, 1]
    methods = [{"first": spy}, partial(spy)]
    sweep = own.cross_validate(*columns, prior=NORMAL, methods=methods, time_unit="weeks")
    longest = sorted(call for call in seen[-6:] if len(call[0]) == 2)
    assert longest == [([49, 48], [7, 14]), ([51, 52], [7, 21])]
    assert sweep.to_dict()["method"].tolist() == ["first", "first", "spy", "spy"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, t: stats.norm.sf(x - x.mean()), "looks at later readings"),
        (lambda x, t: np.minimum(stats.norm.sf(x - 50) * len(x), 1), "looks at later readings"),
        (lambda x, t: np.r_[np.where(x[1:] > 56, 0.0, 1), 1], "looks at later readings"),
        (lambda x, t: np.ones(len(x) - 1), "one p-value for each"),
        (lambda x, t: None, "one p-value for each"),
        (lambda x, t: x, "from 0 to 1"),
        (lambda x, t: x > 55, "from 0 to 1"),
        (lambda x, t: {}["k"], r"test_methods.py, line \d+: KeyError"),
    ],
)
def test_a_faulty_function_gets_an_error_that_names_it(function, message):
    with pytest.raises(ValueError, match=f"the method mine .*{message}"):
        own.cross_validate(own.simulate(NORMAL, 40, 6), prior=NORMAL, methods={"mine": function})


def test_two_methods_cannot_share_a_name():
    for methods in ([lambda x, t: x, lambda x, t: t], {"rcv": z_score}):
        with pytest.raises(ValueError, match="two methods are called"):
            own.cross_validate([1.0, 2.0], prior=NORMAL, methods=methods)
