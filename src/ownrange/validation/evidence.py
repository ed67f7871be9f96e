"""How far out each method finds each reading of a fold, for every α in one pass.

Evidence is a normal score: a reading is flagged where it exceeds Φ⁻¹(1 − level). Unlike a p-value
it has no floor, so the Z-score's wildest readings can still be ranked.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ownrange.cohort.layout import Readings
from ownrange.kernels.parameters import Parameters
from ownrange.models import comparators
from ownrange.models.bayes import Bayes
from ownrange.models.families import PAPERS
from ownrange.models.methods import PopulationLimit
from ownrange.models.questions import SIDE_RANGES, Judge, Questions
from ownrange.screening import verdicts
from ownrange.screening.parts import testable
from ownrange.validation.refitting import Fold

USE_ALPHA = ("universal-variance", "universal-cv")
_TABLE_LEVEL = 0.001  # only tails are read from the tables, and they do not depend on it
# A change of ε in a prior's numbers moves a normal score by a few ε. The tables err by less
# than the constant.
_MARGIN_PER_CHANGE, _MARGIN = 20.0, 0.02


class Plan(NamedTuple):
    alphas: tuple[float, ...]
    side: str
    whole_basal: bool  # exposed readings are judged on later basal readings too
    tabulate: bool = False

    def cutoffs(self) -> np.ndarray:
        return -ndtri([verdicts.level_for(alpha, self.side) for alpha in self.alphas])

    def strongest(self, scores: np.ndarray) -> np.ndarray:
        """From [N, 2] scores of the upper and the lower tail."""
        return scores[:, SIDE_RANGES[self.side]].max(axis=1)


class Evidence(NamedTuple):
    row: np.ndarray  # of the readings that the family allows
    n: np.ndarray
    scores: dict[str, np.ndarray]  # [1, N], or [α, N]; NaN where the method has no answer


def gather(readings: Readings, exposed: np.ndarray, fold: Fold, plan: Plan) -> Evidence:
    """Judge the `readings` of the fold's subjects. Exposed ones never join a baseline."""
    possible = testable(readings, fold.prior)
    readings, exposed = fold.prior.prepared(readings.take(possible)), exposed[possible]
    readings = readings._replace(
        subject=np.searchsorted(fold.subjects, readings.subject),
        excluded=readings.excluded | exposed,
    )
    if not len(exposed):
        return Evidence(readings.row, readings.row, {})
    joining = readings.joining()
    n = readings.previous(joining)
    if plan.whole_basal:
        n = np.where(exposed, np.bincount(readings.subject, joining)[readings.subject], n)
    baseline, questions = readings.take(joining), verdicts.questions_for(readings, n.astype(int))
    history = comparators.History(baseline, questions, fold.prior.model, fold.by_subject())

    scores = {}
    for method in fold.methods:
        if method in ("bayes", "population"):
            found = [_by_model(method, baseline, questions, fold, plan)]
        elif method == "wada-2004":
            found = [plan.strongest(-ndtri(comparators.wada_2004(history).tails))]
        else:
            rule = comparators.FORECASTS[method]
            alphas = plan.alphas if method in USE_ALPHA else plan.alphas[:1]
            found = [
                plan.strongest(rule(history, a).excess(history.questions.points)) for a in alphas
            ]
        scores[method] = np.array(found)
    return Evidence(readings.row, questions.n, scores)


def _by_model(
    method: str, baseline: Readings, questions: Questions, fold: Fold, plan: Plan
) -> np.ndarray:
    def score(model: Bayes, asked: Questions) -> np.ndarray:
        judge: Judge = model if method == "bayes" else PopulationLimit(model)
        tails = judge(baseline, asked, _TABLE_LEVEL, None).tails
        return plan.strongest(-ndtri(np.clip(tails, verdicts.SMALLEST_P, 1)))

    own = fold.by_subject()
    if own is None or not plan.tabulate or fold.prior.model.family is not PAPERS:
        return score(Bayes(fold.prior.model, own, plan.tabulate), questions)
    # The tables of the fit to all settle every reading that is far from all the cutoffs, by the
    # measure of how much that subject's own prior differs.
    found = score(Bayes(fold.prior.model, tabulate=True), questions)
    margin = _MARGIN + _MARGIN_PER_CHANGE * _change(fold.prior.model.parameters, own)
    close = ~(abs(found - plan.cutoffs()[:, None]).min(axis=0) > margin[questions.subject])
    found[close] = score(Bayes(fold.prior.model, own), questions.take(close))
    return found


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
