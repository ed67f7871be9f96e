"""An open table, and its columns as numbers, labels, truths or times."""

import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ownrange.tables.formats.cells import Cells, load_parquet
from ownrange.tables.formats.delimited import load_delimited, trimmed
from ownrange.tables.names import fold, listed, names_dates, quoted, split_unit
from ownrange.tables.parsing.dates import YEAR_FIRST, TimeSql, date_order, parse_dates
from ownrange.tables.parsing.numerals import (
    BLANKS,
    AmbiguousNumberError,
    NumberSql,
    is_number,
    parse_numbers,
)
from ownrange.tables.workspace import Workspace, literal, workspace

YES = ("1", "1.0", "true", "t", "yes", "y", "x")
NO = ("0", "0.0", "false", "f", "no", "n")

_NUMERIC = ("INT", "DOUBLE", "FLOAT", "DECIMAL")
_SERIAL_DAYS = "25569 AND 73050"  # 1970 to 2099, as a spreadsheet numbers them
# Dates that would pass for numbers of days, and sort wrongly: 31012024, 01.2024, 310124.
_DIGIT_DATE = rf"{YEAR_FIRST}|([0-3]?\d[0-3]\d|[01]?\d\.)(19|20)\d\d"
_DIGIT_RUN = r"\d{6,8}|\d{12}|\d{14}"
_CENSORING = ("<", ">", "<=", ">=", "≤", "≥")
_MARKS = {".": ".", "point": ".", ",": ",", "comma": ","}


@dataclass(frozen=True)
class Dialect:
    """What the user can say about a file, where the file leaves doubt."""

    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    missing: Sequence[str] | None = None


@dataclass(frozen=True)
class Numbers:
    """A column of measurements. A censored value holds its bound."""

    values: np.ndarray  # NaN where missing or unreadable
    censored: np.ndarray  # -1 for "<value", +1 for ">value", 0 for an exact one
    unreadable: np.ndarray  # true where there is text that is no number
    note: str  # about the unreadable cells, with row numbers; empty if there is none


