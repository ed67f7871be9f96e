"""Read the columns of an accuracy study: markers, disease and subjects."""

from dataclasses import dataclass

import numpy as np

from ownrange.tables import Table
from ownrange.tables.footers import refuse_labelled_summary
from ownrange.tables.names import USUAL, fold, listed, quoted

_DISEASE = ("disease", "status", "outcome", "case", "diagnosis", "class", "label")


@dataclass(frozen=True)
class Markers:
    """Rows with a disease status. `censored` names the markers that are known only as ranks."""

    columns: dict[str, np.ndarray]
    disease: np.ndarray
    subjects: np.ndarray | None
    censored: list[str]
    notes: list[str]


def read_markers(
    table: Table,
    markers: list[str],
    disease: str | None,
    positive: str | None,
    subject: str | None,
    independent: bool,
) -> Markers:
    if independent and subject is not None:
        raise ValueError("--independent and --subject contradict each other: give only one")
    outcome = table.require(disease, "--disease", _DISEASE)
    who = table.find(subject, "--subject", USUAL["subject"])
    names = list(dict.fromkeys(table.require(name, "--marker") for name in markers))
    # A column with no header holds the row numbers of R or pandas.
    unused = (name for name in table.columns if name not in (outcome, who) and table.header(name))
    names = names or table.numeric_columns(unused)
    if outcome in names:
        raise ValueError(f"{quoted(outcome)} is the disease, so it cannot be a --marker too")
    if not names:
        raise ValueError(
            f"{table.source} has no column of numbers to evaluate: name one with --marker"
        )

    refuse_labelled_summary(table, f"{table.present_sql(outcome)} IS NOT NULL")
    if not markers or any(fold(name) in USUAL["value"] for name in names):
        _refuse_long(table, [outcome, who, *names])

    truth = _disease(table, outcome, positive)
    known = ~np.isnan(truth)
    notes = [*table.notes, f"Disease: {quoted(outcome)}."]
    if not known.all():
        notes.append(f"Dropped {_rows(table, ~known)} with no disease status.")
    subjects = None
    if who is not None and not independent:
        subjects = table.labels(who)[known]
        if len(set(subjects)) < len(subjects):
            notes.append(f"Rows with the same {quoted(who)} count as one subject's samples.")

    censored: list[str] = []
    try:
        columns = dict(zip(names, table.matrix(names), strict=True))
    except ValueError:  # some cell is not an exact number, so look at each column
        columns = {name: _marker(table, name, censored, notes) for name in names}
    gappy = [name for name in names if np.isnan(columns[name][known]).any()]
    for name in gappy[:10]:
        rows = _rows(table, np.isnan(columns[name]) & known)
        notes.append(f"Dropped {rows} with no value of {quoted(name)}.")
    if len(gappy) > 10:
        notes.append(f"{len(gappy) - 10:,} more markers lack some rows.")
    columns = {name: values[known] for name, values in columns.items()}
    return Markers(columns, truth[known], subjects, censored, notes)


def _refuse_long(table: Table, used: list[str | None]) -> None:
    """The values of a long file's markers would be pooled into one curve."""
    column = table.find(None, "--marker", [name for name in USUAL["marker"] if name != "test"])
    if column and column not in used:
        found = sorted({label.lower() for label in table.labels(column, required=False) if label})
        if len(found) > 1:
            raise ValueError(
                f"{table.source}, column {quoted(column)}: the rows hold the markers "
                f"{listed(found)}: give each marker a column of its own, or a file"
            )


def _disease(table: Table, column: str, positive: str | None) -> np.ndarray:
    """1, 0 or NaN. Labels are compared without regard to letter case."""
    label = f"lower(nfc_normalize({table.present_sql(column)}))"
    # A spreadsheet may write 2 as 2.0.
    text = table.select(label=rf"regexp_replace({label}, '^(-?\d+)[.,]0+$', '\1')")["label"]
    found = sorted({word for word in text if word is not None})
    where = f"{table.source}, column {quoted(column)}"
    if not found:
        raise ValueError(f"{where} is empty: name the column of statuses with --disease")
    if positive is None:
        try:
            truth = table.truths(column)
        except ValueError as error:
            if len(found) > 2:
                raise
            question = f"{where} has the labels {listed(found)}: which is the disease?"
            raise ValueError(f"{question} Say so with --positive") from error
    elif positive.strip().lower() not in found:
        raise ValueError(f"{where} has no {quoted(positive)}: --positive takes {listed(found)}")
    elif len(found) > 2:
        raise ValueError(
            f"{where} has {len(found)} labels, {listed(found)}: recode it to two, or name a code "
            "for an unknown status with --missing"
        )
    else:
        truth = np.array([np.nan if w is None else w == positive.strip().lower() for w in text])
    if not (truth == 1).any() or not (truth == 0).any():
        raise ValueError(f"{where} has one class only, and accuracy needs both cases and controls")
    return truth.astype(float)


def _marker(table: Table, name: str, censored: list[str], notes: list[str]) -> np.ndarray:
    """A curve needs only ranks, so everything beyond a limit of quantification can be a tie."""
    if not table.numeric_columns([name]):
        return table.truths(name)
    found = table.measurements(name)
    values = found.values.copy()
    notes.append(found.note)
    for side, word in ((-1, "below"), (1, "above")):
        marked = found.censored == side
        if marked.any():
            limit = side * np.min(side * found.values[marked])
            beyond = marked | (side * found.values > side * limit)
            values[beyond] = np.nextafter(limit, side * np.inf)
            censored.append(name)
            notes.append(f"{quoted(name)}: {beyond.sum():,} values {word} {limit:g} count as tied.")
    return values


def _rows(table: Table, chosen: np.ndarray) -> str:
    lines = table.row_numbers()[chosen]
    shown = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
    return f"{len(lines):,} row{'s' * (len(lines) > 1)} ({shown})"
