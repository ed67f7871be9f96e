"""The result of a cross-validation: counts of false and true positives, with intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from ownrange import arguments
from ownrange.priors.prior import Prior
from ownrange.results import Result, text_table
from ownrange.screening.rates import rates
from ownrange.validation.refitting import Fold

EDGES = (0, 1, 2, 3, 4, 5, 6, 11, 21)
_MOST_SHOWN = 120  # rows


class Outcome(NamedTuple):
    """One method under one candidate prior. Arrays run over the cohort's sorted readings."""

    prior: str
    method: str
    n: np.ndarray  # readings in the baseline; -1 for a reading that is missing or impossible
    tested: np.ndarray
    flags: list[np.ndarray]  # for each α, the positions of the flagged readings
    matched: np.ndarray  # [α, 2] false-positive rate and sensitivity at the matched cutoff


class Study(NamedTuple):
    """What all outcomes share."""

    alphas: tuple[float, ...]
    subject: np.ndarray  # of each reading
    clean: np.ndarray
    exposed: np.ndarray
    n_resamples: int
    confidence: float
    seed: int

    def outcome(
        self, prior: str, method: str, n: np.ndarray, scores: np.ndarray, cutoffs: np.ndarray
    ) -> Outcome:
        """From the method's evidence, which is [1, N] or [α, N]."""
        tested = ~np.isnan(scores[0])
        scores = np.broadcast_to(scores, (len(cutoffs), len(n)))
        flags = [np.flatnonzero(s > cutoff) for s, cutoff in zip(scores, cutoffs, strict=True)]
        clean, exposed = self.clean & tested, self.exposed & (n >= 0)
        matched = np.full((len(cutoffs), 2), np.nan)
        for i, alpha in enumerate(self.alphas if clean.any() and exposed.any() else ()):
            # The lowest cutoff that no more than a share α of the clean tests exceed.
            rank = max(clean.sum() - 1 - int(alpha * clean.sum() + 1e-9), 0)
            cutoff = np.partition(scores[i, clean], rank)[rank]
            matched[i] = np.mean(scores[i, clean] > cutoff), np.mean(scores[i, exposed] > cutoff)
        return Outcome(prior, method, n, tested, flags, matched)


@dataclass(frozen=True, repr=False, eq=False)
class Counts(Result):
    """A tidy table. docs/validation.md defines the columns."""

    columns: Mapping[str, np.ndarray]

    def to_dict(self) -> dict[str, np.ndarray]:
        return dict(self.columns)

    def summary(self) -> str:
        table = self.columns
        shown = {name: table[name] for name in ("prior", "method", "alpha")}
        if len(set(table["prior"])) == 1:
            del shown["prior"]
        if "n" in table:
            shown["n"] = np.array(band_names(table["n"], table["n_max"]))
        shown |= {"tests": table["tests"], "false": table["false_positives"]}
        shown["rate/α (interval)"] = self._with_interval("rate", 1 / table["alpha"], ".2f")
        shown["in subjects"] = table["flagged_subjects"]
        if "sensitivity" in table:
            shown["sensitivity %"] = self._with_interval("sensitivity", 100, ".0f")
        if "matched_sensitivity" in table:
            shown["matched %"] = np.array([f"{100 * s:.0f}" for s in table["matched_sensitivity"]])
        return text_table(shown, _MOST_SHOWN)

    def _with_interval(self, name: str, scale: Any, form: str) -> np.ndarray:
        rows = np.array([self.columns[name + end] * scale for end in ("", "_low", "_high")]).T
        return np.array(
            ["-" if np.isnan(x) else f"{x:{form}} ({a:{form}}-{b:{form}})" for x, a, b in rows]
        )


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(Result):
    """One row for each candidate prior, method and α."""

    side: str
    notes: tuple[str, ...]  # how the priors were fitted, and what was left out
    _study: Study
    _outcomes: tuple[Outcome, ...]
    _labels: np.ndarray
    _folds: Mapping[str, Sequence[Fold]]

    @property
    def confidence(self) -> float:
        return self._study.confidence

    def to_dict(self) -> dict[str, np.ndarray]:
        return self._overall.to_dict()

    def by_n(self, edges: Any = EDGES) -> Counts:
        """The same counts in bands of the number of baseline readings, which start at `edges`."""
        starts = arguments.numbers(edges, "edges")
        whole = starts.ndim == 1 and starts.size and (np.floor(starts) == starts).all()
        if not whole or starts[0] != 0 or not (np.diff(starts) > 0).all():
            raise ValueError(f"edges must be increasing whole numbers from 0, not {edges!r}")
        longest = max(int(outcome.n.max()) for outcome in self._outcomes)
        starts = starts[starts <= longest].astype(int)
        columns = _count(self._study, self._outcomes, starts)
        settings = {name: columns.pop(name) for name in ("prior", "method", "alpha")}
        bands = {"n": starts, "n_max": np.append(starts[1:] - 1, longest)}
        rows = len(settings["alpha"])
        return Counts(settings | {k: np.resize(v, rows) for k, v in bands.items()} | columns)

    def prior_for(self, subject: Any, prior: str | None = None) -> Prior:
        """The prior that judged a subject. `prior` names the candidate, by default the first."""
        name = next(iter(self._folds)) if prior is None else prior
        folds = self._folds[arguments.choice(name, "prior", self._folds)]
        for index in np.flatnonzero(self._labels == subject).tolist():
            its = [fold for fold in folds if index in fold.subjects]
            return max(its, key=lambda fold: "bayes" in fold.methods).prior_for(index)
        raise ValueError(f"there is no subject {subject!r} in this cohort")

    @cached_property
    def _overall(self) -> Counts:
        columns = _count(self._study, self._outcomes, np.zeros(1, int))
        if self._study.exposed.any():
            rate, sensitivity = np.concatenate([outcome.matched for outcome in self._outcomes]).T
            columns |= {"matched_rate": rate, "matched_sensitivity": sensitivity}
        return Counts(columns)

    def summary(self) -> str:
        sides = "both sides" if self.side == "both" else f"{self.side} side"
        title = (
            f"False positives among {self.to_dict()['subjects'].max():,} clean subjects, {sides}, "
            f"with {100 * self.confidence:g}% intervals:"
        )
        return "\n".join([title, self._overall.summary(), *self.notes])