class Table:
    """The rows of a file, held by DuckDB. Methods that end in `_sql` select from `cells`."""

    def __init__(self, space: Workspace, path: Path, source: str, dialect: Dialect) -> None:
        self.space = space
        self.path = path  # a private copy, if the input was a stream
        self.cells = cells = _load(space, path, source, dialect)
        self.source = source
        self.dialect = dialect
        self.notes = cells.notes
        self._decimal = _MARKS.get(dialect.decimal or "")
        self.n_rows: int = space.row("SELECT count(*) FROM cells")[0]
        self._unstacked: set[int] = set()
        # Separators at the ends of the lines leave columns with no name and no content.
        kept = [index for index, name in enumerate(cells.names) if name or self._filled(index)]
        self.columns = distinct_names(cells.names[i] or f"column_{i + 1}" for i in kept)
        self._index = dict(zip(self.columns, kept, strict=True))
        self._by_key: dict[str, list[str]] = {}
        for name, index in self._index.items():
            header = cells.names[index] or name
            for key in dict.fromkeys([fold(header), fold(split_unit(header)[0])]):
                self._by_key.setdefault(key, []).append(name)

    def find(self, given: str | None, option: str, usual: Sequence[str] = ()) -> str | None:
        """The column that the user named, or else the first with a usual name, or None."""
        for name in usual if given is None else [given]:
            matches = self._by_key.get(fold(name), [])
            exact = [match for match in matches if self.header(match) == given]
            if len(exact or matches) == 1:
                return (exact or matches)[0]
            if matches:
                headers = listed([self.header(match) for match in matches])
                raise ValueError(
                    f"{self.source} has the columns {headers}, and any could be meant: "
                    f"give them distinct names, or name one exactly with {option}"
                )
        if given is not None and given not in self._index:
            raise ValueError(
                f"{self.source} has no column {quoted(given)}: "
                f"{option} takes one of {listed(self.columns)}"
            )
        return given

    def require(self, given: str | None, option: str, usual: Sequence[str] = ()) -> str:
        """Like `find`, for a column that must be there."""
        found = self.find(given, option, usual)
        if found is None:
            raise ValueError(
                f"{self.source}: say which column to use with {option}: "
                f"it has {listed(self.columns)}"
            )
        return found

    def header(self, column: str) -> str:
        return self.cells.names[self._index[column]]

    def numeric_columns(self, among: Iterable[str] | None = None) -> list[str]:
        """The columns in which most of the first filled cells are numbers."""
        names = self.columns if among is None else list(among)
        if not names:
            return []
        shares = self.space.rows(
            f"SELECT k FROM {self._stacked(names, 2000)} WHERE {self._present('t')} "
            f"IS NOT NULL GROUP BY k HAVING avg({is_number('t')}::INT) > 0.5 "
            "ORDER BY k"
        )
        return [names[k] for (k,) in shares]

    def measurements(self, column: str) -> Numbers:
        """Numbers, with whatever is censored or unreadable marked."""
        sql = self.number_sql(column)
        self.refuse_marks_apart(column, sql)
        unreadable = self.unreadable_sql(column, sql.value)
        found = self.select(values=sql.value, censored=sql.censored, unreadable=unreadable)
        marks = np.where(np.isnan(found["values"]), 0, found["censored"]).astype(np.int8)
        note = self.unreadable_note(column, unreadable)
        return Numbers(found["values"], marks, found["unreadable"], note)

    def numbers(self, column: str) -> np.ndarray:
        """Exact numbers, NaN where missing. Anything else is an error."""
        return self.select(value=self.exact_number_sql(column))["value"]

    def matrix(self, columns: Sequence[str]) -> np.ndarray:
        """`numbers` of many columns in one pass, with a column of the file in each row."""
        stacked, text = self._stacked(columns, self.n_rows), self._present("t")
        try:
            sql = parse_numbers(self.space, text, stacked, self._decimal, self.cells.separator)
        except AmbiguousNumberError:
            return np.array([self.numbers(column) for column in columns])
        inexact = f"{text} IS NOT NULL AND ({sql.value} IS NULL OR {sql.censored} <> 0)"
        for (k,) in self.space.rows(f"SELECT k FROM {stacked} WHERE {inexact} ORDER BY k LIMIT 1"):
            self.exact_number_sql(columns[k])  # names the cell
        values = self.space.arrays(f"SELECT {sql.value} AS v FROM {stacked} ORDER BY k, r")["v"]
        return values.reshape(len(columns), self.n_rows)

    def labels(self, column: str, *, required: bool = True) -> np.ndarray:
        """Text as typed. An empty cell is an error, or None if not `required`."""
        if required:
            self.refuse(column, f"{self.text_sql(column)} IS NULL", "fill it in, or remove the row")
        return self.select(label=self.label_sql(column))["label"]

    def truths(self, column: str) -> np.ndarray:
        """1.0 for yes, 0.0 for no and NaN where missing."""
        return self.select(truth=f"({self.truth_sql(column)})::DOUBLE")["truth"]

    def times(self, column: str) -> np.ndarray:
        """Numbers, or datetime64 for dates. Missing is NaN or NaT."""
        sql = self.time_sql(column)
        if sql.rivals:
            self.refuse_ambiguous_dates(column, sql)
        return self.select(time=sql.value)["time"]

    def row_numbers(self) -> np.ndarray:
        """The number that each row has in the user's editor or spreadsheet."""
        return self.select(line=self.cells.line)["line"]

    def select(self, **expressions: str) -> dict[str, np.ndarray]:
        chosen = ", ".join(f'{sql} AS "{name}"' for name, sql in expressions.items())
        return self.space.arrays(f"SELECT {chosen} FROM cells ORDER BY rowid")

    def cell_sql(self, column: str) -> str:
        index = self._index[column]
        if self.cells.stacked and index not in self._unstacked:
            self._unstacked.add(index)
            self.space.run(
                f"CREATE OR REPLACE TABLE cells AS FROM cells POSITIONAL JOIN "
                f"(SELECT t AS c{index} FROM stack WHERE rowid % {len(self.cells.names)} = {index})"
            )
        return f"c{index}"

    def type_of(self, column: str) -> str:
        return self.cells.types[self._index[column]]

    def text_sql(self, column: str) -> str:
        cell = self.cell_sql(column)
        if self.type_of(column) != "VARCHAR":
            return f"{cell}::VARCHAR"
        return cell if self.cells.trimmed else f"({trimmed(cell)})"

    def label_sql(self, column: str) -> str:
        """An accent is the same letter whether it was typed as one character or two."""
        return f"nfc_normalize({self.text_sql(column)})"

    def present_sql(self, column: str) -> str:
        """The text of a cell, or NULL if it stands for a missing value."""
        return self._present(self.text_sql(column))

    def number_sql(self, column: str) -> NumberSql:
        kind, text = self.type_of(column), self.present_sql(column)
        if any(word in kind for word in _NUMERIC) and kind.replace("(", " ").split()[0].isalpha():
            # Through text, a single-precision 0.1 stays 0.1 and so shows its rounding step.
            direct = kind != "FLOAT" and not self.dialect.missing
            value = f"try_cast({self.cell_sql(column) if direct else text} AS DOUBLE)"
            return NumberSql(f"nullif({value}, 'NaN'::DOUBLE)")
        try:
            return parse_numbers(self.space, text, "cells", self._decimal, self.cells.separator)
        except AmbiguousNumberError as doubt:
            remedy = (
                "may have a decimal mark or a thousands separator: "
                "say which mark is decimal with --decimal point or --decimal comma"
            )
            raise ValueError(self.fault(column, doubt.args[0], remedy)) from None

    def exact_number_sql(self, column: str) -> str:
        sql = self.number_sql(column)
        self.refuse(
            column,
            f"{self.unreadable_sql(column, sql.value)} OR {sql.censored} <> 0",
            "is not an exact number: correct it, or name it as a code with --missing",
        )
        return sql.value

    def unreadable_sql(self, column: str, value: str) -> str:
        present = f"{self.present_sql(column)} IS NOT NULL"
        return f"(CASE WHEN {value} IS NULL THEN {present} ELSE false END)"

    def unreadable_note(self, column: str, condition: str) -> str:
        (count,) = self.space.row(f"SELECT count(*) FROM cells WHERE {condition}")
        if not count:
            return ""
        found = self.first(condition, self.text_sql(column), most=10)
        shown = ", ".join(f"row {line} {quoted(text)}" for line, text in found)
        more = f" and {count - len(found):,} more" if count > len(found) else ""
        return f"{count:,} unreadable in column {quoted(column)}: {shown}{more}."

    def truth_sql(self, column: str, yes: Sequence[str] = (), no: Sequence[str] = ()) -> str:
        word = f"lower({self.present_sql(column)})"
        truth = (
            f"CASE WHEN {word} IN ({_literals([*YES, *yes])}) THEN true "
            f"WHEN {word} IN ({_literals([*NO, *no])}) THEN false END"
        )
        remedy = "is neither yes nor no: write yes or no, true or false, or 1 or 0"
        self.refuse(column, self.unreadable_sql(column, truth), remedy)
        return truth

    def time_sql(self, column: str, clock: str | None = None) -> TimeSql:
        """`clock` is a column with the time of day, for dates that have none."""
        kind, text = self.type_of(column), self.present_sql(column)
        if kind.startswith(("DATE", "TIMESTAMP")) and clock is None:
            cell = self.cell_sql(column)
            zoned = kind.endswith("ZONE")
            return TimeSql(f"make_timestamp(epoch_us({cell}))" if zoned else f"{cell}::TIMESTAMP")
        order = date_order(self.dialect.date_format) if self.dialect.date_format else None
        dated = names_dates(column)
        if (
            self.numeric_columns([column])
            and self.first(f"NOT regexp_full_match({text}, '{_DIGIT_DATE}')")
            and not ((dated or order) and self.first(f"regexp_full_match({text}, '{_DIGIT_RUN}')"))
        ):
            number = self.exact_number_sql(column)
            if dated and not self.first(f"{number} NOT BETWEEN {_SERIAL_DAYS}"):
                seconds = f"round(86400 * {number})::BIGINT"
                return TimeSql(f"(TIMESTAMP '1899-12-30' + to_seconds({seconds}))")
            return TimeSql(number)
        if clock is not None:
            text = f"({text} || coalesce(' ' || {self.present_sql(clock)}, ''))"
        sql = parse_dates(self.space, text, order)
        remedy = (
            "is not a date that fits the rest of the column: write it like 2024-12-31, "
            "give the order with --date-format, or name it as a code with --missing"
        )
        self.refuse(column, self.unreadable_sql(column, sql.value), remedy)
        return sql

    def refuse_marks_apart(self, column: str, sql: NumberSql) -> None:
        """A `<` in a cell of its own would leave a bound to pass for an exact value."""
        for other, marked in self._mark_columns:
            remedy = (
                f"stands apart from the value in {quoted(column)}: join them in one cell, "
                "as in <0.2, or remove this column if it is no limit of those values"
            )
            exact = f"{sql.value} IS NOT NULL AND {sql.censored} = 0"
            self.refuse(other, f"{marked} AND {exact}", remedy)

    @cached_property
    def _mark_columns(self) -> list[tuple[str, str]]:
        """The columns with a bare censoring mark, each with SQL for the rows that have one."""
        texts = [c for c in self.columns if self.type_of(c) == "VARCHAR" and not self.cells.stacked]
        marked = [f"{self.text_sql(name)} IN ({_literals(_CENSORING)})" for name in texts]
        tests = ", ".join(f"bool_or({rows})" for rows in marked)
        (found,) = self.space.row(f"SELECT [{tests}] FROM cells GROUP BY ()")
        return list(compress(zip(texts, marked, strict=True), found))

    def refuse_ambiguous_dates(self, column: str, sql: TimeSql) -> None:
        remedy = "can be read as more than one date: give --date-format dmy, mdy or ymd"
        self.refuse(column, f"{sql.value} <> {sql.rivals[0]}", remedy)

    def first(self, condition: str, text: str = "NULL", most: int = 1) -> list[tuple[int, str]]:
        """The number and the `text` of the first rows that meet a condition."""
        return self.space.rows(
            f"SELECT {self.cells.line}, {text} FROM cells WHERE {condition} "
            f"ORDER BY rowid LIMIT {most}"
        )

    def fault(self, column: str, condition: str, remedy: str) -> str:
        """A message about the first row that meets a condition; empty if none does."""
        for line, text in self.first(condition, self.text_sql(column)):
            content = "the cell is empty:" if text is None else quoted(text)
            return f"{self.source}, row {line}, column {quoted(column)}: {content} {remedy}"
        return ""

    def refuse(self, column: str, condition: str, remedy: str) -> None:
        if message := self.fault(column, condition, remedy):
            raise ValueError(message)

    def _filled(self, index: int) -> bool:
        rows = f"cells WHERE c{index} IS NOT NULL"
        if self.cells.stacked:
            rows = f"stack WHERE rowid % {len(self.cells.names)} = {index} AND t IS NOT NULL"
        return bool(self.space.rows(f"SELECT 1 FROM {rows} LIMIT 1"))

    def _present(self, text: str) -> str:
        codes = [code.strip().lower() for code in self.dialect.missing or ()]
        blank = f"lower({text}) IN ({_literals([*BLANKS, *codes])})"
        if not codes:
            return f"(CASE WHEN ascii({text}) BETWEEN 48 AND 57 OR NOT {blank} THEN {text} END)"
        # A code of -99 also stands for -99.0 and -99,00.
        short = rf"regexp_replace({text}, '[.,]0{{1,2}}$|\.0{{4,}}$', '')"
        bare = [code.removesuffix(".0") for code in codes]
        return f"(CASE WHEN NOT ({blank} OR {short} IN ({_literals(bare)})) THEN {text} END)"

    def _stacked(self, columns: Sequence[str], n_rows: int) -> str:
        """Many columns as one: the text `t` in row `r` of the `k`-th column."""
        if self.cells.stacked:
            width, indices = len(self.cells.names), [self._index[name] for name in columns]
            return (
                f"(SELECT t, stack.rowid // {width} AS r, k FROM stack JOIN "
                f"(SELECT unnest({indices}) AS i, unnest(range({len(indices)})) AS k) "
                f"ON stack.rowid % {width} = i WHERE stack.rowid < {n_rows * width})"
            )
        cells = ", ".join(f"{self.cell_sql(name)}::VARCHAR" for name in columns)
        return (
            f"(SELECT {'t' if self.cells.trimmed else trimmed('t')} AS t, r, k FROM "
            f"(SELECT unnest([{cells}]) AS t, rowid AS r, unnest(range({len(columns)})) AS k "
            f"FROM cells WHERE rowid < {n_rows}))"
        )


