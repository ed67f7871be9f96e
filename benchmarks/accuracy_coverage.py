"""Simulated coverage of the intervals in docs/accuracy.md. Name sections to run only those.

Markers are binormal with equal variances, so every true value has a closed form.
"""

import sys

import numpy as np
from scipy.special import ndtr, ndtri

from ownrange import accuracy

DESIGNS = [(20, 20), (50, 100), (200, 200)]  # cases, controls


def simulate(random, studies, cases, controls, auc, visits=1):
    """A study per row. With several visits, 70% of the variance lies between subjects."""
    subjects = np.arange(cases + controls).repeat(visits)
    own = random.normal(size=(studies, cases + controls))[:, subjects]
    noise = random.normal(size=own.shape)
    disease = subjects < cases
    return np.sqrt(0.7) * own + np.sqrt(0.3) * noise + shift(auc) * disease, disease, subjects


def shift(auc):
    return np.sqrt(2) * ndtri(auc)


def true_roc(auc, fpf):
    return ndtr(shift(auc) + ndtri(fpf))


def holds(found, truth):
    return (found.low <= truth) & (truth <= found.high)


def show(label, **shares):
    print(f"{label:28}", *(f"{name} {np.mean(v):.3f} " for name, v in shares.items()), flush=True)


def summaries(random):
    """2,000 studies a row, 1,000 resamples."""
    for cases, controls, visits in [*((*d, 1) for d in DESIGNS), (50, 50, 4)]:
        for auc in (0.75, 0.95):
            x, disease, subjects = simulate(random, 2000, cases, controls, auc, visits)
            panel = accuracy.roc(x, disease, clusters=subjects)
            partial = true_roc(auc, (np.arange(2000) + 0.5) / 10_000).mean() * 0.2

            def boot(*point, panel=panel):
                return panel.bootstrap(*point, n_resamples=1000)

            show(
                f"{cases}+{controls} ×{visits}, AUC {auc}",
                logit=holds(panel.auc_interval(), auc),
                wald=holds(panel.auc_interval(method="wald"), auc),
                bca=holds(boot("auc"), auc),
                partial=holds(boot("partial_auc", 0.2), partial),
                roc05=holds(boot("tpf_at", 0.05), true_roc(auc, 0.05)),
                roc20=holds(boot("tpf_at", 0.2), true_roc(auc, 0.2)),
                inverse90=holds(boot("fpf_at", 0.9), ndtr(ndtri(0.9) - shift(auc))),
            )


def curves(random):
    """Bands, the binormal fit and thresholds: 300 studies a row, 200 resamples."""
    for cases, controls in DESIGNS:
        x, disease, _ = simulate(random, 300, cases, controls, 0.8)
        rows = []
        for curve in accuracy.roc(x, disease):
            band, youden = curve.band(n_resamples=200), curve.youden(n_resamples=200)
            fixed = curve.threshold_at_fpf(0.1, n_resamples=200)
            tpf, fpf = ndtr(shift(0.8) - youden.threshold), ndtr(-youden.threshold)
            rows.append(
                {
                    "band": holds(band, true_roc(0.8, band.fpf))[1:-1].all(),
                    "binormal": holds(curve.binormal(n_resamples=100)["auc"], 0.8),
                    "fixed": holds(fixed["threshold"], ndtri(0.9)),
                    "fixed_fpf": holds(fixed["fpf"], ndtr(-fixed.threshold)),
                    "youden": holds(youden["threshold"], shift(0.8) / 2),
                    "youden_tpf": holds(youden["tpf"], tpf),
                    "apparent_bias": youden.apparent_tpf - youden.apparent_fpf - tpf + fpf,
                    "corrected_bias": youden.tpf - youden.fpf - tpf + fpf,
                }
            )
        show(f"{cases}+{controls}", **{name: [row[name] for row in rows] for name in rows[0]})


def binary(random):
    """TPF 0.9 and FPF 0.1, at a given prevalence of 0.05: 2,000 studies a row."""
    truth = {"tpf": 0.9, "fpf": 0.1, "ppv": 0.045 / 0.14, "positive_likelihood_ratio": 9}
    truth["odds_ratio"] = 81
    for cases, controls in DESIGNS:
        counts = random.binomial([cases, controls], [0.9, 0.1], (2000, 2))
        found = [
            accuracy.two_by_two(tp=tp, fn=cases - tp, fp=fp, tn=controls - fp, prevalence=0.05)
            for tp, fp in counts
        ]
        show(
            f"{cases}+{controls}", **{k: [holds(f[k], v) for f in found] for k, v in truth.items()}
        )


def tests(random):
    """How often p < 0.05 when there is nothing to find: 1,000 studies a row."""
    for cases, controls in DESIGNS:
        x, disease, _ = simulate(random, 2000, cases, controls, 0.8)
        pairs = x.reshape(1000, 2, -1)

        def size(pairs=pairs, disease=disease, **options):
            return [accuracy.compare_roc(*p, disease, **options).p_value < 0.05 for p in pairs]

        null = accuracy.roc(simulate(random, 10_000, cases, controls, 0.5)[0], disease).p_value
        show(
            f"{cases}+{controls}",
            delong=size(),
            roc20=size(statistic="tpf_at", at=0.2, n_resamples=200),
            panel=null < 0.05,
            panel_per_thousand_at_0_001=1000 * (null < 0.001),
        )


def combination(random):
    """One marker of AUC 0.75, and four of noise: 100 studies of 50 + 100, 50 resamples, 5 folds."""
    rows = []
    for _ in range(100):
        x, disease, _ = simulate(random, 5, 50, 100, 0.5)
        x[0] += shift(0.75) * disease
        found = accuracy.incremental_value(x[0], x[1:], disease, folds=5, n_resamples=50)
        beta = found.extended.logistic.coefficients[1:]
        truth = ndtr(beta[0] * shift(0.75) / np.sqrt(2 * beta @ beta))  # of the fitted score
        interval = found.extended.curve.bootstrap(n_resamples=100)
        rows.append(
            {
                "apparent_bias": found.extended.apparent_auc - truth,
                "cross_validated_bias": found.extended.auc - truth,
                "auc": holds(interval, truth),
                "change": holds(found.changes["auc"], truth - 0.75),
            }
        )
    show("50+100", **{name: [row[name] for row in rows] for name in rows[0]})


if __name__ == "__main__":
    for section in (summaries, curves, binary, tests, combination):
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"{section.__name__}: {section.__doc__}")
            section(np.random.default_rng(0))
