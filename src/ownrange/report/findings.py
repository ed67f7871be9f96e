"""What was found about a subject, in words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ownrange.report import sheets, wording
from ownrange.report.record import Record


class Found(NamedTuple):
    """One finding, as a subject's page opens with it."""

    name: str  # of the marker
    kind: str  # a word or two for the worklist, such as "high"
    when: str
    p: float
    what: str
    detail: str
    state: str = "open"
    decision: str = ""


def of_record(record: Record) -> list[Found]:
    protocol, found = record.protocol, []
    flagged = np.flatnonzero(record.columns["flagged"])
    if not flagged.size:
        return []
    name = protocol.name or "Value"
    times, values = protocol.clock.texts(record.x), sheets.value_cells(record)
    for i in flagged:
        value, p = record.readings.value[i], record.columns["p_value"][i]
        high = value > record.columns["upper"][i]
        limit = wording.beside(record.columns["upper" if high else "lower"][i], value, 4)
        kind, when = "high" if high else "low", protocol.clock.phrase(times[i])
        what = f"{name} {kind}, {when}: {values[i]} {protocol.unit}".rstrip()
        detail = f"{'above' if high else 'below'} the limit of {limit}; p {sheets.p_value(p)}."
        found.append(Found(name, kind, when, p, what, detail))
    return found


def why(found: Sequence[Found]) -> str:
    """For the worklist: each marker with an open finding, and the strongest of them."""
    by_name: dict[str, list[Found]] = {}
    for each in found:
        if each.state == "open":
            by_name.setdefault(each.name, []).append(each)
    return "\n".join(
        f"{name} {first.kind}, {first.when}" + f" and {len(rest)} more" * bool(rest)
        for name, (first, *rest) in by_name.items()
    )
