"""A file of readings as the arrays that `screen`, `fit_prior` and `cross_validate` take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ownrange.arguments import labels
from ownrange.tables.footers import refuse_labelled_summary
from ownrange.tables.formats.cells import STACK_FROM_COLUMNS
from ownrange.tables.names import USUAL, fold, listed, quoted, same_unit, split_unit
from ownrange.tables.parsing.dates import TimeSql
from ownrange.tables.roles import Columns, clock_column, fixed_step, resolve, unit_column
from ownrange.tables.table import Dialect, Table, open_table
from ownrange.tables.workspace import literal

# Why the file keeps a row from being tested. Code 0 means that it does not.
REASONS = ("", "unreadable", "invalid", "duplicate")
UNREADABLE, INVALID, DUPLICATE = 1, 2, 3
ONE_SUBJECT = "subject"
MOST_MARKERS = 5_000


@dataclass(frozen=True)
class Marker:
    """Where one marker's readings are."""

    name: str  # empty if the file does not say
    column: str
    n_rows: int
    key: str = ""  # what its rows have in the marker column, in lower case
    unit: str = ""


@dataclass(frozen=True)
class Readings:
    """One marker's rows, or those of some whole subjects, in the file's order."""

    marker: str
    unit: str
    index: np.ndarray  # the position of each row in the table
    values: np.ndarray  # NaN where missing, or kept from testing by `reason`
    subjects: np.ndarray
    times: np.ndarray | None
    censored: np.ndarray | None
    exclude: np.ndarray | None
    resolution: np.ndarray | float | None
    strata: np.ndarray | None
    groups: np.ndarray | None
    reason: np.ndarray  # an index into REASONS
    original: np.ndarray  # for a duplicate, the position here of the row it repeats; else its own

    def options(self) -> dict[str, Any]:
        """The keyword arguments that go with `values`, `subjects` and `times`."""
        names = ("censored", "exclude", "resolution", "strata")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


