"""Read a value's rounding step from its typed zeros: 0.200 is known to a thousandth."""

import numpy as np

# Three values in a row that end in 0 happen once in a thousand times if that digit is measured.
# After so many, the laboratory more likely rounds, and a spreadsheet's format pads its cells.
RECENT_READINGS = 3
_MOST_DECIMALS = 12


def decimals_sql(numeral: str, value: str) -> str:
    """SQL for the number of typed decimals if the last is a zero, and else 0."""
    count = rf"least(length(regexp_extract({numeral}, '[.,](\d+)$', 1)), {_MOST_DECIMALS})"
    grouped = f"{count} = 3 AND abs({value}) >= 1000"  # the zeros of 1,200 are no decimals
    return f"(CASE WHEN suffix({numeral}, '0') THEN if({grouped}, 0, {count}) ELSE 0 END)::TINYINT"


def typed_steps(
    values: np.ndarray,
    decimals: np.ndarray,
    subjects: np.ndarray,
    times: np.ndarray | None,
    exact: np.ndarray,
    powers: np.ndarray | None,
) -> np.ndarray:
    """The step of each value whose typed zeros can be believed, and NaN for the others.

    A zero is believed as far as the subject's latest earlier readings use that decimal place.
    `subjects` are numbers. A step is in its row's own unit, which `powers` of ten convert.
    """
    rows = np.flatnonzero(exact)
    subject = subjects[rows]
    keys = (subject,) if times is None else (values[rows], times[rows], subject)
    later = True if times is None else np.diff(times[rows]) > 0
    if not np.where(subject[1:] == subject[:-1], later, subject[1:] > subject[:-1]).all():
        order = np.lexsort(keys)
        rows, subject = rows[order], subject[order]
    shift = np.zeros(len(rows), int) if powers is None else powers[rows]
    own = _places_used(values[rows])
    recent = own.copy()
    for lag in range(1, RECENT_READINGS + 1):
        earlier = np.where(own[:-lag] > 0, own[:-lag] - shift[:-lag] + shift[lag:], 0)
        recent[lag:] = np.maximum(recent[lag:], earlier * (subject[lag:] == subject[:-lag]))
    believed = np.minimum(decimals[rows], recent)
    steps = np.full(len(values), np.nan)
    steps[rows] = np.where(believed > own, 1 / 10.0**believed, np.nan)
    return steps


def _places_used(values: np.ndarray) -> np.ndarray:
    """The decimals of each value up to its last digit that is not zero."""
    fraction = abs(values) < 1e15  # neither infinite, nor too large to have one
    values = np.where(fraction, values, 0.0)
    places = np.zeros(len(values), int)
    rows = np.arange(len(values))
    for place in range(_MOST_DECIMALS):
        rows = rows[np.round(values[rows], place) != values[rows]]
        places[rows] += 1
    return places
