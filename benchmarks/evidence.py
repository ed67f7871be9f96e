"""What trends and panels find, and how often they are wrong.

python benchmarks/evidence.py level     trend_p and overall_p on subjects drawn from the prior
python benchmarks/evidence.py changes   changes to real HDL series, after clean and doped fits
python benchmarks/evidence.py hdl       the level on held-out people of hdl.csv
python benchmarks/evidence.py renal     the same on renal.csv
python benchmarks/evidence.py psa       trends before a diagnosis of prostate cancer
python benchmarks/evidence.py panels    the level on simulated panels of 2 to 30 markers
python benchmarks/evidence.py steroids  micro-dosing in simulated steroid profiles
python benchmarks/evidence.py ipop      infections and swapped visits in real blood panels

The real data are read from ../shared/data.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import ownrange as own

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
CHANGES = {
    "last reading × 2": [1, 1, 1, 2],
    "step × 1.5": [1.5] * 4,
    "ramp to × 2": 2 ** (np.arange(1, 5) / 4),
}
STEROIDS = {"T": 1.35, "E": 0.8, "A": 1.15, "Etio": 1.05, "5a": 1.6, "5b": 1.25}
RATIOS = ("T/E", "A/T", "A/Etio", "5a/5b", "5a/E")
TESTOSTERONE = {"T/E": 1, "A/T": -0.5, "A/Etio": 0.25, "5a/5b": 0.5, "5a/E": 1}
BLOOD = "HGB HCT RBC MCV PLT NEUTAB LYMAB MONOAB HSCRP ALB CHOL HDL".split()  # noqa: SIM905


def rates(p, alphas=(0.01, 0.001)):
    p = np.ravel(p)[~np.isnan(np.ravel(p))]
    return " ".join(f"{np.mean(p < alpha) / alpha:5.2f}" for alpha in alphas)


def found(changed, unchanged, share):
    return f"{np.mean(changed < np.quantile(unchanged, share)):.0%}"


def auc(changed, unchanged):
    return own.roc(
        -np.r_[changed, unchanged], np.arange(len(changed) + len(unchanged)) < len(changed)
    ).auc


def overall_p(result):
    return result.by_subject(next_limits=False).overall_p


def level():
    print("multiples of α = 0.01 and 0.001")
    priors = {"te-male, upper": "te-male", "normal, both": own.Prior("normal", [(1, 100, 10)], 4)}
    for readings, subjects in ((2, 200_000), (5, 200_000), (20, 100_000), (100, 50_000)):
        for name, prior in priors.items():
            result = own.screen(own.simulate(prior, subjects, readings, readings), prior=prior)
            trend, overall = rates(result.trend_p[:, 1:]), rates(overall_p(result))
            print(f"{readings:3} readings, {name:14}: trend_p {trend}, overall_p {overall}")


def changes():
    first = pd.read_csv(DATA / "hdl.csv").sort_values(["subject", "day"], kind="stable")
    first = first.drop_duplicates(["subject", "day"]).groupby("subject").head(10)
    first = first[first.groupby("subject").hdl.transform("size") == 10]
    for sex, rows in first.groupby("sex"):
        values, times = (rows[name].to_numpy(float).reshape(-1, 10) for name in ("hdl", "day"))
        changed = {name: np.round(values * np.r_[[1] * 6, by]) for name, by in CHANGES.items()}
        doped = (np.arange(len(values)) % 20 == 0)[:, None]
        cohorts = {"clean": values, "5% ramps": np.where(doped, changed["ramp to × 2"], values)}
        for fitted_to, cohort in cohorts.items():
            options = {"times": times, "prior": own.fit_prior(cohort, times=times), "side": "upper"}
            clean = own.screen(values, **options).by_subject(next_limits=False)
            print(
                f"{sex}, {len(values)} people, {fitted_to} fit: overall_p", rates(clean.overall_p)
            )
            for name, its_values in changed.items():
                table = own.screen(its_values, **options).by_subject(next_limits=False)
                print(
                    f"  {name:17} at 1% unchanged: {found(table.overall_p, clean.overall_p, 0.01)}"
                    f" (singly {found(table.min_p, clean.min_p, 0.01)});"
                    f" overall_p < 0.01: {np.mean(table.overall_p < 0.01):.0%};"
                    f" a trend at α = 0.001: {np.mean(table.trends > 0):.0%}"
                )


def held_out(table, marker, fitted_on):
    """Each reading's p-values under a fit to the other half of the `fitted_on` subjects."""
    half = table.groupby("subject").ngroup() % 2
    p = pd.DataFrame(index=table.index, dtype=float)
    for k in (0, 1):
        fit, rows = table[(half != k) & fitted_on], table[half == k]
        prior = own.fit_prior(fit[marker], fit.subject, fit.day)
        for suffix, used in (("", prior), (" uncorrected", replace(prior, persistence=None))):
            result = own.screen(rows[marker], rows.subject, rows.day, prior=used)
            for name in ("p_value", "trend_p", "sequence_p")[bool(suffix) :]:
                p.loc[rows.index, name + suffix] = getattr(result, name)
    return p


