"""A subject's readings as the cells of a table. The report draws its charts from these cells."""

from typing import Any

import numpy as np

from ownrange.report import wording
from ownrange.report.record import Record
from ownrange.screening.verdicts import SMALLEST_P

HEADINGS = (
    "Row",
    "Time",
    "Value",
    "Rounded to",
    "Earlier readings",
    "Lower limit",
    "Upper limit",
    "p-value",
    "Sequence p",
    "Result",
)
_UNUSED_LIMIT = {"upper": "Lower limit", "lower": "Upper limit"}


def sheet(record: Record) -> dict[str, Any]:
    """What the page needs of one subject and marker, as plain lists and text."""
    following = record.next_limits()
    return {
        "stratum": record.stratum,
        "rows": _rows(record),
        "x": [None if x != x else float(f"{x:.12g}") for x in record.x.tolist()],
        "view": [float(f"{end:.9g}") for end in record.view()],
        "next": [
            [name, wording.limits(*pair), *(wording.figure(limit, 5) for limit in pair)]
            for name, *pair in following
        ],
    }


def headings(record: Record) -> list[str]:
    """An empty heading marks a column to leave out."""
    result = record.marker.result
    names = {"Time": record.time_label, "Value": record.marker.label}
    names[_UNUSED_LIMIT.get(result.side, "")] = ""
    return [names.get(heading, heading) for heading in HEADINGS]


def p_value(p: float, alpha: float = np.nan) -> str:
    return f"< {SMALLEST_P:g}" if p <= SMALLEST_P else wording.beside(p, alpha, 2)


def evidence(smallest: float, *corrected: float) -> list[str]:
    """The smallest p-value and its corrections, which are only bounds if it is one."""
    bound = "< " * bool(smallest <= SMALLEST_P)
    return [bound + wording.figure(p, 2) for p in (smallest, *corrected)]


def _rows(record: Record) -> list[list[str]]:
    readings, alpha = record.readings, record.marker.result.alpha
    names = ("row", "resolution", "n_previous", "lower", "upper", "p_value", "sequence_p")
    columns = [record.columns[name].tolist() for name in names]
    signs = np.array(["", ">", "<"])[readings.censored].tolist()
    given = zip(_times(record), signs, readings.value.tolist(), _results(record), strict=True)
    rows = []
    for (time, sign, value, result), row, step, n, lower, upper, p, sequence in zip(
        given, *columns, strict=True
    ):
        text = wording.measured(value)
        cell = sign + text if text else wording.shown(record.marker.typed.get(row, "")[:40])
        cells = [str(row), time, cell, "", "", "", "", "", "", result]
        if p == p:
            limits = (wording.beside(limit, float(text), 4) for limit in (lower, upper))
            cells[3:9] = (
                f"{step:g}" if step else "",
                str(n),
                *limits,
                p_value(p, alpha),
                p_value(sequence),
            )
        rows.append(cells)
    return rows


def _times(record: Record) -> list[str]:
    if not record.dated:
        return ["" if x != x else f"{x:.12g}" for x in record.x.tolist()]
    moments = np.round(record.x * 86400).astype("datetime64[s]")
    texts = np.datetime_as_string(moments, "m").tolist()
    return ["" if t == "NaT" else t.removesuffix("T00:00").replace("T", " ") for t in texts]


def _results(record: Record) -> list[str]:
    """The page reads its chart's marks from these words."""
    columns, readings = record.columns, record.readings
    verdict = np.select(
        [
            columns["flagged"] & (readings.value > columns["upper"]),
            columns["flagged"],
            columns["masked"],
        ],
        ["Flagged high", "Flagged low", "Masked"],
        "",
    )
    results = []
    for found, status, tested in zip(verdict, columns["status"], record.tested, strict=True):
        remarks = [str(found), "" if status == "ok" else status]
        text = ", ".join(filter(None, remarks)) if tested else f"Not tested: {status}"
        results.append(text[:1].upper() + text[1:])
    return results
