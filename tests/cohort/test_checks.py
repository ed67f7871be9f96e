"""Columns that cannot mean what the caller took them for are read by their type, or refused."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ownrange.cohort.layout import lay_out

VALUES = [1.0, 1.1, 4.4]
DAYS = ["2015-01-31", "2015-02-01", "2016-01-01"]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, lambda d: np.c_[d["value"]]])
def test_a_table_of_one_column_needs_its_subjects(table):
    values = table({"value": VALUES})
    with pytest.raises(ValueError, match=r"one column.*subjects=range\(3\)"):
        lay_out(values)
    assert len(lay_out(values, range(3)).labels) == 3


def test_a_long_array_of_first_readings_is_no_series():
    assert len(lay_out(np.ones((5000, 1))).labels) == 5000


@pytest.mark.parametrize(
    "dates",
    [
        DAYS,
        np.array(DAYS, "datetime64[D]"),
        pd.to_datetime(DAYS).tz_localize("Australia/Sydney"),
        [datetime.date.fromisoformat(day) for day in DAYS],
    ],
)
def test_dates_are_no_subjects(dates):
    with pytest.raises(ValueError, match=r"subjects holds times.*times="):
        lay_out(VALUES, dates)


@pytest.mark.parametrize(
    "times",
    [
        [20150131, 20150201, 20160101],
        pd.Series([20150131.0, 20150201.0, 20160101.0]),
        [datetime.timedelta(days) for days in (0, 1, 335)],
        pd.to_timedelta([0, 1, 335], "D"),
        pa.array([0, 86_400, 335 * 86_400], pa.duration("s")),
        pl.Series([datetime.timedelta(days) for days in (0, 1, 335)]),
    ],
)
def test_integer_dates_and_durations_give_their_true_gaps(times):
    assert np.diff(lay_out(VALUES, None, times).readings.time).tolist() == [1, 334]


def test_an_integer_date_that_is_none_is_refused():
    with pytest.raises(ValueError, match="times must be"):
        lay_out(VALUES, None, [20150131, 20150230, 20160101])


def test_a_span_longer_than_a_life_asks_for_the_unit():
    seconds = [1_500_000_000, 1_550_000_000, 1_600_000_000]
    with pytest.raises(ValueError, match=r"subject b span 136,893 years.*time_unit"):
        lay_out(VALUES, ["a", "b", "b"], seconds)
    assert lay_out(VALUES, None, seconds, time_unit="seconds").timed
    assert lay_out(VALUES, None, [0, 30, 36_525]).timed


@pytest.mark.parametrize("day", ["1900-01-01", "1970-01-01", "9999-12-31", "1915-06-01"])
def test_a_date_far_from_all_others_is_named(day):
    with pytest.raises(ValueError, match=f"{day} at index 1"):
        lay_out(VALUES, None, [DAYS[0], day, DAYS[2]])
