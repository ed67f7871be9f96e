"""Read an xlsx workbook. Cells become the text that a CSV file would hold."""

import datetime
import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from ownrange.tables.formats.cells import MOST_FIELD_CHARACTERS, Cells, Record, load_records
from ownrange.tables.formats.layout import HEAD_ROWS, count_data
from ownrange.tables.workspace import Workspace, first_line

MOST_UNPACKED_BYTES = 1_000_000_000
MOST_SHEET_CELLS = 50_000_000

_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)(\d+)["']""")


def load_workbook(space: Workspace, path: Path, source: str, sheet: str | None) -> Cells:
    try:
        _check_size(path, source)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        chosen = _choose_sheet(book, sheet, source)
    except (zipfile.BadZipFile, zlib.error, CalamineError, RuntimeError, EOFError) as error:
        raise ValueError(
            f"{source} cannot be read as a workbook ({first_line(error)}): save it again as xlsx"
        ) from None
    cells = load_records(space, _records(chosen, source), source)
    cells.from_workbook = True
    if len(book.sheet_names) > 1:
        cells.notes.insert(0, f"Read the sheet {chosen.name!r}.")
    return cells


def _check_size(path: Path, source: str) -> None:
    """A small file can unpack to any size, and one far cell makes the reader fill the gap."""
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > MOST_UNPACKED_BYTES:
            raise ValueError(
                f"{source} unpacks to {size:,} bytes, and the limit is {MOST_UNPACKED_BYTES:,}: "
                "save it as CSV"
            )
        for member in archive.infolist():
            rows = columns = 0
            with archive.open(member) as part:
                chunk = b""
                while more := part.read(1 << 22):
                    chunk = chunk[-64:] + more
                    if found := _REFERENCE.findall(chunk):
                        letters, digits = map(set, zip(*found, strict=True))
                        rows = max(rows, *map(int, digits))
                        columns = max(columns, *map(_column_number, letters))
            if rows * columns > MOST_SHEET_CELLS:
                raise ValueError(
                    f"{source} has a sheet of {rows:,} rows by {columns:,} columns, and the limit "
                    f"is {MOST_SHEET_CELLS:,} cells: delete stray far cells, or save it as CSV"
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[:-9:-1]))


def _choose_sheet(book: CalamineWorkbook, wanted: str | None, source: str) -> CalamineSheet:
    """The sheet named, or else the only one that holds a table."""
    if wanted is not None:
        for name in book.sheet_names:
            if name.strip().casefold() == wanted.strip().casefold():
                return book.get_sheet_by_name(name)
        names = ", ".join(map(repr, book.sheet_names))
        raise ValueError(f"{source} has no sheet {wanted!r}: --sheet takes one of {names}")
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = [sheet for sheet in map(book.get_sheet_by_name, visible) if sheet.start is not None]
    if not sheets:
        raise ValueError(f"{source} is empty: it needs a header row and rows of data")
    tables = [sheet for sheet in sheets if _holds_data(sheet, source)] or sheets
    if len(tables) > 1:
        names = ", ".join(repr(sheet.name) for sheet in tables)
        raise ValueError(f"{source} has data on the sheets {names}: choose one with --sheet")
    return tables[0]


def _holds_data(sheet: CalamineSheet, source: str) -> bool:
    head = islice(_records(sheet, source), HEAD_ROWS)
    return sum(count_data(cells) > 0 for _, cells in head) > 1


def _records(sheet: CalamineSheet, source: str) -> Iterator[Record]:
    if sheet.start is None:
        return
    for line, row in enumerate(sheet.iter_rows(), 1):
        cells = list(map(_text, row))
        if max(map(len, cells), default=0) > MOST_FIELD_CHARACTERS:
            raise ValueError(
                f"{source}, row {line}: a cell is longer than the limit of "
                f"{MOST_FIELD_CHARACTERS:,} characters: shorten it"
            )
        yield line, cells


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        # Excel shows 15 digits; more would show 0.1 + 0.2 as a very finely measured value.
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e18 else f"{cell:.15g}"
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ")
    return str(cell).strip()
