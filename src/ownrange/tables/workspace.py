"""A DuckDB database with a private folder for whatever does not fit in memory."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from ownrange.tables.scratch import private_folder

# With the interpreter, JAX and the partitions in hand, this keeps a run under 2 GB.
MEMORY_MB = 600
MOST_THREADS = 4  # each needs a share of that memory to sort


class Workspace:
    """Queries name only generated columns. Users' text gets in as a parameter or a `literal`."""

    def __init__(self, folder: Path, database: duckdb.DuckDBPyConnection) -> None:
        self.folder = folder
        self.database = database
        self._serial = itertools.count()
        self._columns = 0

    def run(self, query: str, *parameters: Any) -> duckdb.DuckDBPyConnection:
        return self.database.execute(query, list(parameters))

    def rows(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        return self.run(query, *parameters).fetchall()

    def row(self, query: str, *parameters: Any) -> tuple[Any, ...]:
        return self.rows(query, *parameters)[0]

    def arrays(self, query: str, *parameters: Any) -> dict[str, np.ndarray]:
        """Columns in which NULL has become NaN, NaT, None, or zero for integers and truths."""
        fetched = self.run(query, *parameters).fetchnumpy()
        return {name: _unmasked(column) for name, column in fetched.items()}

    def allow_columns(self, count: int) -> None:
        """Every column needs a few blocks that cannot spill to disk."""
        self._columns = max(self._columns, count)
        if self._columns > 50:
            self.run(f"SET memory_limit = '{MEMORY_MB + 2 * self._columns}MB'")

    def lookup(self, pairs: str, key: str) -> str:
        """SQL for the `found` that goes with `key`, among the rows of a query `wanted, found`."""
        table = self.fresh_name("lookup")
        self.run(f"CREATE TABLE {table} AS FROM ({pairs}) AS pairs(wanted, found)")
        return f"(SELECT found FROM {table} WHERE wanted = {key})"

    def fresh_name(self, stem: str) -> str:
        return f"{stem}_{next(self._serial)}"

    @contextmanager
    def lend(self, columns: Mapping[str, np.ndarray]) -> Iterator[str]:
        """Let queries read arrays in place, under the name that this yields."""
        name = self.fresh_name("arrays")
        self.database.register(name, dict(columns))
        yield name
        self.database.unregister(name)  # after a failure the whole database goes instead


@contextmanager
def workspace() -> Iterator[Workspace]:
    """The folder is readable by the user alone, and is removed on the way out."""
    with private_folder() as folder:
        settings: dict[str, Any] = {
            "temp_directory": str(folder / "spill"),
            "memory_limit": f"{MEMORY_MB}MB",
            "threads": min(os.cpu_count() or 1, MOST_THREADS),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
        try:
            with duckdb.connect(config=settings) as database:
                database.execute("SET enable_progress_bar = false")
                yield Workspace(folder, database)
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # DuckDB's word for any signal
                raise KeyboardInterrupt from None
            raise
        except duckdb.IOException as error:
            raise OSError(first_line(error)) from None
        except duckdb.OutOfMemoryException as error:
            raise out_of_space(error, folder) from None


def out_of_space(error: Exception, folder: Path) -> OSError:
    """`folder` is that of a workspace."""
    return OSError(
        f"out of working space ({first_line(error)}): free some room in "
        f"{folder.parent}, or point TMPDIR at a larger disk"
    )


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def literals(words: Iterable[str]) -> str:
    """Texts as an SQL list, without its brackets."""
    return ", ".join(map(literal, words))


def identifier(name: str) -> str:
    """A column name as SQL."""
    return '"' + name.replace('"', '""').replace("\0", "") + '"'


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _unmasked(column: Any) -> np.ndarray:
    if not np.ma.isMaskedArray(column):
        return np.asarray(column)
    array = np.array(column.data)
    blanks = {"f": np.nan, "M": np.datetime64("NaT", "us"), "O": None}
    array[np.ma.getmaskarray(column)] = blanks.get(array.dtype.kind, 0)
    return array
