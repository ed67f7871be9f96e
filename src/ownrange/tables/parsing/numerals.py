"""Turn text into numbers in SQL: decimal commas, grouped digits and censoring marks."""

from dataclasses import dataclass

from ownrange.tables.workspace import Workspace, literal

# What R, pandas, SAS, databases and spreadsheets write for "no value".
BLANKS = (
    "na",
    "n/a",
    "nan",
    "null",
    "none",
    "#n/a",
    "<na>",
    "nat",
    ".",
    "-",
    "--",
    "–",
    "—",
    "\\n",
)

_EXPONENT = r"([eE][-+]?\d+)?"
_PLAIN = rf"[-+]?(\d+\.?\d*|\.\d+){_EXPONENT}"
_WITH_POINT = rf"[-+]?(\d+\.?\d*|\.\d+|[1-9]\d{{0,2}}(,\d{{2,3}})*,\d{{3}}(\.\d*)?){_EXPONENT}"
_WITH_COMMA = rf"[-+]?(\d+,?\d*|,\d+|[1-9]\d{{0,2}}(\.\d{{3}})+(,\d*)?){_EXPONENT}"
_INFINITE = r"[-+]?(?i:inf|infinity)"
_SPACED = r"[-+]?[1-9]\d{0,2}([\pZ'’]\d{3})+([.,]\d*)?"
_DOUBTFUL = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 and 1.234 are both one thing or the other
_LARGE = r"[-+]?[1-9](\d\d([.,]\d*)?|\d*[.,]\d{3}[.,].*)"  # hundreds, or plainly grouped


@dataclass(frozen=True)
class NumberSql:
    """SQL for a column's numbers (NULL where there is none), and for its censoring marks."""

    value: str
    censored: str = "0"


class AmbiguousNumberError(Exception):
    """Carries SQL that is true of the rows that could be read in two ways."""


def is_number(text: str) -> str:
    """SQL that is true of a number in any spelling, censored or not."""
    return _is(_bare(text), f"{_WITH_POINT}|{_WITH_COMMA}|{_INFINITE}")


def parse_numbers(
    space: Workspace, text: str, rows: str, decimal: str | None, separator: str | None
) -> NumberSql:
    """`text` is an expression over the relation `rows`. `decimal` is the user's word, if given."""
    plain = _is(text, _PLAIN)
    points_expected = decimal == "." or (decimal is None and separator != ";")
    if points_expected and not space.rows(f"SELECT 1 FROM {rows} WHERE NOT {plain} LIMIT 1"):
        return NumberSql(f"try_cast({text} AS DOUBLE)")
    bare = _bare(text)
    mark = decimal or _decimal_mark(space, bare, rows, separator)
    as_point = f"WHEN {_is(bare, _WITH_POINT)} THEN replace({bare}, ',', '')"
    as_comma = f"WHEN {_is(bare, _WITH_COMMA)} THEN replace(replace({bare}, '.', ''), ',', '.')"
    # The column's mark only settles doubt: `0,2` has one meaning whatever its neighbours use.
    branches = f"WHEN {plain} THEN {text} {as_point} {as_comma}"
    if mark == ",":
        branches = f"{as_comma} {as_point}"
    infinite = f"WHEN {_is(bare, _INFINITE)} THEN {bare}"
    return NumberSql(
        f"try_cast(CASE {branches} {infinite} END AS DOUBLE)",
        f"CASE WHEN {text}[1] IN ('<', '≤') THEN -1 WHEN {text}[1] IN ('>', '≥') THEN 1 ELSE 0 END",
    )


def _is(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def _bare(text: str) -> str:
    """The digits without a censoring mark, and without spaces between their groups."""
    signed = rf"replace(regexp_replace({text}, '^[<>≤≥]=?[\s\pZ]*', ''), '−', '-')"
    joined = rf"regexp_replace({signed}, '[\pZ''’]', '', 'g')"
    return (
        f"(CASE WHEN {_is(text, '[-0-9.,]+')} THEN {text} "
        f"WHEN {_is(signed, _SPACED)} THEN {joined} ELSE {signed} END)"
    )


def _decimal_mark(space: Workspace, bare: str, rows: str, separator: str | None) -> str:
    """The mark under which to read values like 1,234, going by the rest of the column."""
    point, comma, doubtful = _is("t", _WITH_POINT), _is("t", _WITH_COMMA), _is("t", _DOUBTFUL)
    points, commas, doubtful_points, doubtful_commas, hundreds = space.row(
        f"""SELECT count(*) FILTER ({point} AND NOT {comma}),
                   count(*) FILTER ({comma} AND NOT {point}),
                   count(*) FILTER (contains(t, '.') AND {doubtful}),
                   count(*) FILTER (contains(t, ',') AND {doubtful}),
                   count(*) FILTER ({_is("t", _LARGE)} AND NOT {doubtful})
            FROM (SELECT {bare} AS t FROM {rows})"""
    )
    if points != commas:
        mark = "." if points > commas else ","
        groups = doubtful_commas if mark == "." else doubtful_points
        # Among values like 1.3, a lone 1,234 is more likely a slip than a thousand.
        settled = not groups or (hundreds and not (points and commas))
    elif doubtful_commas:
        mark, groups = ",", doubtful_commas
        settled = separator == ";" and not hundreds and not doubtful_points
    else:
        mark, groups = ".", doubtful_points
        settled = not groups or separator != ";" or not hundreds
    if not settled:
        suspect = mark if points == commas else {".": ",", ",": "."}[mark]
        raise AmbiguousNumberError(f"contains({bare}, '{suspect}') AND {_is(bare, _DOUBTFUL)}")
    return mark
