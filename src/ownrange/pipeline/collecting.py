"""Gather the outcomes of a file's parts, and write them beside its rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ownrange.pipeline.screening import Outcome
from ownrange.screening.result import COLUMNS, Tally
from ownrange.screening.stability import Stability
from ownrange.screening.subjects import Subjects, q_values
from ownrange.tables.atomic import PathLike
from ownrange.tables.names import listed
from ownrange.tables.readings import Readings, ReadingsFile
from ownrange.tables.writing import Output, output_format, write_query

NOT_SCREENED = "not screened"

# Text that a workbook can hold as a number or a date, and show again as it was typed.
_SAME_AS_NUMBER = r"-?(0|[1-9]\d{0,14}|(0|[1-9]\d{0,5})\.\d{0,8}[1-9])"
_DAY = r"\d{4}-\d\d-\d\d"


@dataclass
class Totals:
    """What the summary needs of one marker: a number per subject, and the flagged subjects."""

    tally: Tally
    stability: Stability | None
    overall_p: list[np.ndarray] = field(default_factory=list)
    has_flag: list[np.ndarray] = field(default_factory=list)
    flagged: list[Subjects] = field(default_factory=list)

    def q_values(self) -> np.ndarray:
        return q_values(np.concatenate(self.overall_p))

    def flagged_subjects(self) -> Subjects:
        """In order of their labels, with q-values that take all subjects into account."""
        joined = Subjects.concatenate(self.flagged)
        joined = replace(joined, q_value=self.q_values()[np.concatenate(self.has_flag)])
        return joined.take(np.argsort(joined.subject))


class Collector:
    """Results go into the file's database, which spills to disk, as each part finishes."""

    def __init__(self, file: ReadingsFile, *, keep_subjects: bool) -> None:
        self.file = file
        self.totals: dict[str, Totals] = {}
        self.notes: list[str] = []
        self._keep_subjects = keep_subjects
        self._space = file.table.space
        self._created: set[str] = set()
        # A long file's markers share one set of result columns. A wide file's each have their own.
        values = dict.fromkeys(marker.column for marker in file.markers)
        tables = {column: f"results_{number}" for number, column in enumerate(values)}
        self._tables = {marker.name: tables[marker.column] for marker in file.markers}

    def add(self, readings: Readings, outcome: Outcome) -> None:
        self._append(self._tables[readings.marker], {"index": readings.index, **outcome.columns})
        totals = self.totals.get(readings.marker)
        if totals is None:
            totals = self.totals[readings.marker] = Totals(outcome.tally, outcome.stability)
        else:
            totals.tally += outcome.tally
            if totals.stability is not None and outcome.stability is not None:
                totals.stability += outcome.stability
        subjects = outcome.subjects
        totals.overall_p.append(subjects.overall_p)
        totals.has_flag.append(subjects.listed())
        totals.flagged.append(subjects.take(subjects.listed()))
        if self._keep_subjects:
            markers = np.full(len(subjects.subject), readings.marker, object)
            self._append("subjects", {"marker": markers, **subjects.to_dict()})

    def write_rows(self, path: PathLike | None, inputs: Iterable[PathLike | None]) -> None:
        """Every row and column of the input in its order, and the results after them."""
        table = self.file.table
        outputs = [self._input_column(name, path) for name in table.columns]
        taken = {name.lower() for name in table.columns}
        markers = {results: marker for marker, results in self._tables.items()}
        rows, renamed = "cells", []
        for results, marker in markers.items():
            self._add_unscreened(results)
            rows += f" POSITIONAL JOIN (FROM {results} ORDER BY index) AS {results}"
            for column in COLUMNS:
                name = wanted = column if len(markers) == 1 else f"{marker}_{column}"
                while name.lower() in taken:
                    name = f"ownrange_{name}"
                taken.add(name.lower())
                renamed += [name] * (name != wanted)
                outputs.append(Output(name, f"{results}.{column}"))
        if renamed:
            self.notes.append(
                f"To keep the input's own columns, results are named {listed(renamed)}."
            )
        write_query(self._space, outputs, rows, path, inputs)

    def write_subjects(self, path: PathLike, inputs: Iterable[PathLike | None]) -> None:
        """A row per subject and marker, the strongest evidence first."""
        q = np.concatenate([totals.q_values() for totals in self.totals.values()])
        names = [name for name, *_ in self._space.rows("DESCRIBE subjects")]
        outputs = [
            Output(name, "q" if name == "q_value" else name)
            for name in names
            if name != "marker" or len(self.totals) > 1
        ]
        with self._space.lend({"q": q}) as adjusted:
            order = "overall_p, flags + masked DESC, subject, marker"
            rows = f"subjects POSITIONAL JOIN {adjusted} ORDER BY {order}"
            write_query(self._space, outputs, rows, path, inputs)

    def _append(self, table: str, columns: Mapping[str, np.ndarray]) -> None:
        verb = f"INSERT INTO {table}" if table in self._created else f"CREATE TABLE {table} AS"
        self._created.add(table)
        with self._space.lend(columns) as arrays:
            self._space.run(f"{verb} FROM {arrays}")

    def _add_unscreened(self, results: str) -> None:
        if self.file.n_readings < self.file.table.n_rows:
            self._space.run(
                f"INSERT INTO {results} (index, flagged, masked, status) "
                f"SELECT rowid, false, false, ? FROM cells WHERE NOT {self.file.rows_sql}",
                NOT_SCREENED,
            )

    def _input_column(self, name: str, path: PathLike | None) -> Output:
        table, used = self.file.table, self.file.columns
        cell = table.cell_sql(name)
        as_typed = Output(name, cell)
        if (
            output_format(path) != "xlsx"
            or table.type_of(name) != "VARCHAR"
            or name == used.subject
        ):
            return as_typed

        def all_match(pattern: str) -> bool:
            return not table.first(f"NOT regexp_full_match({cell}, '{pattern}')")

        if name in (used.values or ()) or all_match(_SAME_AS_NUMBER):
            return Output(name, cell, measured=True)
        for kind, pattern in (("DATE", _DAY), ("TIMESTAMP", _DAY + r"( \d\d:\d\d:\d\d)?")):
            dated = f"try_cast({cell} AS {kind})"
            lost = f"{cell} IS NOT NULL AND {dated} IS NULL"
            if table.cells.from_workbook and all_match(pattern) and not table.first(lost):
                return Output(name, dated)
        return as_typed
