"""Find the header among title rows, and the separator of a text file."""

import csv
import re
from collections.abc import Sequence
from statistics import median_low

from ownrange.tables.formats.cleaning import trimmed

SEPARATORS = ("\t", ";", "|", ",")  # on a tie the comma loses: it may be a decimal mark
HEAD_ROWS = 200

_DATUM = re.compile(r"[<>≤≥=\s]*[-+−]?[.,]?\d[\d\s.,:/+TZeE-]*")
_UNIT = re.compile(r"[(\[]?(%|[^/]*/([dcmuµμ]?l|m?mol|[mk]?g))[)\]]?", re.IGNORECASE)


def find_header(rows: Sequence[Sequence[str]]) -> int | None:
    """The index of the header among the first rows, none of which is empty.

    It is the fullest row of pure text above the body. Titles are shorter, or hold a date.
    """
    filled = [sum(map(bool, row)) for row in rows]
    typical = median_low(filled[len(filled) // 2 :])
    has_data = [any(map(_DATUM.fullmatch, row)) for row in rows]
    full_of_data = [n >= typical and data for n, data in zip(filled, has_data, strict=True)]
    best, best_width = None, 0
    for index, row in enumerate(rows):
        if full_of_data[index]:
            if best_width >= typical or full_of_data[index : index + 3] == [True] * 3:
                break
        elif not has_data[index]:
            # R and pandas leave the name of the first column empty.
            width = filled[index] + (not row[0] and filled[index] > 1)
            if width > best_width:
                best, best_width = index, width
            elif best_width >= typical and width >= typical:
                break
    if best is not None and (best_width > 1 or typical == 1):
        return best
    # Some names are numbers, such as years.
    first = next(index for index, n in enumerate(filled) if n >= typical)
    return first if count_data(rows[first]) < filled[first] else None


def is_units(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row has no data, and a unit such as `g/dL` on top of a column of numbers."""
    return not count_data(row) and any(
        _UNIT.fullmatch(cell) and any(count_data(other[index : index + 1]) for other in below)
        for index, cell in enumerate(row)
    )


def find_separator(lines: Sequence[str]) -> str | None:
    """The separator under which the first lines look most like a table; None for one column."""
    if sum(map(len, lines)) > 1_000_000:
        lines = lines[:20]
    merits = {separator: _merit(lines, separator) for separator in SEPARATORS}
    best = max(SEPARATORS, key=merits.__getitem__)
    return best if merits[best][0] else None


def count_data(row: Sequence[str]) -> int:
    """How many cells look like a number or a date."""
    return sum(_DATUM.fullmatch(cell) is not None for cell in row)


def _merit(lines: Sequence[str], separator: str) -> tuple[bool, bool, int]:
    split = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [row for row in map(trimmed, split) if any(row)]
    start = find_header(rows) if rows else None
    if start is None or len(rows[start]) < 2:
        return False, False, 0
    body = rows[start + 1 :]
    matching = sum(len(row) == len(rows[start]) for row in body)
    return True, 2 * matching >= len(body), sum(map(count_data, body))
