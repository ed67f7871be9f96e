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
    take,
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


class _Cohort(NamedTuple):
    baseline: Readings
    asked: Questions
    by_subject: Parameters | None

    def part(self, rows: slice) -> "_Cohort":
        """The subjects of these questions, numbered from zero."""
        asked = self.asked.take(rows)
        first, stop = asked.subject[0], asked.subject[-1] + 1
        baseline = self.baseline.take(slice(*np.searchsorted(self.baseline.subject, [first, stop])))
        return _Cohort(
            baseline._replace(subject=baseline.subject - first),
            asked._replace(subject=asked.subject - first),
            self.by_subject and take(self.by_subject, slice(first, stop)),
        )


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
            cohort = _Cohort(baseline, questions, self.by_subject).part(rows)
            if self.model.far_people:
                cohort = self._with_far_people(cohort)
            found = self._answer(cohort, levels[rows], side)
            if progress:
                progress(len(found.density))
            return found

        found = blocks.each(work, pieces) or [unanswered(0)]
        return (
            found[0] if len(found) == 1 else Answer(*map(np.concatenate, zip(*found, strict=True)))
        )

    def _with_far_people(self, cohort: _Cohort) -> _Cohort:
        """Judge far people, once they have settled, as if the population were centred on them.

        Each stage of settling has its own offset, so its questions go to a shifted copy of them.
        """
        baseline, asked, by_subject = cohort
        subjects = asked.subject[-1] + 1
        subject, shift = asked.subject.copy(), asked.shift.copy()
        copies, originals, candidates = [baseline], np.arange(subjects), baseline
        for count, until in pairwise((*SETTLING, sys.maxsize)):
            offset = self._far_offsets(candidates, subjects, count)
            far = offset != 0
            if not far.any() and count == SETTLING[0]:
                return cohort
            theirs = candidates.take(np.flatnonzero(far[candidates.subject]))
            if count == SETTLING[0]:  # nobody else is looked at again
                candidates = theirs
            copy = len(originals) + np.cumsum(far) - 1
            originals = np.append(originals, np.flatnonzero(far))
            moved = theirs.shift + offset[theirs.subject]
            copies.append(theirs._replace(subject=copy[theirs.subject], shift=moved))
            rows = np.flatnonzero(far[asked.subject] & (asked.n >= count) & (asked.n < until))
            shift[rows] += offset[subject[rows]]
            subject[rows] = copy[subject[rows]]
        return _Cohort(
            Readings(*map(np.concatenate, zip(*copies, strict=True))),
            asked._replace(subject=subject, shift=shift),
            by_subject and take(by_subject, originals),
        )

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

    def _answer(self, cohort: _Cohort, level: np.ndarray, side: str | None) -> Answer:
        """On the family's own scale, and with the covariates' shifts taken out."""
        baseline, asked, by_subject = cohort
        family, points = self.model.family, asked.points
        if shifted := asked.shift.any() or baseline.shift.any():
            baseline = family.without(baseline, baseline.shift)
            points = family.moved(points, -asked.shift[:, None])
        with np.errstate(divide="ignore"):
            query = Query(np.log(np.maximum(points, 0)) if family.logs else points, level)
        known = Baselines(baseline, asked.subject, asked.n, family.logs)
        sides = SIDE_RANGES[side]
        task = Task(
            self.model.parameters, by_subject, known, asked.time, query, sides, self.tabulate
        )
        answer = family.answer_directly(task) or scan.answer(family, task)
        if family.logs:
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                limits = np.where(np.isinf(answer.limits), answer.limits, np.exp(answer.limits))
                x = points[:, UPPER]
                answer = Answer(answer.tails, limits, np.where(x <= 0, 0.0, answer.density / x))
        return moved_answer(family, answer, asked.shift) if shifted else answer
