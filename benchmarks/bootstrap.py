"""BCa intervals beside vectorised scipy.stats.bootstrap, on simulated log-normal data."""

import timing  # isort: skip

from functools import partial

import numpy as np
from scipy import stats

import ownrange as own

FUNCTIONS = {"mean": np.mean, "median": np.median}
# SciPy's default holds every resample at once. It is faster in batches that fit the cache.
SCIPY_VALUES = 400_000


def scipy_bootstrap(matrix, name, n_resamples):
    batch = max(SCIPY_VALUES // matrix.size, 1)
    options = {"method": "bca", "axis": -1, "vectorized": True, "rng": 0, "batch": batch}
    return stats.bootstrap((matrix,), FUNCTIONS[name], n_resamples=n_resamples, **options)


def compare(case, name, data, matrices, n_resamples=2000, groups=None):
    def peer():
        for matrix in matrices:
            scipy_bootstrap(matrix, name, n_resamples)

    variants = {name: True} | ({"median, random resamples": False} if name == "median" else {})
    for label, exact in variants.items():
        options = {"groups": groups, "method": "bca", "n_resamples": n_resamples, "exact": exact}
        work = partial(own.bootstrap, data, name, **options)
        first = timing.seconds(work)
        warm, theirs = timing.in_turns(work, peer, 15 if name == "mean" else 3)
        compiling = max(first - warm, 0.0)
        print(
            f"| {case} | {label} | {1e3 * warm:.1f} | {compiling:.2f} | {1e3 * theirs:.0f} "
            f"| {theirs / warm:.1f} |",
            flush=True,
        )


def main():
    rng = np.random.default_rng(0)
    equal, single = rng.lognormal(size=(2000, 45)), rng.lognormal(size=1000)
    sizes = rng.integers(10, 81, 2000)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    ragged = rng.lognormal(size=len(groups))
    # SciPy cannot take ragged groups, so it gets one matrix for each size.
    by_size = [ragged[sizes[groups] == n].reshape(-1, n) for n in np.unique(sizes)]

    own.bootstrap(single[:9], n_resamples=10)  # start JAX, which is no part of compiling
    print(timing.machine())
    print("| Data | Statistic | ownrange, ms | Compiling, s | SciPy, ms | Ratio |")
    print("|---|---|---|---|---|---|")
    for name in FUNCTIONS:
        compare("2,000 groups of 45", name, equal, [equal])
        compare("2,000 groups of 10 to 80", name, ragged, by_size, groups=groups)
        compare("1,000 values, 10,000 resamples", name, single, [single], 10_000)


if __name__ == "__main__":
    main()
