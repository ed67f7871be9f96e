"""Every method's p-value for every reading of a cohort, under the priors of its folds."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ownrange.cohort import segments
from ownrange.cohort.layout import Readings
from ownrange.evidence.overall import Tested, strongest, with_trends
from ownrange.evidence.sequence import sequence_p
from ownrange.evidence.series import Series
from ownrange.kernels.parameters import Parameters
from ownrange.models import comparators
from ownrange.models.bayes import Bayes
from ownrange.models.families import PAPERS
from ownrange.models.methods import PopulationLimit
from ownrange.models.questions import Judge
from ownrange.screening import scores, verdicts
from ownrange.screening.screen import CLUSTER_PART, engine_for
from ownrange.validation import control_charts, methods
from ownrange.validation.methods import Criteria
from ownrange.validation.own_methods import Checked
from ownrange.validation.performance import Evidence
from ownrange.validation.refitting import Fold, Runner

# Far below the floor of `screen`, so that the Z-score's wildest readings can still be ranked.
SMALLEST_P = 1e-300
_FOLD_WITH_TABLES = 4000  # readings; a smaller fold does not repay building them
_ALPHAS_WITH_TABLES = 2  # each α needs its own tables of limits, and two sets are kept
_ALL = slice(None)
_NEAR_ALPHA = 0.02  # relative; the limits and the p-value of a reading agree far better than this
# A change of ε in a prior's numbers moves a normal score by a few ε. The tables err by less
# than the constant.
_MARGIN_PER_CHANGE, _MARGIN = 20.0, 0.02


def collect(
    readings: Readings,
    folds: Sequence[Fold],
    criteria: Criteria,
    runner: Runner,
    judged: np.ndarray | None = None,
    after_all: np.ndarray | None = None,
) -> Evidence:
    """Judge the readings of the `judged` subjects, by default all. A reading's row is its index.

    Readings marked `after_all` must be excluded ones. They are judged on their subject's whole
    baseline, later readings included.
    """
    size, subjects = len(readings.row), readings.subject[-1] + 1
    found = Evidence(np.full(size, -1, np.int32), {}, np.full(subjects, np.nan))
    for method in criteria.methods:
        rows = len(criteria.alphas) if method in methods.USE_ALPHA else 1
        found.p[method] = np.full((rows, size), np.nan)
    after_all = np.zeros(size, bool) if after_all is None else after_all
    tasks = [
        (readings.take(rows), after_all[rows], fold, criteria, tabulate)
        for rows, fold, tabulate in _parts(readings.subject, folds, judged)
    ]
    for (_, _, fold, _, _), (row, part) in zip(
        tasks, runner.map("Screening", judge_part, tasks), strict=True
    ):
        found.n[row] = part.n
        for method, p in part.p.items():
            found.p[method][:, row] = p
        if "overall" in part.p:
            found.overall_p[fold.subjects] = part.overall_p
    return found


def rounding_steps(readings: Readings, folds: Sequence[Fold]) -> np.ndarray:
    """What each reading was rounded to, as given or as its prior infers."""
    steps = np.zeros(len(readings.row))
    for rows, fold, _ in _parts(readings.subject, folds, None):
        these = fold.prepared(readings.take(rows))
        steps[these.row] = these.own_step
    return steps


def _parts(
    subject: np.ndarray, folds: Sequence[Fold], judged: np.ndarray | None
) -> Iterator[tuple[np.ndarray, Fold, bool]]:
    """The same parts with or without a cluster, so that the results are the same too."""
    begin = np.append(np.flatnonzero(segments.starts(subject)), len(subject))
    lengths = np.diff(begin)
    for fold in folds:
        large = (
            engine_for(len(subject)) == "tables"
            and lengths[fold.subjects].sum() >= _FOLD_WITH_TABLES
        )
        fold = fold if judged is None else fold.take(judged[fold.subjects])
        member = np.repeat(np.arange(len(fold.subjects)), lengths[fold.subjects])
        rows = begin[fold.subjects][member] + segments.positions(member)
        for part in segments.chunks(member, CLUSTER_PART):
            yield rows[part], fold.take(slice(member[part.start], member[part.stop - 1] + 1)), large


def judge_part(
    readings: Readings, after_all: np.ndarray, fold: Fold, criteria: Criteria, tabulate: bool
) -> tuple[np.ndarray, Evidence]:
    """The rows that the fold's prior allows, and their evidence by the methods that it serves."""
    readings, given = fold.prepared(readings), readings.row
    overall_p = np.full(len(fold.subjects), np.nan)
    if not len(readings.row):
        return readings.row, Evidence(readings.row, {}, overall_p)
    part = _Part(
        readings, after_all[np.searchsorted(given, readings.row)], fold, criteria, tabulate
    )
    served = [method for method in criteria.methods if methods.prior_user(method) in fold.methods]
    p = {method: np.maximum(part.p_values(method), SMALLEST_P) for method in served}
    if "overall" in served and not after_all.any():
        by_subject = strongest(part.tested, np.ones(len(readings.row), bool))
        overall_p[by_subject.subject] = by_subject.overall_p
    return readings.row, Evidence(part.questions.n, p, overall_p)


class _Judged(NamedTuple):
    tails: np.ndarray
    p: np.ndarray