class ReadingsFile:
    """A table whose columns have been given their roles, and checked."""

    def __init__(
        self,
        table: Table,
        columns: Columns,
        *,
        known_markers: Sequence[str] = (),
        only: Sequence[str] | None = None,
    ) -> None:
        if table.cells.stacked:
            raise ValueError(
                f"{table.source} has {len(table.columns):,} columns, and the limit for readings is "
                f"{STACK_FROM_COLUMNS:,}: use a long layout, with a column that names the marker"
            )
        self.table = table
        self.columns = resolve(table, columns, known_markers)
        self.notes = list(table.notes)
        self._numbers = {name: table.number_sql(name) for name in self.columns.values or ()}
        marker = self.columns.marker
        self._key = f"lower({table.label_sql(marker)})" if marker else "''"
        chosen = self._chosen(self._markers(), only)
        keys = ", ".join(literal(marker.key) for marker in chosen)
        self.rows_sql = f"coalesce({self._key} IN ({keys}), false)" if marker else "true"
        self._numbers = {marker.column: self._numbers[marker.column] for marker in chosen}
        units = {column: self._units(column) for column in self._numbers}
        self.markers = [
            replace(marker, unit=units[marker.column].get(marker.key, split_unit(marker.column)[1]))
            for marker in chosen
        ]
        self.time: TimeSql | None = None
        if time := self.columns.time:
            self.time = table.time_sql(time, clock_column(table, time))
        self._shared = self._shared_sql()
        self._strata: dict[str, list[tuple[Any, ...]]] = {}
        for column in self._numbers:
            self._check_values(column)

    @property
    def n_readings(self) -> int:
        return sum(marker.n_rows for marker in self.markers)

    def describe(self) -> str:
        """Which columns were used: the reader should see a wrong guess at once."""
        used = self.columns
        roles = {
            "subject": quoted(used.subject) if used.subject else "none (one person)",
            "time": quoted(used.time) if used.time else "none (rows are taken in order)",
            "value": listed(list(used.values or ())),
        }
        for role in ("marker", "exclude", "valid", "stratum"):
            if name := getattr(used, role):
                roles[role] = quoted(name)
        shown = ", ".join(f"{role} {name}" for role, name in roles.items())
        return f"Read {self.table.n_rows:,} rows. Columns: {shown}."

    def settle_dates(self, *, gaps_matter: bool) -> None:
        """Dates like 03/04/2024 need no format if every reading of them gives the same result."""
        time, column = self.time, self.columns.time
        if time is None or column is None or not time.rivals:
            return
        for rival in time.rivals:
            if gaps_matter or self.table.space.rows(
                f"""FROM (SELECT {self._shared["subjects"]} s, {time.value} a, {rival} b FROM cells)
                    QUALIFY b < lag(b) OVER (PARTITION BY s ORDER BY a) LIMIT 1"""
            ):
                self.table.refuse_ambiguous_dates(column, replace(time, rivals=(rival,)))

    def parts(self, most_rows: int | None = None) -> Iterator[Readings]:
        """Marker after marker, in parts of about `most_rows` rows that never split a subject."""
        space = self.table.space
        for column in self._numbers:
            markers = [marker for marker in self.markers if marker.column == column]
            counts = np.array([-(-m.n_rows // (most_rows or m.n_rows)) for m in markers])
            if counts.sum() == 1:
                yield self._assemble(
                    markers[0], space.arrays(f"{self._query(column)} ORDER BY index")
                )
                continue
            # One sort lets each part be read without a pass over the others.
            keys = np.array([marker.key for marker in markers], object)
            staged = space.fresh_name("staged")
            with space.lend({"key": keys, "n": counts, "start": counts.cumsum() - counts}) as plan:
                space.run(
                    f"CREATE TABLE {staged} AS SELECT found.* EXCLUDE (key), "
                    "(start + hash(subjects) % n::UBIGINT)::INT AS part "
                    f"FROM ({self._query(column, key=self._key)}) AS found "
                    f"JOIN {plan} AS plan ON found.key = plan.key::VARCHAR ORDER BY part, index"
                )
            for part, position in enumerate(np.repeat(np.arange(len(markers)), counts)):
                found = space.arrays(f"FROM {staged} WHERE part = {part}")
                if len(found["index"]):
                    yield self._assemble(markers[position], found)
            space.run(f"DROP TABLE {staged}")

    def strata(self, marker: Marker) -> list[tuple[str, int]]:
        """The strata of a marker's readings, each with the number of its first row."""
        if marker.column not in self._strata:
            self._strata[marker.column] = self.table.space.rows(
                f"""SELECT {self._key}, {self._shared["strata"]}, min({self.table.cells.line})
                    FROM cells WHERE {self.rows_sql}
                                     AND {self._numbers[marker.column].value} IS NOT NULL
                    GROUP BY 1, 2 ORDER BY 3 LIMIT {20 * MOST_MARKERS}"""
            )
        found = self._strata[marker.column]
        return [(label, line) for key, label, line in found if key == marker.key]

    def _query(self, column: str, **extra: str) -> str:
        number = self._numbers[column]
        fields = {
            "index": "rowid",
            "values": number.value,
            "unreadable": self.table.unreadable_sql(column, number.value),
            **({"censored": f"({number.censored})::TINYINT"} if number.censored != "0" else {}),
            **self._shared,
            **extra,
        }
        chosen = ", ".join(f'{sql} AS "{name}"' for name, sql in fields.items())
        return f"SELECT {chosen} FROM cells WHERE {self.rows_sql}"

    def _assemble(self, marker: Marker, found: dict[str, np.ndarray]) -> Readings:
        values = found["values"].astype(float)
        reason = np.where(found["unreadable"], UNREADABLE, 0).astype(np.int8)
        if "invalid" in found:
            reason[found["invalid"]] = INVALID
        original = np.arange(len(values))
        if "fingerprint" in found:
            original = _originals(found)
            repeat = original != np.arange(len(values))
            reason[repeat & (reason == 0) & ~np.isnan(values)] = DUPLICATE
        values[reason != 0] = np.nan
        subjects, strata = found["subjects"], found.get("strata")
        unmeasured = np.isnan(values)
        if unmeasured.any():
            # A row with neither reading nor subject, such as a footer, must not count as a person.
            blank = subjects == ""
            subjects[blank] = subjects[np.argmin(blank)]
        if strata is not None:
            strata = _tidy_strata(strata, subjects, unmeasured)
        censored = found.get("censored")
        step = self.columns.resolution
        return Readings(
            marker=marker.name,
            unit=marker.unit,
            index=found["index"],
            values=values,
            subjects=subjects,
            times=found.get("times"),
            censored=None if censored is None else np.where(unmeasured, 0, censored),
            exclude=found.get("exclude"),
            resolution=found.get("resolution", None if step is None else fixed_step(step)),
            strata=strata,
            groups=found.get("groups"),
            reason=reason,
            original=original,
        )

    def _markers(self) -> list[Marker]:
        table, column = self.table, self.columns.marker
        if column is None:
            names = [
                (split_unit(name)[0] if split_unit(name)[1] else name) for name in self._numbers
            ]
            if len(set(names)) < len(names):
                names = list(self._numbers)
            return [
                Marker(
                    "" if len(names) == 1 and fold(name) in USUAL["value"] else name,
                    value,
                    table.n_rows,
                )
                for name, value in zip(names, self._numbers, strict=True)
            ]
        (value,) = self._numbers
        label = table.label_sql(column)
        unnamed = f"{label} IS NULL AND {table.present_sql(value)} IS NOT NULL"
        table.refuse(column, unnamed, "name the marker, or remove the row")
        found = table.space.rows(
            f"SELECT min({label}), count(*), {self._key} AS key FROM cells WHERE key IS NOT NULL "
            f"GROUP BY key ORDER BY key LIMIT {MOST_MARKERS + 1}"
        )
        if not 0 < len(found) <= MOST_MARKERS:
            raise ValueError(
                f"{table.source}, column {quoted(column)}: a file may hold 1 to "
                f"{MOST_MARKERS:,} markers: name the right column with --marker"
            )
        return [Marker(name, value, count, key) for name, count, key in found]

    def _chosen(self, markers: list[Marker], only: Sequence[str] | None) -> list[Marker]:
        names = [marker.name for marker in markers]
        for name in only or ():
            if fold(name) not in map(fold, names):
                raise ValueError(
                    f"{self.table.source} has no marker {quoted(name)}: "
                    f"--only takes one of {listed(names)}"
                )
        return [marker for marker in markers if not only or fold(marker.name) in map(fold, only)]

    def _units(self, value: str) -> dict[str, str]:
        """The one unit of each marker that states any, by the marker's key."""
        table = self.table
        column = unit_column(table, self.columns, value)
        if column is None:
            return {}
        first: dict[str, tuple[str, int]] = {}
        for key, unit, line in table.space.rows(
            f"""SELECT {self._key} AS key, {table.present_sql(column)} AS unit,
                       min({table.cells.line}) AS earliest
                FROM cells WHERE {self.rows_sql} AND unit IS NOT NULL
                                 AND {self._numbers[value].value} IS NOT NULL
                GROUP BY key, unit ORDER BY earliest LIMIT {20 * MOST_MARKERS}"""
        ):
            expected, since = first.setdefault(key, (unit, line))
            if not same_unit(unit, expected):
                raise ValueError(
                    f"{table.source}, row {line}, column {quoted(column)}: "
                    f"{quoted(key.upper() or value)} is in {quoted(unit)} here and in "
                    f"{quoted(expected)} in row {since}: convert its values to one unit, "
                    "or, if these are different markers, name their column with --marker"
                )
        return {key: unit for key, (unit, _) in first.items()}

    def _shared_sql(self) -> dict[str, str]:
        """SQL for what does not depend on the marker."""
        table, used = self.table, self.columns
        measured = " OR ".join(f"{number.value} IS NOT NULL" for number in self._numbers.values())
        timed = f"{self.time.value} IS NOT NULL" if self.time else "true"
        refuse_labelled_summary(table, f"({measured}) AND {timed}", [used.marker, *self._numbers])
        fields = {"subjects": literal(ONE_SUBJECT)}
        for name, column in (("subjects", used.subject), ("strata", used.stratum)):
            if column:
                blank = f"{table.text_sql(column)} IS NULL AND {self.rows_sql} AND ({measured})"
                table.refuse(column, blank, "fill it in, or remove the row")
                fields[name] = f"coalesce({table.label_sql(column)}, '')"
        if used.subject:
            label = table.text_sql(used.subject)
            cut = rf"contains({label}, 'E+') AND regexp_full_match({label}, '\d[.,]\d+E\+\d\d')"
            remedy = "was rounded by a spreadsheet, which merges people: export the column as text"
            table.refuse(used.subject, cut, remedy)
        if used.group:
            fields["groups"] = f"coalesce({table.label_sql(used.group)}, '')"
        if self.time:
            fields["times"] = self.time.value
            # Without times, equal rows are repeat measurements that happen to agree.
            named = [table.cell_sql(name) for name in table.columns if table.header(name)]
            fields["fingerprint"] = f"hash({', '.join(named)})"
        if used.exclude:
            truth = table.truth_sql(used.exclude, ["exclude", "excluded"], ["include", "included"])
            fields["exclude"] = f"coalesce({truth}, false)"
        if used.valid:
            truth = table.truth_sql(used.valid, ["valid", "ok"], ["invalid", "not valid"])
            fields["invalid"] = f"coalesce(NOT {truth}, false)"
        if used.resolution is not None and fixed_step(used.resolution) is None:
            step = fields["resolution"] = table.exact_number_sql(used.resolution)
            table.refuse(used.resolution, f"{step} < 0", "is no rounding step: give 0 or more")
        return fields

    def _check_values(self, column: str) -> None:
        table, value = self.table, self._numbers[column].value
        rows = self.rows_sql
        unreadable = f"({rows}) AND {table.unreadable_sql(column, value)}"
        if not table.first(f"({rows}) AND {value} IS NOT NULL"):
            remedy = "is not a number, nor is any other cell: name the right column with --value"
            table.refuse(column, unreadable, remedy)
            raise ValueError(f"{table.source}, column {quoted(column)}: every value is missing")
        table.refuse_marks_apart(column, self._numbers[column])
        if note := table.unreadable_note(column, unreadable):
            self.notes.append(note)


def load_readings(
    path: str | Path,
    columns: Columns | None = None,
    dialect: Dialect | None = None,
    *,
    known_markers: Sequence[str] = (),
    only: Sequence[str] | None = None,
    gaps_matter: bool = True,
) -> tuple[list[Readings], list[str]]:
    """Every marker of a file in memory, and notes for the user on how it was read."""
    with open_table(path, dialect) as table:
        file = ReadingsFile(table, columns or Columns(), known_markers=known_markers, only=only)
        file.settle_dates(gaps_matter=gaps_matter)
        markers = list(file.parts())
    return markers, [file.describe(), *file.notes, *left_out(markers)]


def left_out(markers: Sequence[Readings]) -> list[str]:
    """Notes that count the readings which the file keeps from being used."""
    counts = sum(np.bincount(readings.reason, minlength=len(REASONS)) for readings in markers)
    held = zip(REASONS, np.ravel(counts), strict=True)
    return [f"Left out {count:,} {reason} readings." for reason, count in held if reason and count]


def _tidy_strata(strata: np.ndarray, subjects: np.ndarray, unmeasured: np.ndarray) -> np.ndarray:
    """`f` and `F` are one stratum, and a row with no reading need not name any."""
    if unmeasured.any() and not unmeasured.all():
        known = dict(zip(subjects[~unmeasured], strata[~unmeasured], strict=True))
        spare = strata[np.argmin(unmeasured)]
        strata[unmeasured] = [known.get(subject, spare) for subject in subjects[unmeasured]]
    distinct, codes = labels(strata, "strata")
    spelling = {label.casefold(): label for label in distinct[::-1]}
    return np.array([spelling[label.casefold()] for label in distinct], object)[codes]


def _originals(found: dict[str, np.ndarray]) -> np.ndarray:
    """For each row, the first row that equals it in every cell."""
    prints = found["fingerprint"]
    original = np.arange(len(prints))
    ordered = np.sort(prints)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    suspects = np.flatnonzero(np.isin(prints, repeated))
    _, first, which = np.unique(prints[suspects], return_index=True, return_inverse=True)
    earlier = suspects[first[which]]
    # Hashes can collide, so what matters to the result is compared as well.
    keys = [found[name] for name in ("subjects", "times", "values")]
    equal = np.logical_and.reduce([key[suspects] == key[earlier] for key in keys])
    original[suspects[equal]] = earlier[equal]
    return original
