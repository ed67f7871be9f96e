"""The table of findings: a row for each flag, trend or pattern."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from ownrange.cohort import segments
from ownrange.cohort.layout import Cohort
from ownrange.cohort.times import TIME_UNITS
from ownrange.results import Result
from ownrange.review import signals
from ownrange.review.decisions import EXCLUDE, Decision, Match, matches, times_of
from ownrange.review.signals import Signal
from ownrange.screening.result import Screening

_MILLISECONDS_A_DAY = 86_400_000


@dataclass(frozen=True, repr=False, eq=False)
class Findings(Result):
    """Open findings, and closed ones with their decisions. docs/review.md defines the columns."""

    subject: np.ndarray
    date: np.ndarray  # a date, a number in the caller's unit, or the reading's number
    marker: np.ndarray  # or the name of a pattern
    kind: np.ndarray
    direction: np.ndarray
    onset: np.ndarray  # like `date`, for the first reading of a trend; else missing
    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    p_value: np.ndarray
    decision: np.ndarray  # empty while the finding is open
    note: np.ndarray
    row: np.ndarray  # of the reading, among the flattened values of the marker's screening
    onset_row: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence["Findings"]) -> "Findings":
        def joined(columns: list[np.ndarray]) -> np.ndarray:
            if len({column.dtype.kind == "M" for column in columns}) > 1:  # dates beside numbers
                columns = [column.astype(object) for column in columns]
            return np.concatenate(columns)

        return cls(*(joined([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @property
    def open(self) -> np.ndarray:
        return np.asarray(self.decision == "")

    def take(self, rows: np.ndarray) -> "Findings":
        return Findings(*(getattr(self, field.name)[rows] for field in fields(self)))

    def to_dict(self) -> dict[str, np.ndarray]:
        return {name: column for name, column in vars(self).items() if not name.endswith("row")}


class Reviewed(NamedTuple):
    findings: Findings  # the open ones of the period, and the closed ones of any time
    new: dict[str, np.ndarray]  # by marker: the readings of the period
    counted: dict[str, np.ndarray]  # those of them that no decision has settled
    matched: set[str]  # the `where` of each decision whose reading was found


@dataclass(frozen=True)
class Review:
    """What a review brings to a screening. Without either part, every finding is open."""

    since: float | None = None  # in days, as a cohort holds its times
    decisions: Sequence[Decision] = ()

    @property
    def excludes(self) -> bool:
        return any(decision.decision == EXCLUDE for decision in self.decisions)

    def excluded(self, cohort: Cohort, names: Sequence[str]) -> np.ndarray:
        """The readings that stay out of the baseline, by decisions on these markers or patterns."""
        mask = np.zeros(len(cohort.readings.row), bool)
        for match in self._matches(cohort, names):
            mask[cohort.readings.row[match.stretch]] |= match.decision.decision == EXCLUDE
        return mask

    def of(self, results: Mapping[str, Screening]) -> Reviewed:
        """Review the screenings of the same subjects' markers."""
        parts, new, counted, matched = [], {}, {}, set()
        for name, result in results.items():
            readings = result.cohort.readings
            recent = np.full(len(readings.row), True)
            if self.since is not None:
                recent = readings.time >= self.since
            settled, pending = np.zeros((2, len(recent)), bool)
            decided = self._matches(result.cohort, [name])
            for signal in signals.of_marker(name, result):
                own = [match for match in decided if match.decision.kind in ("", signal.kind)]
                closed = np.zeros(len(recent), bool)
                for match in own:
                    closed[match.last if signal.onset is None else match.stretch] = True
                found = (signal.p[readings.row] < signal.alpha) & recent & ~closed
                parts += [_open(signal, found), _closed(signal, own)]
                settled |= closed
                pending |= found
            new[name] = _as_given(recent, result.cohort)
            counted[name] = _as_given(recent & (pending | ~settled), result.cohort)
            its = (decision for decision in self.decisions if decision.marker == name)
            matched |= {match.decision.where for match in matches(its, result.cohort)}
        return Reviewed(Findings.concatenate(parts), new, counted, matched)

    def _matches(self, cohort: Cohort, names: Sequence[str]) -> list[Match]:
        """An expert may change their mind, so only the last decision on each finding is kept."""
        found = matches((d for d in self.decisions if d.marker in names), cohort)
        latest = {(m.decision.marker, m.decision.kind, m.last[-1]): m for m in found}
        return list(latest.values())