def show_levels(title, p):
    print(f"{title}: two-sided, as multiples of α = 0.01 and 0.001")
    for name in p:
        print(f"  {name:23}{rates(p[name].to_numpy())}")


def hdl():
    for sex, rows in pd.read_csv(DATA / "hdl.csv").groupby("sex"):
        show_levels(f"HDL, {sex}", held_out(rows, "hdl", True))


def renal():
    table = pd.read_csv(DATA / "renal.csv")
    p = held_out(table, "haematocrit", table.failure == 0)
    show_levels("Haematocrit, working grafts", p[table.failure == 0])
    show_levels("Haematocrit, failed grafts", p[table.failure == 1])


def psa():
    table = pd.read_csv(DATA / "psa.csv")
    case, control = (table.status == 1) & (table.t >= -4), table.status == 0

    def given(rows):
        columns = {"values": rows.marker1, "subjects": rows.id, "times": rows.age}
        return columns | {"time_unit": "years", "covariates": {"age": rows.age}, "side": "upper"}

    prior = own.fit_prior(**given(table[control]))
    result = own.screen(**given(table), prior=prior)
    scores = {"trend_p": result.trend_p, "p_value": result.p_value}
    for method in ("population", "peb"):
        scores[method] = own.screen(**given(table), prior=prior, method=method).p_value
    print(f"{case.sum()} samples within four years of diagnosis, {control.sum()} of controls")
    for name, p in scores.items():
        p = np.nan_to_num(p, nan=1)
        print(
            f"  {name:11} AUC {auc(p[case], p[control]):.3f}, {found(p[case], p[control], 0.05)} "
            f"found at 5% of controls; controls at α = 0.05: {rates(p[control], [0.05])} α"
        )


def random_correlation(rng, markers, factors, shared):
    loadings = rng.standard_normal((markers, factors))
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
    return shared * loadings @ loadings.T + (1 - shared) * np.eye(markers)


def panels():
    """Set points and noise correlate differently, and spreads differ by person and marker."""
    print("multiples of α = 0.01 and 0.001, on new subjects, with a fifth of the values missing")
    rng = np.random.default_rng(0)
    for size in (2, 5, 12, 30):
        within, between = (random_correlation(rng, size, *form) for form in ((2, 0.8), (3, 0.7)))

        def draw(subjects, size=size, within=within, between=between):
            noise = rng.multivariate_normal(np.zeros(size), within, (subjects, 8))
            noise *= 0.1 * 1.25 ** rng.standard_normal((subjects, 1, size))
            values = 0.25 * rng.multivariate_normal(np.zeros(size), between, (subjects, 1)) + noise
            values[rng.random(values.shape) < 0.2] = np.nan
            return {f"m{i}": np.exp(values[..., i]) for i in range(size)}

        panel = own.fit_prior(
            draw(1500), family="lognormal", components=1, outliers=False, abnormal=False
        )
        panel = panel.with_pattern("any", {m: rng.standard_normal() for m in panel.markers})
        result = own.screen(draw(10_000), prior=panel)
        print(
            f"{size:2} markers: joint_p {rates(result.joint_p)}, pattern_p "
            f"{rates(result.pattern_p['any'])}, its trend {rates(result.pattern_trend_p['any'])}, "
            f"overall_p {rates(result.by_subject().overall_p)}"
        )


