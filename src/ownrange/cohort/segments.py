"""Arithmetic on arrays that hold subjects end to end, each subject's rows together."""

from itertools import pairwise

import numpy as np


def starts(group: np.ndarray) -> np.ndarray:
    """Whether each row is the first of its group."""
    first = np.ones(len(group), bool)
    first[1:] = group[1:] != group[:-1]
    return first


def at_start(column: np.ndarray, first: np.ndarray) -> np.ndarray:
    """For each row, the entry of `column` in its group's `first` row."""
    begin = np.flatnonzero(first)
    return np.repeat(column[begin], np.diff(begin, append=len(first)))


def positions(group: np.ndarray) -> np.ndarray:
    """How many rows of its group come before each row."""
    index = np.arange(len(group))
    return index - at_start(index, starts(group))


def count_before(chosen: np.ndarray, group: np.ndarray) -> np.ndarray:
    """How many chosen rows of its group come before each row."""
    before = np.arange(len(group)) if chosen.all() else np.cumsum(chosen) - chosen
    return before - at_start(before, starts(group))


def anywhere(chosen: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Whether each row's group has a chosen row."""
    has = np.zeros(group.max(initial=0) + 1, bool)
    has[group[chosen]] = True
    return has[group]


def running(operation: np.ufunc, group: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """Cumulative sums, or maxima, that restart with each group.

    One cumulative sum over all rows would let a subject's huge values round away the next
    subject's. So groups of like length are padded to rows of a matrix and summed apart.
    """
    begin = np.flatnonzero(starts(group))
    length = np.diff(begin, append=len(group))
    if len(begin) and length.min() == length.max():
        return [
            operation.accumulate(column.reshape(len(begin), -1), 1).ravel() for column in columns
        ]
    sums = [np.empty(len(group)) for _ in columns]
    size_class = np.frexp(length)[1]
    for size in np.unique(size_class):
        these = size_class == size
        offset = np.arange(length[these].max())
        used = offset < length[these, None]
        index = np.where(used, begin[these, None] + offset, 0)
        rows = index[used]
        for total, column in zip(sums, columns, strict=True):
            total[rows] = operation.accumulate(column[index], 1)[used]
    return sums


def medians(values: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """The median in each group, NaN in an empty one."""
    ordered = np.append(values[np.lexsort((values, group))], np.nan)
    count = np.bincount(group, minlength=groups)
    begin = np.cumsum(count) - count
    middle = (ordered[begin + (count - 1) // 2] + ordered[begin + count // 2]) / 2
    return np.where(count > 0, middle, np.nan)


def chunks(group: np.ndarray, size: int) -> list[slice]:
    """Slices of about `size` rows that never split a group. `group` is sorted."""
    cuts = np.unique(np.searchsorted(group, group[size::size]))
    edges = [0, *cuts[cuts > 0].tolist(), len(group)]
    return [slice(a, b) for a, b in pairwise(edges) if a < b]


def deal(length: np.ndarray, lanes: int, multiple: int) -> tuple[np.ndarray, tuple[int, int]]:
    """Deal groups of these lengths into lanes of about equal length, longest first, to and fro.

    Returns where each group begins in the flattened lanes, and their shape, whose width is a
    `multiple` of so many slots.
    """
    order = np.argsort(-length, kind="stable")
    turn, lane = np.divmod(np.arange(len(length)), lanes)
    lane = np.where(turn % 2, lanes - 1 - lane, lane)
    dealt = np.zeros((turn[-1] + 1, lanes), int)
    dealt[turn, lane] = length[order]
    end = dealt.cumsum(axis=0)
    width = -(-int(end.max()) // multiple) * multiple
    begin = np.empty_like(length)
    begin[order] = lane * width + (end - dealt)[turn, lane]
    return begin, (lanes, width)


def lanes(group: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Pack whole groups, none longer than `width`, end to end into lanes of that many slots.

    Returns the row in each slot as [lanes, width], where a spare slot holds row 0, and each row's
    slot in the flattened lanes.
    """
    first = starts(group)
    length = np.diff(np.flatnonzero(first), append=len(group))
    begin, used = np.empty_like(length), 0
    for size in np.unique(length):
        these = np.flatnonzero(length == size)
        lane, place = np.divmod(np.arange(len(these)), width // size)
        begin[these] = (used + lane) * width + place * size
        used += lane[-1] + 1
    slot = np.repeat(begin, length) + positions(group)
    index = np.zeros(used * width, int)
    index[slot] = np.arange(len(group))
    return index.reshape(used, width), slot
