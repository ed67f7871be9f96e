"""Every method on every data set that suits it: python benchmarks/validation_methods.py [NAME...]

Prints the table of docs/performance.md, and where a rival beats `overall`, which ranks the
worklist. The real data are read from ../shared/data. Every prior is fitted with the default
options, and judges only subjects who were held out of it.
"""

import sys
from pathlib import Path

import numpy as np

import ownrange as own
from ownrange import tables
from ownrange.cohort import segments
from ownrange.validation.methods import METHODS
from ownrange.validation.presentation import Section

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
ALPHA = 0.01
# Small cohorts are matched at 5%, since 1% of them is a subject or two.
ALPHAS = (ALPHA, 0.05)
RISES = [("spike", 2), ("step", 1.5), ("ramp", 2)]
BLOOD = [
    "HGB",
    "HCT",
    "RBC",
    "MCV",
    "PLT",
    "NEUTAB",
    "LYMAB",
    "MONOAB",
    "HSCRP",
    "ALB",
    "CHOL",
    "HDL",
]


def by_method(result, name, alpha):
    """A column's estimate and bounds for each method."""
    table = result.to_dict()
    rows = table["alpha"] == alpha
    bounded = np.transpose([table[name + end][rows] for end in ("", "_low", "_high")])
    return dict(zip(table["method"][rows], bounded, strict=True))


def rate(name, sweep):
    found = by_method(sweep, "rate", ALPHA)
    return f"{name}: rate/α", {method: f"{x[0] / ALPHA:.1f}" for method, x in found.items()}


def sensitivity(label, found):
    """Also prints any loss, with both intervals."""
    best = max(found, key=lambda method: found[method][0])
    if found[best][0] > found["overall"][0]:
        ours, theirs = ("{:.0%} ({:.0%} to {:.0%})".format(*found[m]) for m in ("overall", best))
        print(f"{label}: {best} finds {theirs}, overall {ours}", flush=True)
    return label, {method: f"{100 * x[0]:.0f}" for method, x in found.items()}


def planted(name, sweep, changes, alpha):
    yield rate(name, sweep)
    for kind, size in changes:
        found = by_method(sweep.power_curves(kind, size), "matched_subject_sensitivity", alpha)
        yield sensitivity(f"{name}: {kind} × {size:g}, at {alpha:.0%} of subjects", found)


def labelled(name, what, sweep):
    yield rate(name, sweep)
    for measure, unit in (("screen", "samples"), ("subject", "subjects")):
        found = by_method(sweep, f"matched_{measure}_sensitivity", 0.05)
        yield sensitivity(f"{name}: {what}, at 5% of {unit}", found)


def simulated():
    """6,000 T/E series of ten readings from the paper's prior, upper side."""
    values = own.simulate("te-male", 6000, 10)
    sweep = own.cross_validate(values, alphas=ALPHAS, side="upper", folds=2)
    return planted("Simulated T/E", sweep, RISES, ALPHA)


def hdl():
    """As `ownrange validate` does by default: one prior, both sides, leave-one-out."""
    columns = tables.Columns("subject", "day", ["hdl"])
    (rows,), _ = tables.load_readings(DATA / "hdl.csv", columns)
    readings = rows.values, rows.subjects, rows.times
    sweep = own.cross_validate(*readings, alphas=ALPHAS)
    return planted("HDL", sweep, RISES, ALPHA)


def renal():
    """Haematocrit: the first twelve readings after six months, where the graft held. Both sides."""
    with tables.open_table(DATA / "renal.csv") as table:
        subject, day, value, failed = table.matrix(["subject", "day", "haematocrit", "failure"])
    kept = (failed == 0) & (day > 182) & ~np.isnan(value)
    kept &= segments.count_before(kept, subject) < 12
    sweep = own.cross_validate(value[kept], subject[kept], day[kept], alphas=ALPHAS, folds=2)
    return planted("Haematocrit", sweep, [(kind, 1.3) for kind, _ in RISES], 0.05)


def psa():
    """A case's samples from the four years before diagnosis count as exposed. Upper side."""
    with tables.open_table(DATA / "psa.csv") as table:
        subject, value, case, years, age = table.matrix(["id", "marker1", "status", "t", "age"])
    exposed = (case == 1) & (years >= -4)
    kept = (case == 0) | np.isin(subject, subject[exposed])  # other cases are no controls either
    options = {"time_unit": "years", "side": "upper", "alphas": ALPHAS, "exposed": exposed[kept]}
    sweep = own.cross_validate(
        value[kept], subject[kept], years[kept], covariates={"age": age[kept]}, **options
    )
    return labelled("PSA", "cancer", sweep)


def infections(markers):
    """The visits that the study labels healthy or infected, with the others left out."""
    columns = tables.Columns("subject", "day", markers, shown=["state"])
    found, _ = tables.load_readings(DATA / "ipop.csv", columns)
    state = found[0].shown["state"]
    kept = np.isin(state, ["Healthy", "Infection"])
    options = {"subjects": found[0].subjects, "times": found[0].times, "alphas": ALPHAS}
    options |= {"exposed": state == "Infection", "controls": "readings", "folds": 2}
    values = {rows.marker: np.where(kept, rows.values, np.nan) for rows in found}
    censored = {rows.marker: rows.censored for rows in found if rows.censored is not None}
    return values, censored, options


def crp():
    """C-reactive protein alone, upper side."""
    values, censored, options = infections(["HSCRP"])
    sweep = own.cross_validate(values["HSCRP"], censored=censored["HSCRP"], side="upper", **options)
    return labelled("CRP", "infection", sweep)


def panel():
    """Twelve blood markers of the same visits. A panel's methods get their own table."""
    values, censored, options = infections(BLOOD)
    print(own.cross_validate(values, censored=censored, **options).to_markdown())
    return ()


if __name__ == "__main__":
    studies = {f.__name__: f for f in (simulated, hdl, renal, psa, crp, panel)}
    rows = dict(row for name in sys.argv[1:] or studies for row in studies[name]())
    cells = {"study": list(rows)} | {m: [row[m] for row in rows.values()] for m in METHODS}
    title = f"False-positive rate at α = {ALPHA}, and sensitivity in % at matched specificity"
    print("", Section(title, cells).markdown(), sep="\n")
