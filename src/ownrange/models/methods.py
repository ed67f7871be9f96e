"""The screening methods, by name."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ownrange import arguments
from ownrange.cohort.layout import Readings
from ownrange.kernels.tails import Answer
from ownrange.models.bayes import Bayes, Model
from ownrange.models.comparators import Comparator
from ownrange.models.questions import Judge, Progress, Questions

METHODS = (
    "bayes",
    "population",
    "z-score",
    "universal-variance",
    "universal-cv",
    "wada-2004",
    "rcv",
    "peb",
)


@dataclass(frozen=True, eq=False)
class PopulationLimit:
    """The Bayesian model as it judges a first reading, whatever came before."""

    model: Bayes

    def __call__(
        self,
        baseline: Readings,
        questions: Questions,
        level: Any,
        side: str | None,
        progress: Progress = None,
    ) -> Answer:
        first = questions._replace(n=np.zeros_like(questions.n))
        return self.model(baseline.take(slice(0)), first, level, side, progress)


def make_judge(method: str, model: Model, alpha: float, tabulate: bool = False) -> Judge:
    if arguments.choice(method, "method", METHODS) not in ("bayes", "population"):
        return Comparator(method, model, arguments.probability(alpha, "alpha"))
    bayes = Bayes(model, tabulate=tabulate)
    return bayes if method == "bayes" else PopulationLimit(bayes)
