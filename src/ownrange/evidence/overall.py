"""One p-value for each person, over all their single readings and trends.

It is the chance that a clean person with as many readings has any p-value as small as this
person's smallest. That is Šidák's correction, with the number of tests replaced by the smaller
number of independent ones that they amount to.
"""

from typing import NamedTuple

import numpy as np

from ownrange.cohort import segments
from ownrange.evidence import null
from ownrange.evidence.series import Series
from ownrange.evidence.trends import SIGNS, Trends, find_trends, onsets
from ownrange.priors.persistence import Persistence


class Tested(NamedTuple):
    """A series with its p-values."""

    series: Series
    p: np.ndarray  # of each reading alone; NaN where it was not tested
    trends: Trends | None  # None for scores that are not independent
    side: str

    def trend_p(self) -> np.ndarray:
        """The trends that are tests of their own: a first reading's is that reading again."""
        if self.trends is None:
            return np.full(len(self.p), np.nan)
        return np.where(self.series.earlier > 0, self.trends.p, np.nan)


class Strongest(NamedTuple):
    """A row for each subject with a test that counts: their p-value, and what it rests on."""

    subject: np.ndarray
    overall_p: np.ndarray
    first: np.ndarray  # the rows of the series at which the stretch begins and ends,
    last: np.ndarray  # which are the same for a single reading
    direction: np.ndarray


def with_trends(
    series: Series, p: np.ndarray, side: str, persistence: Persistence | None
) -> Tested:
    """Find the trends of a series whose readings have the p-values `p`."""
    trends = find_trends(series, side, persistence)
    np.copyto(trends.p, p, where=series.earlier == 0)
    return Tested(series, p, trends, side)


def strongest(tested: Tested, counted: np.ndarray) -> Strongest:
    """Sum up the tests that end at the `counted` rows. A trend may begin before them."""
    series, trends = tested.series, tested.trends
    counted = counted & ~np.isnan(tested.p)
    smaller = np.where(counted, np.fmin(tested.p, tested.trend_p()), np.inf)
    last = _first_smallest(smaller, series.subject)
    last = last[counted[last]]
    subject, smallest = series.subject[last], smaller[last]
    first, direction = last, np.where(series.score[last] < 0, -1, 1).astype(np.int8)
    if tested.side != "both":
        direction[:] = SIGNS[tested.side][0]
    if trends is None:
        tests = np.bincount(series.subject[counted])[subject]
    else:
        by_trend = smallest < tested.p[last]
        first = onsets(series, np.where(by_trend, trends.length[last], 1), last)
        direction = np.where(by_trend, trends.direction[last], direction)
        begin, run = _runs(series, counted)
        owner = np.searchsorted(subject, series.subject[begin])
        level = smallest[owner] / len(SIGNS[tested.side])
        each = null.effective_tests(level, run, series.earlier[begin] == 0)
        tests = np.bincount(owner, each, len(subject))
    return Strongest(subject, sidak(smallest, tests), first, last, direction)


def sidak(p: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """The chance that any of so many independent tests gives a p-value as small as `p`."""
    with np.errstate(divide="ignore"):
        return np.asarray(-np.expm1(tests * np.log1p(-p)))


def _first_smallest(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The first row of each group that holds the group's smallest value."""
    begin = np.flatnonzero(segments.starts(group))
    smallest = np.repeat(np.minimum.reduceat(values, begin), np.diff(begin, append=len(group)))
    rows = np.flatnonzero(values == smallest)
    return rows[segments.starts(group[rows])]


def _runs(series: Series, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row and the length of each unbroken run of counted readings.

    Runs are taken as independent, which can only overstate the p-value. A reading that no later
    trend builds on is a run of its own.
    """
    joining = np.flatnonzero(series.joins)
    begin = np.flatnonzero((series.earlier[joining] == 0) | segments.starts(counted[joining]))
    first, length = joining[begin], np.diff(begin, append=len(joining))
    first, length = first[counted[first]], length[counted[first]]
    aside = np.flatnonzero(counted & ~series.joins)
    return np.append(first, aside), np.append(length, np.ones(len(aside), int))