def _count(study: Study, outcomes: Sequence[Outcome], edges: np.ndarray) -> dict[str, np.ndarray]:
    """A row for each outcome, α and band of n, in that order."""
    shape = len(outcomes), len(study.alphas), len(edges)
    outcome, alpha, band = (index.ravel() for index in np.indices(shape))
    trials_row = outcome * len(edges) + band
    bands = [np.searchsorted(edges, o.n, side="right") - 1 for o in outcomes]
    resampling = study.n_resamples, study.confidence, study.seed

    def by_subject(among: np.ndarray, chosen: Sequence[Sequence[np.ndarray]]) -> csr_array:
        """For each outcome's sets of positions, counts of those `among`: a row for each band."""
        subjects, column = np.unique(study.subject[among], return_inverse=True)
        place = np.cumsum(among) - 1
        blocks = []
        for its_band, sets in zip(bands, chosen, strict=True):
            for rows in (positions[among[positions]] for positions in sets):
                cells = np.ones(len(rows), np.int32), (its_band[rows], column[place[rows]])
                blocks.append(csr_array(cells, (len(edges), len(subjects))))
        return vstack(blocks, format="csr")

    columns = {
        "prior": np.array([o.prior for o in outcomes], object)[outcome],
        "method": np.array([o.method for o in outcomes], object)[outcome],
        "alpha": np.array(study.alphas)[alpha],
    }
    flags, tested = [o.flags for o in outcomes], [[np.flatnonzero(o.tested)] for o in outcomes]
    false, tests = by_subject(study.clean, flags), by_subject(study.clean, tested)
    # The readings' rates and the subjects' share one set of resamples.
    both = rates(
        vstack([false, false.sign()], format="csr"),
        vstack([tests, tests.sign()], format="csr"),
        np.append(trials_row, trials_row + tests.shape[0]),
        *resampling,
    )
    of_readings, of_subjects = zip(*(np.split(column, 2) for column in both), strict=True)
    columns |= _named("tests", "false_positives", "rate", of_readings)
    columns |= _named("subjects", "flagged_subjects", "subject_rate", of_subjects)
    if study.exposed.any():
        exposed = by_subject(study.exposed, [[np.flatnonzero(o.n >= 0)] for o in outcomes])
        found = rates(by_subject(study.exposed, flags), exposed, trials_row, *resampling)
        columns["exposed"] = found[0]
        columns["exposed_tests"] = by_subject(study.exposed, tested).sum(axis=1)[trials_row]
        columns |= _named("exposed", "true_positives", "sensitivity", found)
    return columns


def _named(trials: str, events: str, rate: str, found: Sequence[np.ndarray]) -> dict[str, Any]:
    return dict(zip((trials, events, rate, f"{rate}_low", f"{rate}_high"), found, strict=True))


def band_names(first: np.ndarray, last: np.ndarray) -> list[str]:
    """Bands of n as they are shown: `0`, `1-2` and so on."""
    return [f"{a}-{b}" if b > a else str(a) for a, b in zip(first, last, strict=True)]
