"""Bias, coverage and power in simulated imperfect studies. Name sections to run only those."""

import sys

import numpy as np
from scipy import stats
from scipy.special import expit, ndtr, ndtri

from ownrange import accuracy

STUDIES = 200


def adjusted(random):
    """A matched study: age moves the marker in both classes, which flattens the pooled curve."""
    age, disease = np.tile(random.normal(size=100), 2), np.arange(200) < 100
    marker = 1.5 * age + 1.5 * disease + random.normal(size=200)
    curve = accuracy.adjusted_roc(marker, disease, covariates=age, clusters=np.arange(200) % 100)
    return ndtr(1.5 / np.sqrt(2)), accuracy.roc(marker, disease).auc, curve.auc_interval()


def regression(random):
    """Severity's effect on the curve. Left unadjusted, its effect on controls is mixed in."""
    x, disease = random.integers(0, 3, 300), np.arange(300) < 150
    marker = 0.5 * x + disease * (0.5 + 0.4 * x) + random.normal(size=300)
    naive = accuracy.roc_regression(marker, disease, {"x": x}, adjust=None, n_resamples=2)
    return 0.4, naive.x, accuracy.roc_regression(marker, disease, {"x": x}, n_resamples=100)["x"]


def survival(random, n):
    marker = random.normal(size=n)
    onset, loss = random.exponential(np.exp(-marker)), random.exponential(0.7, n)
    return marker, np.minimum(onset, loss), onset <= loss


def survival_auc(incident):
    """At time 1, by quadrature over the marker."""
    x = np.linspace(-7, 7, 2001)
    controls = stats.norm.pdf(x) * np.exp(-np.exp(x))
    cases = controls * np.exp(x) if incident else stats.norm.pdf(x) - controls
    return cases @ (controls.cumsum() - controls / 2) / (cases.sum() * controls.sum())


def cumulative(random):
    """Naive: those censored before time 1 are dropped."""
    marker, time, event = survival(random, 500)
    known = event | (time > 1)
    found = accuracy.time_dependent_roc(marker, time, event, at=1).auc_interval()
    return survival_auc(False), accuracy.roc(marker[known], time[known] <= 1).auc, found


def incident(random):
    """Naive: whoever had an event is a case."""
    marker, time, event = survival(random, 300)
    found = accuracy.time_dependent_roc(marker, time, event, at=1, kind="incident").auc_interval()
    return survival_auc(True), accuracy.roc(marker, event).auc, found


def begg_greenes(random):
    """TPF, when 90% of positives and 20% of negatives are verified."""
    disease = random.random(1000) < 0.3
    test = random.random(1000) < np.where(disease, 0.7, 0.2)
    seen = np.where(random.random(1000) < np.where(test, 0.9, 0.2), disease, np.nan)
    found = accuracy.verification_corrected(test, seen)
    return 0.7, found.naive_tpf, found["tpf"]


def _verified_curve(random, method):
    disease = random.random(600) < 0.3
    marker = 1.2 * disease + random.normal(size=600)
    seen = np.where(random.random(600) < expit(1.2 * marker - 0.3), disease, np.nan)
    naive = accuracy.roc(marker, seen, nan_policy="omit").auc
    found = accuracy.verification_corrected_roc(marker, seen, method=method).auc_interval()
    return ndtr(1.2 / np.sqrt(2)), naive, found


def weighted(random):
    """AUC, when the chance of verification rises with the marker."""
    return _verified_curve(random, "weighted")


def imputed(random):
    """The same."""
    return _verified_curve(random, "imputed")


def _ratings(random, tpf, fpf):
    disease = random.random((600, 1)) < 0.3
    return random.random((600, len(tpf))) < np.where(disease, tpf, fpf)


def known_reference(random):
    """TPF, against a reference with TPF 0.9 and FPF 0.1."""
    test, reference = _ratings(random, [0.8, 0.9], [0.15, 0.1]).T
    found = accuracy.reference_corrected(test, reference, reference_tpf=0.9, reference_fpf=0.1)
    return 0.8, found.naive_tpf, found["tpf"]


def latent(random):
    """TPF of the first of four tests. Naive: the second is taken as the truth."""
    ratings = _ratings(random, [0.8, 0.9, 0.7, 0.85], [0.15, 0.1, 0.05, 0.2])
    found = accuracy.latent_class(ratings, n_starts=5, n_resamples=200)
    return 0.8, ratings[ratings[:, 1], 0].mean(), found.intervals["tpf 0"]


def recover(method):
    random = np.random.default_rng(0)
    truth, naive, found = zip(*(method(random) for _ in range(STUDIES)), strict=True)
    estimate, low, high, _ = np.transpose(found)
    covered = np.mean((low <= truth[0]) & (truth[0] <= high))
    print(
        f"{method.__name__:16} truth {truth[0]:.3f}  naive {np.mean(naive):.3f}  "
        f"corrected {estimate.mean():.3f}  coverage {covered:.3f}",
        flush=True,
    )


def power(studies=2000):
    """Studies of the size planned for a power of 0.9, analysed by this library."""
    random = np.random.default_rng(0)

    def markers(plan, shift, correlation=0.0):
        disease = np.arange(plan.n_cases + plan.n_controls) < plan.n_cases
        shared, own = random.normal(size=(2, studies, len(disease)))
        other = correlation * shared + np.sqrt(1 - correlation**2) * own
        return shared + shift[0] * disease, other + shift[-1] * disease, disease

    def show(name, plan, success):
        print(f"{name:16} {plan.n_cases} + {plan.n_controls}  power {np.mean(success):.3f}")

    plan = accuracy.plan_binary(0.9, 0.05, min_tpf=0.75, max_fpf=0.2, power=0.9)
    misses = random.binomial(plan.n_cases, 0.1, studies)
    alarms = random.binomial(plan.n_controls, 0.05, studies)
    p = stats.binom.cdf([misses, alarms], [[plan.n_cases], [plan.n_controls]], [[0.25], [0.2]])
    show("binary", plan, p.max(axis=0) < 1 - np.sqrt(0.95))

    for tpf, least in ((0.8, 0.6), (0.95, 0.75)):
        plan = accuracy.plan_roc_point(tpf, 0.1, min_tpf=least, power=0.9)
        x, _, disease = markers(plan, [ndtri(tpf) - ndtri(0.1)])
        found = accuracy.roc(x, disease).bootstrap("tpf_at", 0.1, confidence=0.9, n_resamples=500)
        show(f"ROC(0.1) = {tpf}", plan, found.low > least)

    for auc in (0.65, 0.8):
        plan = accuracy.plan_auc(auc, power=0.9)
        x, _, disease = markers(plan, [np.sqrt(2) * ndtri(auc)])
        show(f"AUC {auc}", plan, accuracy.roc(x, disease).p_value < 0.05)

    for variance in ("same", "first"):
        plan = accuracy.plan_paired_auc(
            0.86, 0.71, correlation=0.3, power=0.9, null_variance=variance
        )
        a, b, disease = markers(plan, np.sqrt(2) * ndtri([0.86, 0.71]), 0.3)
        found = [accuracy.compare_roc(*pair, disease).p_value for pair in zip(a, b, strict=True)]
        show(f"paired, {variance}", plan, np.less(found, 0.05))


if __name__ == "__main__":
    wanted = sys.argv[1:]
    methods = (adjusted, regression, cumulative, incident, begg_greenes, weighted, imputed)
    for method in (*methods, known_reference, latent):
        if method.__name__ in wanted or not wanted:
            recover(method)
    if "power" in wanted or not wanted:
        power()