def _open(signal: Signal, found: np.ndarray) -> Findings:
    """A trend that goes on over several readings is one finding, at the latest of them."""
    readings = signal.cohort.readings
    at = np.flatnonzero(found)
    rows = readings.row[at]
    if signal.onset is None or not at.size:
        return _rows(signal, at, at, signal.p[rows])
    tests_so_far = np.cumsum(~np.isnan(signal.p[readings.row]))[at]
    begins = segments.starts(readings.subject[at]) | segments.starts(signal.direction[rows])
    begins[1:] |= np.diff(tests_so_far) > 1
    first = np.flatnonzero(begins)
    onset = np.minimum.reduceat(_positions(signal.cohort)[signal.onset[rows]], first)
    return _rows(signal, at[np.roll(begins, -1)], onset, np.minimum.reduceat(signal.p[rows], first))


def _closed(signal: Signal, decided: Sequence[Match]) -> Findings:
    """A row for each decision, even if a refitted prior no longer finds anything there."""
    if signal.onset is not None:
        decided = [match for match in decided if match.decision.kind]
    row = signal.cohort.readings.row
    at = np.array([match.last[-1] for match in decided], int)
    onset = np.array([match.stretch[0] for match in decided], int)
    spans = (match.last if signal.onset is None else match.stretch for match in decided)
    p = np.array([np.fmin.reduce(signal.p[row[span]]) for span in spans])
    table = _rows(signal, at, onset, p)
    table.decision[:] = [match.decision.decision for match in decided]
    table.note[:] = [match.decision.note for match in decided]
    return table


def _rows(signal: Signal, at: np.ndarray, onset: np.ndarray, p: np.ndarray) -> Findings:
    """`at` and `onset` are positions in the cohort's sorted readings."""
    cohort, readings = signal.cohort, signal.cohort.readings
    rows, lasting = readings.row[at], signal.onset is not None
    times = times_of(cohort) if at.size else np.zeros(0)
    words = np.array(["", "rise", "fall"] if lasting else ["", "high", "low"], object)
    blank = np.full(len(at), np.nan)
    lower, upper = (limit[rows] for limit in signal.limits) if signal.limits else (blank, blank)
    return Findings(
        subject=cohort.labels[readings.subject[at]],
        date=_as_typed(times[at], cohort),
        marker=np.full(len(at), signal.marker, object),
        kind=np.full(len(at), signal.kind, object),
        direction=words[np.sign(np.nan_to_num(signal.direction[rows])).astype(int)],
        onset=_as_typed(times[onset] if lasting else blank, cohort),
        value=readings.value[at] if signal.limits else blank,
        lower=lower,
        upper=upper,
        p_value=p,
        decision=np.full(len(at), "", object),
        note=np.full(len(at), "", object),
        row=rows,
        onset_row=readings.row[onset],
    )


def _as_typed(days: np.ndarray, cohort: Cohort) -> np.ndarray:
    """Times in the caller's form, without the noise of their conversion to days."""
    if cohort.time_unit == "dates":
        return np.round(days * _MILLISECONDS_A_DAY).astype("datetime64[ms]").astype("M8[us]")
    return np.array([float(f"{time:.13g}") for time in days / TIME_UNITS.get(cohort.time_unit, 1)])


def _positions(cohort: Cohort) -> np.ndarray:
    """Where each of the caller's rows lies among the sorted readings."""
    return _as_given(np.arange(len(cohort.readings.row)), cohort).ravel()


def _as_given(column: np.ndarray, cohort: Cohort) -> np.ndarray:
    """A column of the sorted readings, in the order and shape of the caller's values."""
    given = np.empty_like(column)
    given[cohort.readings.row] = column
    return given.reshape(cohort.shape)
