"""Fit a prior to a cohort's own readings."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ownrange import __version__, arguments
from ownrange.cohort.layout import Readings, lay_out
from ownrange.fitting import estimation, training
from ownrange.fitting.calibration import Calibration, calibrate
from ownrange.fitting.fit_report import FitReport, parameter_table
from ownrange.fitting.likelihood import Likelihood
from ownrange.fitting.selection import Selection, Trial
from ownrange.models.bayes import Bayes
from ownrange.priors.prior import FAMILIES, SIDES, Prior, StratifiedPrior, stratum_name
from ownrange.screening import two_stage, verdicts
from ownrange.screening.assumptions import check_readings
from ownrange.screening.prior_files import AnyPrior
from ownrange.screening.screen import TABLES_FROM

METHODS = ("likelihood", "two-stage", "pairs")
MOST_CALIBRATED = 250_000  # readings in the calibration table


def fit_prior(
    values: Any,
    subjects: Any = None,
    times: Any = None,
    *,
    family: str = "auto",
    components: int | None = None,
    drift: bool | None = None,
    outliers: bool | None = None,
    method: str = "likelihood",
    strata: Any = None,
    by: str = "",
    exclude: Any = None,
    censored: Any = None,
    resolution: Any = None,
    time_unit: str = "days",
    side: str = "both",
    name: str = "",
    marker: str = "",
    unit: str = "",
    seed: int = 0,
    progress: Callable[[str], None] | None = None,
) -> AnyPrior:
    """Fit a prior to clean subjects' readings, given as for `screen`. Print it to see the report.

    Args:
        family: "normal-cv", "normal", "lognormal", or "auto" to pick by held-out density.
        components: The number of groups of set points; by default picked likewise.
        drift: Whether the set point drifts, which needs times; by default picked likewise.
        outliers: Whether there are rare outlying readings; by default picked likewise.
        method: "likelihood" (maximum marginal likelihood), the paper's "two-stage", or "pairs",
            which does not hold α for new people and is there to be studied.
        strata: A label for each row. Each stratum gets its own prior.
        by: The name of the column that holds the strata, for `ownrange screen` to find.
        seed: Assigns subjects to the folds that are held out.
        progress: Called with a few words on each stage.
    """
    check_model(family, components, drift, outliers, method)
    arguments.choice(side, "side", SIDES)
    arguments.count(seed, "seed", 0)
    cohort = lay_out(
        values,
        subjects,
        times,
        exclude=exclude,
        censored=censored,
        resolution=resolution,
        strata=strata,
        time_unit=time_unit,
    )
    if not cohort.timed:
        if drift:
            raise ValueError("drift needs the readings' times")
        drift = False
    labels: dict[str, Any] = {"side": side, "name": name, "marker": marker, "unit": unit}

    def fit(readings: Readings) -> Prior:
        if method != "likelihood":
            _, mean, cv = two_stage.subject_pairs(training.training_set(readings, "normal-cv"))
            return two_stage.prior_from_pairs(np.c_[mean, cv], method, components, **labels)
        say = progress or (lambda _: None)
        selection = selection_for(readings, family, components, drift, outliers, seed, say)
        return replace(_by_likelihood(readings, selection), **labels)

    if cohort.strata is None or cohort.stratum is None:
        return fit(cohort.readings)
    priors, stratum = {}, cohort.stratum[cohort.readings.subject]
    for i, label in enumerate(map(stratum_name, cohort.strata)):
        try:
            priors[label] = fit(cohort.readings.take(stratum == i))
        except ValueError as error:
            raise ValueError(f"{by or 'stratum'} {label}: {error}") from None
    return StratifiedPrior(priors, by, name)


def check_model(family: Any, components: Any, drift: Any, outliers: Any, method: Any) -> None:
    arguments.choice(family, "family", ("auto", *FAMILIES))
    arguments.choice(method, "method", METHODS)
    if components is not None:
        arguments.count(components, "components", most=6)
    if drift not in (None, True, False) or outliers not in (None, True, False):
        raise ValueError("drift and outliers must each be True, False or None")
    if (drift or outliers) and (family == "normal-cv" or method != "likelihood"):
        raise ValueError("drift and outliers need the family normal or lognormal, by likelihood")
    if method != "likelihood" and family not in ("auto", "normal-cv"):
        raise ValueError(f"the {method} method fits only the family normal-cv")


def selection_for(
    readings: Readings,
    family: str,
    components: int | None,
    drift: bool | None,
    outliers: bool | None,
    seed: int,
    say: Callable[[str], None],
) -> Selection:
    """Families are compared on the readings that all of them allow."""
    families = training.eligible_families(readings) if family == "auto" else (family,)
    strictest = max(families, key=("normal", "normal-cv", "lognormal").index)
    common = training.training_set(readings, strictest)
    return Selection(common, families, components, drift, outliers, seed, say)


def _by_likelihood(everything: Readings, selection: Selection) -> Prior:
    form = selection.choose()
    trial = selection.trial(form)
    if trial is None:
        raise ValueError(
            "no model converged: the readings may mix units or markers, or be too few to fit"
        )
    readings = training.training_set(everything, form.family)
    structure = estimation.structure_for(readings, *form)
    selection.say(f"Fitting {structure.describe()}")
    likelihood = Likelihood(structure, readings)
    found = estimation.maximise(likelihood, estimation.first_guess(structure, readings))
    if (structure.ordered(found.theta) != found.theta).any():
        likelihood = Likelihood(structure, readings)
        found = estimation.maximise(likelihood, structure.ordered(found.theta))
    information = estimation.information(likelihood, found)

    selection.say("Checking on held-out subjects")
    given = everything.take(~np.isnan(everything.value))
    possible = given.take(given.possible(form.family))
    daily = training.candidates(everything, form.family)
    slips = np.setdiff1d(daily.row, readings.row)
    report = FitReport(
        structure.describe(),
        len(likelihood.subjects),
        len(readings.value),
        {
            "impossible or without a time": len(given.row) - len(possible.row),
            "excluded or not the day's first": len(possible.row) - len(daily.row),
            "taken for typing slips": len(slips),
        },
        dict(Counter(readings.step.tolist()).most_common()),
        float(found.log_likelihood.sum()),
        *parameter_table(structure, found.theta, information),
        tuple(selection.reasons),
        _held_out_calibration(selection, trial),
        check_readings(possible.take(~np.isin(possible.row, slips)), form.family),
    )
    source = (
        f"Fitted by ownrange {__version__} to {report.readings:,} readings of "
        f"{report.subjects:,} subjects, by maximum marginal likelihood: {report.model}"
    )
    return structure.prior(found.theta, source=source, fit=report)


def _held_out_calibration(selection: Selection, trial: Trial) -> Calibration:
    """Screen each fold under the prior that was fitted without it."""
    parts = []
    for k, found in enumerate(trial.fits):
        readings = selection.readings.take(selection.fold[selection.readings.subject] == k)
        readings = readings.take(slice(MOST_CALIBRATED // selection.folds))
        n = readings.previous(np.ones(len(readings.row), bool))
        judge = Bayes(found.structure.prior(found.theta), tabulate=len(n) >= TABLES_FROM)
        answer = judge(readings, verdicts.questions_for(readings, n), 0.001, None)
        parts.append((readings.subject, n, answer.tails))
    return calibrate(*map(np.concatenate, zip(*parts, strict=True)))
