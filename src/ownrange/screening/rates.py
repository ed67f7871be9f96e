"""Rates of events that cluster within subjects, with intervals that resample the subjects."""

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import betaincinv

from ownrange import arguments
from ownrange.resampling.draws import Draws, check_seed

MOST_RESAMPLES = 20_000


def resampled_sums(by_subject: csr_array, n_resamples: int, seed: int) -> np.ndarray:
    """[R, B]: each row's total over B resamples of the subjects, which are its columns."""
    subjects = by_subject.shape[1]
    arguments.count(n_resamples, "n_resamples", least=2, most=MOST_RESAMPLES)
    draws = Draws(np.array([subjects]), n_resamples, check_seed(seed))
    return draws.map_counts(
        lambda counts: by_subject @ np.ascontiguousarray(counts[:, :subjects].T, by_subject.dtype)
    )


def widened(
    replicates: np.ndarray, events: np.ndarray, trials: np.ndarray, confidence: float
) -> tuple[np.ndarray, np.ndarray]:
    """The percentile interval of each row, stretched to hold the Clopper–Pearson interval.

    Resampling sees how events cluster, but not an event that never happened: alone it would give
    [0, 0] for no false positive in 363 tests. A replicate with no trials is NaN, and left out.
    """
    tail = (1 - confidence) / 2
    low = np.where(events > 0, betaincinv(events, trials - events + 1, tail), 0.0)
    high = np.where(events < trials, betaincinv(events + 1, trials - events, 1 - tail), 1.0)
    ordered, last = np.sort(replicates), np.maximum((~np.isnan(replicates)).sum(axis=1) - 1, 0)
    rank, row = np.floor(tail * last).astype(int), np.arange(len(last))
    low, high = np.fmin(low, ordered[row, rank]), np.fmax(high, ordered[row, last - rank])
    return np.where(trials > 0, low, np.nan), np.where(trials > 0, high, np.nan)


def rates(
    events: csr_array,
    trials: csr_array,
    trials_row: np.ndarray,
    n_resamples: int,
    confidence: float,
    seed: int,
) -> tuple[np.ndarray, ...]:
    """Trials, events, their ratio and its interval, for each row of `events`.

    Both matrices hold counts with a subject per column. `trials_row` pairs their rows.
    """
    rows, stacked = events.shape[0], vstack([events, trials], format="csr")
    totals = stacked.sum(axis=1).astype(np.int64)
    sums = resampled_sums(stacked.astype(np.float32), n_resamples, seed).astype(float)
    found, tried = totals[:rows], totals[rows:][trials_row]
    with np.errstate(invalid="ignore"):
        rate, replicates = found / tried, sums[:rows] / sums[rows:][trials_row]
    return tried, found, rate, *widened(replicates, found, tried, confidence)
