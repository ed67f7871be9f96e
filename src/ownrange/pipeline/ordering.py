"""Put the results of parts back in the order of the file's rows, through a scratch file.

Each row's place is known, so this is a distribution and needs no sort of the whole. A part is
stored as records in order of row. A block of rows is then one stretch of every part.
"""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

# A few blocks are in memory at a time, and each takes a read from every part.
BLOCK_BYTES = 16 << 20
_RECORDS_AT_ONCE = 8192  # so few stay in the processor's cache while their fields are filled

Piece = tuple[np.ndarray, Mapping[str, np.ndarray]]  # rows of the file, and some columns for them

_ROW = "row"
_CODE = np.dtype(np.uint16)  # of a text, such as a status


class RowStore:
    """Columns for the rows of a file. Text, of which there are few kinds, is held as codes.

    Args:
        row_bytes: About how much memory a row of the output takes.
        unset: The text of a row that has been given none. Other columns have their `blank` there.
    """

    def __init__(self, path: Path, n_rows: int, row_bytes: int, unset: str) -> None:
        self._path = path
        self._edges: np.ndarray = np.r_[0 : n_rows : max(BLOCK_BYTES // row_bytes, 1), n_rows]
        self._codes: dict[str, int] = defaultdict(itertools.count(1).__next__, {unset: 0})
        self.types: dict[str, np.dtype] = {}
        self.coded: set[str] = set()
        # For the parts that have one set of columns: the byte at which each of their blocks begins.
        self._parts: dict[np.dtype, list[np.ndarray]] = defaultdict(list)

    @property
    def blocks(self) -> list[range]:
        return list(itertools.starmap(range, itertools.pairwise(self._edges.tolist())))

    @property
    def texts(self) -> list[str]:
        """What the codes stand for."""
        return list(self._codes)

    def add(self, pieces: Sequence[Piece]) -> None:
        """The pieces of one part. No other part has their rows."""
        rows, places = np.unique(np.concatenate([own for own, _ in pieces]), return_inverse=True)
        ends = np.cumsum([len(own) for own, _ in pieces])
        ordered = {_ROW: rows}
        for (_, columns), place in zip(pieces, np.split(places, ends[:-1]), strict=True):
            for name, given in columns.items():
                column = self._encoded(name, given) if given.dtype == object else given
                if name not in ordered:
                    ordered[name] = _blanks(len(rows), self.types.setdefault(name, column.dtype))
                ordered[name][place] = column
        layout = np.dtype([(name, column.dtype) for name, column in ordered.items()])
        with self._path.open("ab") as file:
            starts = file.tell() + layout.itemsize * rows.searchsorted(self._edges)
            for first in range(0, len(rows), _RECORDS_AT_ONCE):
                stretch = [column[first : first + _RECORDS_AT_ONCE] for column in ordered.values()]
                file.write(np.rec.fromarrays(stretch, layout).data)
        self._parts[layout].append(starts)

    def read(self, block: int) -> dict[str, np.ndarray]:
        """Every column, for the rows of one of the `blocks`."""
        first, stop = self._edges[block : block + 2]
        columns = {name: _blanks(stop - first, kind) for name, kind in self.types.items()}
        with self._path.open("rb") as file:
            for layout, parts in self._parts.items():
                stretches = []
                for starts in parts:
                    file.seek(starts[block])
                    stretches.append(file.read(starts[block + 1] - starts[block]))
                records = np.frombuffer(b"".join(stretches), layout)
                place = records[_ROW] - first
                for name in columns.keys() & set(layout.names or ()):
                    columns[name][place] = records[name]
        return columns

    def _encoded(self, name: str, texts: np.ndarray) -> np.ndarray:
        self.coded.add(name)
        return np.fromiter(map(self._codes.__getitem__, texts.tolist()), _CODE, len(texts))


def blank(kind: np.dtype) -> Any:
    """What a row holds in a column that it was not given: NaN, the least integer, or false."""
    return np.nan if kind.kind == "f" else np.iinfo(kind).min if kind.kind in "iu" else False


def _blanks(count: int, kind: np.dtype) -> np.ndarray:
    return np.full(count, blank(kind), kind)
