"""The table of findings: a row for each flag, trend or pattern."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ownrange.cohort import segments
from ownrange.cohort.times import TIME_UNITS
from ownrange.results import Result
from ownrange.review.decisions import Match
from ownrange.review.signals import Signal, Timeline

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
    row: (
        np.ndarray
    )  # of the reading, in the marker's flattened results; or of the sample, in the panel's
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


def open_findings(signal: Signal, line: Timeline, found: np.ndarray) -> Findings:
    """A trend that goes on over several readings is one finding, at the latest of them."""
    at = np.flatnonzero(found)
    rows = line.row[at]
    if signal.onset is None or not at.size:
        return _table(signal, line, at, at, signal.p[rows])
    begins = segments.starts(line.subject[at])
    if signal.direction is not None:
        begins |= segments.starts(signal.direction[rows])
    tests_so_far = np.cumsum(~np.isnan(signal.p[line.row]))[at]
    begins[1:] |= np.diff(tests_so_far) > 1
    first, position = np.flatnonzero(begins), line.as_given(np.arange(len(line.row)))
    onset = np.minimum.reduceat(position[signal.onset[rows]], first)
    strongest = np.minimum.reduceat(signal.p[rows], first)
    return _table(signal, line, at[np.roll(begins, -1)], onset, strongest)


def closed_findings(signal: Signal, line: Timeline, decided: Sequence[Match]) -> Findings:
    """A row for each decision, even if a refitted prior no longer finds anything there."""
    lasting = signal.onset is not None
    decided = [match for match in decided if match.decision.kind or not lasting]
    at = np.array([match.last[-1] for match in decided], int)
    onset = np.array([match.stretch[0] for match in decided], int)
    spans = (match.stretch if lasting else match.last for match in decided)
    p = np.array([np.fmin.reduce(signal.p[line.row[span]]) for span in spans])
    table = _table(signal, line, at, onset, p)
    table.decision[:] = [match.decision.decision for match in decided]
    table.note[:] = [match.decision.note for match in decided]
    return table


def _table(
    signal: Signal, line: Timeline, at: np.ndarray, onset: np.ndarray, p: np.ndarray
) -> Findings:
    """`at` and `onset` are positions in the timeline."""
    rows, blank = line.row[at], np.full(len(at), np.nan)
    sign = np.nan_to_num(blank if signal.direction is None else 1.0 * signal.direction[rows])
    lower, upper = (limit[rows] for limit in signal.limits) if signal.limits else (blank, blank)
    return Findings(
        subject=line.labels[line.subject[at]],
        date=_as_typed(line.time[at], line.time_unit),
        marker=np.full(len(at), signal.marker, object),
        kind=np.full(len(at), signal.kind, object),
        direction=np.array(signal.words, object)[np.sign(sign).astype(int)],
        onset=_as_typed(blank if signal.onset is None else line.time[onset], line.time_unit),
        value=blank if line.value is None else line.value[at],
        lower=lower,
        upper=upper,
        p_value=p,
        decision=np.full(len(at), "", object),
        note=np.full(len(at), "", object),
        row=rows,
        onset_row=line.row[onset],
    )


def _as_typed(days: np.ndarray, time_unit: str) -> np.ndarray:
    """Times in the caller's form, without the noise of their conversion to days."""
    if time_unit == "dates":
        return np.round(days * _MILLISECONDS_A_DAY).astype("datetime64[ms]").astype("M8[us]")
    return np.array([float(f"{time:.13g}") for time in days / TIME_UNITS.get(time_unit, 1)])
