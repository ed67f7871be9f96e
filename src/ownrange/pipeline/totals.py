"""What is left of a screening once its parts have gone by, and the summary that it gives."""

from dataclasses import dataclass, field, replace

import numpy as np

from ownrange.panels import PanelTally
from ownrange.pipeline.jobs import Outcome
from ownrange.results import text_table
from ownrange.screening.result import Tally
from ownrange.screening.stability import Stability
from ownrange.screening.subjects import Subjects, q_values
from ownrange.tables.rows import REASONS

WORKLIST_ROWS = 10
STABILITY_GROUPS = 200
STABILITY_YEARS = 8


@dataclass
class Worklist:
    """The subjects with an open finding. Of the others, q-values need only one number each."""

    _overall_p: list[np.ndarray] = field(default_factory=list)
    _is_listed: list[np.ndarray] = field(default_factory=list)
    _listed: list[Subjects] = field(default_factory=list)

    def add(self, subjects: Subjects) -> None:
        self._overall_p.append(subjects.overall_p)
        self._is_listed.append(subjects.listed())
        self._listed.append(subjects.take(subjects.listed()))

    def evidence(self) -> tuple[np.ndarray, np.ndarray]:
        """Every subject's overall p-value and q-value, in the order in which they were added."""
        overall_p = np.concatenate(self._overall_p)
        return overall_p, q_values(overall_p)

    def lines(self) -> list[str]:
        listed = np.concatenate(self._is_listed)
        if not listed.any():
            return []
        table = replace(Subjects.concatenate(self._listed), q_value=self.evidence()[1][listed])
        table = table.take(np.argsort(table.subject))  # so that ties do not follow the parts
        return ["Worklist, strongest first:", table.worklist(WORKLIST_ROWS)]


@dataclass
class MarkerTotals:
    tally: Tally
    stability: Stability | None

    def lines(self, stability_by: str | None) -> list[str]:
        lines = [self.tally.summary()]
        counts = self.tally.statuses
        if held := [f"{counts[reason]:,} {reason}" for reason in REASONS if counts[reason]]:
            lines.append(f"Kept in the output, but not counted as tests: {', '.join(held)}.")
        if self.stability is not None and len(self.stability.group):
            lines += _stability(self.stability, stability_by)
        return lines


@dataclass
class Totals:
    markers: dict[str, MarkerTotals] = field(default_factory=dict)
    together: PanelTally | None = None
    worklist: Worklist = field(default_factory=Worklist)
    tested: int = 0
    newcomers: int = 0
    open: int = 0
    closed: int = 0

    def add(self, outcome: Outcome) -> None:
        for name, found in outcome.markers.items():
            if (totals := self.markers.get(name)) is None:
                self.markers[name] = MarkerTotals(found.tally, found.stability)
            else:
                totals.tally += found.tally
                if totals.stability is not None and found.stability is not None:
                    totals.stability += found.stability
        if outcome.together:
            self.together = outcome.together + self.together if self.together else outcome.together
        self.worklist.add(outcome.subjects)
        self.tested += outcome.tested
        self.newcomers += outcome.newcomers
        self.open += int(outcome.findings.open.sum())
        self.closed += int((~outcome.findings.open).sum())

    def history_warning(self) -> str:
        """A week's export screened alone looks like any other screening, and finds little."""
        if 2 * self.newcomers <= self.tested:
            return ""
        return (
            f"Most subjects have no earlier reading ({self.newcomers:,} of {self.tested:,}), so "
            "they are judged on the population's range, not their own. If there are earlier "
            "exports, give them too: ownrange screen OLD NEW --since DATE"
        )


def _stability(stability: Stability, column: str | None) -> list[str]:
    """The groups of the column asked for, or else the latest years that have enough readings."""
    table = stability.to_dict()
    title = "Normal scores should have centre 0 and spread 1:"
    if column is not None:
        return [title, text_table(table, STABILITY_GROUPS)]
    table = {"year": table.pop("group").astype(int), **table}
    (judged,) = (table["verdict"] != "too few to say").nonzero()
    earlier, latest = judged[:-STABILITY_YEARS], judged[-STABILITY_YEARS:]
    lines = [title, text_table({k: v[latest] for k, v in table.items()})] if latest.size else []
    if earlier.size:
        fitting = (table["verdict"][earlier] == "as fitted").sum()
        lines.append(f"Earlier years: {fitting} of {earlier.size} as fitted.")
    return lines
