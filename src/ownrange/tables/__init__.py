"""Files in and out: the one reader and the one writer that every command uses."""

from ownrange.tables.atomic import atomic_output, check_output
from ownrange.tables.readings import Columns, Readings, ReadingsFile, load_readings
from ownrange.tables.table import Dialect, Numbers, Table, open_table
from ownrange.tables.writing import check_table_output, write_columns

__all__ = [
    "Columns",
    "Dialect",
    "Numbers",
    "Readings",
    "ReadingsFile",
    "Table",
    "atomic_output",
    "check_output",
    "check_table_output",
    "load_readings",
    "open_table",
    "write_columns",
]