@contextmanager
def open_table(path: str | Path, dialect: Dialect | None = None) -> Iterator[Table]:
    """CSV, TSV, xlsx or Parquet, told apart by content; a folder of Parquet; `-` for stdin."""
    dialect = dialect or Dialect()
    if dialect.decimal is not None and dialect.decimal not in _MARKS:
        raise ValueError(f"--decimal must be point or comma, not {dialect.decimal!r}")
    piped = str(path) == "-"
    source, file = "standard input" if piped else str(path), Path(path)
    if not piped and not file.exists():
        raise ValueError(f"{source} does not exist: check the name and the folder")
    with workspace() as space:
        if piped or not (file.is_file() or file.is_dir()):
            file = space.folder / "input"
            with file.open("wb") as copy, _stream(path) as stream:
                shutil.copyfileobj(stream, copy)
        table = Table(space, file, source, dialect)
        if not table.n_rows:
            raise ValueError(f"{source} has a header and no rows: there is nothing to analyse")
        yield table


def distinct_names(names: Iterable[str]) -> list[str]:
    """Number the repeats: Parquet and DuckDB need names that differ by more than letter case."""
    names = list(names)
    typed = {name.lower() for name in names}
    repeats: dict[str, int] = {}
    result = []
    for name in names:
        key = name.lower()
        repeats[key] = repeats.get(key, 0) + 1
        while repeats[key] > 1 and f"{key}_{repeats[key]}" in typed:
            repeats[key] += 1
        result.append(name if repeats[key] == 1 else f"{name}_{repeats[key]}")
    return result


def _stream(path: str | Path) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdin.buffer) if str(path) == "-" else Path(path).open("rb")


def _load(space: Workspace, path: Path, source: str, dialect: Dialect) -> Cells:
    if path.is_dir():
        return load_parquet(space, path, source)
    with path.open("rb") as file:
        signature = file.read(5)
    if signature == b"PAR1\x15" or path.suffix.lower() == ".parquet":
        return load_parquet(space, path, source)
    if signature.startswith(b"PK\x03\x04"):
        from ownrange.tables.formats.workbook import load_workbook

        return load_workbook(space, path, source, dialect.sheet)
    if signature.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(
            f"{source} is an old or password-protected workbook: save it as plain xlsx"
        )
    return load_delimited(space, path, source, dialect.encoding)


def _literals(words: Iterable[str]) -> str:
    return ", ".join(map(literal, words))
