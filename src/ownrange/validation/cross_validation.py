"""Cross-validate the screening methods on a cohort, as in section 4.3 of Sottas et al."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ownrange import arguments
from ownrange.cohort import segments
from ownrange.cohort.covariates import label_text
from ownrange.cohort.layout import Cohort, Readings, lay_out
from ownrange.errors import located
from ownrange.models.methods import METHODS
from ownrange.priors.prior import SIDES, AnyPrior, Prior
from ownrange.screening import scale
from ownrange.screening.rates import MOST_RESAMPLES
from ownrange.screening.screen import CLUSTER_PART, TABLES_FROM, by_prior, checked_alpha
from ownrange.validation import candidates, evidence
from ownrange.validation.candidates import Scheme, several
from ownrange.validation.evidence import Plan
from ownrange.validation.refitting import Fold, Recipe, Runner
from ownrange.validation.sweep import Outcome, Study, Sweep

ALPHAS = (0.01, 0.001)
MOST_ALPHAS = 100
_FOLD_WITH_TABLES = 4000  # readings; a smaller fold does not repay building them


def cross_validate(
    values: Any,
    subjects: Any = None,
    times: Any = None,
    *,
    alphas: Any = ALPHAS,
    methods: Any = METHODS,
    family: Any = None,
    estimator: Any = None,
    components: int | None = None,
    drift: bool | None = None,
    outliers: bool | None = None,
    prior: Any = None,
    folds: int | None = None,
    side: str | None = None,
    exposed: Any = None,
    controls: str = "subjects",
    basal: str = "all",
    exclude: Any = None,
    censored: Any = None,
    resolution: Any = None,
    strata: Any = None,
    time_unit: str = "days",
    check_scale: bool = True,
    n_resamples: int = 2000,
    confidence: float = 0.95,
    seed: int = 0,
    client: Any = None,
    progress: Callable[[str], None] | None = None,
) -> Sweep:
    """Count each method's false positives, with every subject judged by a prior fitted to others.

    The readings, and `exclude` to `check_scale`, are as for `screen`. `alphas`, `methods`,
    `family`, `estimator` and `prior` each take one setting or several.

    Args:
        family: The family to fit, as for `fit_prior`; "auto" unless only `prior` is given.
        estimator: "likelihood" (the default), "two-stage" or "pairs".
        components: With `drift` and `outliers`, fixes the model's form as for `fit_prior`.
        prior: Priors to judge with as they are, without fitting. A dict gives them labels.
        folds: The number of folds of subjects. By default each subject is left out in turn.
        side: By default that of the given priors, or "both".
        exposed: True for readings that should be flagged. They give the sensitivity.
        controls: Which readings are fitted and counted for false positives: those of "subjects"
            never exposed, as in the paper, or all unexposed "readings".
        basal: Whether an exposed reading is judged on "all" of that subject's unexposed readings,
            as in the paper, or on the "earlier" ones. A prior with drift takes the earlier ones.
        n_resamples: Of the subjects, for the intervals.
        client: A `distributed.Client`, to share the fits and the subjects among its workers.
        progress: Called with a few words on each stage.
    """
    levels = tuple(checked_alpha(alpha) for alpha in several(alphas, "alphas"))
    arguments.count(len(levels), "the number of alphas", most=MOST_ALPHAS)
    names = tuple(arguments.choice(m, "method", METHODS) for m in several(methods, "methods"))
    arguments.choice(basal, "basal", ("all", "earlier"))
    resampling = (
        arguments.count(n_resamples, "n_resamples", least=2, most=MOST_RESAMPLES),
        arguments.probability(confidence, "confidence"),
        arguments.count(seed, "seed", 0),
    )
    runner = Runner(client, progress or (lambda _: None))
    scheme = Scheme(None if folds is None else arguments.count(folds, "folds", 2), names, runner)
    options = {"censored": censored, "resolution": resolution, "strata": strata}
    cohort = lay_out(values, subjects, times, exclude=exclude, time_unit=time_unit, **options)
    clean, marked = _roles(cohort, exposed, controls)
    study = Study(levels, cohort.readings.subject, clean, marked, *resampling)
    # From here on a reading's row is its place in the sorted cohort.
    cohort = replace(cohort, readings=cohort.readings._replace(row=np.arange(len(study.subject))))

    given, recipes = candidates.given_priors(prior), {}
    if drift and not cohort.timed:
        raise ValueError("drift needs the readings' times")
    if not given or any(x is not None for x in (family, estimator, components, drift, outliers)):
        shape = Recipe("", "", components, drift if cohort.timed else False, outliers, seed)
        recipes = candidates.recipes(
            "auto" if family is None else family,
            "likelihood" if estimator is None else estimator,
            shape,
        )
    if clash := given.keys() & recipes.keys():
        raise ValueError(f"two candidates are called {min(clash)}: give the prior another label")
    sides = {one.side for one in given.values()}
    if side is None:
        side = sides.pop() if len(sides) == 1 else "both"
    plan = Plan(levels, arguments.choice(side, "side", SIDES), basal == "all")

    if strata is not None and not recipes and all(isinstance(p, Prior) for p in given.values()):
        raise ValueError("strata were given, but no prior has any")
    judges = {label: _as_given(cohort, one, names, check_scale) for label, one in given.items()}
    notes = [f"{label}: used as given, with no refitting." for label in given]
    for label, recipe in recipes.items():
        judges[label], its_notes = _fitted(cohort, study.clean, label, recipe, scheme)
        notes += its_notes
    outcomes = []
    for label, its_folds in judges.items():
        drifts = any(fold.prior.drift for fold in its_folds)
        its_plan = plan._replace(whole_basal=plan.whole_basal and not drifts)
        found = _judge(cohort.readings, study, label, its_folds, its_plan, scheme)
        outcomes += found
        notes += _remarks(cohort.readings, study, found, its_plan)
    return Sweep(side, tuple(dict.fromkeys(notes)), study, tuple(outcomes), cohort.labels, judges)


def _roles(cohort: Cohort, exposed: Any, controls: str) -> tuple[np.ndarray, np.ndarray]:
    """Which of the sorted readings are clean, and which are exposed."""
    arguments.choice(controls, "controls", ("subjects", "readings"))
    readings = cohort.readings
    if exposed is None:
        return np.ones(len(readings.row), bool), np.zeros(len(readings.row), bool)
    marks = np.nan_to_num(arguments.numbers(exposed, "exposed"))
    if marks.shape != cohort.shape or not np.isin(marks, (0, 1)).all():
        raise ValueError(f"exposed must be true or false for each value, in shape {cohort.shape}")
    marked = marks.ravel()[readings.row] == 1
    if not marked.any():
        raise ValueError("no reading is marked as exposed: mark some, or leave that option out")
    clean = ~np.isin(readings.subject, readings.subject[marked])
    if controls == "readings":
        clean = ~marked
    if not clean.any():
        raise ValueError(
            "every subject has an exposed reading, so there are no controls: to count their "
            'unexposed readings as clean, give controls="readings" (--controls readings)'
        )
    return clean, marked


def _as_given(
    cohort: Cohort, prior: AnyPrior, methods: tuple[str, ...], check_scale: bool
) -> list[Fold]:
    # The strata may be there for another candidate's sake.
    tasks = by_prior(replace(cohort, strata=None) if isinstance(prior, Prior) else cohort, prior)
    for readings, its_prior in tasks if check_scale else ():
        scale.check_scale(scale.first_readings(readings), its_prior)
    return [Fold(np.unique(readings.subject), methods, its_prior) for readings, its_prior in tasks]


def _fitted(
    cohort: Cohort, clean: np.ndarray, label: str, recipe: Recipe, scheme: Scheme
) -> tuple[list[Fold], list[str]]:
    """Each stratum is a study of its own."""
    readings, folds, notes = cohort.readings, [], []
    names = [label]
    if cohort.strata is not None:
        names = [f"{label}, stratum {label_text(name)}" for name in cohort.strata]
    stratum = np.zeros(len(cohort.labels), int) if cohort.stratum is None else cohort.stratum
    for i, name in enumerate(names):
        training = readings.take(clean & (stratum[readings.subject] == i))
        with located(f"fitting {name} with subjects held out"):
            its_folds, note = scheme.fit(training, np.flatnonzero(stratum == i), recipe)
        folds += its_folds
        notes.append(f"{name}: {note}")
    return folds, notes


def _judge(
    readings: Readings, study: Study, label: str, folds: Sequence[Fold], plan: Plan, scheme: Scheme
) -> list[Outcome]:
    size = len(readings.row)
    n = np.full(size, -1, np.int32)
    scores = {
        method: np.full((len(plan.alphas) if method in evidence.USE_ALPHA else 1, size), np.nan)
        for method in scheme.methods
    }
    tasks = list(_tasks(readings, study, folds, plan))
    for found in scheme.runner.map("Screening", evidence.gather, tasks):
        n[found.row] = found.n
        for method, score in found.scores.items():
            scores[method][:, found.row] = score
    if not (n[study.clean] >= 0).any():
        raise ValueError(f"no clean reading can be tested under {label}: check the values")
    return [study.outcome(label, m, n, scores[m], plan.cutoffs()) for m in scheme.methods]


def _tasks(readings: Readings, study: Study, folds: Sequence[Fold], plan: Plan) -> Iterator[Any]:
    """The same parts with or without a cluster, so that the results are the same too."""
    begin = np.append(np.flatnonzero(segments.starts(readings.subject)), len(readings.row))
    for fold in folds:
        length = np.diff(begin)[fold.subjects]
        member = np.repeat(np.arange(len(length)), length)
        rows = begin[fold.subjects][member] + segments.positions(member)
        large = len(readings.row) >= TABLES_FROM and len(rows) >= _FOLD_WITH_TABLES
        for part in segments.chunks(member, CLUSTER_PART):
            its_fold = fold.take(slice(member[part.start], member[part.stop - 1] + 1))
            these = rows[part]
            yield (
                readings.take(these),
                study.exposed[these],
                its_fold,
                plan._replace(tabulate=large),
            )


def _remarks(
    readings: Readings, study: Study, outcomes: Sequence[Outcome], plan: Plan
) -> Iterator[str]:
    label, n = outcomes[0].prior, outcomes[0].n
    if untested := int(((n < 0) & ~np.isnan(readings.value)).sum()):
        yield f"{label}: not tested, being impossible or without a time: {untested:,} readings."
    for outcome in outcomes:
        if outcome.method == "bayes" and (failed := int(((n >= 0) & ~outcome.tested).sum())):
            yield f"{label}: not tested, as the model did not converge: {failed:,} readings."
        if outcome.method == "wada-2004":
            yield "wada-2004 has no α, and its limit of 4 is meant for T/E."
    if study.exposed.any():
        which = "all of that subject's" if plan.whole_basal else "that subject's earlier"
        yield f"{label}: each exposed reading is judged on {which} unexposed readings."
