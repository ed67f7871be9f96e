"""Predictive values across the thresholds of a continuous marker."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ownrange.accuracy import inputs
from ownrange.accuracy.binary import by_prevalence
from ownrange.accuracy.contingency import Contingency
from ownrange.accuracy.curves.vertices import Ranking
from ownrange.accuracy.study import Study
from ownrange.results import Result, text_table

_MOST_THRESHOLDS = 200


@dataclass(frozen=True, repr=False, eq=False)
class PredictiveValues(Result):
    """An entry for each threshold. `bounds` has `ppv_low`, `ppv_high` and so on."""

    threshold: np.ndarray
    positive_rate: np.ndarray
    ppv: np.ndarray
    npv: np.ndarray
    bounds: Mapping[str, np.ndarray]
    prevalence: float
    confidence: float

    def to_dict(self) -> dict[str, np.ndarray]:
        columns = {"threshold": self.threshold}
        for name in ("ppv", "npv", "positive_rate"):
            columns[name] = getattr(self, name)
            columns |= {key: self.bounds[key] for key in (f"{name}_low", f"{name}_high")}
        return columns

    def summary(self) -> str:
        step = -(-len(self.threshold) // 12)
        table = text_table({name: column[::step] for name, column in self.to_dict().items()})
        return (
            f"Predictive values at {len(self.threshold)} thresholds and a prevalence of "
            f"{self.prevalence:.4g}, with {100 * self.confidence:g}% intervals\n{table}"
        )


def predictive_values(
    ranking: Ranking,
    study: Study,
    sign: float,
    thresholds: Any,
    prevalence: float | None,
    cohort: bool,
    confidence: float,
) -> PredictiveValues:
    """`ranking` is that of the marker times `sign`."""
    oriented = ranking.values[ranking.block]
    if thresholds is not None:
        cuts = inputs.complete_column(np.atleast_1d(thresholds), "thresholds")
    elif len(ranking.values) <= _MOST_THRESHOLDS:
        cuts = np.sort(sign * ranking.values)
    else:
        levels = np.linspace(0, 1, _MOST_THRESHOLDS)
        cuts = np.unique(sign * np.quantile(oriented, levels, method="nearest"))

    clusters = study.unit if study.clustered else None
    rows = []
    for cut in cuts:
        cells = Contingency.from_rows(2 * study.case + (oriented >= sign * cut), 4, clusters)
        rows.append(by_prevalence(cells, prevalence, cohort, confidence))
    estimates, bounds = {}, {}
    for name in ("positive_rate", "ppv", "npv"):
        found = np.transpose([row[name] for row in rows])
        estimates[name], bounds[f"{name}_low"], bounds[f"{name}_high"] = found[:3]
    rho = study.case.mean() if prevalence is None else prevalence
    return PredictiveValues(
        cuts, **estimates, bounds=bounds, prevalence=float(rho), confidence=confidence
    )
