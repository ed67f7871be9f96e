"""Gather the outcomes of a file's parts, and write them beside its rows."""

from collections.abc import Iterable, Mapping

import numpy as np

from ownrange.pipeline.jobs import Outcome
from ownrange.pipeline.screening import FileScreening
from ownrange.pipeline.totals import Totals
from ownrange.screening.result import COLUMNS
from ownrange.tables.atomic import PathLike
from ownrange.tables.names import listed
from ownrange.tables.workspace import identifier
from ownrange.tables.writing import Output, output_format, shortened, write_query

NOT_SCREENED = "not screened"
_TIMES = ("date", "onset")

# Text that a workbook can hold as a number or a date, and show again as it was typed.
_SAME_AS_NUMBER = r"-?(0|[1-9]\d{0,14}|(0|[1-9]\d{0,5})\.\d{0,8}[1-9])"
_DAY = r"\d{4}-\d\d-\d\d"


class Collector:
    """Results go into the file's database, which spills to disk, as each part finishes."""

    def __init__(self, plan: FileScreening, *, keep_subjects: bool, keep_findings: bool) -> None:
        self.file = file = plan.file
        self.totals = Totals()
        self._plan = plan
        self.notes: list[str] = []
        self._keep_subjects, self._keep_findings = keep_subjects, keep_findings
        self._space = file.table.space
        self._created: set[str] = set()
        # A long file's markers share one set of result columns. A wide file's each have their own.
        values = dict.fromkeys(marker.column for marker in file.markers)
        tables = {column: f"results_{number}" for number, column in enumerate(values)}
        self._tables = {marker.name: tables[marker.column] for marker in file.markers}

    def add(self, outcome: Outcome) -> None:
        self.totals.add(outcome)
        for name, found in outcome.markers.items():
            self._append(self._tables[name], found.columns)
            if self._keep_subjects:
                markers = np.full(len(found.subjects.subject), name, object)
                self._append("subjects", {"marker": markers, **found.subjects.to_dict()})
        if self._keep_findings:
            self._append("findings", self._open_findings(outcome))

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
        markers = sorted(self.totals.markers)
        q = np.concatenate([self.totals.markers[name].worklist.q_values() for name in markers])
        names = [name for name, *_ in self._space.rows("DESCRIBE subjects")]
        outputs = [
            Output(name, "q" if name == "q_value" else name)
            for name in names
            if name != "marker" or len(markers) > 1
        ]
        with self._space.lend({"q": q}) as adjusted:
            order = "overall_p, flags + masked DESC, trends DESC, subject, marker"
            by_marker = "(FROM subjects ORDER BY marker, rowid)"
            rows = f"{by_marker} POSITIONAL JOIN {adjusted} ORDER BY {order}"
            write_query(self._space, outputs, rows, path, inputs)

    def write_findings(self, path: PathLike, inputs: Iterable[PathLike | None]) -> None:
        """Each subject's findings together, the subject with the strongest evidence first."""
        types = {name: kind for name, kind, *_ in self._space.rows("DESCRIBE findings")}
        plain = "DATE" if types["date"].startswith("TIMESTAMP") else "BIGINT"
        # Times show no midnight, and day numbers no fraction, unless some have one.
        differs = " OR ".join(f"try_cast({name} AS {plain}) <> {name}" for name in _TIMES)
        exact = self._space.rows(f"FROM findings WHERE {differs} LIMIT 1")
        sql = {name: name if exact else f"{name}::{plain}" for name in _TIMES}
        sql |= {name: f"nullif({name}, '')" for name, kind in types.items() if kind == "VARCHAR"}
        strongest = "min(p_value) OVER (PARTITION BY subject)"
        rows = f"findings ORDER BY {strongest}, subject, date, marker, kind, value"
        outputs = [Output(name, sql.get(name, name)) for name in types]
        write_query(self._space, outputs, rows, path, inputs)

    def _open_findings(self, outcome: Outcome) -> dict[str, np.ndarray]:
        columns = outcome.findings.take(outcome.findings.open).to_dict()
        columns["marker"] = np.array(list(map(self._plan.label, columns["marker"])), object)
        for name in ("lower", "upper"):
            columns[name] = shortened(columns[name], columns["value"])
        columns["p_value"] = shortened(columns["p_value"], self._plan.settings.alpha)
        return columns

    def _append(self, table: str, columns: Mapping[str, np.ndarray]) -> None:
        verb = f"INSERT INTO {table}" if table in self._created else f"CREATE TABLE {table} AS"
        self._created.add(table)
        # DuckDB cannot tell the type of an empty column of text.
        chosen = [
            f"{identifier(name)}{'::VARCHAR' * (column.dtype == object)} AS {identifier(name)}"
            for name, column in columns.items()
        ]
        with self._space.lend(columns) as arrays:
            self._space.run(f"{verb} SELECT {', '.join(chosen)} FROM {arrays}")

    def _add_unscreened(self, results: str) -> None:
        if self.file.markers[0].n_rows < self.file.table.n_rows:
            self._space.run(
                f"INSERT INTO {results} (index, flagged, masked, status) "
                f"SELECT rowid, false, false, ? FROM cells WHERE NOT {self.file.rows_sql}",
                NOT_SCREENED,
            )

    def _input_column(self, name: str, path: PathLike | None) -> Output:
        table, used = self.file.table, self.file.columns
        cell = table.cell_sql(name)
        as_typed = Output(name, cell, arrow_type=table.cells.arrow_types.get(table.position(name)))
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
