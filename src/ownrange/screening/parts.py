"""Screen the subjects that share one prior. A part is also what a cluster's worker gets."""

from typing import Any, NamedTuple

import numpy as np

from ownrange.cohort import segments
from ownrange.cohort.layout import Readings
from ownrange.kernels import blocks
from ownrange.models import bayes
from ownrange.models.methods import make_judge
from ownrange.models.questions import Judge, Progress, Questions
from ownrange.priors.covariates import total_shift
from ownrange.priors.prior import Prior
from ownrange.screening import scores, verdicts

STATUSES = (
    "ok",
    "same day",
    "excluded",
    "censored",
    "covariate out of range",
    "missing",
    "impossible",
    "no time",
    "too few readings",
    "not converged",
    "no covariate",
    "other sex",
)
OK, SAME_DAY, EXCLUDED, CENSORED, OUT_OF_RANGE = range(5)  # tested
MISSING, IMPOSSIBLE, NO_TIME, TOO_FEW, FAILED, NO_COVARIATE, OTHER_SEX = range(5, len(STATUSES))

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
        return make_judge(options.method, self.prior.model, options.alpha, options.tabulate)

    def next_limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The subjects, and their lower and upper limits with and without the flagged readings."""
        readings, joining = self.readings, self.readings.joining()
        first = segments.starts(readings.subject)
        subject, group = readings.subject[first], np.cumsum(first) - 1
        last = np.flatnonzero(np.roll(first, -1))
        time = readings.time[last]
        if self.prior.uses_gaps:
            days = np.flatnonzero(readings.day_starts())
            later = ~first[days][1:]
            gaps = np.diff(readings.time[days])[later]
            gap = segments.medians(gaps, group[days][1:][later], len(subject))
            time = time + np.where(np.isnan(gap), self.prior.typical_gap, gap)

        def limits(baseline: np.ndarray, rows: np.ndarray) -> np.ndarray:
            n = np.bincount(group[baseline], minlength=len(subject))
            points = np.broadcast_to([-np.inf, np.inf], (len(subject), 2))
            asked = Questions(subject, n, time, points, readings.shift[last]).take(rows)
            level = verdicts.level_for(self.options.alpha, self.options.side)
            answer = self.judge()(readings.take(baseline), asked, level, self.options.side)
            lower, upper = verdicts.limits_of(answer, readings.own_step[last][rows])
            return np.stack([_not_below_zero(self.prior, lower), upper])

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
    possible = testable(everything, prior)
    status = np.zeros(len(possible), np.int8)
    if not possible.all():
        status[~possible] = NO_COVARIATE
        status[~prior.model.family.allows(everything)] = IMPOSSIBLE
        status[np.isnan(everything.time)] = NO_TIME
        status[np.isnan(everything.value)] = MISSING
        if progress:
            progress(int((~possible).sum()))
    given = everything.take(possible)
    alpha, side = options.alpha, options.side
    judge = make_judge(options.method, prior.model, alpha, options.tabulate)
    columns: dict[str, np.ndarray] = {
        name: np.empty(len(given.row), dtype) for name, dtype in _COLUMNS.items()
    }
    columns["tails"] = np.empty((len(given.row), 2))
    codes, (own_step, shift) = np.empty(len(given.row), np.int8), np.empty((2, len(given.row)))

    def first_pass(rows: slice) -> None:
        readings = prior.prepared(given.take(rows))
        joining = readings.joining()
        found = verdicts.decide(judge, readings, joining, alpha, side, progress=progress)
        _record(columns, rows, readings, found)
        codes[rows] = _codes(readings, joining, found, prior, options.method)
        own_step[rows], shift[rows] = readings.own_step, readings.shift

    blocks.each(first_pass, bayes.parts(given.subject))
    readings = given._replace(step=columns["resolution"], own_step=own_step, shift=shift)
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
    columns["lower"] = _not_below_zero(prior, columns["lower"], readings.value)
    columns["masked"] = kept_out & ~columns["flagged"]
    tails = columns.pop("tails")
    return Part(prior, options, readings, kept_out, tails), columns, status


def testable(readings: Readings, prior: Prior) -> np.ndarray:
    possible = prior.model.family.allows(readings)
    if prior.covariates:
        possible &= ~np.isnan(total_shift(prior.covariates, readings.covariates))
    return possible


def _not_below_zero(prior: Prior, lower: np.ndarray, value: np.ndarray | float = 0.0) -> np.ndarray:
    """An unused limit stays infinite, and a negative value keeps the limit that judged it."""
    if not (prior.positive or prior.nonnegative):
        return lower
    return np.where((lower < 0) & (lower > -np.inf) & (value >= 0), 0.0, lower)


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
    readings: Readings, joining: np.ndarray, found: verdicts.Verdicts, prior: Prior, method: str
) -> np.ndarray:
    code = np.where(joining, np.int8(OK), np.int8(SAME_DAY))
    for term in prior.covariates:
        code[term.beyond(readings.covariates[term.name])] = OUT_OF_RANGE
    code[readings.censored != 0] = CENSORED
    code[readings.excluded] = EXCLUDED
    code[np.isnan(found.p_value)] = FAILED if method == "bayes" else TOO_FEW
    return code
