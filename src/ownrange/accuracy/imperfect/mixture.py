"""Two classes with conditionally independent binary tests, fitted by EM to counts of patterns."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import special

_MOST_STEPS = 5000
_EDGE = 1e-12  # keeps logarithms finite where a fraction is estimated as 0 or 1
_CELLS_AT_ONCE = 1 << 17
_LISTED_TESTS = 10  # up to here, listing all 2^tests patterns is cheaper than drawing subjects


class TwoClasses(NamedTuple):
    """Several fits at once: `shares` is (fits, 2) and `rates` (fits, 2, tests). Class 1 is ill."""

    shares: np.ndarray
    rates: np.ndarray

    def log_joint(self, patterns: np.ndarray) -> np.ndarray:
        """log P(class, pattern): (fits, 2, patterns)."""
        none_positive = np.log(self.shares) + np.log1p(-self.rates).sum(axis=2)
        return none_positive[:, :, None] + special.logit(self.rates) @ patterns.T

    def log_likelihood(self, patterns: np.ndarray, counts: np.ndarray) -> np.ndarray:
        joint = self.log_joint(patterns)
        return np.sum(counts * np.logaddexp(joint[:, 0], joint[:, 1]), axis=1)

    def flat(self) -> np.ndarray:
        return np.hstack([self.shares[:, 1:], self.rates[:, 1], self.rates[:, 0]])

    def g_squared(self, patterns: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The deviance from a model with a free probability for every pattern."""
        saturated = special.xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum(axis=1)
        return 2 * (saturated - self.log_likelihood(patterns, counts))

    def residual_correlations(self, patterns: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Qu, Tan and Kutner's: each pair's observed correlation less the first fit's."""
        rates, means = self.rates[0], shares @ patterns
        excess = (patterns.T * shares) @ patterns - (rates.T * self.shares[0]) @ rates
        np.fill_diagonal(excess, 0)
        spread = np.sqrt(np.maximum(means * (1 - means), _EDGE))
        return excess / np.outer(spread, spread)


def maximise(
    start: TwoClasses, patterns: np.ndarray, counts: np.ndarray, tolerance: float
) -> TwoClasses:
    """A fit for each row of `counts`, (fits, patterns). Each stops when its parameters settle."""
    shares, rates = (np.array(np.broadcast_to(p, (len(counts), *p.shape[1:]))) for p in start)
    moving = np.arange(len(counts))
    for _ in range(_MOST_STEPS):
        joint = TwoClasses(shares[moving], rates[moving]).log_joint(patterns)
        members = counts[moving, None] * special.expit(joint - joint[:, ::-1])
        sizes = members.sum(axis=2) + _EDGE
        updated = (members @ patterns / sizes[:, :, None]).clip(_EDGE, 1 - _EDGE)
        change = np.abs(updated - rates[moving]).max(axis=(1, 2))
        shares[moving], rates[moving] = sizes / sizes.sum(axis=1, keepdims=True), updated
        moving = moving[change > tolerance]
        if not moving.size:
            break
    swapped = rates[:, 0].sum(axis=1) > rates[:, 1].sum(axis=1)
    shares[swapped], rates[swapped] = shares[swapped, ::-1], rates[swapped, ::-1]
    return TwoClasses(shares, rates)


def refits(
    start: TwoClasses, patterns: np.ndarray, samples: Iterator[np.ndarray]
) -> Iterator[tuple[TwoClasses, np.ndarray]]:
    """Fits to a stream of samples' counts, a batch at a time, with the batch's counts."""
    while batch := list(islice(samples, max(_CELLS_AT_ONCE // len(patterns), 1))):
        counts = np.array(batch, float)
        yield maximise(start, patterns, counts, 1e-5), counts


def null_g_squared(
    fit: TwoClasses, start: TwoClasses, total: int, n_samples: int, random: np.random.Generator
) -> np.ndarray:
    """G² in samples simulated from `fit`. Most patterns are too rare for the χ² distribution."""
    size = fit.rates.shape[2]

    def decoded(codes: np.ndarray) -> np.ndarray:
        return (codes[:, None] >> np.arange(size) & 1).astype(float)

    def deviances(patterns: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
        return [m.g_squared(patterns, c) for m, c in refits(start, patterns, iter(counts))]

    if size <= _LISTED_TESTS:
        patterns = decoded(np.arange(2**size))
        chances = np.exp(fit.log_joint(patterns)[0]).sum(axis=0)
        counts = random.multinomial(total, chances / chances.sum(), n_samples)
        return np.concatenate(deviances(patterns, counts))
    found = []
    for _ in range(n_samples):
        rates = fit.rates[0, random.binomial(1, fit.shares[0, 1], total)]
        codes = (random.random(rates.shape) < rates) @ (1 << np.arange(size))
        seen, counts = np.unique(codes, return_counts=True)
        found += deviances(decoded(seen), counts[None])
    return np.concatenate(found)
