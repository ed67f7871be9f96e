"""Files in and out: the one reader and the one writer that every command uses."""

from ownrange.tables.atomic import atomic_output, check_output
from ownrange.tables.formats.cells import Dialect
from ownrange.tables.readings import ReadingsFile, load_readings
from ownrange.tables.roles import Columns
from ownrange.tables.rows import MarkerRows
from ownrange.tables.table import Numbers, Table, open_table
from ownrange.tables.writing import check_table_output, write_columns

__all__ = [
    "Columns",
    "Dialect",
    "MarkerRows",
    "Numbers",
    "ReadingsFile",
    "Table",
    "atomic_output",
    "check_output",
    "check_table_output",
    "load_readings",
    "open_table",
    "write_columns",
]
