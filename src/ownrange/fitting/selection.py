"""Pick a model's family, components and terms by held-out predictive density."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ownrange.cohort.layout import Readings
from ownrange.fitting import estimation
from ownrange.fitting.estimation import Estimate, NotConverged
from ownrange.fitting.likelihood import Likelihood

MOST_COMPONENTS = 4
_SUBJECTS_PER_COMPONENT = 15
_MOST_READINGS = 60_000  # models are compared on a random sample of subjects of about this size
_FEWEST_SAMPLED = 400  # subjects
_STANDARD_ERRORS = 2.0
# A gain that rests on a few far readings has a large standard error however real it is. If the
# smaller model is true, a held-out likelihood ratio of exp(5) arises about once in 150 at most.
_DECISIVE = 5.0


class Form(NamedTuple):
    family: str
    components: int
    drift: bool
    outliers: bool


class Trial(NamedTuple):
    """One form, fitted without each fold in turn."""

    fits: list[Estimate]
    held_out: np.ndarray  # each subject's log density under the fit that left it out


@dataclass
class Selection:
    """A greedy search. `components`, `drift` and `outliers` are fixed unless they are None."""

    readings: Readings
    families: tuple[str, ...]
    components: int | None
    drift: bool | None
    outliers: bool | None
    seed: int
    say: Callable[[str], None]
    trials: dict[Form, Trial | None] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        subject = self.readings.subject
        present = np.unique(subject)
        rank = np.zeros(subject.max() + 1, int)
        rank[present] = np.random.default_rng(self.seed).permutation(len(present))
        self.folds = 2 if len(present) >= 200 else 4
        self.fold = rank % self.folds  # by subject
        self.subjects = min(
            len(present), max(len(present) * _MOST_READINGS // len(subject), _FEWEST_SAMPLED)
        )
        self.sample = self.readings.take(rank[subject] < self.subjects)

    def choose(self) -> Form:
        start = Form("", self.components or 1, bool(self.drift), bool(self.outliers))
        best = self._best_family(start)
        best = self._best_family(self._add_components(best))
        additive = [f for f in self.families if f != "normal-cv"]
        if additive and None in (self.drift, self.outliers):
            plain = self._best_family(best, additive)
            wider = self._add_terms(plain)
            if wider != plain:
                wider = self._best_family(wider)
                terms = " and ".join(term for term in ("drift", "outliers") if getattr(wider, term))
                name = f"{wider.family} with {terms}, in place of normal-cv"
                if best.family != "normal-cv" or self._improves(wider, best, name):
                    best = self._add_components(wider)
                else:
                    self._forget("drift:", "outliers:")
        for family in self.families:
            rivals = [form for form in self.trials if form.family == family and self.trials[form]]
            if family != best.family and rivals:
                gain, error = self.gain(best, max(rivals, key=self._density))
                self.reasons.append(f"{best.family} over {family}: {_worded(gain, error)}")
        return best

    def gain(self, form: Form, over: Form) -> tuple[float, float]:
        """In held-out log density per reading, with its standard error over subjects."""
        new, old = self.trial(form), self.trial(over)
        if new is None or old is None:
            return (-np.inf if new is None else np.inf), 0.0
        difference, size = new.held_out - old.held_out, len(self.sample.value)
        return difference.sum() / size, difference.std() * len(difference) ** 0.5 / size

    def trial(self, form: Form) -> Trial | None:
        """None if the form could not be fitted."""
        if form not in self.trials:
            try:
                self.trials[form] = self._cross_fit(form)
            except NotConverged:
                self.trials[form] = None
        return self.trials[form]

    def _cross_fit(self, form: Form) -> Trial:
        fold, fits, held_out = self.fold[self.sample.subject], [], []
        for k in range(self.folds):
            training = self.sample.take(fold != k)
            structure = estimation.structure_for(training, *form)
            if not k:
                self.say(f"Trying {structure.describe()}")
            fits.append(estimation.estimate(structure, training, estimation.ROUGH))
            held_out.append(Likelihood(structure, self.sample.take(fold == k))(fits[-1].theta)[0])
        if not np.isfinite(np.concatenate(held_out)).all():
            raise NotConverged
        return Trial(fits, np.concatenate(held_out))

    def _density(self, form: Form) -> float:
        trial = self.trial(form)
        return trial.held_out.sum() if trial else -np.inf

    def _best_family(self, form: Form, among: list[str] | None = None) -> Form:
        wide = form.drift or form.outliers
        families = [f for f in among or self.families if not (wide and f == "normal-cv")]
        return max((form._replace(family=family) for family in families), key=self._density)

    def _add_components(self, form: Form) -> Form:
        most = min(MOST_COMPONENTS, self.subjects // _SUBJECTS_PER_COMPONENT)
        while self.components is None and form.components < most:
            more = form._replace(components=form.components + 1)
            if not self._improves(more, form, f"{more.components} components"):
                break
            form = more
        return form

    def _add_terms(self, form: Form) -> Form:
        for term in ("drift", "outliers", "drift"):
            if getattr(self, term) is None and not getattr(form, term):
                wider = (
                    form._replace(drift=True) if term == "drift" else form._replace(outliers=True)
                )
                form = wider if self._improves(wider, form, term) else form
        return form

    def _improves(self, form: Form, over: Form, name: str) -> bool:
        """More parameters are taken only for a gain that chance does not explain."""
        gain, error = self.gain(form, over)
        taken = gain > min(_STANDARD_ERRORS * error, _DECISIVE / len(self.sample.value))
        self._forget(f"{name}:")
        self.reasons.append(f"{name}: {'taken' if taken else 'not taken'}, {_worded(gain, error)}")
        return bool(taken)

    def _forget(self, *openings: str) -> None:
        self.reasons = [reason for reason in self.reasons if not reason.startswith(openings)]


def _worded(gain: float, error: float) -> str:
    return f"{gain:+.4f} ± {error:.4f}" if np.isfinite(gain) else "one of the two did not converge"
