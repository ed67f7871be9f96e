"""The adaptive Bayesian model as a screening method, for any family."""

import sys
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ownrange.cohort import segments
from ownrange.cohort.layout import Readings
from ownrange.kernels import blocks
from ownrange.kernels.parameters import Parameters
from ownrange.kernels.tails import Answer, Query
from ownrange.models import scan
from ownrange.models.baselines import Baselines
from ownrange.models.family import Family
from ownrange.models.questions import (
    SIDE_RANGES,
    UPPER,
    Progress,
    Questions,
    Task,
    put,
    unanswered,
)

PART = 131_072  # readings whose temporary arrays stay in a processor's cache
# Someone is far from the population if the median of their first readings is this many SDs from
# every component. Three readings tell such a person from a slip.
# The median is taken again as they grow, in case two of those three were slips.
FAR_SDS, SETTLING = 3.0, (3, 5, 15)


class Model(NamedTuple):
    """A prior as the numerical code sees it."""

    family: Family
    parameters: Parameters
    far_people: bool = False  # whether someone far from the population gets their own centre


def parts(subject: np.ndarray) -> list[slice]:
    """Whole subjects in parts of about equal size, as many as share out evenly among the cores."""
    rounds = -(-len(subject) // (PART * blocks.growth(8) * blocks.free_cores()))
    size = -(-len(subject) // max(rounds * blocks.free_cores(), 1))
    return segments.chunks(subject, max(size, PART // 64))


def moved_answer(family: Family, answer: Answer, shift: np.ndarray) -> Answer:
    """The answer for set points that are higher by `shift`."""
    density = answer.density * np.exp(-shift) if family.positive else answer.density
    return Answer(answer.tails, family.moved(answer.limits, shift[:, None]), density)


@dataclass(frozen=True, eq=False)
class Bayes:
    """The adaptive model as a `Judge`.

    `by_subject` replaces the prior's numbers with each subject's own, on a leading axis.
    `tabulate` lets a family read answers from tables; it leaves out the density.
    """

    model: Model
    by_subject: Parameters | None = None
    tabulate: bool = False

    def __call__(
        self,
        baseline: Readings,
        questions: Questions,
        level: float | np.ndarray,
        side: str | None,
        progress: Progress = None,
    ) -> Answer:
        levels = np.broadcast_to(level, questions.n.shape)
        pieces = parts(questions.subject)

        def work(rows: slice) -> Answer:
            asked = questions.take(rows)
            ends = np.searchsorted(baseline.subject, [asked.subject[0], asked.subject[-1] + 1])
            found = self._settled(baseline.take(slice(*ends)), asked, levels[rows], side)
            if progress:
                progress(len(asked.n))
            return found

        found = blocks.each(work, pieces) or [unanswered(0)]
        return (
            found[0] if len(found) == 1 else Answer(*map(np.concatenate, zip(*found, strict=True)))
        )

    def _settled(
        self, baseline: Readings, asked: Questions, level: np.ndarray, side: str | None
    ) -> Answer:
        """Judge far people, once they have settled, as if the population were centred on them."""
        answer = self._answer(baseline, asked, level, side)
        if not self.model.far_people:
            return answer
        for count, until in pairwise((*SETTLING, sys.maxsize)):
            offset = self._far_offsets(baseline, asked.subject[-1] + 1, count)
            if count == SETTLING[0]:  # nobody else is looked at again
                baseline = baseline.take(np.flatnonzero((offset != 0)[baseline.subject]))
            if not offset.any():
                continue
            rows = np.flatnonzero(
                (offset != 0)[asked.subject] & (asked.n >= count) & (asked.n < until)
            )
            far = asked.take(rows)
            far = far._replace(shift=far.shift + offset[far.subject])
            moved = baseline._replace(shift=baseline.shift + offset[baseline.subject])
            put(answer, rows, self._answer(moved, far, level[rows], side))
        return answer

    def _far_offsets(self, baseline: Readings, subjects: int, count: int) -> np.ndarray:
        """By subject, from their first `count` readings.

        It grows from zero at FAR_SDS to the whole distance at twice that.
        """
        family, p = self.model.family, self.model.parameters
        last = np.flatnonzero(segments.positions(baseline.subject) == count - 1)
        opening = baseline.take(last[:, None] - np.arange(count))
        with np.errstate(divide="ignore"):
            value = np.log(opening.value) if family.positive else opening.value
        distance = np.median(value - opening.shift, axis=1)[:, None] - p.mean
        sd = np.sqrt(p.sd**2 + np.exp(2 * p.log_spread) * p.noise_variance() / count)
        nearest = np.argmin(abs(distance) / sd, axis=1)
        distance, sd = distance[np.arange(len(last)), nearest], sd[nearest]
        share = np.clip(abs(distance) / (FAR_SDS * sd) - 1, 0, 1)
        # A median of zero has no logarithm, and one that is a bound may lie anywhere past it.
        usable = np.isfinite(distance) & (abs(opening.censored.sum(axis=1)) < count / 2)
        offset = np.zeros(subjects)
        offset[baseline.subject[last[usable]]] = share[usable] * distance[usable]
        return offset

    def _answer(
        self, baseline: Readings, asked: Questions, level: np.ndarray, side: str | None
    ) -> Answer:
        """On the family's own scale, and with the covariates' shifts taken out."""
        family, points = self.model.family, asked.points
        if not len(points):
            return unanswered(0)
        if shifted := asked.shift.any() or baseline.shift.any():
            baseline = family.without(baseline, baseline.shift)
            points = family.moved(points, -asked.shift[:, None])
        with np.errstate(divide="ignore"):
            query = Query(np.log(np.maximum(points, 0)) if family.logs else points, level)
        known = Baselines(baseline, asked.subject, asked.n, family.logs)
        sides = SIDE_RANGES[side]
        task = Task(
            self.model.parameters, self.by_subject, known, asked.time, query, sides, self.tabulate
        )
        answer = family.answer_directly(task) or scan.answer(family, task)
        if family.logs:
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                limits = np.where(np.isinf(answer.limits), answer.limits, np.exp(answer.limits))
                x = points[:, UPPER]
                answer = Answer(answer.tails, limits, np.where(x <= 0, 0.0, answer.density / x))
        return moved_answer(family, answer, asked.shift) if shifted else answer
