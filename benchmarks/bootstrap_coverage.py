"""Simulated coverage of 95% bootstrap intervals, and the size of the bootstrap tests.

Name the tables to make: intervals, seeds, tests, calibration. The default is all of them.
"""

import sys

import numpy as np
from scipy import stats

import ownrange as own

SAMPLES = 2000
CURVES = 250
SEEDS, SAMPLES_PER_SEED, SAMPLES_AT_DEFAULT = 20, 5000, 50_000
SIZES = (10, 45, 200)
METHODS = ("percentile", "bca", "studentized")
POPULATIONS = {"normal": stats.norm(5), "log-normal": stats.lognorm(1)}


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def percent(hits):
    return f"{100 * np.mean(hits):.1f}"


def cases(rng):
    """A label, the statistic and its options, a way to draw n values, and the true value."""
    for label, law in POPULATIONS.items():

        def draw(n, law=law):
            return law.rvs((SAMPLES, n), random_state=rng)

        yield f"mean, {label}", "mean", {}, draw, law.mean()
        yield f"median, {label}", "median", {}, draw, law.median()
        yield f"SD, {label}", "sd", {}, draw, law.std()
        if label == "normal":
            yield "CV, normal", "cv", {}, draw, 0.2
            yield "Cp, normal", "cp", {"limits": (2, 9)}, draw, 7 / 6
            yield "Cpk, normal", "cpk", {"limits": (2, 9)}, draw, 1.0
        else:
            yield "geometric mean, log-normal", "geometric_mean", {}, draw, 1.0
            yield "97.5th percentile, log-normal", "quantile", {"q": 0.975}, draw, law.ppf(0.975)

    def pairs(n):
        x, noise = rng.normal(size=(2, SAMPLES, n))
        return x, 0.6 * x + 0.8 * noise

    yield "correlation 0.6, normal", "correlation", {}, pairs, 0.6


def intervals(rng):
    header("Statistic, data", "n", *METHODS)
    for label, name, options, draw, truth in cases(rng):
        for n in SIZES:
            data, cells = draw(n), []
            best = own.bootstrap(np.asarray(data)[..., 0, :], name, **options).method
            for method in METHODS:
                ci = own.bootstrap(data, name, method=method, **options)
                cell = percent((ci.low <= truth) & (truth <= ci.high))
                cells.append(f"**{cell}**" if method == best else cell)
            if (label, n) == ("mean, log-normal", 10):  # too near 90% for 2,000 samples to settle
                share = small_skewed_mean(np.random.default_rng(0), SAMPLES_AT_DEFAULT, 0)
                cells[METHODS.index(best)] = f"**{percent(share)}** (next table)"
            row(label, n, *cells)


def small_skewed_mean(rng, samples, seed):
    """The default interval's coverage of the mean of 10 log-normal values."""
    ci = own.bootstrap(rng.lognormal(size=(samples, 10)), seed=seed)
    return np.mean((ci.low <= np.exp(0.5)) & (np.exp(0.5) <= ci.high))


def seeds(rng):
    """Samples share a seed's resamples, and so its luck."""
    header("Seed", "Samples", "Coverage", "Standard error", "Lowest seed", "Highest seed")
    share = small_skewed_mean(rng, SAMPLES_AT_DEFAULT, 0)
    error = np.sqrt(share * (1 - share) / SAMPLES_AT_DEFAULT)
    row("0, the default", f"{SAMPLES_AT_DEFAULT:,}", percent(share), percent(error), "", "")
    shares = [small_skewed_mean(rng, SAMPLES_PER_SEED, seed) for seed in range(1, SEEDS + 1)]
    figures = np.mean(shares), stats.sem(shares), min(shares), max(shares)
    row(f"1 to {SEEDS}", f"{SAMPLES_PER_SEED:,} each", *map(percent, figures))


def tests(rng):
    header("Data", "Sizes", "SDs", "Bootstrap", "Welch", "Equal variances assumed")
    designs = [((10, 30), (4, 1)), ((30, 10), (4, 1)), ((10, 20, 30), (4, 2, 1))]
    for label, law in {"normal": stats.norm(), "exponential": stats.expon(-1)}.items():
        for sizes, sds in designs:
            samples = [
                sd * law.rvs((SAMPLES, n), random_state=rng)
                for n, sd in zip(sizes, sds, strict=True)
            ]
            found = [
                own.resampling.bootstrap_test(*samples, n_resamples=1999).p_value,
                stats.f_oneway(*samples, axis=1, equal_var=False).pvalue,
                stats.f_oneway(*samples, axis=1).pvalue,
            ]
            row(label, str(sizes)[1:-1], str(sds)[1:-1], *(percent(p <= 0.05) for p in found))


def calibration(rng):
    header("Standards", "Scatter", "Weights", "Resampling", "Intercept", "Slope", "At 30", "At 700")
    unknown, scatters = np.array([30, 700]), {"SD 3": lambda x: 3, "CV 5%": lambda x: 0.05 * x}
    designs = [("SD 3", "1", "residuals"), ("CV 5%", "1", "residuals")]
    designs += [("CV 5%", "1/x2", "residuals"), ("CV 5%", "1/x", "pairs")]
    for repeats in (1, 3):
        x = np.repeat([5.0, 10, 50, 100, 500, 1000], repeats)
        for scatter, weights, resample in designs:
            options, hits = {"weights": weights, "resample": resample, "n_resamples": 512}, []
            for seed in range(CURVES):
                y, responses = (2 + rng.normal(v, scatters[scatter](v)) for v in (x, unknown))
                curve = own.resampling.calibrate(x, y, unknowns=responses, seed=seed, **options)
                hits.append((curve.low <= [2, 1, *unknown]) & (curve.high >= [2, 1, *unknown]))
            row(len(x), scatter, weights, resample, *map(percent, np.transpose(hits)))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (intervals, seeds, tests, calibration)}
    for wanted in sys.argv[1:] or tables:
        tables[wanted](np.random.default_rng(0))