def steroids():
    rng, shape = np.random.default_rng(0), (2000, 12)
    doped = np.arange(shape[0]) % 20 == 0
    dosed = doped[:, None] & (np.arange(shape[1]) >= 7)
    values = {}
    for name, factor in STEROIDS.items():
        noise = 0.14 * rng.standard_t(5, shape) * np.sqrt(3 / 5)
        values[name] = np.exp(rng.normal(3, 0.45, (shape[0], 1)) + noise) * factor**dosed
    derived = {ratio: ratio.replace("/", " / ") for ratio in RATIOS}
    panel = own.fit_prior(values, derived=derived, markers=RATIOS)
    result = own.screen(values, prior=panel.with_pattern("testosterone", TESTOSTERONE))
    scores = {
        "the most extreme reading": result.by_subject().min_p,
        "overall_p without a pattern": own.screen(values, prior=panel).by_subject().overall_p,
        "overall_p": result.by_subject().overall_p,
    }
    for name, p in scores.items():
        print(f"{name:28} {found(p[doped], p[~doped], 0.01)} of dopers at 1% of clean athletes")
    p = scores["overall_p"]
    print(f"overall_p < 0.01: {np.mean(p[doped] < 0.01):.0%}, and {np.mean(p[~doped] < 0.01):.1%}")


def ipop():
    table = pd.read_csv(DATA / "ipop.csv", dtype={"HSCRP": str})
    table = table[table[BLOOD].notna().any(axis=1)].sort_values(["subject", "day"])
    table["below"] = -1 * table.HSCRP.str.startswith("<", na=False)
    table["HSCRP"] = table.HSCRP.str.lstrip("<").astype(float)
    half, rng = table.groupby("subject").ngroup() % 2, np.random.default_rng(0)

    def given(rows):
        return {
            "values": {marker: rows[marker] for marker in BLOOD},
            "subjects": rows.subject,
            "times": rows.day,
            "censored": {"HSCRP": rows.below},
            "exclude": rows.state != "Healthy",
        }

    swaps = []
    for k in (0, 1):
        fit, rows = table[half != k], table[half == k]
        panel = own.fit_prior(**given(fit), exposed=fit.state == "Infection")
        result = own.screen(**given(rows), prior=panel)
        table.loc[rows.index, "pattern"] = result.pattern_p["exposed"]
        table.loc[rows.index, "joint"] = result.joint_p
        table.loc[rows.index, "stranger"] = 1.0 * result.other_person
        table.loc[rows.index, "single"] = np.fmin.reduce([result[m].p_value for m in BLOOD])
        # The last healthy visit of everyone with three or more goes to another of them.
        healthy = rows[rows.state == "Healthy"].groupby("subject")
        last = healthy.tail(1).index[healthy.size() >= 3]
        swapped, order, moved = rows.copy(), rng.permutation(last), [*BLOOD, "below"]
        swapped.loc[order, moved] = rows.loc[np.roll(order, 1), moved].to_numpy()
        result, these = own.screen(**given(swapped), prior=panel), rows.index.isin(last)
        swaps.append(np.c_[result.joint_p[these], result.other_person[these]])
    healthy, ill = table[table.state == "Healthy"], table[table.state == "Infection"]
    for name in ("pattern", "joint", "single"):
        print(
            f"{name:8} {found(ill[name], healthy[name], 0.05)} of {len(ill)} infections at 5% "
            f"of {len(healthy)} healthy visits; those at α = 0.05 and 0.01: "
            f"{rates(healthy[name].to_numpy(), (0.05, 0.01))} α"
        )
    p, stranger = np.concatenate(swaps).T
    print(
        f"{len(p)} swapped visits: AUC {auc(p, healthy.joint):.3f}; like another person's: "
        f"{stranger.mean():.0%} of them, {healthy.stranger.mean():.1%} of healthy visits and "
        f"{ill.stranger.mean():.1%} of infections"
    )


if __name__ == "__main__":
    jobs = (level, changes, hdl, renal, psa, panels, steroids, ipop)
    for job in jobs:
        if job.__name__ in sys.argv[1:]:
            job()
    if not sys.argv[1:]:
        print(__doc__)
