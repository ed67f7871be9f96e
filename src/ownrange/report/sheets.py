"""A subject's readings as the cells of a table."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ownrange.report import wording
from ownrange.report.record import Record
from ownrange.screening.verdicts import SMALLEST_P

# Characters. A value's cell needs room for a remark, and a chosen column's for a comment.
_LONGEST_VALUE, _LONGEST_DETAIL = 60, 300
_MOST_COLUMNS = 14  # that fit side by side on A4 paper


class Column(NamedTuple):
    name: str
    kind: str  # how the page sets it: "number", "time", "value", "result" or "text"
    cells: list[str]


def columns(record: Record, row_name: Callable[[int], str] = str) -> list[Column]:
    """The same columns for every subject of one marker."""
    protocol, found = record.protocol, record.columns
    values = [wording.measured(value) for value in record.readings.value.tolist()]

    def tested(name: str, cells: list[str]) -> Column:
        kept = [cell if there else "" for cell, there in zip(cells, record.tested, strict=True)]
        return Column(name, "number", kept)

    def limit(side: str) -> Column:
        pairs = zip(found[side].tolist(), values, strict=True)
        cells = [wording.beside(limit, float(value or "nan"), 4) for limit, value in pairs]
        return tested(f"{side.capitalize()} limit", cells)

    def p_values(name: str, key: str) -> Column:
        return tested(name, [p_value(p, protocol.alpha) for p in found[key].tolist()])

    steps = [f"{step:g}" if step else "" for step in found["resolution"].tolist()]
    return [
        Column("Row", "number", [row_name(row) for row in found["row"].tolist()]),
        Column(protocol.clock.label, "time", protocol.clock.texts(record.x)),
        Column(protocol.label, "value", value_cells(record)),
        tested("Rounded to", steps),
        tested("Earlier readings", [str(n) for n in found["n_previous"].tolist()]),
        *(limit(side) for side in ("lower", "upper") if protocol.side in (side, "both")),
        p_values("p-value", "p_value"),
        p_values("Trend p", "trend_p"),
        p_values("Sequence p", "sequence_p"),
        Column("Result", "result", _results(record)),
        *(
            Column(
                wording.shown(name), "text", [wording.shortened(c, _LONGEST_DETAIL) for c in cells]
            )
            for name, cells in record.details.items()
        ),
    ]


def layout(table: list[Column]) -> dict[str, object]:
    """The columns' names and kinds, and the table's classes."""
    return {
        "columns": [{"name": column.name, "kind": column.kind} for column in table],
        "look": "readings wide" if len(table) > _MOST_COLUMNS else "readings",
    }


def rows(table: list[Column]) -> list[tuple[str, ...]]:
    return list(zip(*(column.cells for column in table), strict=True))


def about(record: Record) -> str:
    """What stands beside the marker's name above its chart."""
    notes = [f"prior for {record.stratum}"] if record.stratum else []
    notes += [f"{name}: {wording.limits(*pair)}" for name, *pair in record.next_limits]
    return " · ".join(notes)


def p_value(p: float, alpha: float = np.nan) -> str:
    return f"< {SMALLEST_P:g}" if p <= SMALLEST_P else wording.beside(p, alpha, 2)


def evidence(smallest: float, *corrected: float) -> list[str]:
    """The smallest p-value and its corrections, which are only bounds if it is one."""
    bound = "< " * bool(smallest <= SMALLEST_P)
    return [bound + wording.figure(p, 2) for p in (smallest, *corrected)]


def value_cells(record: Record) -> list[str]:
    """Each value with its sign of censoring, or else what was typed in its place."""
    readings = record.readings
    signs = np.array(["", ">", "<"])[readings.censored].tolist()
    given = zip(signs, readings.value.tolist(), record.columns["row"].tolist(), strict=True)
    return [
        sign + wording.measured(value)
        if value == value
        else wording.shortened(record.typed.get(row, ""), _LONGEST_VALUE)
        for sign, value, row in given
    ]


def _results(record: Record) -> list[str]:
    found, readings = record.columns, record.readings
    high = found["flagged"] & (readings.value > found["upper"])
    verdict = np.select(
        [high, found["flagged"], found["masked"]], ["flagged high", "flagged low", "masked"], ""
    )
    moves = np.array(["", "rising trend", "falling trend"])
    trend = moves[found["trend_direction"] * record.trending]
    results = []
    for *said, status, tested in zip(verdict, trend, found["status"], record.tested, strict=True):
        remarks = [*map(str, said), "" if status == "ok" else status]
        text = ", ".join(filter(None, remarks)) if tested else f"not tested: {status}"
        results.append(text[:1].upper() + text[1:])
    return results
