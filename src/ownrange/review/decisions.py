"""An expert's decision on a finding, and the readings that it is about.

A decision names its reading by subject, time and value, and never by a row number or a p-value.
So it still holds in another export, and under another prior.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ownrange.cohort import segments
from ownrange.cohort.layout import Cohort

EXPLAINED, EXCLUDE = "explained", "exclude"

# A spreadsheet saves numbers as it shows them. A value further off than this is a corrected result,
# on which nobody has decided.
VALUE_TOLERANCE = 0.01
TIME_TOLERANCE = 1e-8  # relative: a spreadsheet shows about ten digits


class Decision(NamedTuple):
    """A row of the findings table, with the expert's answer."""

    subject: str
    marker: str  # or the name of a pattern
    kind: str  # of the finding; empty for every kind
    time: float  # as `times_of` gives it
    onset: float  # of a trend; NaN for a finding about one reading
    value: float  # NaN if not stated
    decision: str  # EXPLAINED or EXCLUDE
    note: str = ""
    where: str = ""  # its file and row, for messages


class Match(NamedTuple):
    """A decision's readings, as positions in a cohort's sorted readings."""

    decision: Decision
    last: np.ndarray  # the reading at which the finding was made, and its equal replicates
    stretch: np.ndarray  # those, and the earlier readings of a trend


def times_of(cohort: Cohort) -> np.ndarray:
    """In days. Readings without times are numbered from 1 within each subject."""
    readings = cohort.readings
    return readings.time if cohort.timed else segments.positions(readings.subject) + 1.0


def matches(decisions: Iterable[Decision], cohort: Cohort) -> Iterator[Match]:
    """The decisions whose reading is in this cohort, in the order given."""
    decisions = list(decisions)
    if not decisions:
        return
    readings, times = cohort.readings, times_of(cohort)
    position = {str(label): i for i, label in enumerate(cohort.labels.tolist())}
    for decision in decisions:
        if (subject := position.get(decision.subject)) is None:
            continue
        rows = np.arange(*np.searchsorted(readings.subject, [subject, subject + 1]))
        rows = rows[~np.isnan(readings.value[rows])]
        near = rows[_same_day(times[rows], decision.time, cohort)]
        off = np.nan_to_num(abs(readings.value[near] - decision.value))
        if not near.size or off.min() > VALUE_TOLERANCE * abs(decision.value):
            continue
        near = near[off == off.min()]
        gap = abs(times[near] - decision.time)
        last = near[gap == gap.min()]
        begun = (times[rows] > decision.onset) | _same_day(times[rows], decision.onset, cohort)
        yield Match(decision, last, np.union1d(rows[begun & (rows <= last[-1])], last))


def _same_day(times: np.ndarray, time: float, cohort: Cohort) -> np.ndarray:
    """A spreadsheet may drop the seconds, or the whole time of day."""
    if cohort.time_unit == "dates":
        return np.floor(times) == np.floor(time)
    return np.isclose(times, time, rtol=TIME_TOLERANCE, atol=0)
