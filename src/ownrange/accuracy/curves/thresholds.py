"""Choose a threshold, and say how well it will do on subjects that did not choose it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ownrange.accuracy.curves.curve import Curve
from ownrange.accuracy.curves.vertices import SLACK, Vertices
from ownrange.accuracy.measures import Estimate, Measures, proportion
from ownrange.arguments import probability
from ownrange.rates import effective_size


class FixedFpf(NamedTuple):
    fpf: float

    @property
    def aim(self) -> str:
        return f"an FPF of at most {self.fpf:g}"

    def best(self, vertices: Vertices) -> np.ndarray:
        return np.atleast_1d(vertices.last_within(self.fpf))


class FixedTpf(NamedTuple):
    tpf: float

    @property
    def aim(self) -> str:
        return f"a TPF of at least {self.tpf:g}"

    def best(self, vertices: Vertices) -> np.ndarray:
        return np.atleast_1d(vertices.first_reaching(self.tpf))


class LeastCost(NamedTuple):
    aim: str
    missed: float  # the expected cost of missing every case
    accused: float  # and of calling every control positive

    def best(self, vertices: Vertices) -> np.ndarray:
        cost = self.missed * (1 - vertices.tpf) + self.accused * vertices.fpf
        return np.flatnonzero(cost <= cost.min() + SLACK * min(self.missed, self.accused))


Rule = FixedFpf | FixedTpf | LeastCost


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Threshold(Measures):
    """`threshold`, its corrected `tpf` and `fpf`, and its `apparent_tpf` and `apparent_fpf`.

    `thresholds` lists all that are equally good; `threshold` is the strictest of them.
    """

    thresholds: np.ndarray


def choose(
    curve: Curve, block: np.ndarray, rule: Rule, n_resamples: int, confidence: float, seed: int
) -> Threshold:
    """`block` is the place of each row's value among the curve's thresholds, less one."""
    assert curve.thresholds is not None
    confidence = probability(confidence, "confidence")
    study = curve.study
    best = rule.best(curve.vertices)
    chosen = best[0]

    def rechoose(weights: np.ndarray) -> list[np.integer]:
        """The resample's own choice, and its counts among the rows that it left out."""
        vertices = curve.refit(weights)
        along = vertices.fpf + vertices.tpf
        vertex = np.searchsorted(along, along[rule.best(vertices)[0]])  # a value that was drawn
        left_out = [(weights == 0) & rows for rows in (study.case, study.control)]
        positive = block < vertex
        return [vertex, *map(np.count_nonzero, [*left_out, *(r & positive for r in left_out)])]

    replicates = study.replicate(rechoose, n_resamples, seed)
    replicates = replicates[:, ~np.isnan(replicates[0])]
    rechosen = replicates[0].astype(int)
    found = {"threshold": _interval(curve, rule, chosen, rechosen, confidence)}
    apparent = {}
    totals = replicates[1:].sum(axis=1).reshape(2, 2).T
    classes = zip(("tpf", "fpf"), (study.case, study.control), totals, strict=True)
    for name, rows, (tried, positive) in classes:
        size = effective_size(study.by_unit(rows & (block < chosen)), study.by_unit(rows))
        seen = getattr(curve, name)[chosen]
        apparent[f"apparent_{name}"] = proportion(seen, size, confidence)
        # The optimism is how much better the resamples' thresholds look on the whole sample than
        # on the rows that had no say in them. Calling nobody positive does the same on any rows.
        optimism = 0.0
        if tried and chosen:
            optimism = getattr(curve, name)[rechosen].mean() - positive / tried
        found[name] = proportion(np.clip(seen - optimism, 0, 1), size, confidence)

    side = "above" if curve.thresholds[0] > 0 else "below"  # nobody reaches the first, ±∞
    notes = [
        f"Positive at or {side} the threshold. tpf and fpf allow for its choice on these data."
    ]
    if not chosen:
        notes.append("No observed value serves better than calling nobody positive.")
    equals = np.sort(curve.thresholds[best])
    if len(best) > 1:
        notes.append(f"{len(best)} thresholds tie, from {equals[0]:g} to {equals[-1]:g}.")
    title = f"Threshold for {rule.aim}"
    return Threshold(title, found | apparent, confidence, tuple(notes), thresholds=equals)


def _interval(
    curve: Curve, rule: Rule, chosen: int, resampled: np.ndarray, confidence: float
) -> Estimate:
    assert curve.thresholds is not None
    tail = (1 - confidence) / 2
    values = np.append(curve.thresholds, -curve.thresholds[0])
    strict = min(np.quantile(resampled, tail, method="lower"), chosen)
    # Any cut down to the next observed value classifies these rows alike.
    lenient = max(np.quantile(resampled, 1 - tail, method="higher"), chosen) + 1
    if not isinstance(rule, LeastCost):
        # A quantile is unbounded on a side where the whole class could well lie short of it.
        size = curve.study.subjects[isinstance(rule, FixedFpf)]
        strict = 0 if (1 - rule[0]) ** size > tail else strict
        lenient = len(values) - 1 if rule[0] ** size > tail else lenient
    low, high = sorted(values[[strict, lenient]].tolist())
    drawn = values[resampled]
    error = drawn.std(ddof=1) if np.isfinite(drawn).all() else np.nan
    return Estimate(float(values[chosen]), low, high, float(error))
