"""Choose the subjects for `screen --plot` while a file's parts go by."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ownrange import report
from ownrange.cli._plot import MOST_ROWS, Plot, as_label
from ownrange.pipeline.jobs import Job, Outcome, screen_job
from ownrange.pipeline.screening import FileScreening
from ownrange.report.passport import checked_methods
from ownrange.screening.subjects import Subjects
from ownrange.tables import MarkerRows
from ownrange.tables.names import listed

TOP_RANKED = 3


class _Candidate(NamedTuple):
    rank: tuple[bool, float, int, str, str]
    readings: MarkerRows  # of one subject and marker


class Passports:
    """Keeps the readings of the named subjects, or of those with the strongest evidence."""

    def __init__(self, plot: Plot, subjects: Sequence[str], compare: Sequence[str]) -> None:
        self._plot, self._compare = plot, checked_methods(compare)
        self._wanted = list(dict.fromkeys(map(as_label, subjects)))
        self._kept: list[_Candidate] = []
        self._seen: set[str] = set()

    @classmethod
    def of(
        cls,
        path: Path | None,
        subjects: Sequence[str] | None,
        compare: Sequence[str] | None,
        others: Sequence[Path | None],
    ) -> "Passports":
        plot = Plot.to(path, others)
        if plot is None:
            raise ValueError("--plot-subject and --compare need --plot FILE: give it too")
        return cls(plot, subjects or (), compare or ())

    def add(self, job: Job, outcome: Outcome) -> None:
        for name, found in outcome.markers.items():
            assert found.subjects is not None
            self._add(job.readings[name], found.subjects)

    def _add(self, readings: MarkerRows, table: Subjects) -> None:
        p, count = np.nan_to_num(table.overall_p, nan=2.0), table.flags + table.masked
        unlisted = ~table.listed()
        order = np.lexsort((-count, p, unlisted))
        if self._wanted:
            order = order[np.isin(table.subject[order], self._wanted)]
            self._seen.update(table.subject[order])
        # One more than fits, so that the plot can say that it left some out.
        most = MOST_ROWS + 1 if self._wanted else TOP_RANKED
        for i in order[:most]:
            rank = (unlisted[i], p[i], -count[i], table.subject[i], readings.marker)
            self._kept.append(
                _Candidate(rank, readings.take(readings.subjects == table.subject[i]))
            )
        self._kept = sorted(self._kept, key=lambda candidate: candidate.rank)[:most]

    def save(self, plan: FileScreening) -> None:
        """Screens the few subjects again, which gives their next limits as well."""
        source = plan.file.table.source
        if unknown := [subject for subject in self._wanted if subject not in self._seen]:
            raise ValueError(
                f"{source} has no subject {listed(unknown)}: "
                "give --plot-subject as the file spells it"
            )
        plan.file.settle_dates(gaps_matter=True)  # the charts print the dates
        title = None if plan.file.columns.subject else ""
        drawn: dict[str, list[Axes]] = {}

        def panel(readings: MarkerRows, ax: Axes) -> None:
            """One subject's charts have one time axis, so that a date has one place."""
            (result,) = screen_job(plan.job([readings])).results.values()
            marker = report.Marker(result, readings.marker, readings.unit)
            report.plot_passport(marker, compare=self._compare, title=title, ax=ax)
            own = drawn[readings.subjects[0]] = [*drawn.get(readings.subjects[0], ()), ax]
            ends = [end for each in own for end in each.get_xlim()]
            for each in own:
                each.set_xlim(min(ends), max(ends))

        self._plot.passports([partial(panel, readings) for _, readings in self._kept])
