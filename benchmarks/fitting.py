"""Fitting: its time, how well α holds on real people, and what the wider model costs.

python benchmarks/fitting.py time                 on simulated cohorts of three sizes
python benchmarks/fitting.py simulated            sensitivity to simulated steps and ramps
python benchmarks/fitting.py hdl path/to/hdl.csv  columns subject, day, hdl
python benchmarks/fitting.py psa path/to/psa.csv  columns id, marker1, status, age
"""

import timing  # isort: skip

import sys
from functools import partial

import numpy as np

import ownrange as own
from ownrange.priors.prior import Drift, Outliers

PAPER = {"family": "lognormal", "components": 1, "drift": False, "outliers": False}
WIDER = PAPER | {"drift": True, "outliers": True}
# Near the fit to the HDL data.
TRUTH = own.Prior(
    "lognormal", [(1, 50, 1.3)], 0.08, 1.26, Drift(0.5), Outliers(0.12, 2, -0.6, 0.07)
)
TIMES = np.arange(12) * 180.0


def time():
    print(timing.machine())
    for name, prior, options in (
        ("normal-cv", "te-male", {"family": "normal-cv", "components": 2}),
        ("lognormal, drift and outliers", TRUTH, WIDER),
    ):
        for subjects in (200, 200, 800, 3200):
            values = own.simulate(prior, subjects, times=TIMES)
            seconds = timing.seconds(partial(own.fit_prior, values, times=TIMES, **options))
            print(f"{name}, {values.size:,} readings: {seconds:.1f} s")
        print("(the first of these includes compiling)")


def simulated():
    clean = own.simulate(TRUTH, 5000, times=TIMES, seed=1)
    training = own.simulate(TRUTH, 1000, times=TIMES)
    after = np.maximum(np.arange(12) - 7, 0)
    changes = {
        "none": 0 * after,
        "step of 50%": 0.5 * (after > 0),
        "ramp to 50%": after / 8,
        "step of 100%": 1.0 * (after > 0),
        "ramp to 100%": after / 4,
    }
    print("Share of subjects flagged in their last four readings, upper side, α = 0.001")
    for name, options in (("paper's model", PAPER), ("wider model", WIDER)):
        prior = own.fit_prior(training, times=TIMES, **options)
        smallest = {
            change: own.screen(clean * (1 + size), times=TIMES, prior=prior, side="upper")
            .p_value[:, 8:]
            .min(axis=1)
            for change, size in changes.items()
        }
        for label, cutoff in (
            ("nominal", 0.001),
            ("0.4% of clean", np.quantile(smallest["none"], 0.004)),
        ):
            print(
                f"{name}, {label}:",
                {change: f"{np.mean(p < cutoff):.1%}" for change, p in smallest.items()},
            )


def hdl(path):
    table = np.genfromtxt(path, delimiter=",", names=True)
    columns, fit = [table[name] for name in ("hdl", "subject", "day")], table["subject"] % 4 == 0
    for name, options in (("paper's model", PAPER), ("defaults", {})):
        prior = own.fit_prior(*(column[fit] for column in columns), **options)
        print(f"{name}: {prior.fit.model}")
        for side in ("upper", "lower", "both"):
            result = own.screen(*(column[~fit] for column in columns), prior=prior, side=side)
            print(
                side,
                [
                    f"{np.mean(result.p_value < alpha) / alpha:.2f} α at {alpha}"
                    for alpha in (0.01, 0.001)
                ],
            )
        band = np.digitize(result.n_previous, [1, 3, 6, 11])
        print(
            "by n, at 0.01:",
            (np.bincount(band, result.p_value < 0.01) / np.bincount(band) / 0.01).round(2),
        )


def psa(path):
    table = np.genfromtxt(path, delimiter=",", names=True)
    columns, case = [table[name] for name in ("marker1", "id", "age")], table["status"] == 1
    cases = len(np.unique(table["id"][case]))
    for name, options in (("paper's model", PAPER), ("wider model", WIDER), ("defaults", {})):
        prior = own.fit_prior(*(column[~case] for column in columns), time_unit="years", **options)
        for alpha in (0.01, 0.001):
            flagged = own.screen(
                *columns, prior=prior, time_unit="years", side="upper", alpha=alpha
            ).flagged
            men = len(np.unique(table["id"][flagged & case]))
            print(
                f"{name} ({prior.fit.model}), α = {alpha}: {men} of {cases} "
                f"cases flagged; {flagged[~case].sum()} of {(~case).sum()} control readings"
            )


if __name__ == "__main__":
    {"time": time, "simulated": simulated, "hdl": hdl, "psa": psa}[sys.argv[1]](*sys.argv[2:])
