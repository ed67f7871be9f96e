"""Load a file's cells into the table `cells`, whose columns are c0, c1, ... in the file's order.

DuckDB is slow on thousands of columns, so the cells of a wide panel go one below the other, row
after row, into the table `stack`. `Table` moves a column into `cells` when it is asked for.
"""

import csv
import glob
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from ownrange.tables.formats.layout import HEAD_ROWS, find_header, is_units
from ownrange.tables.names import split_unit
from ownrange.tables.workspace import Workspace, first_line, identifier

MOST_FIELD_CHARACTERS = 1_000_000
MOST_LINE_CHARACTERS = 4_000_000
STACK_FROM_COLUMNS = 1_000

Record = tuple[int, list[str]]  # the row's number as the user sees it, and its trimmed cells


@dataclass
class Cells:
    """What is known about the loaded table."""

    names: list[str]
    types: list[str]
    line: str  # SQL for the number that a row has in the user's editor
    trimmed: bool = True
    stacked: bool = False
    from_workbook: bool = False
    separator: str | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Header:
    """The rows above the data."""

    line: int
    cells: list[str]
    names: list[str]  # the cells, with the units of a row below them
    last_line: int
    notes: list[str]


def split_header(records: Iterable[Record], source: str) -> tuple[Header, Iterator[Record]]:
    """The header, and the rows below it that are not empty."""
    filled = (record for record in records if any(record[1]))
    head = list(itertools.islice(filled, HEAD_ROWS))
    if not head:
        raise ValueError(f"{source} is empty: it needs a header row and rows of data")
    start = find_header([cells for _, cells in head])
    if start is None:
        raise ValueError(f"{source} has no header: add a first row that names the columns")
    (line, cells), *body = head[start:]
    names, last_line = list(cells), line
    notes = [f"Took row {line} as the header, and the rows above as titles."] if start else []
    if body and is_units(body[0][1], [row for _, row in body[1:]]):
        last_line, units = body.pop(0)
        for index, (name, unit) in enumerate(zip(cells, units, strict=False)):
            if split_unit(joined := f"{name} ({unit.strip('()[]')})")[1]:
                names[index] = joined
        notes.append(f"Took row {last_line} as units.")
    return Header(line, cells, names, last_line, notes), itertools.chain(body, filled)


def load_records(space: Workspace, records: Iterable[Record], source: str) -> Cells:
    """Load rows of any shape, and refuse those whose cells cannot be matched to the header."""
    header, body = split_header(records, source)
    width = len(header.cells)
    named = max(index for index, name in enumerate(header.cells) if name) + 1
    staged = space.folder / "staged.csv"
    stacked = width > STACK_FROM_COLUMNS
    repeats = 0
    with staged.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        for line, cells in body:
            if len(cells) != width:
                if len(cells) < named or any(cells[width:]):
                    raise ValueError(_misfit(source, line, len(cells), header.line, width))
                cells = (cells + [""] * width)[:width]
            if cells == header.cells:
                repeats += 1
            elif stacked:
                writer.writerows(zip(itertools.repeat(line), cells))
            else:
                writer.writerow([line, *cells])
    names = ["t"] if stacked else [f"c{index}" for index in range(width)]
    columns = {"line": "BIGINT"} | dict.fromkeys(names, "VARCHAR")
    space.allow_columns(len(names))
    space.run(
        f"CREATE TABLE {'stack' if stacked else 'cells'} AS "
        "FROM read_csv(?, columns = ?, auto_detect = false, header = false, "
        """delim = ',', quote = '"', escape = '"', new_line = '\\n', hive_partitioning = false, """
        "max_line_size = ?, buffer_size = ?, parallel = false)",
        exact_path(staged),
        columns,
        *[min(staged.stat().st_size + 1024, 5 * MOST_LINE_CHARACTERS)] * 2,
    )
    staged.unlink()
    if stacked:
        space.run(f"CREATE TABLE cells AS SELECT line FROM stack WHERE rowid % {width} = 0")
    if repeats:
        header.notes.append(f"Skipped {repeats:,} repeats of the header.")
    return Cells(header.names, ["VARCHAR"] * width, "line", stacked=stacked, notes=header.notes)


def load_parquet(space: Workspace, path: Path, source: str) -> Cells:
    """One file, or every Parquet file under a folder in order of name. Types are kept."""
    files = _parquet_files(path, source) if path.is_dir() else [path]
    # Folders named like `sex=F` hold a column, but only those inside the folder given.
    inner = {key for file in files for key in _folder_keys(file.relative_to(path).parent)}
    outer = _folder_keys(path.absolute()) - inner if inner else set()
    scan = "read_parquet(?, union_by_name = true, hive_partitioning = ?, hive_types_autocast = 0)"
    arguments = [exact_path(file) for file in files], bool(inner)
    try:
        described = space.rows(f"DESCRIBE FROM {scan}", *arguments)
        names = [name for name, *_ in described if name not in outer]
        types = [kind for name, kind, *_ in described if name not in outer]
        space.allow_columns(len(names))
        chosen = ", ".join(f"{identifier(name)} AS c{index}" for index, name in enumerate(names))
        space.run(f"CREATE TABLE cells AS SELECT {chosen} FROM {scan}", *arguments)
    except (duckdb.IOException, duckdb.OutOfMemoryException):
        raise
    except duckdb.Error as error:
        raise ValueError(f"{source} cannot be read as Parquet: {first_line(error)}") from None
    return Cells(names, types, "rowid + 1", trimmed=False)


def exact_path(path: Path) -> str:
    """DuckDB expands patterns, `~` and URLs. This names one local file and nothing else."""
    return glob.escape(str(path.absolute()))


def _parquet_files(folder: Path, source: str) -> list[Path]:
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in (".parquet", ".pq")
        and file.is_file()
        and not any(part[0] in "._" for part in file.relative_to(folder).parts)
    )
    if not files:
        raise ValueError(f"{source} is a folder with no Parquet files: name a file instead")
    return files


def _folder_keys(folder: Path) -> set[str]:
    return {part.partition("=")[0] for part in folder.parts if "=" in part}


def _misfit(source: str, line: int, found: int, header_line: int, width: int) -> str:
    remedy = (
        "put quotes around a field that holds the separator, or remove the extra field"
        if found > width
        else "give every column a field, even an empty one, or remove the line"
    )
    fields = "field" if found == 1 else "fields"
    return (
        f"{source}, line {line}: {found} {fields}, but the header on line {header_line} "
        f"has {width}: {remedy}"
    )
