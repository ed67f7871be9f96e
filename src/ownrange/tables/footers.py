"""Refuse a mean or a total under the data, which would pass for one more row of it."""

import re
from collections.abc import Collection

import numpy as np

from ownrange.tables.table import Table
from ownrange.tables.workspace import literal

_SUMMARY = re.compile(
    r"((geometric |geo)?mean|average|avg|median|sum|(grand |sub)?totals?|st\.? ?dev"
    r"|standard deviation|summe|gesamt|mittelwert|somme|moyenne|suma|promedio|totale|totaal) ?[:=]?"
)
# How near the end and the left edge a label is.
_LAST_ROWS, _FIRST_COLUMNS = 12, 4
_FEWEST_TERMS = 10  # a shorter series can end in its own sum by chance


def refuse_labelled_summary(table: Table, counted: str, apart: Collection[str | None] = ()) -> None:
    """`counted` is SQL for the rows that are used. Labels in the columns `apart` make groups."""
    last = f"rowid >= {table.n_rows - _LAST_ROWS}"
    for name in table.columns[:_FIRST_COLUMNS]:
        text = f"lower({table.text_sql(name)})"
        for row, label in [] if name in apart else table.first(last, text, most=_LAST_ROWS):
            same = f"{text} = {literal(label or '')}"
            alone = _SUMMARY.fullmatch(label or "") and len(table.first(same, most=2)) == 1
            if alone and table.first(f"rowid = {row} AND {counted}"):
                remedy = "looks like a summary row: remove it, or change the label if it is data"
                table.refuse(name, same, remedy)


def refuse_bare_summary(table: Table, column: str, values: np.ndarray) -> None:
    """Refuse a last value that is the sum of those above it, or the only one with no label."""
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) <= _FEWEST_TERMS:
        return
    terms, figure, last = values[rows[:-1]], values[rows[-1]], f"rowid = {rows[-1]}"
    total = terms.min() > 0 and np.isclose(figure, terms.sum(), rtol=1e-9, atol=0)
    label = table.text_sql(table.columns[0])
    alone = not table.first(f"rowid <= {rows[-1]} AND ({label} IS NULL) <> ({last})")
    if total or alone:
        remedy = "looks like a summary row: remove it, or move it up if it is data"
        table.refuse(column, last, remedy)
