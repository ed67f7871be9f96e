"""Options that several commands share. A parameter's default is None unless a comment says."""

from pathlib import Path
from typing import Annotated, Any

import typer


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


File = Annotated[
    str,
    typer.Argument(
        metavar="FILE", help="CSV, TSV, xlsx or Parquet, a folder of Parquet, or - for stdin."
    ),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", help="Write .csv, .tsv, .xlsx or .parquet, not stdout."
    ),
]

# These make a `tables.Dialect`.
Sheet = Annotated[str | None, _option("--sheet", "NAME", "The workbook's sheet to read.")]
Encoding = Annotated[
    str | None, _option("--encoding", "NAME", "If not UTF-8, UTF-16 or Windows-1252.")
]
Decimal = Annotated[
    str | None, _option("--decimal", "point|comma", "The decimal mark, where 1,234 leaves doubt.")
]
DateFormat = Annotated[
    str | None, _option("--date-format", "ORDER", "dmy, mdy, ymd, or a pattern such as %d/%m/%Y.")
]
Missing = Annotated[
    list[str] | None, _option("--missing", "CODE", "A code for a missing value. Repeatable.")
]

# These make a `tables.Columns`.
Subject = Annotated[str | None, _option("--subject", "COLUMN", "Who was sampled.")]
Time = Annotated[str | None, _option("--time", "COLUMN", "When: dates or numbers.")]
Values = Annotated[
    list[str] | None, _option("--value", "COLUMN", "The readings. Repeat for several markers.")
]
Marker = Annotated[str | None, _option("--marker", "COLUMN", "Names each row's marker.")]
Unit = Annotated[str | None, _option("--unit", "COLUMN", "Names each row's unit.")]
Exclude = Annotated[
    str | None,
    _option("--exclude", "COLUMN", "Yes: test the reading, but keep it out of baselines."),
]
Valid = Annotated[str | None, _option("--valid", "COLUMN", "No: do not use the reading at all.")]
Resolution = Annotated[
    str | None,
    _option("--resolution", "STEP|COLUMN", "The rounding step; 0 for exact. Default: inferred."),
]
By = Annotated[str | None, _option("--by", "COLUMN", "The stratum, such as sex.")]
OneSubject = Annotated[  # default False
    bool, typer.Option("--one-subject", help="All rows are one person's.")
]

Only = Annotated[list[str] | None, _option("--only", "MARKER", "Use just this marker. Repeatable.")]
TimeUnit = Annotated[  # default "days"
    str, typer.Option("--time-unit", metavar="UNIT", help="Of numeric times: seconds to years.")
]
Priors = Annotated[
    list[str],
    _option("--prior", "[MARKER=]PRIOR", "te-male, or a file of one or many priors. Repeatable."),
]
Alpha = Annotated[  # default 0.001
    float, typer.Option("--alpha", help="The false-positive rate of each test.")
]
Side = Annotated[
    str | None, _option("--side", "upper|lower|both", "The tail to test. Default: the prior's.")
]