class _Part:
    """What the methods share, each computed when the first of them needs it."""

    def __init__(
        self, readings: Readings, after_all: np.ndarray, fold: Fold, criteria: Criteria, large: bool
    ) -> None:
        self.readings, self.after_all, self.joining = readings, after_all, readings.joining()
        self.fold, self.criteria, self.tabulate = fold, criteria, large
        n = self._with_later(readings.previous(self.joining), self.joining)
        self.baseline = readings.take(self.joining)
        self.questions = verdicts.questions_for(readings, n)

    def p_values(self, method: str) -> np.ndarray:
        """[N], or [α, N] where they depend on α. NaN where the method has no answer."""
        if (function := self.criteria.methods[method]) is not None:
            return Checked(method, function).p_values(self.readings, self.joining, self.questions.n)
        match method:
            case "bayes":
                return self.adaptive.p
            case "population":
                return self._by_model(method).p
            case "trend":
                assert self.tested.trends is not None
                return self.tested.trends.p
            case "overall":
                return np.asarray(np.fmin(self.tested.p, self.tested.trend_p()))
            case "cusum":
                return self._from_tails(control_charts.cusum(self.series))
            case "ewma":
                return self._from_tails(control_charts.ewma(self.series))
            case "passport":
                return self._passport()
        alphas = self.criteria.alphas[: None if method in methods.USE_ALPHA else 1]
        return np.array(
            [self._from_tails(comparators.tails(method, self.history, a)) for a in alphas]
        )

    @cached_property
    def history(self) -> comparators.History:
        fold = self.fold
        return comparators.History(
            self.baseline, self.questions, fold.prior.model, fold.by_subject()
        )

    @cached_property
    def adaptive(self) -> _Judged:
        return self._by_model("bayes")

    @cached_property
    def series(self) -> Series:
        readings, tails = self.readings, self.adaptive.tails
        series = scores.middle_series(readings, tails, scores.normal_score(readings, tails))
        return series._replace(earlier=self._with_later(series.earlier, series.joins))

    @cached_property
    def tested(self) -> Tested:
        persistence = self.fold.prior.persistence
        return with_trends(self.series, self.adaptive.p, self.criteria.side, persistence)

    def _passport(self) -> np.ndarray:
        """The smaller of its two p-values, on the scale of the single reading's level."""
        tails = self.adaptive.tails
        series = scores.cautious_series(self.readings, tails, self.joining)
        series = series._replace(earlier=self._with_later(series.earlier, series.joins))
        scale = methods.PASSPORT_LEVEL / methods.PASSPORT_SEQUENCE_LEVEL
        return np.asarray(np.minimum(verdicts.p_values(tails, "both"), scale * sequence_p(series)))

    def _with_later(self, earlier: np.ndarray, joins: np.ndarray) -> np.ndarray:
        subject = self.readings.subject
        whole = np.bincount(subject[joins], minlength=len(self.fold.subjects))[subject]
        return np.where(self.after_all, whole, earlier)

    def _from_tails(self, tails: np.ndarray) -> np.ndarray:
        return verdicts.p_values(tails, self.criteria.side, SMALLEST_P)

    def _by_model(self, method: str) -> _Judged:
        """The p-values of `screen`, which settles a reading at the very limit by that limit."""
        (_, alphas, side), own = self.criteria, self.fold.by_subject()
        if own is not None and self.tabulate and self.fold.prior.model.family is PAPERS:
            tails = self._mostly_from_tables(method, own)
        else:
            tails = self._tails(self._judge(method, own, self.tabulate))
        p = verdicts.p_values(tails, side)
        judge = self._judge(method, own, self.tabulate and len(alphas) <= _ALPHAS_WITH_TABLES)
        for alpha in alphas:
            near = (abs(p / alpha - 1) < _NEAR_ALPHA) & ~self.after_all
            if near.any():
                found = verdicts.decide(judge, self.readings, self.joining, alpha, side, near)
                p[near] = found.p_value
        return _Judged(tails, p)

    def _mostly_from_tables(self, method: str, own: Parameters) -> np.ndarray:
        """The tables of the fit to all serve each reading that is far from all the cutoffs, by the
        measure of how much that subject's own prior differs."""
        _, alphas, side = self.criteria
        tails = self._tails(self._judge(method, None, True))
        margin = _MARGIN + _MARGIN_PER_CHANGE * _change(self.fold.prior.model.parameters, own)
        distance = abs(ndtri(verdicts.p_values(tails, side) / 2) - ndtri(np.c_[[*alphas]] / 2))
        close = ~(distance.min(axis=0) > margin[self.questions.subject])
        tails[close] = self._tails(self._judge(method, own, False), close)
        return tails

    def _judge(self, method: str, own: Parameters | None, tabulate: bool) -> Judge:
        model = Bayes(self.fold.prior.model, own, tabulate)
        return model if method == "bayes" else PopulationLimit(model)

    def _tails(self, judge: Judge, rows: np.ndarray | slice = _ALL) -> np.ndarray:
        level = verdicts.level_for(self.criteria.alphas[0], self.criteria.side)
        return np.asarray(judge(self.baseline, self.questions.take(rows), level, None).tails)


def _change(shared: Parameters, own: Parameters) -> np.ndarray:
    """The largest relative change in any number of each subject's prior."""
    changes = (
        own.log_weight - shared.log_weight,
        (own.mean - shared.mean) / shared.sd,
        np.log(own.sd / shared.sd),
        own.log_spread - shared.log_spread,
        np.log(own.spread_sd / shared.spread_sd),
    )
    return abs(np.column_stack(changes)).max(axis=1)
