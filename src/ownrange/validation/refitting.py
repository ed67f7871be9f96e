"""Fit a prior as `fit_prior` does, without its report, to the subjects that a fold leaves in."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ownrange.cohort.layout import Readings
from ownrange.fitting import estimation, training
from ownrange.fitting.fit import selection_for
from ownrange.fitting.likelihood import Likelihood
from ownrange.fitting.selection import Form
from ownrange.fitting.structure import Structure
from ownrange.kernels.population import Population
from ownrange.priors.prior import Prior
from ownrange.screening import two_stage
from ownrange.workers import starmap

T = TypeVar("T")


class Recipe(NamedTuple):
    """The arguments of `fit_prior` that define a model."""

    estimator: str
    family: str
    components: int | None
    drift: bool | None
    outliers: bool | None
    seed: int

    @property
    def chooses(self) -> bool:
        """Whether any part of the model's form is left to the data."""
        terms = () if self.family == "normal-cv" else (self.drift, self.outliers)
        return self.family == "auto" or None in (self.components, *terms)


class Fold(NamedTuple):
    """Subjects, and the prior that judges them by the named methods.

    With `theta`, each subject has their own row of parameters, and `prior` is the fit to all.
    """

    subjects: np.ndarray  # sorted
    methods: tuple[str, ...]
    prior: Prior
    structure: Structure | None = None
    theta: np.ndarray | None = None

    def prior_for(self, subject: int) -> Prior:
        if self.structure is None or self.theta is None:
            return self.prior
        return self.structure.prior(self.theta[np.searchsorted(self.subjects, subject)])

    def by_subject(self) -> Population | None:
        """Indexed by position in `subjects`."""
        if self.structure is None or self.theta is None:
            return None
        return self.structure.for_new_people(self.theta)

    def take(self, index: Any) -> "Fold":
        theta = None if self.theta is None else self.theta[index]
        return self._replace(subjects=self.subjects[index], theta=theta)


class Runner(NamedTuple):
    """Does tasks here, or on a cluster's workers, and says how far it has come."""

    client: Any
    say: Callable[[str], None]

    def map(self, stage: str, work: Callable[..., T], tasks: Sequence[Any]) -> Iterator[T]:
        """`work(*task)` for each task, in order."""
        results = starmap(self.client, work, tasks)
        for i in range(len(tasks)):
            self.say(f"{stage} ({i + 1} of {len(tasks)})" if len(tasks) > 1 else stage)
            yield next(results)


def choose_form(readings: Readings, recipe: Recipe) -> Form:
    _, family, components, drift, outliers, seed = recipe
    if not recipe.chooses:
        return Form(family, components or 1, bool(drift), bool(outliers))
    return selection_for(
        readings, family, components, drift, outliers, seed, lambda _: None
    ).choose()


def forms_by_method(form: Form, methods: Sequence[str]) -> dict[Form, tuple[str, ...]]:
    """The comparators get a fit without drift or outliers, whose σ holds all of the variation.

    They cannot use those terms, and the σ that is left beside them would be unfairly small.
    """
    steady = form._replace(drift=False, outliers=False)
    needed = {method: form if method == "bayes" else steady for method in methods}
    return {f: tuple(m for m in methods if needed[m] == f) for f in needed.values()}


def fit_form(
    readings: Readings,
    form: Form,
    start: np.ndarray | None = None,
    curvature: np.ndarray | None = None,
) -> Prior:
    used = training.training_set(readings, form.family)
    structure = estimation.structure_for(used, *form)
    if start is None:
        found = estimation.estimate(structure, used)
    else:
        likelihood = Likelihood(structure, used)
        found = estimation.maximise(likelihood, start, curvature=curvature)
    return structure.prior(found.theta)


def refit(
    readings: Readings, held_out: Sequence[np.ndarray], recipe: Recipe, methods: tuple[str, ...]
) -> list[Fold]:
    """For each group of subjects, choose and fit a model that has seen none of their readings."""
    folds = []
    for subjects in held_out:
        others = readings.take(~np.isin(readings.subject, subjects))
        if recipe.estimator == "likelihood":
            forms = forms_by_method(choose_form(others, recipe), methods)
            folds += [Fold(subjects, its, fit_form(others, form)) for form, its in forms.items()]
        else:
            _, mean, cv = two_stage.subject_pairs(training.training_set(others, "normal-cv"))
            prior = two_stage.prior_from_pairs(np.c_[mean, cv], recipe.estimator, recipe.components)
            folds.append(Fold(subjects, methods, prior))
    return folds
