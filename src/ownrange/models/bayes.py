"""The Bayesian model over a cohort: sends each question to the kernel that suits its baseline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from ownrange.cohort import segments
from ownrange.cohort.layout import Readings
from ownrange.kernels import blocks
from ownrange.kernels.population import Population
from ownrange.kernels.tails import Answer, Query
from ownrange.models import quadrature
from ownrange.models.baselines import Baselines
from ownrange.models.tabulation import Tables, tables_for
from ownrange.models.tracking import judge_tracked
from ownrange.priors.prior import Prior

UPPER, LOWER = 0, 1
SIDE_RANGES = {"upper": range(0, 1), "lower": range(1, 2), "both": range(0, 2), None: range(0)}

Progress = Callable[[int], None] | None


class Questions(NamedTuple):
    """Each asks about a reading at `time`, given the subject's first `n` baseline readings."""

    subject: np.ndarray  # sorted
    n: np.ndarray
    time: np.ndarray
    points: np.ndarray  # [N, 2] where to take the upper and the lower tail

    def take(self, index: Any) -> "Questions":
        return Questions(*(column[index] for column in self))


class Judge(Protocol):
    """A screening method. It answers with NaN tails where it needs more earlier readings."""

    def __call__(
        self,
        baseline: Readings,
        questions: Questions,
        level: Any,
        side: str | None,
        progress: Progress = None,
    ) -> Answer:
        """Both tails at the points, and on `side` the limits with probability `level` beyond."""


@dataclass(frozen=True, eq=False)
class Bayes:
    """The adaptive model as a `Judge`.

    `by_subject` replaces the prior's numbers with each subject's own, on a leading axis.
    `tabulate` reads answers from tables where it can; it leaves out the density.
    """

    prior: Prior
    by_subject: Population | None = None
    tabulate: bool = False

    def __call__(
        self,
        baseline: Readings,
        questions: Questions,
        level: Any,
        side: str | None,
        progress: Progress = None,
    ) -> Answer:
        size, sides = len(questions.n), SIDE_RANGES[side]
        tables = self.tables(level, int(questions.n.max())) if size else None
        levels = np.broadcast_to(np.reshape(level, (-1, 1)), (size, 2))
        answer = Answer(np.empty((size, 2)), np.empty((size, 2)), np.empty(size))

        def work(rows: slice) -> None:
            asked = questions.take(rows)
            ends = np.searchsorted(baseline.subject, [asked.subject[0], asked.subject[-1] + 1])
            known = Baselines(
                baseline.take(slice(*ends)), asked.subject, asked.n, self.prior.family
            )
            part = self._answer(known, asked, levels[rows], sides, tables)
            for whole, column in zip(answer, part, strict=True):
                whole[rows] = column
            if progress:
                progress(len(asked.n))

        chunk = (131_072 if tables else 8_192) * blocks.growth(8)
        blocks.each(work, segments.chunks(questions.subject, chunk))
        return answer

    def tables(self, level: Any, longest: int) -> Tables | None:
        """The tables for baselines of up to `longest` readings, if this model uses any."""
        smooth = self.prior.family == "normal-cv" and not self.prior.pairs
        if not (self.tabulate and self.by_subject is None and smooth):
            return None
        tables = tables_for(self.prior, float(level))
        tables.extend(longest)
        return tables

    def _answer(
        self, known: Baselines, asked: Questions, levels: np.ndarray, sides: range, tables: Any
    ) -> Answer:
        prior, size = self.prior, len(asked.n)
        logs = prior.family == "lognormal"
        points = asked.points
        if logs:
            with np.errstate(divide="ignore"):
                points = np.log(np.maximum(points, 0))
        query = Query(points, levels)
        if prior.pairs:
            if known.censored.any():
                raise ValueError("a prior of raw pairs cannot take censored readings")
            return quadrature.judge_pairs(prior.pairs, known.moments, query, sides)
        shared = prior.population()

        def priors(subject: np.ndarray) -> Population:
            if self.by_subject is not None:
                return jax.tree.map(lambda a: a[subject], self.by_subject)
            return quadrature.repeated(shared, subject.shape)

        if tables:
            answer, left = tables.look_up(known.moments, points, sides)
            left |= known.censored
        else:
            answer = Answer(np.empty((size, 2)), np.empty((size, 2)), np.empty(size))
            left = np.ones(size, bool)

        tracked = known.censored | bool(prior.drift or prior.outliers)
        tracked &= prior.family != "normal-cv"
        rows = np.flatnonzero(left & ~tracked)
        if rows.size:
            bounds = known.bounds(rows) if known.censored[rows].any() else None
            moments, these = quadrature.take((known.moments, query), rows)
            found = quadrature.judge(
                prior.family, priors(asked.subject[rows]), moments, these, bounds, sides
            )
            quadrature.put(answer, rows, found)
        rows = np.flatnonzero(tracked)
        if rows.size:
            query = quadrature.take(query, rows)
            found = judge_tracked(prior, priors, known, rows, asked.time[rows], query, sides)
            quadrature.put(answer, rows, found)
        if not logs:
            return answer
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            limits = np.where(np.isinf(answer.limits), answer.limits, np.exp(answer.limits))
            x = asked.points[:, UPPER]
            return Answer(answer.tails, limits, np.where(x <= 0, 0.0, answer.density / x))
