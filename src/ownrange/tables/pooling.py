"""Is this one marker? Refuse a column that splits people's values into plainly different groups.

That is how two tests, specimens or units look when they are pooled. It is also how a column looks
that marks the abnormal readings, which are the ones to be found. So the evidence that is needed
depends on what the column is called, and on whether its groups share the same samples.
"""

import math
import re
from collections.abc import Mapping, Sequence

from ownrange.tables.names import fold, quoted
from ownrange.tables.parsing.labels import NO, YES
from ownrange.tables.table import Table
from ownrange.tables.workspace import literals

_NAMES_TESTS = re.compile(
    r"spec(imen)?(type|name)?$|matrix|material|fluid|sampletype|loinc|itemid|analyte|component"
    r"|test(cd|code|name)$|^lbtest$|^param|^measurement(source)?conceptid"
)
# Columns and labels that tell of the result or of the person's state, and so go with high values.
_NAMES_STATES = re.compile(
    r"flag|ind$|abnorm|interpret|grade|tox|crit|comment|note|remark|finding|outcome|stat[eu]|diagn"
    r"|disease|stage|expos|dop|dos|drug|treat|trt|therap|arm$|group|phase|period|epoch|visit|tpt"
    r"|timepoint|event|condition|truth|label|class|pregnan|cycle"
)
_STATES = (
    *(*YES, *NO, "h", "hh", "l", "ll", "high", "low", "normal", "abnormal", "positive", "negative"),
    *("pre", "post", "before", "after", "baseline", "clean", "control"),
)
# How many times larger one group's median must be. Laboratories differ by less than the first.
# Units differ by more than the third, and disease or doping seldom moves one reading by the last.
_TESTS_APART, _ONE_TEST_APART, _UNITS_APART, _ONE_READING_APART = 1.25, 2, 5, 100
_AGREEING = 0.9  # the share of the people with both labels in whom the groups lie apart
_MOST_LABELS, _MOST_TESTS, _MOST_CODES = 50, 5_000, 10
_PEOPLE_PER_LABEL = 50  # who are looked at, so that a rare label is seen and a large file is quick


def check_one_marker(
    table: Table,
    candidates: Sequence[str],
    values: Mapping[str, str],
    *,
    subject: str,
    time: str,
    rows: str,
    named_by: Sequence[str],
) -> None:
    """`values` has SQL for the readings under SQL for their marker's name, in one unit."""
    for column, n_rows in _with_few_labels(table, candidates, rows):
        tests = _NAMES_TESTS.search(fold(column)) is not None
        # Among more readings, more of them lie apart by chance.
        enough = 1 + math.ceil(math.log10(n_rows))
        for marker, usual, other, ratio, fewest, shared, tight in _splits(
            table, column, values, subject, time, rows
        ):
            repeated = fewest >= enough
            if tests:
                pooled = ratio >= (_TESTS_APART if repeated else _ONE_TEST_APART)
            else:
                same_samples = repeated and shared and tight and ratio >= _TESTS_APART
                needed = _UNITS_APART if repeated else _ONE_READING_APART
                pooled = same_samples or (tight and ratio >= needed)
            if pooled:
                names = " ".join(f"--marker {quoted(name)}" for name in (*named_by, column))
                raise ValueError(
                    f"{table.source}, column {quoted(column)}: the same people's values"
                    f"{f' of {quoted(marker)}' if marker else ''} differ {ratio:,.1f}-fold between "
                    f"{quoted(usual)} and {quoted(other)}, as if two tests or units were pooled: "
                    f"choose one with --where {quoted(f'{column}={usual}')}, keep them apart with "
                    f"{names}, or give --ignore {quoted(column)} if they are one marker"
                )


def _with_few_labels(table: Table, columns: Sequence[str], rows: str) -> list[tuple[str, int]]:
    """The columns that could name a test, likeliest first, each with the number of rows."""
    tests = [name for name in columns if _NAMES_TESTS.search(fold(name))]
    others = [n for n in columns if n not in tests and not _NAMES_STATES.search(fold(n))]
    if not tests + others:
        return []
    counts = ", ".join(f"approx_count_distinct({table.cell_sql(n)})" for n in tests + others)
    n_rows, found = table.space.row(f"SELECT count(*), [{counts}] FROM cells WHERE {rows}")
    labels = dict(zip(tests + others, found, strict=True))
    others = [name for name in others if 1 < labels[name] <= _MOST_LABELS]
    # Numbers of many values, or with decimals, are other measurements.
    for name in table.numeric_columns(others):
        if labels[name] > _MOST_CODES or table.first(
            rf"{table.text_sql(name)} ~ '.*[.,]0*[1-9].*'"
        ):
            others.remove(name)
    few = [name for name in tests + others if 1 < labels[name] <= min(_MOST_TESTS, n_rows - 1)]
    return [(name, n_rows) for name in few]


def _splits(
    table: Table, column: str, values: Mapping[str, str], subject: str, time: str, rows: str
) -> list[tuple[str, str, str, float, int, bool, bool]]:
    """Pairs of labels whose values do not overlap, in nearly everyone who has both.

    Each has the marker, the labels, the ratio of their medians, the readings under the rarer,
    whether they share their times, and whether the gap is wider than either group.
    """
    label = table.text_sql(column)
    return table.space.rows(
        f"""
        WITH chosen AS (
            SELECT unnest(arg_min({subject}, hash(rowid), {_PEOPLE_PER_LABEL})) FROM cells
            WHERE {rows} GROUP BY {label}, {next(iter(values))}),
        readings AS (
            SELECT {subject} AS person, {time} AS time, {label} AS label,
                   unnest([{", ".join(values)}]) AS marker,
                   unnest([{", ".join(values.values())}]) AS value
            FROM cells WHERE {rows} AND {subject} IN (FROM chosen)),
        groups AS (
            SELECT marker, person, label, count(*) AS n, list(time) AS times,
                   min(ln(value)) AS low, median(ln(value)) AS middle, max(ln(value)) AS high
            FROM readings WHERE value > 0 AND isfinite(value)
            GROUP BY ALL HAVING lower(label) NOT IN ({literals(_STATES)})),
        usual AS (
            FROM groups
            QUALIFY row_number() OVER (PARTITION BY marker, person ORDER BY n DESC, label) = 1),
        pairs AS (
            SELECT marker, a.label AS usual, b.label AS other, b.n, b.middle - a.middle AS shift,
                   b.low - a.high AS above, a.low - b.high AS below,
                   greatest(a.high - a.low, b.high - b.low) AS width,
                   len(list_intersect(a.times, b.times)) AS shared
            FROM usual AS a JOIN groups AS b USING (marker, person) WHERE a.label <> b.label)
        SELECT marker, usual, other, exp(least(abs(median(shift)), 100)), sum(n),
               2 * sum(shared) > sum(n), median(greatest(above, below) - width) > 0
        FROM pairs GROUP BY marker, usual, other
        HAVING greatest(avg((above > 0)::INT), avg((below > 0)::INT)) >= {_AGREEING}
        ORDER BY 5 DESC, 1, 2, 3"""
    )
