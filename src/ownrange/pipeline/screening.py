"""Screen a file of readings part by part, on this machine or on a cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ownrange.errors import located
from ownrange.pipeline.matching import Priors, place, strata_of
from ownrange.screening.prior_files import AnyPrior
from ownrange.screening.result import Screening, Tally
from ownrange.screening.scale import check_scale
from ownrange.screening.screen import TABLES_FROM, screen
from ownrange.screening.stability import Stability, periods, score_stability
from ownrange.screening.subjects import Subjects
from ownrange.tables.readings import DUPLICATE, REASONS, Readings, ReadingsFile
from ownrange.tables.roles import Columns
from ownrange.tables.table import Table
from ownrange.workers import starmap

PART_ROWS = 500_000
CLUSTER_PART_ROWS = 100_000
_FEW_SUBJECTS = 10

Progress = Callable[[int], None] | None


@dataclass(frozen=True)
class Settings:
    """The options of `screen` that a command passes on."""

    alpha: float = 0.001
    side: str | None = None
    baseline: str = "all"
    time_unit: str = "days"
    check_scale: bool = True


class Job(NamedTuple):
    """Whole subjects of one marker, with all that a worker needs to screen them."""

    readings: Readings
    prior: AnyPrior
    settings: Settings
    engine: str
    where: str  # names the file and the marker in a message


class Outcome(NamedTuple):
    """What is kept of a job's screening."""

    columns: dict[str, np.ndarray]
    tally: Tally
    subjects: Subjects
    stability: Stability | None


class FileScreening:
    """A file of readings whose markers have been matched with their priors."""

    def __init__(
        self,
        table: Table,
        priors: Priors,
        columns: Columns,
        settings: Settings,
        only: Sequence[str] | None = None,
    ) -> None:
        self.settings = settings
        self.file = ReadingsFile(
            table, priors.with_stratum(columns), known_markers=list(priors.by_marker), only=only
        )
        self.priors = priors.match(self.file)
        drifts = any(prior.uses_gaps for prior in self.priors.values())
        if drifts and self.file.time is None:
            raise ValueError(
                f"{table.source}: the prior's set point drifts with time, so it needs the times "
                "of the readings: name their column with --time"
            )
        self.file.settle_dates(gaps_matter=drifts)

    def jobs(self, most_rows: int | None) -> Iterator[Job]:
        sizes = {marker.name: marker.n_rows for marker in self.file.markers}
        previous = None
        for readings in self.file.parts(most_rows):
            name, source = readings.marker, self.file.table.source
            # A marker's first part is a random sample of its subjects, and enough to judge scale.
            check = self.settings.check_scale and name != previous
            previous = name
            yield Job(
                readings,
                self.priors[name],
                replace(self.settings, check_scale=check),
                "tables" if sizes[name] >= TABLES_FROM else "quadrature",
                place(source, name),
            )

    def outcomes(
        self, *, next_limits: bool, client: Any = None, progress: Progress = None
    ) -> Iterator[tuple[Readings, Outcome]]:
        """Each part with its outcome. Few parts are in memory at a time."""
        time = self.file.time
        work = partial(run_job, next_limits=next_limits, by_period=not (time and time.rivals))
        if client is None:
            work = partial(work, progress=progress)
        waiting: deque[Readings] = deque()

        def tasks() -> Iterator[tuple[Job]]:
            for job in self.jobs(PART_ROWS if client is None else CLUSTER_PART_ROWS):
                waiting.append(job.readings)
                yield (job,)

        for outcome in starmap(client, work, tasks()):
            if progress and client is not None:
                progress(len(waiting[0].index))
            yield waiting.popleft(), outcome


def screen_job(job: Job, progress: Progress = None) -> Screening:
    """The library's result, with the statuses that only the file can tell."""
    readings, settings = job.readings, job.settings
    options: dict[str, Any] = readings.options() | {"strata": strata_of(job.prior, readings.strata)}
    with located(job.where):
        if settings.check_scale and len(set(readings.subjects)) < _FEW_SUBJECTS:
            check_scale(readings.values, job.prior, least=3)
        result = screen(
            readings.values,
            readings.subjects,
            readings.times,
            prior=job.prior,
            engine=job.engine,
            progress=progress,
            **vars(settings),
            **options,
        )
    held = readings.reason != 0
    result.status[held] = np.array(REASONS, object)[readings.reason[held]]
    return result


def run_job(job: Job, *, next_limits: bool, by_period: bool, progress: Progress = None) -> Outcome:
    """Screen a part and sum it up. This is what runs on a cluster's worker."""
    readings, result = job.readings, screen_job(job, progress)
    columns, tally = result.to_dict(), result.tally()
    for code, count in enumerate(np.bincount(readings.reason)[1:].tolist(), 1):
        tally.statuses.update({"missing": -count, REASONS[code]: count})
    subjects = result.by_subject(next_limits=next_limits)
    groups = readings.groups
    if groups is None and readings.times is not None and by_period:
        groups = periods(readings.times, job.settings.time_unit)
    stability = None if groups is None else score_stability(result.normal_score, groups)
    # A duplicate is counted once, above, but shows the result of the row that it repeats.
    repeats = np.flatnonzero(readings.reason == DUPLICATE)
    for name, column in columns.items():
        if name != "status":
            column[repeats] = column[readings.original[repeats]]
    return Outcome(columns, tally, subjects, stability)
