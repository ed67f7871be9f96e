"""Hand DuckDB a file's cells and their results side by side, as one stream of Arrow batches.

DuckDB formats a stream on all its threads and keeps the order. Its own POSITIONAL JOIN would
copy the results first, and then write on one thread.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from ownrange.pipeline.ordering import RowStore, blank
from ownrange.tables import Table
from ownrange.tables.workspace import literals
from ownrange.workers import overlapped

_BATCH_ROWS = 32_768  # a thread takes a batch at a time, so a usual block is shared among four
_HEAD_ROWS = 10_000  # enough to see how long a file's cells are


def cell_bytes(table: Table) -> int:
    """About how long a row of the file is. A column of comments can outweigh all the results."""
    text = f"concat({', '.join(f'{table.cell_sql(name)}::VARCHAR' for name in table.columns)})"
    (mean,) = table.space.row(f"SELECT avg(strlen({text})) FROM cells WHERE rowid < {_HEAD_ROWS}")
    return round(mean)


@contextmanager
def beside_cells(table: Table, results: RowStore) -> Iterator[str]:
    """Yield a relation with the columns of `cells` that the file has, and those of `results`.

    Only one query may read it: DuckDB 1.4 cannot start a stream again.
    """
    space, stream = table.space, _Stream(table, results)
    name = space.fresh_name("stream")
    # Arrow has no type of its own for some cells, such as a UUID, and carries them as text.
    typed = [f"{cell}::{kind} AS {cell}" for cell, kind in stream.cells.items()]
    space.database.register(name, stream)
    try:
        yield f"(SELECT * REPLACE ({', '.join(typed)}) FROM {name})"
    except Exception as error:
        raise stream.failure or error from None
    space.database.unregister(name)  # after a failure the whole database goes instead


class _Stream:
    """What DuckDB takes as a table, by Arrow's PyCapsule interface."""

    def __init__(self, table: Table, results: RowStore) -> None:
        self._space, self._results, self._blocks = table.space, results, results.blocks
        self.cells = {table.cell_sql(name): table.type_of(name) for name in table.columns}
        self.failure: BaseException | None = None  # DuckDB would pass on only its words
        (self._texts,) = self._fetch(f"SELECT unnest([{literals(results.texts)}])").columns
        no_results = {name: np.empty(0, kind) for name, kind in results.types.items()}
        self._schema = self._joined(range(0), no_results).schema

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        reader = pa.RecordBatchReader.from_batches(self._schema, self._batches())
        return reader.__arrow_c_stream__(requested_schema)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        try:
            for block in overlapped(self._block, enumerate(self._blocks)):
                yield from block.to_batches(_BATCH_ROWS)
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            self.failure = error
            raise

    def _block(self, number: int, rows: range) -> pa.Table:
        return self._joined(rows, self._results.read(number))

    def _joined(self, rows: range, results: dict[str, np.ndarray]) -> pa.Table:
        cells = self._fetch(
            f"SELECT {', '.join(self.cells)} FROM cells "
            f"WHERE rowid >= {rows.start} AND rowid < {rows.stop}"
        )
        arrays = [self._array(name, column) for name, column in results.items()]
        return pa.Table.from_arrays([*cells.columns, *arrays], [*self.cells, *results])

    def _fetch(self, query: str) -> pa.Table:
        with self._space.database.cursor() as cursor:  # the connection is busy with the stream
            cursor.execute("SET enable_progress_bar = false")
            return pa.RecordBatchReader.from_stream(cursor.sql(query)).read_all()

    def _array(self, name: str, column: np.ndarray) -> pa.Array:
        """From buffers, since `pa.array` would first load pandas wherever that is installed."""
        kind, known, data = pa.from_numpy_dtype(column.dtype), None, column
        if column.dtype == bool:
            data = np.packbits(column, bitorder="little")
        elif name not in self._results.coded:
            filled = (column == column) & (column != blank(column.dtype))
            known = pa.py_buffer(np.packbits(filled, bitorder="little"))
        array = pa.Array.from_buffers(kind, len(column), [known, pa.py_buffer(data)])
        if name in self._results.coded:
            return pa.DictionaryArray.from_arrays(array, self._texts.chunk(0))
        return array
