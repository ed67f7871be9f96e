"""A subject's findings in words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ownrange.report import wording
from ownrange.report.pages import sheets
from ownrange.report.record import Record
from ownrange.report.together import Combined
from ownrange.review import Findings
from ownrange.review.decisions import EXCLUDE


class Found(NamedTuple):
    """One finding, as a subject's page opens with it."""

    name: str  # of the marker or pattern
    brief: str  # such as "T/E high, 2024-03-01"
    value: str
    detail: str
    p: float
    decision: str  # empty while it is open
    note: str

    def shown(self, *, note: bool) -> tuple[str, str, str, str]:
        """Its state, its headline, the rest of the sentence, and what was decided."""
        headline = f"{self.brief}: {self.value}" if self.value else self.brief
        if not self.decision:
            return "open", headline, self.detail, ""
        how = "excluded from the baseline" if self.decision == EXCLUDE else self.decision
        remark = "\n".join(map(wording.shown, self.note.splitlines())) if note else "(withheld)"
        return (
            "closed",
            headline,
            self.detail,
            f"Closed: {how}." + f" Note: {remark}" * bool(self.note),
        )


def of_marker(table: Findings, i: int, record: Record) -> Found:
    """Row `i` of the table, which is a flag or a trend among the record's readings."""
    protocol, p = record.protocol, float(table.p_value[i])
    rows = record.readings.row.tolist()
    first, last = rows.index(table.onset_row[i]), rows.index(table.row[i])
    name, values = protocol.name or "Value", sheets.value_cells(record)
    when = protocol.clock.period(record.x[first], record.x[last])
    direction = table.direction[i]
    if first < last and not record.tested[:first].any():  # there was nothing to move from
        direction = f"{'high' if direction == 'rise' else 'low'} throughout"
    brief = f"{name} {direction}".rstrip() + f", {when}"
    evidence = _evidence(p, protocol.alpha)
    if first < last:
        value = f"{values[first]} to {values[last]}"
        detail = f"a trend over {record.tested[first : last + 1].sum()} readings; {evidence}."
    else:
        value, side = values[last], "upper" if table.direction[i] == "high" else "lower"
        limit = wording.beside(record.columns[side][last], record.readings.value[last], 4)
        # A closed finding stays, although the prior of today may not flag it.
        beyond = f"{'above' if side == 'upper' else 'below'} the limit of {limit}; "
        detail = f"{beyond * bool(record.columns['flagged'][last])}{evidence}."
    value = f"{value} {protocol.unit}".rstrip()
    return Found(name, brief, value, detail, p, table.decision[i], table.note[i])


def of_samples(table: Findings, i: int, samples: Combined) -> Found:
    """Row `i` of the table, which is about a pattern or the joint test."""
    rows, p = samples.row.tolist(), float(table.p_value[i])
    first, last = rows.index(table.onset_row[i]), rows.index(table.row[i])
    when = samples.clock.period(samples.x[first], samples.x[last])
    if samples.trend_p is None:
        what = "Sample like another person's" if samples.other_person[last] else "Sample unusual"
        how = "over all its markers together"
    elif first < last:
        what = f"Trend along {samples.name}"
        how = f"over {np.count_nonzero(~np.isnan(samples.p[first : last + 1]))} samples"
    else:
        what, how = samples.label, "in one sample"
    value = "" if samples.trend_p is None else f"score {samples.score[last]:+.1f}"
    detail = f"{how}; {_evidence(p, samples.alpha)}."
    return Found(
        samples.name,
        f"{what}, {when}",
        value * (first == last),
        detail,
        p,
        table.decision[i],
        table.note[i],
    )


def _evidence(p: float, alpha: float) -> str:
    return f"p {sheets.p_value(p, alpha)}" if p == p else "not tested"


def why(found: Sequence[Found]) -> str:
    """For the worklist, each marker or pattern with its strongest finding, open if any is."""
    still_open = [each for each in found if not each.decision]
    by_name: dict[str, list[Found]] = {}
    for each in still_open or found:
        by_name.setdefault(each.name, []).append(each)
    return "\n".join(
        "Closed: " * (not still_open) + first.brief + f" (+{len(rest)} more)" * bool(rest)
        for first, *rest in by_name.values()
    )
