"""Screen the subjects that share one prior. A part is also what a cluster's worker gets."""

from typing import Any, NamedTuple

import numpy as np

from ownrange.cohort import rounding, segments
from ownrange.cohort.layout import Readings
from ownrange.kernels import blocks
from ownrange.models.bayes import Bayes, Judge, Progress, Questions
from ownrange.models.methods import make_judge
from ownrange.priors.prior import Prior
from ownrange.screening import scores, verdicts

STATUSES = (
    "ok",
    "same day",
    "excluded",
    "censored",
    "missing",
    "impossible",
    "no time",
    "too few readings",
    "not converged",
)
OK, SAME_DAY, EXCLUDED, CENSORED, MISSING, IMPOSSIBLE, NO_TIME, TOO_FEW, FAILED = range(9)

_CHUNK = 98_000  # rows whose temporary arrays stay in a processor's cache
_JUDGED = verdicts.Verdicts._fields[:-1]
_REAL = ("lower", "upper", "p_value", "score", "normal_score", "resolution")
_COLUMNS: dict[str, type] = {"n_previous": int, "flagged": bool} | dict.fromkeys(_REAL, float)


class Options(NamedTuple):
    alpha: float
    side: str
    baseline: str
    method: str
    tabulate: bool


class Part(NamedTuple):
    """The readings that can be tested, with what is needed to give their subjects' next limits."""

    prior: Prior
    options: Options
    readings: Readings
    kept_out: np.ndarray  # flagged or masked
    tails: np.ndarray  # [N, 2] as in `Verdicts`: all evidence over time is computed from these

    def judge(self) -> Judge:
        options = self.options
        return make_judge(options.method, self.prior, options.alpha, options.tabulate)

    def next_limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The subjects, and their lower and upper limits with and without the flagged readings."""
        readings, joining = self.readings, self.readings.joining()
        first = segments.starts(readings.subject)
        subject, group = readings.subject[first], np.cumsum(first) - 1
        last = np.flatnonzero(np.roll(first, -1))
        time = readings.time[last]
        if self.prior.drift:
            days = np.flatnonzero(readings.day_starts())
            later = ~first[days][1:]
            gaps = np.diff(readings.time[days])[later]
            gap = segments.medians(gaps, group[days][1:][later], len(subject))
            time = time + np.where(np.isnan(gap), self.prior.drift.typical_gap, gap)

        def limits(baseline: np.ndarray, rows: np.ndarray) -> np.ndarray:
            n = np.bincount(group[baseline], minlength=len(subject))
            points = np.broadcast_to([-np.inf, np.inf], (len(subject), 2))
            asked = Questions(subject, n, time, points).take(rows)
            level = verdicts.level_for(self.options.alpha, self.options.side)
            answer = self.judge()(readings.take(baseline), asked, level, self.options.side)
            return np.stack(verdicts.limits_of(answer, readings.step[last][rows]))

        clean = joining & ~self.kept_out
        usual = clean if self.options.baseline == "unflagged" else joining
        both = np.tile(limits(usual, np.arange(len(subject))), (2, 1))
        differ = np.unique(group[usual != clean])
        if differ.size:
            both[2:, differ] = limits(clean, differ)
        return subject, both


def screen_part(
    everything: Readings, prior: Prior, options: Options, progress: Progress = None
) -> tuple[Part, dict[str, np.ndarray], np.ndarray]:
    """Returns the part, its readings' result columns, and a status for each row of `everything`."""
    possible = everything.possible(prior.family)
    status = np.zeros(len(possible), np.int8)
    if not possible.all():
        status[~possible] = IMPOSSIBLE
        status[np.isnan(everything.time)] = NO_TIME
        status[np.isnan(everything.value)] = MISSING
        if progress:
            progress(int((~possible).sum()))
    given = everything.take(possible)
    alpha, side = options.alpha, options.side
    judge = make_judge(options.method, prior, alpha, options.tabulate)
    if isinstance(judge, Bayes) and possible.any():  # build the tables on all cores
        longest = np.bincount(given.subject).max() - 1
        judge.tables(verdicts.level_for(alpha, side), int(longest))
    columns: dict[str, np.ndarray] = {
        name: np.empty(len(given.row), dtype) for name, dtype in _COLUMNS.items()
    }
    columns["tails"] = np.empty((len(given.row), 2))
    codes = np.empty(len(given.row), np.int8)

    def first_pass(rows: slice) -> None:
        readings = rounding.with_steps(given.take(rows), prior)
        joining = readings.joining()
        found = verdicts.decide(judge, readings, joining, alpha, side, progress=progress)
        _record(columns, rows, readings, found)
        codes[rows] = _codes(readings, joining, found, options.method)

    blocks.each(first_pass, segments.chunks(given.subject, _CHUNK * blocks.growth(8)))
    readings = given._replace(step=columns["resolution"])
    kept_out = columns["flagged"].copy()
    rows = np.flatnonzero(segments.anywhere(kept_out, readings.subject))
    if rows.size:
        these, unflagged = readings.take(rows), options.baseline == "unflagged"
        first = verdicts.Verdicts._make(
            [columns[name][rows] for name in _JUDGED] + [np.empty((len(rows), 2))]
        )
        kept_out[rows] = verdicts.without_flagged(
            judge, these, first, alpha, side, keep_out=not unflagged
        )
        if unflagged:
            baseline = these.joining() & ~kept_out[rows]
            _record(columns, rows, these, verdicts.decide(judge, these, baseline, alpha, side))
    status[possible] = codes
    columns["masked"] = kept_out & ~columns["flagged"]
    tails = columns.pop("tails")
    return Part(prior, options, readings, kept_out, tails), columns, status


def _record(
    columns: dict[str, np.ndarray],
    rows: Any,
    readings: Readings,
    found: verdicts.Verdicts,
) -> None:
    for name in _JUDGED:
        columns[name][rows] = getattr(found, name)
    columns["tails"][rows] = found.tails
    columns["normal_score"][rows] = scores.normal_score(readings, found.tails)
    columns["score"][rows] = 0.0 - np.log10(found.p_value)
    columns["resolution"][rows] = readings.step


def _codes(
    readings: Readings, joining: np.ndarray, found: verdicts.Verdicts, method: str
) -> np.ndarray:
    code = np.where(joining, np.int8(OK), np.int8(SAME_DAY))
    code[readings.censored != 0] = CENSORED
    code[readings.excluded] = EXCLUDED
    code[np.isnan(found.p_value)] = FAILED if method == "bayes" else TOO_FEW
    return code
