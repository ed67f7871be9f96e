"""The counts that open a report, and the ranking of its subjects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom

from ownrange import arguments
from ownrange.priors.prior import DAYS_PER_YEAR
from ownrange.report import wording
from ownrange.report.record import Marker
from ownrange.screening.stability import periods, score_stability
from ownrange.screening.subjects import q_values

CHANCE_RANGE = 0.95


class Count(NamedTuple):
    """Flags found, beside those that chance would give if every subject followed the model."""

    tests: int
    found: int
    masked: int
    expected: float
    fewest: int
    most: int

    @classmethod
    def of(cls, markers: Sequence[Marker]) -> "Count":
        results = [marker.result for marker in markers]
        tests = np.array([np.count_nonzero(~np.isnan(r.p_value)) for r in results])
        total, expected = int(tests.sum()), float(tests @ [r.alpha for r in results])
        # Under the model, the tests of one marker are independent.
        ends = binom.interval(CHANCE_RANGE, total, expected / total) if total else (0, 0)
        found = sum(int(r.flagged.sum()) for r in results)
        masked = sum(int(r.masked.sum()) for r in results)
        return cls(total, found, masked, expected, *map(int, ends))

    @property
    def verdict(self) -> str:
        return "more" if self.found > self.most else "fewer" if self.found < self.fewest else "as"


class Worklist:
    """One entry per subject, over all markers."""

    def __init__(self, markers: Sequence[Marker]) -> None:
        everyone = np.concatenate([marker.subjects for marker in markers])
        self.subjects, code = arguments.labels(everyone, "subjects")
        size = len(self.subjects)
        sizes = [len(marker.subjects) for marker in markers]
        self._marker = np.repeat(np.arange(len(markers)), sizes)
        self._position = np.concatenate([np.arange(n) for n in sizes])
        tables = [marker.result.by_subject() for marker in markers]

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(table, name) for table in tables])

        self.tests, self.flags, self.masked = (
            np.bincount(code, joined(name), size).astype(int)
            for name in ("tests", "flags", "masked")
        )
        # By subject, and within each their markers from the strongest evidence down.
        self._order = np.lexsort((joined("min_p"), code))
        self._begin = np.searchsorted(code[self._order], np.arange(size + 1))
        self.min_p = joined("min_p")[self._order[self._begin[:-1]]]
        self.corrected_p = sidak(self.min_p, self.tests)
        self.q_value = q_values(self.corrected_p)
        no_flag = np.log1p(-np.array([marker.result.alpha for marker in markers]))[self._marker]
        self.chance_of_flag = -np.expm1(np.bincount(code, joined("tests") * no_flag, size))

    def ranking(self) -> np.ndarray:
        """Flagged subjects first, so that none gives way to an unflagged one with fewer tests."""
        return np.lexsort((-self.flags - self.masked, self.corrected_p, self.flags == 0))

    def places(self, subject: int) -> list[tuple[int, int]]:
        """Each marker that a subject has, and their position in it; strongest evidence first."""
        entries = self._order[self._begin[subject] : self._begin[subject + 1]]
        return list(
            zip(self._marker[entries].tolist(), self._position[entries].tolist(), strict=True)
        )


def sidak(p: Any, tests: Any) -> Any:
    """The chance that the smallest of so many independent p-values is at most p."""
    with np.errstate(divide="ignore"):
        return -np.expm1(tests * np.log1p(-p))


def shifts(marker: Marker) -> list[dict[str, Any]]:
    """The years in which the marker's readings as a whole did not behave as the prior expects."""
    cohort = marker.result.cohort
    if not cohort.timed:
        return []
    days, dated = cohort.readings.time, cohort.time_unit == "dates"
    years = periods(np.floor(days).astype("datetime64[D]") if dated else days)
    table = score_stability(marker.columns["normal_score"][cohort.readings.row], years).to_dict()
    odd = np.flatnonzero(~np.isin(table["verdict"], ("as fitted", "too few to say")))

    def period(year: float) -> str:
        start, stop = year * DAYS_PER_YEAR, (year + 1) * DAYS_PER_YEAR
        return f"{year:.0f}" if dated else f"days {start:,.0f} to {stop:,.0f}"

    return [
        {
            "marker": marker.label,
            "period": period(table["group"][i]),
            "readings": f"{table['readings'][i]:,}",
            "centre": f"{table['centre'][i]:+.2f}",
            "spread": wording.figure(table["spread"][i]),
            "verdict": table["verdict"][i],
        }
        for i in odd
    ]
