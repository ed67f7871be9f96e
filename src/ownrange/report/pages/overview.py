"""What a report says of each marker as a whole, added up over the parts of a cohort."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from ownrange.cohort.times import DAYS_PER_YEAR
from ownrange.report import wording
from ownrange.report.pages.provenance import Untested
from ownrange.report.record import Marker
from ownrange.screening.result import Tally
from ownrange.screening.stability import Stability, periods, score_stability

CHANCE_RANGE = 0.95
MOST_GROUPS = 200  # of one marker, in the table of laboratories or periods
_UNREMARKABLE = ("as fitted", "too few to say")
COUNT_COLUMNS = [
    {"name": name, "kind": "text" if name == "Marker" else "number"}
    for name in (
        "Marker",
        "Tests",
        "Flags found",
        "Expected",
        "Range of chance",
        "Masked",
        "Trends",
    )
]
GROUP_COLUMNS = [
    {"name": name, "kind": "number" if name in ("Readings", "Centre", "Spread") else "text"}
    for name in ("Marker", "Group", "Readings", "Centre", "Spread", "Verdict")
]


class Chance(NamedTuple):
    """Flags found, beside those that chance would give if every subject followed the model."""

    tests: int
    found: int
    masked: int
    expected: float
    fewest: int
    most: int
    trends: int
    expected_trends: float

    @classmethod
    def of(cls, tallies: Sequence[Tally]) -> "Chance":
        tests, found, masked, expected, trends, expected_trends = (
            sum(getattr(tally, name) for tally in tallies)
            for name in ("tests", "flags", "masked", "expected", "trends", "expected_trends")
        )
        # Under the model, the tests of one marker are independent.
        ends = binom.interval(CHANCE_RANGE, tests, expected / tests) if tests else (0, 0)
        fewest, most = map(int, ends)
        return cls(tests, found, masked, expected, fewest, most, trends, expected_trends)

    @property
    def verdict(self) -> str:
        return "more" if self.found > self.most else "fewer" if self.found < self.fewest else "as"


class Overview:
    """One marker's counts and untested rows in the period, and all its scores by year or group."""

    def __init__(self, marker: Marker, new: np.ndarray) -> None:
        self.protocol = marker.protocol
        self.grouped = marker.groups is not None
        self.tally = marker.result.tally(new)
        self.untested = Untested(marker.label, _of_period(marker, new))
        self._stability = _stability(marker)

    def add(self, marker: Marker, new: np.ndarray) -> None:
        self.tally += marker.result.tally(new)
        self.untested.add(_of_period(marker, new))
        if self._stability is not None and (more := _stability(marker)) is not None:
            self._stability += more

    def counts(self) -> tuple[str, ...]:
        """A row under COUNT_COLUMNS."""
        chance = Chance.of([self.tally])
        return (
            self.protocol.label,
            f"{chance.tests:,}",
            f"{chance.found:,}",
            wording.expected(chance.expected),
            f"{chance.fewest:,} to {chance.most:,}",
            f"{chance.masked:,}",
            f"{chance.trends:,} ({wording.expected(chance.expected_trends)} expected)",
        )

    def groups(self) -> list[tuple[str, ...]]:
        """Rows under GROUP_COLUMNS: every group if they were given, or else the odd years."""
        if self._stability is None:
            return []
        table = self._stability.to_dict()
        odd = ~np.isin(table["verdict"], _UNREMARKABLE)
        chosen = np.argsort(~odd, kind="stable") if self.grouped else np.flatnonzero(odd)
        rows: list[tuple[str, ...]] = [
            (
                self.protocol.label,
                self._group_name(table["group"][i]),
                f"{table['readings'][i]:,}",
                f"{table['centre'][i]:+.2f}",
                wording.figure(table["spread"][i]),
                str(table["verdict"][i]),
            )
            for i in chosen[:MOST_GROUPS]
        ]
        if (left := len(chosen) - MOST_GROUPS) > 0:
            rows.append((self.protocol.label, f"… and {left:,} more", "", "", "", ""))
        return rows

    def shifted(self) -> int:
        """In how many groups or years the readings as a whole departed from the prior."""
        verdicts = () if self._stability is None else self._stability.to_dict()["verdict"]
        return sum(verdict not in _UNREMARKABLE for verdict in verdicts)

    def _group_name(self, group: float) -> str:
        if self.grouped:
            return wording.shown(group)
        if self.protocol.clock.dated:
            return f"{group:.0f}"
        return f"days {group * DAYS_PER_YEAR:,.0f} to {(group + 1) * DAYS_PER_YEAR:,.0f}"


def _of_period(marker: Marker, new: np.ndarray) -> dict[str, np.ndarray]:
    """The columns that `Untested` reads. A reading with no time may belong to the period."""
    readings, chosen = marker.result.cohort.readings, new.ravel().copy()
    chosen[readings.row[np.isnan(readings.time)]] = True
    return {name: marker.columns[name][chosen] for name in ("p_value", "status", "row")}


def _stability(marker: Marker) -> Stability | None:
    score, cohort = marker.columns["normal_score"], marker.result.cohort
    if marker.groups is not None:
        return score_stability(score, marker.groups)
    if not cohort.timed:
        return None
    days = cohort.readings.time
    years = periods(np.floor(days).astype("datetime64[D]") if marker.protocol.clock.dated else days)
    return score_stability(score[cohort.readings.row], years)
