"""Screening speed beside the paper's grid in NumPy, in one run, on simulated cohorts.

python benchmarks/screening.py speed      te-male at two sizes, with peak memory
python benchmarks/screening.py families   every family
python benchmarks/screening.py peer       beside perri (pip install perri)
python benchmarks/screening.py device     table lookups with the data already on the device
"""

import timing  # isort: skip

import sys
import tracemalloc
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import jax
import numpy as np
import paper_grid
from ownrange.models.tabulation import tables_for

import ownrange as own
from ownrange.kernels import blocks, lookup
from ownrange.priors.prior import Drift, Outliers

READINGS = 20


def from_scratch(values, **options):
    """Every timed call builds its own tables."""
    tables_for.cache_clear()
    return own.screen(values, **options)


def grid_seconds():
    values = own.simulate("te-male", 40, READINGS)
    return timing.best_of(lambda: paper_grid.screen(values)) / values.size


def speed():
    for subjects in (10_000, 100_000):
        values = own.simulate("te-male", subjects, READINGS)
        work = partial(from_scratch, values, prior="te-male")
        first = timing.seconds(work)
        # Taking turns lets both meet the machine's quiet moments.
        grid, best = np.min([(grid_seconds(), timing.seconds(work)) for _ in range(3)], axis=0)
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(
            f"{subjects:,} × {READINGS}: {best:.2f} s, {best / values.size * 1e6:.2f} µs each, "
            f"{grid * values.size / best:,.0f} times the grid at {grid * 1e6:,.0f} µs; "
            f"compiling {max(first - best, 0):.1f} s; peak arrays {peak:,.0f} MB"
        )


def families():
    grid, times = grid_seconds(), np.arange(READINGS) * 90.0
    lognormal = own.Prior("lognormal", [(1, 50, 1.3)], 0.1, 1.3)
    wide = replace(lognormal, drift=Drift(0.5), outliers=Outliers(0.05, 2.5, -0.5, 0.07))
    runs = {
        "normal-cv, upper": (10_000, "te-male", {}),
        "normal-cv, both sides": (10_000, "te-male", {"side": "both"}),
        "normal-cv, without tables": (500, "te-male", {"engine": "quadrature"}),
        "normal": (5_000, own.Prior("normal", [(1, 14, 0.8)], 0.6, 1.3), {}),
        "lognormal": (5_000, lognormal, {}),
        "lognormal, drift and outliers": (5_000, wide, {}),
    }
    for name, (subjects, prior, options) in runs.items():
        values = own.simulate(prior, subjects, times=times)
        work = partial(from_scratch, values, times=times, prior=prior, **options)
        compiling, best = timing.first_and_best(work, repeats=1)
        each = best / values.size
        print(
            f"{name}, {subjects:,} subjects: {each * 1e6:.1f} µs a reading, "
            f"{grid / each:,.0f} times the grid; compiling {compiling:.1f} s"
        )


def peer():
    """perri gives a running mean and SD for each reading, with no exact limit or p-value."""
    if not find_spec("perri"):
        return print("perri is not installed")
    import perri

    prior = own.Prior("normal", [(1, 14, 0.8)], 0.6, 1.3)
    values = own.simulate(prior, 5_000, READINGS)
    dates = np.datetime64("2020-01-01") + 100 * np.arange(READINGS)
    fit = partial(perri.fit_patient, timestamps=dates, test_code="HB")
    assert len(fit(values[0]).mu_history) == READINGS
    theirs = timing.best_of(lambda: [fit(series) for series in values[:40]], 2) / values[:40].size
    ours = timing.first_and_best(partial(own.screen, values, times=dates, prior=prior), 1)[1]
    ours /= values.size
    print(f"perri: {theirs * 1e6:,.0f} µs a reading; normal: {ours * 1e6:.1f} µs")


def device():
    values = own.simulate("te-male", 16_384 * blocks.growth(), READINGS)
    tables = tables_for(own.load_prior("te-male"), 0.001)
    tables.extend(READINGS)
    n = np.sort(np.random.default_rng(0).integers(1, READINGS, len(values)))  # as `screen` does
    history = np.where(np.arange(READINGS) < n[:, None], values, np.nan)
    mean, sd = np.nanmean(history, axis=1), np.nanstd(history, axis=1)
    rows = blocks.place((n - 1, mean, sd / mean, values[:, -1] / mean - 1), np.float32)
    kernel = jax.jit(partial(lookup.interpolate, sides=range(1)))
    with jax.enable_x64(True):
        compiling, best = timing.first_and_best(
            lambda: jax.block_until_ready(kernel(rows, tables.placed)), repeats=20
        )
    print(f"lookups: {len(n) / best / 1e6:,.1f} million a second; compiling {compiling:.1f} s")


if __name__ == "__main__":
    print(timing.machine())
    for part in sys.argv[1:] or ("speed", "families", "peer", "device"):
        {"speed": speed, "families": families, "peer": peer, "device": device}[part]()
