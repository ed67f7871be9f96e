"""Screen the subjects that share one prior. A part is also what a cluster's worker gets."""

from typing import Any, NamedTuple

import numpy as np

from ownrange.kernels import blocks
from ownrange.screening import rounding, segments, verdicts
from ownrange.screening.cohort import Readings
from ownrange.screening.methods import make_judge
from ownrange.screening.model import Judge, Progress, Questions
from ownrange.screening.priors import Prior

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

_CHUNK = 65_536  # rows whose temporary arrays stay in a processor's cache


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
    pieces = segments.chunks(given.subject, _CHUNK) or [slice(0)]

    def chunked(work: Any) -> Any:
        return np.concatenate(blocks.each(work, pieces), axis=-1)

    step = chunked(lambda rows: rounding.with_steps(given.take(rows), prior).step)
    readings = given._replace(step=step)
    baseline = joining = readings.joining()
    alpha, side = options.alpha, options.side
    judge = make_judge(options.method, prior, alpha, options.tabulate)
    found = verdicts.decide(judge, readings, joining, alpha, side, progress=progress)

    kept_out, unflagged = found.flagged.copy(), options.baseline == "unflagged"
    rows = np.flatnonzero(np.isin(readings.subject, readings.subject[found.flagged]))
    if rows.size:
        first = verdicts.Verdicts(*(column[rows] for column in found))
        second, kept_out[rows] = verdicts.without_flagged(
            judge, readings.take(rows), first, alpha, side, keep_out=not unflagged
        )
        if unflagged:
            baseline = joining & ~kept_out
            for whole, column in zip(found, second, strict=True):
                whole[rows] = column

    def scores(rows: slice) -> np.ndarray:
        these = readings.take(rows)
        middle, cautious = verdicts.normal_scores(these, found.tails[rows])
        sequence = verdicts.sequence_p(cautious, these, baseline[rows])
        return np.stack([middle, sequence, 0.0 - np.log10(found.p_value[rows])])

    columns = dict(zip(("normal_score", "sequence_p", "score"), chunked(scores), strict=True))
    columns |= {name: getattr(found, name) for name in found._fields if name != "tails"}
    columns |= {"masked": kept_out & ~found.flagged, "resolution": step}

    code = np.where(joining, np.int8(OK), np.int8(SAME_DAY))
    code[readings.censored != 0] = CENSORED
    code[readings.excluded] = EXCLUDED
    code[np.isnan(found.p_value)] = FAILED if options.method == "bayes" else TOO_FEW
    status[possible] = code
    return Part(prior, options, readings, kept_out), columns, status
