"""The screening methods, by name."""

from ownrange import arguments
from ownrange.screening.model import Bayes, Judge
from ownrange.screening.priors import Prior

METHODS = ("bayes",)


def make_judge(method: str, prior: Prior, alpha: float, tabulate: bool = False) -> Judge:
    arguments.choice(method, "method", METHODS)
    return Bayes(prior, tabulate=tabulate)
