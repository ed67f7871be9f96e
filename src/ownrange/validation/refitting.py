"""Fit a prior as `fit_prior` does, without its report, to the subjects that a fold leaves in."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ownrange.cohort.layout import Readings
from ownrange.fitting import estimation, training
from ownrange.fitting.fit import by_pairs
from ownrange.fitting.likelihood import TrainingData
from ownrange.fitting.selection import Selection, Wishes
from ownrange.fitting.structure import Form, Structure
from ownrange.kernels.parameters import Parameters
from ownrange.models.families import FAMILIES
from ownrange.models.questions import repeated
from ownrange.priors.prior import Prior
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
        if self.family == "auto" or self.components is None:
            return True
        return bool(FAMILIES[self.family].terms) and None in (self.drift, self.outliers)

    @property
    def wishes(self) -> Wishes:
        fading = None if self.drift is None else False
        return Wishes(self.family, self.components, self.drift, fading, self.outliers)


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
        theta = self.theta[np.searchsorted(self.subjects, subject)]
        shared = {
            name: getattr(self.prior, name) for name in ("abnormal", "nonnegative", "covariates")
        }
        return self.structure.prior(theta, **shared)

    def by_subject(self) -> Parameters | None:
        """Indexed by position in `subjects`."""
        if self.structure is None or self.theta is None:
            return None
        shared = repeated(self.prior.model.parameters, (len(self.theta),))
        own = self.structure.for_new_people(self.theta)
        return own._replace(abnormal=shared.abnormal, slip_density=shared.slip_density)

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
    if not recipe.chooses:
        drift, outliers = bool(recipe.drift), bool(recipe.outliers)
        return Form(recipe.family, recipe.components or 1, drift, outliers=outliers)
    return Selection(readings, recipe.wishes, recipe.seed, lambda _: None).choose()


def forms_by_method(form: Form, methods: Sequence[str]) -> dict[Form, tuple[str, ...]]:
    """The comparators get a fit without drift or outliers, whose σ holds all of the variation.

    They cannot use those terms, and the σ that is left beside them would be unfairly small.
    """
    steady = Form(form.family, form.components)
    needed = {method: form if method == "bayes" else steady for method in methods}
    return {f: tuple(m for m in methods if needed[m] == f) for f in needed.values()}


def fit_form(readings: Readings, form: Form, start: np.ndarray | None = None) -> Prior:
    data = training_data(readings, form)
    if start is None or len(start) != data.structure(form).size:
        return estimation.estimate(form, data, estimation.PRECISE).prior()
    return estimation.maximise(data.structure(form), data, start, estimation.PRECISE).prior()


def training_data(readings: Readings, form: Form) -> TrainingData:
    family = FAMILIES[form.family]
    return TrainingData.of(training.training_set(readings, family), family)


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
            prior = by_pairs(others, recipe.estimator, recipe.components)
            folds.append(Fold(subjects, methods, prior))
    return folds
