"""Does a default fit to a doped cohort find as much as a fit to the same people unchanged?

python benchmarks/contamination.py te|steady|HDL_FILE [SEEDS] [FIRST_SEED]

`te` and `steady` are simulated; a file's real series are changed in place. Each seed takes other
people and the next scenario in turn, so that 18 seeds cover every kind, size and direction.
"""

import timing  # isort: skip  # noqa: F401

import sys
from itertools import product

import numpy as np

import ownrange as own

SUBJECTS, READINGS = 1000, 10
SCENARIOS = list(product((2, 3, 8), (1, -1), ("spike", "spikes", "step")))
SHARES = (0.02, 0.05, 0.1, 0.1)
STEADY = own.Prior("lognormal", [(1, 50, 1.3)], 0.1, 1.3)


def cohort(source, seed):
    if source in ("te", "steady"):
        times = np.arange(READINGS) * 90.0
        prior = "te-male" if source == "te" else STEADY
        return own.simulate(prior, SUBJECTS, times=times, seed=seed), times
    subject, day, value = np.loadtxt(source, delimiter=",", skiprows=1, usecols=(0, 1, 3)).T
    _, rows = np.unique(np.c_[subject, day], axis=0, return_index=True)
    _, begin, count = np.unique(subject[rows], return_index=True, return_counts=True)
    chosen = np.random.default_rng(seed).choice(begin[count >= READINGS], SUBJECTS, replace=False)
    index = rows[chosen[:, None] + np.arange(READINGS)]
    return value[index], day[index]


def planted(kind, share, rng):
    changed = np.zeros((SUBJECTS, READINGS), bool)
    for row in rng.choice(SUBJECTS, round(share * SUBJECTS), replace=False):
        at = rng.choice(np.arange(1, READINGS), 3 if kind == "spikes" else 1, replace=False)
        changed[row, slice(at[0], None) if kind == "step" else at] = True
    return changed


def study(source, seed):
    size, sign, kind = SCENARIOS[seed % len(SCENARIOS)]
    share = SHARES[seed % len(SHARES)]
    clean, times = cohort(source, seed)
    changed = planted(kind, share, np.random.default_rng(seed))
    values, doped = np.where(changed, clean * float(size) ** sign, clean), changed.any(axis=1)
    priors = [own.fit_prior(v, times=times) for v in (clean, values)]
    results = [own.screen(values, times=times, prior=prior) for prior in priors]
    found = [(result.flagged & changed).any(axis=1).sum() for result in results]
    rate = np.mean(results[1].p_value[~doped] < 0.01) / 0.01
    print(
        f"{seed}: {kind} ×{size**sign:.3g} in {share:.0%}: flagged {found[1]} of {doped.sum()}, "
        f"against {found[0]}; clean at {rate:.2f} α; {priors[1].fit.model} | {priors[0].fit.model}",
        flush=True,
    )
    return found[1] / found[0] if found[0] else 1.0, rate


if __name__ == "__main__":
    seeds, first = (int(word) for word in [*sys.argv[2:], *("20", "0")[len(sys.argv) - 2 :]])
    ratio, rate = np.array([study(sys.argv[1], seed) for seed in range(first, first + seeds)]).T
    print(
        f"Found {ratio.min():.0%} to {ratio.max():.0%} as many (median {np.median(ratio):.0%}); "
        f"{(ratio >= 0.85).sum()} of {seeds} reach 85%; "
        f"clean at {rate.min():.2f} to {rate.max():.2f} α"
    )
