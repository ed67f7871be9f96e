"""Fit a mixture of normal distributions to a list of numbers."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

_CUTS = (0.1, 0.3, 0.5, 0.7, 0.9)
_MOST_POINTS = 2000
_NARROWEST = 0.1  # of the overall SD; without a floor, a component can collapse onto one point


class NormalMixture(NamedTuple):
    weight: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    log_likelihood: float


def fit_mixture(x: np.ndarray, components: int, tolerance: float = 1e-9) -> NormalMixture:
    """EM from every way to cut the sorted values at a few quantiles, and from nested widths.

    A long list is thinned to evenly spaced order statistics, which keep its shape.
    """
    total, x = len(x), np.sort(x)
    if components == 1:
        log_likelihood = -total * (np.log(2 * np.pi * x.var() + 1e-300) + 1) / 2
        return NormalMixture(
            np.ones(1), x.mean(keepdims=True), x.std(keepdims=True), log_likelihood
        )
    if total > _MOST_POINTS:
        x = x[((np.arange(_MOST_POINTS) + 0.5) * total / _MOST_POINTS).astype(int)]
    rank = (np.arange(len(x)) + 0.5) / len(x)
    groups = [np.searchsorted(cuts, rank) for cuts in combinations(_CUTS, components - 1)]
    groups.append(((2 * abs(rank - 0.5)) ** 3 * components).astype(int))
    share = (np.array(groups)[:, None] == np.arange(components)[:, None]) + 1e-3  # [start, K, x]

    before = -np.inf
    for step in range(1000):
        count = share.sum(axis=2, keepdims=True) + 1e-12
        mean = (share * x).sum(axis=2, keepdims=True) / count
        squares = (x - mean) ** 2
        variance = (share * squares).sum(axis=2, keepdims=True) / count
        variance = np.maximum(variance, _NARROWEST**2 * x.var() + 1e-300)
        weight = count / count.sum(axis=1, keepdims=True)
        density = (
            weight * np.exp(-squares / (2 * variance)) / np.sqrt(2 * np.pi * variance) + 1e-300
        )
        share = density / density.sum(axis=1, keepdims=True)
        fit = np.log(density.sum(axis=1)).mean(axis=1)
        best = fit.argmax()
        if step == 25:
            share = share[[best]]
        if step > 25 and fit[best] - before < tolerance:
            break
        before = fit[best]
    order = np.argsort(mean[best, :, 0])
    weight, mean, sd = (a[best, order, 0] for a in (weight, mean, np.sqrt(variance)))
    return NormalMixture(weight, mean, sd, float(fit[best] * total))
