"""The priors that a sweep compares, and the folds in which each judges the subjects."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ownrange.cohort.layout import Readings
from ownrange.models.families import PAPERS
from ownrange.priors.prior import AnyPrior, Prior
from ownrange.screening.prior_files import load_prior
from ownrange.validation import refitting
from ownrange.validation.leave_one_out import PROMISE, batches, leave_one_out
from ownrange.validation.refitting import Fold, Recipe, Runner

MOST_TWO_STAGE = 2000  # subjects left out one at a time; the time grows with their square


def several(given: Any, name: str) -> list[Any]:
    """One setting, or a collection of them, as a list without repeats."""
    many = isinstance(given, Sequence | set | frozenset) and not isinstance(given, str)
    items = list(given) if many or (hasattr(given, "shape") and np.ndim(given)) else [given]
    if not items:
        raise ValueError(f"{name} is empty: give at least one")
    return [item for i, item in enumerate(items) if item not in items[:i]]


def given_priors(prior: Any) -> dict[str, AnyPrior]:
    """Priors to judge with as they are, by their labels in the table."""
    if isinstance(prior, Mapping):
        return {str(label): load_prior(source) for label, source in prior.items()}
    labelled: dict[str, AnyPrior] = {}
    for i, source in enumerate([] if prior is None else several(prior, "prior"), 1):
        loaded = load_prior(source)
        label = (loaded.name or f"prior {i}") if loaded is source else str(source)
        labelled[f"{label} ({i})" if label in labelled else label] = loaded
    return labelled


def recipes(family: Any, estimator: Any, shape: Recipe) -> dict[str, Recipe]:
    """Priors to fit, by their labels. `shape` holds the settings that they share."""
    families, found = several(family, "family"), {}
    for name in several(estimator, "estimator"):
        # Beside the likelihood, the paper's estimators take the one family that they can.
        suited = [f for f in families if name == "likelihood" or f in ("auto", PAPERS.name)]
        for its_family in suited or families:
            shape._replace(family=its_family).wishes.checked(name, timed=True)
            label = its_family if name == "likelihood" else name
            found[label] = shape._replace(estimator=name, family=its_family)
    return found


class Scheme(NamedTuple):
    """How subjects are held out: in `folds` groups, or one at a time if that is None."""

    folds: int | None
    methods: tuple[str, ...]
    runner: Runner

    def fit(
        self, training: Readings, subjects: np.ndarray, recipe: Recipe
    ) -> tuple[list[Fold], str]:
        """Folds for the `subjects`, of whom some give the `training` readings, and a note."""
        trained = np.isin(subjects, training.subject)
        if self.folds is not None:
            groups = self._groups(subjects, trained, recipe.seed)
            tasks = [(training, [group], recipe, self.methods) for group in groups]
            how = f"{self.folds} folds of subjects"
        elif recipe.estimator == "likelihood":
            return self._by_series(training, subjects, recipe)
        else:
            if trained.sum() > MOST_TWO_STAGE:
                raise ValueError(
                    f"the {recipe.estimator} estimator leaves out one subject at a time for up to "
                    f"{MOST_TWO_STAGE:,}, and there are {trained.sum():,}: give a number of folds"
                )
            sets = [list(batch[:, None]) for batch in batches(subjects[trained])]
            sets += [] if trained.all() else [[subjects[~trained]]]
            tasks = [(training, held_out, recipe, self.methods) for held_out in sets]
            how = "each subject left out in turn"
        folds = [f for done in self.runner.map("Fitting", refitting.refit, tasks) for f in done]
        main = "bayes" if "bayes" in self.methods else self.methods[0]
        forms = Counter(describe(fold.prior) for fold in folds if main in fold.methods)
        fitted = "; ".join(f"{form} (×{count})" for form, count in forms.most_common())
        return folds, f"{how}, with nothing taken from the subjects judged: {fitted}."

    def _groups(self, subjects: np.ndarray, trained: np.ndarray, seed: int) -> list[np.ndarray]:
        """Dealt at random, the clean subjects first so that they spread evenly."""
        assert self.folds is not None
        if self.folds > trained.sum():
            raise ValueError(f"{self.folds} folds need as many clean subjects, not {trained.sum()}")
        order = np.random.default_rng(seed).permutation(len(subjects))
        dealt = subjects[order[np.argsort(~trained[order], kind="stable")]]
        return [np.sort(dealt[k :: self.folds]) for k in range(self.folds)]

    def _by_series(
        self, training: Readings, subjects: np.ndarray, recipe: Recipe
    ) -> tuple[list[Fold], str]:
        (form,) = self.runner.map("Choosing a model", refitting.choose_form, [(training, recipe)])
        folds: list[Fold] = []
        errors = np.empty(0)
        for its_form, methods in refitting.forms_by_method(form, self.methods).items():
            its_folds, left = leave_one_out(training, subjects, its_form, methods, self.runner)
            folds, errors = folds + its_folds, np.append(errors, left)
        main = max(folds, key=lambda fold: "bayes" in fold.methods)
        note = f"each subject left out in turn: {describe(main.prior)}."
        if recipe.chooses:
            what = "The family and its form were" if recipe.family == "auto" else "That form was"
            note += f" {what} chosen once, on all subjects; k-fold chooses in each fold."
        if errors.max(initial=0) > PROMISE:
            note += (
                f" The limits of {(errors > PROMISE).sum():,} subjects may be more than 0.1% from "
                "those of a full refit; k-fold takes no such shortcut."
            )
        return folds, note


def describe(prior: Prior) -> str:
    count = len(prior.components)
    parts = [prior.family, "raw pairs" if prior.pairs else f"{count} component{'s' * (count > 1)}"]
    return ", ".join(
        parts + [term for term in ("drift", "fading", "outliers") if getattr(prior, term)]
    )
