"""One subject's part of a screening: what a passport chart and its table show."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ownrange.cohort.layout import Readings
from ownrange.cohort.times import TIME_UNITS
from ownrange.priors.prior import Prior
from ownrange.report import wording
from ownrange.screening.parts import Options, screen_part
from ownrange.screening.result import Screening

LOG_FROM = 30  # ratio of the largest reading to the smallest, beyond which a linear axis hides most


@dataclass(frozen=True, eq=False)
class Marker:
    """A screening with what a report says about it.

    `name` and `unit` default to the prior's. `rows` holds the number by which the reader knows each
    of the values screened, such as its line in a file; by default they count from 1. `typed` gives,
    by row, the text of a cell that had no usable value.
    """

    result: Screening
    name: str = ""
    unit: str = ""
    rows: np.ndarray | None = None
    typed: Mapping[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.result, Screening):
            raise ValueError(f"give the result of screen(), not a {type(self.result).__name__}")
        size, prior = self.result.p_value.size, self.result.prior
        rows = np.arange(1, size + 1) if self.rows is None else np.ravel(self.rows)
        if len(rows) != size:
            raise ValueError(f"rows has {len(rows)} entries for {size} values: they must match")
        object.__setattr__(self, "rows", rows)
        object.__setattr__(self, "name", wording.shown(self.name or prior.marker))
        object.__setattr__(self, "unit", wording.shown(self.unit or prior.unit))

    @property
    def label(self) -> str:
        return wording.with_unit(self.name, self.unit)

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        return self.result.to_dict() | {"row": np.asarray(self.rows)}

    @cached_property
    def subjects(self) -> np.ndarray:
        """Labels as text, which is how those of different markers are matched."""
        return np.array([str(label) for label in self.result.cohort.labels.tolist()], object)

    def find(self, subject: Any) -> int | None:
        """A subject's position in `by_subject()`, by their label or its text."""
        labels = self.result.cohort.labels
        numeric = labels.dtype.kind in "iuf" and isinstance(subject, int | float | np.number)
        found = np.flatnonzero(labels == subject if numeric else self.subjects == str(subject))
        return int(found[0]) if found.size else None


class View(NamedTuple):
    """The range of a chart's value axis."""

    low: float
    high: float
    log: bool


class Record:
    """The readings of the subject at `position` of a marker's `by_subject()`, in order of time."""

    def __init__(self, marker: Marker, position: int) -> None:
        result, cohort = marker.result, marker.result.cohort
        self.marker, self.position = marker, position
        ends = np.searchsorted(cohort.readings.subject, [position, position + 1])
        self.readings: Readings = cohort.readings.take(slice(*ends))
        self.columns = {name: column[self.readings.row] for name, column in marker.columns.items()}
        self.tested = ~np.isnan(self.columns["p_value"])
        self.stratum = ""
        if isinstance(result.prior, Prior):
            self.prior = result.prior
        else:
            assert cohort.strata is not None and cohort.stratum is not None
            stratum = cohort.strata[cohort.stratum[position]]
            self.prior = result.prior[stratum]
            self.stratum = wording.shown(f"{result.prior.by or 'stratum'} {stratum}")

    @property
    def dated(self) -> bool:
        return self.marker.result.cohort.time_unit == "dates"

    @property
    def time_label(self) -> str:
        unit = self.marker.result.cohort.time_unit
        return "Date" if self.dated else f"Time ({unit})" if unit else "Reading number"

    @cached_property
    def x(self) -> np.ndarray:
        """Days since 1970 for dates, or else the caller's own numbers. NaN where unknown."""
        cohort = self.marker.result.cohort
        if not cohort.timed:
            return np.arange(1.0, len(self.tested) + 1)
        return self.readings.time / TIME_UNITS.get(cohort.time_unit, 1.0)

    def next_limits(self) -> list[tuple[str, float, float]]:
        """A name and two limits: as screening would set them, and without flags if they differ."""
        table, i = self.marker.result.by_subject(), self.position
        usual = float(table.next_lower[i]), float(table.next_upper[i])
        clean = float(table.next_lower_unflagged[i]), float(table.next_upper_unflagged[i])
        found = [("Next reading", *usual)]
        if wording.limits(*clean) != wording.limits(*usual):
            found.append(("Next, without flags", *clean))
        return [entry for entry in found if wording.limits(*entry[1:])]

    def limits_by(self, method: str) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper limits that another method sets for the same readings."""
        result = self.marker.result
        options = Options(result.alpha, result.side, result.baseline, method, False)
        part, columns, _ = screen_part(self.readings, self.prior, options)
        limits = np.full((2, len(self.tested)), np.nan)
        limits[:, np.isin(self.readings.row, part.readings.row)] = (
            columns["lower"],
            columns["upper"],
        )
        return limits[0], limits[1]

    def view(self, others: Any = ()) -> View:
        """Every reading, and the limits near enough not to squeeze the readings flat.

        The first limits are the population's, and can be a hundred times a subject's own. The last
        ones are always in view, as are `others`.
        """
        values = self.readings.value[self.tested]
        if not values.size:
            return View(0.0, 1.0, False)
        following = [limit for _, *pair in self.next_limits() for limit in pair]
        limits = np.stack([self.columns["lower"], self.columns["upper"]])[:, self.tested]
        settled = np.concatenate([limits[:, -1], following, np.ravel(others)])
        limits = limits.ravel()
        log = self.prior.positive and 0 < LOG_FROM * values.min() < values.max()
        if log:
            values, limits, settled = (np.log(a[a > 0]) for a in (values, limits, settled))
        core = np.append(values, settled[np.isfinite(settled)])
        reach = np.ptp(core) * (0.5 if log else 1.5)
        near = limits[(limits >= core.min() - reach) & (limits <= core.max() + reach)]
        low, high = np.append(core, near).min(), np.append(core, near).max()
        margin = 0.08 * (high - low) or 0.1 * abs(high) or 1.0
        low, high = float(low - margin), float(high + margin)
        if log:
            return View(float(np.exp(low)), float(np.exp(high)), True)
        return View(max(low, -margin) if self.prior.positive else low, high, False)
