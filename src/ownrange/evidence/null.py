"""What chance alone gives, read from the tables that `tabulation.py` computes."""

import json
from functools import cache, lru_cache
from importlib import resources

import numpy as np
from scipy.special import log_ndtr, ndtri, stdtr

from ownrange.kernels.trend import GRID
from ownrange.priors.persistence import Tail

FILE = "null.json"

# Where the tables are given: values of the trend statistic, one-sided normal deviates of the
# smallest p-value, and numbers of readings in a row.
STATISTICS = np.arange(-2.5, 8.1, 0.5)
DEVIATES = np.array([1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8])
RUNS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 48])


@cache
def stored() -> dict[str, np.ndarray]:
    text = (resources.files("ownrange.evidence") / FILE).read_text(encoding="utf-8")
    return {name: np.array(table) for name, table in json.loads(text).items()}


@lru_cache(maxsize=256)
def trend_log_p(tail: Tail) -> np.ndarray:
    """The one-sided log p at `GRID`, by the number of earlier readings."""
    # A statistic's normal deviate differs from the statistic by an amount that changes slowly.
    deviate = GRID + np.array([np.interp(GRID, STATISTICS, row) for row in stored()["excess"]])
    log_p = log_ndtr(-deviate)
    log_p[1:] = corrected_log_p(deviate[1:], tail)  # a first reading has nothing to hang on to
    return np.asarray(log_p, np.float32)


def corrected_log_p(deviate: np.ndarray, tail: Tail) -> np.ndarray:
    """The one-sided log p of a normal deviate under a heavier tail. It is never made smaller."""
    if tail.heaviness:
        with np.errstate(divide="ignore"):
            real = np.log(stdtr(1 / tail.heaviness, -deviate / tail.scale))
    else:
        real = log_ndtr(-deviate / tail.scale)
    return np.asarray(np.maximum(real, log_ndtr(-deviate)))


def effective_tests(p: np.ndarray, run: np.ndarray, from_first: np.ndarray) -> np.ndarray:
    """How many independent tests the readings and trends of `run` readings in a row amount to.

    `p` is the one-sided level at which they are judged. A run that begins with the person's first
    reading amounts to fewer than one that begins later, when trends are already under way.
    """
    place = np.interp(-ndtri(p), DEVIATES, np.arange(len(DEVIATES)))
    depth = np.minimum(place.astype(int), len(DEVIATES) - 2)
    # Past the table, each further reading adds as much as the last ones did.
    shorter = np.minimum(np.searchsorted(RUNS, run, side="right") - 1, len(RUNS) - 2)
    further = (run - RUNS[shorter]) / np.diff(RUNS)[shorter]

    def at(depth: np.ndarray) -> np.ndarray:
        low, high = (stored()["tests"][from_first * 1, depth, shorter + step] for step in (0, 1))
        return np.asarray(low + further * (high - low))

    return np.asarray((depth + 1 - place) * at(depth) + (place - depth) * at(depth + 1))
