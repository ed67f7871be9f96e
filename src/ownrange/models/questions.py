"""What a screening method is asked, and how it answers."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol, TypeVar

import jax
import numpy as np

from ownrange.cohort.layout import Readings
from ownrange.kernels.parameters import Number, Parameters
from ownrange.kernels.tails import Answer, Query
from ownrange.models.baselines import Baselines

UPPER, LOWER = 0, 1
SIDE_RANGES = {"upper": range(0, 1), "lower": range(1, 2), "both": range(0, 2), None: range(0)}

Progress = Callable[[int], None] | None
Tree = TypeVar("Tree")


class Questions(NamedTuple):
    """Each asks about a reading at `time`, given the subject's first `n` baseline readings."""

    subject: np.ndarray  # sorted
    n: np.ndarray
    time: np.ndarray
    points: np.ndarray  # [N, 2] where to take the upper and the lower tail
    shift: np.ndarray  # of the set point, by the reading's covariates

    def take(self, index: np.ndarray | slice) -> "Questions":
        return take(self, index)


class Judge(Protocol):
    """A screening method. It answers with NaN tails where it needs more earlier readings."""

    def __call__(
        self,
        baseline: Readings,
        questions: Questions,
        level: float | np.ndarray,
        side: str | None,
        progress: Progress = None,
    ) -> Answer:
        """Both tails at the points, and on `side` the limits with probability `level` beyond."""


class Task(NamedTuple):
    """Questions on a family's own scale, each with its baseline."""

    parameters: Parameters
    by_subject: Parameters | None  # each subject's own, on a leading axis, in their place
    known: Baselines
    time: np.ndarray
    query: Query
    sides: range
    tabulate: bool


def unanswered(size: int) -> Answer:
    return Answer(np.full((size, 2), np.nan), np.full((size, 2), np.nan), np.full(size, np.nan))


def take(tree: Tree, rows: np.ndarray | slice | int) -> Tree:
    if isinstance(rows, np.ndarray) and rows.dtype != bool:  # for a matrix, many times as fast
        return jax.tree.map(lambda column: column.take(rows, axis=0), tree)
    return jax.tree.map(lambda column: column[rows], tree)


def put(arrays: Iterable[Number], rows: np.ndarray | slice, found: Iterable[Number]) -> None:
    for whole, part in zip(arrays, found, strict=True):
        # NumPy is slow to index the rows of a narrow matrix, so it gets one column at a time.
        for column, values in zip(np.atleast_2d(whole.T), np.atleast_2d(part.T), strict=True):
            column[rows] = values


def repeated(tree: Tree, shape: tuple[int, ...]) -> Tree:
    return jax.tree.map(lambda a: np.broadcast_to(a, (*shape, *np.shape(a))), tree)
