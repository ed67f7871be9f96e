"""What the engine asks of a statistic."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ownrange.resampling.distribution import Distribution
from ownrange.resampling.draws import Draws
from ownrange.resampling.intervals import Level, Pivots
from ownrange.resampling.samples import Batch


class Replicates(NamedTuple):
    """One output of a statistic for each sample of a batch: the arguments of `intervals.bounds`."""

    estimate: np.ndarray
    values: np.ndarray | Distribution
    acceleration: np.ndarray | None = None
    pivots: Pivots | None = None


class Statistic(ABC):
    """`outputs` names the entries of a statistic that has several. `best` is what `auto` means.

    A statistic `over_mean` changes its sign only by passing through infinity, at a mean of 0.
    """

    name: str
    outputs: tuple[str, ...] = ()
    best: str = "bca"
    thread_safe: bool = True
    over_mean: bool = False

    @abstractmethod
    def replicate(self, batch: Batch, draws: Draws, method: str) -> list[Replicates]:
        """For each output, what `method` needs."""

    def shared_by(self, length: int) -> Hashable:
        """What plain samples must have in common to share a batch: by default, their length."""
        return length

    def sizes_needed(self, batch: Batch, level: Level) -> np.ndarray:
        """The size that each bound needs, (outputs, 2, samples); 0 where the sample has it."""
        return np.zeros((max(len(self.outputs), 1), 2, len(batch.members)), int)
