"""The passport chart: Figures 3 to 5 of Sottas et al. (2007)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ownrange import arguments
from ownrange.models.methods import METHODS
from ownrange.report import style, wording
from ownrange.report.record import Marker, Record, View
from ownrange.report.style import Entries
from ownrange.screening.result import Screening

SIZE = (9.6, 4.0)
_NEXT_DASHES = ((0, (4, 2)), (0, (1, 1.2)))


def plot_passport(
    result: Screening | Marker,
    subject: Any = None,
    *,
    compare: Sequence[str] | str = (),
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One subject's readings over time, within the limits that each was judged against.

    Args:
        result: From `screen`. Wrap it in a `Marker` to give another name or unit than the prior's.
        subject: Their label. It can be left out if the result has only one subject.
        compare: Other methods whose limits to draw, such as `["z-score", "universal-cv"]`.
        title: In place of the subject's label.
    """
    marker = result if isinstance(result, Marker) else Marker(result)
    if subject is None and len(marker.subjects) > 1:
        raise ValueError(f"the result has {len(marker.subjects):,} subjects: name the one to plot")
    position = 0 if subject is None else marker.find(subject)
    if position is None:
        raise ValueError(f"the result has no subject {subject!r}: by_subject() lists them")
    if title is None:
        anonymous = subject is None and marker.subjects[0] == "0"
        title = "" if anonymous else f"Subject {marker.subjects[position]}"
    return draw(Record(marker, position), checked_methods(compare), title, style.axes(ax, SIZE))


def checked_methods(methods: Sequence[str] | str) -> list[str]:
    names = [methods] if isinstance(methods, str) else dict.fromkeys(methods)
    return [arguments.choice(name, "a method to compare", METHODS) for name in names]


def limits_name(result: Screening) -> str:
    name = "Limits" if result.side == "both" else f"{result.side.capitalize()} limit"
    method = "" if result.method == "bayes" else f" ({result.method})"
    return f"{name}{method}, α = {result.alpha:g}"


def draw(record: Record, compare: Sequence[str], title: str, ax: Axes) -> Axes:
    result, tested = record.marker.result, record.tested
    others = {method: np.stack(record.limits_by(method))[:, tested] for method in compare}
    view = record.view([limits[:, -1:] for limits in others.values()])
    known = record.x[~np.isnan(record.x)]
    margin = _margin(known)
    start, stop = (known[0] - margin, known[-1] + margin) if known.size else (0.0, 1.0)
    entries = _readings(ax, record)
    if tested.any():
        x = record.x[tested]
        edges = np.concatenate([[start], (x[1:] + x[:-1]) / 2, [stop]])
        own = np.stack([record.columns["lower"], record.columns["upper"]])[:, tested]
        entries.append((_range(ax, edges, own, view), limits_name(result)))
        _mark_off_scale(ax, start, own[:, 0], view)
        following = record.next_limits()
        ahead = np.array([stop, stop + 0.09 * (stop - start)])
        for (name, *pair), dashes in zip(following, _NEXT_DASHES, strict=False):
            line = _steps(ax, ahead, np.c_[pair], view, color=style.LIMIT, linestyle=dashes, lw=1.8)
            entries.append((line, f"{name}: {wording.limits(*pair)}"))
        stop = ahead[-1] if following else stop
        for number, (method, limits) in enumerate(others.items(), 1):
            line = _steps(ax, edges, limits, view, linewidth=1.3, **style.series(number))
            note = "" if np.isfinite(limits).any() else ": none"
            entries.append((line, f"{method} limit{'s' * (result.side == 'both')}{note}"))

    _scales(ax, record, start, stop, view)
    value_label = record.marker.label + ", log scale" * view.log
    style.label(ax, title, record.time_label, value_label)
    style.legend_beside(ax, entries)
    return ax


def _margin(x: np.ndarray) -> float:
    """Half the usual gap, so that the first and last readings lie within their limits' steps."""
    span = float(np.ptp(x)) if x.size else 0.0
    return max(span / (2 * len(x)), span / 50) if span else 1.0


def _steps(ax: Axes, edges: np.ndarray, limits: np.ndarray, view: View, **look: Any) -> Line2D:
    """Lower and upper limits, each constant between two edges."""
    for limit in limits:
        height = np.where(np.isinf(limit), np.nan, _near(limit, view))
        (line,) = ax.plot(np.repeat(edges, 2)[1:-1], np.repeat(height, 2), **look)
    return line


def _near(limit: np.ndarray, view: View) -> np.ndarray:
    """Move a limit that is out of view to just outside it."""
    if view.log:
        return np.clip(limit, view.low / 2, view.high * 2)
    return np.clip(limit, 2 * view.low - view.high, 2 * view.high - view.low)


def _range(ax: Axes, edges: np.ndarray, limits: np.ndarray, view: View) -> Patch:
    low, high = np.repeat(_near(limits, view), 2, axis=1)
    ax.fill_between(np.repeat(edges, 2)[1:-1], low, high, color=style.FILL, linewidth=0, zorder=0)
    _steps(ax, edges, limits, view, color=style.LIMIT, linewidth=1.8)
    return Patch(facecolor=style.FILL, edgecolor=style.LIMIT, linewidth=1.5)


def _mark_off_scale(ax: Axes, x: float, first: np.ndarray, view: View) -> None:
    """Print the first limits where they do not fit."""
    lower, upper = first
    notes = (
        (lower < view.low, lower, "↓", view.low, 3, "bottom"),
        (upper > view.high, upper, "↑", view.high, -3, "top"),
    )
    for hidden, limit, arrow, y, offset, align in notes:
        if hidden and np.isfinite(limit):
            text = f"{arrow} {wording.figure(limit)}"
            look: dict[str, Any] = {"fontsize": "x-small", "color": style.LIMIT, "va": align}
            look["bbox"] = {"facecolor": "white", "linewidth": 0, "pad": 1, "alpha": 0.85}
            ax.annotate(text, (x, y), (3, offset), textcoords="offset points", **look)


def _readings(ax: Axes, record: Record) -> Entries:
    """A reading's own mark says what was measured, and a larger one around it the verdict."""
    readings, columns, tested = record.readings, record.columns, record.tested
    x, y = record.x, readings.value
    exact, same_day = readings.censored == 0, columns["status"] == "same day"
    ax.plot(x[tested], y[tested], color=style.GREY, linewidth=0.9, zorder=3)
    marks = (
        ("Reading", exact & ~same_day, "o", 4.5, style.INK, style.INK, 6),
        ("Later the same day", same_day, "o", 4.5, style.INK, "white", 6),
        ("Censored: below this value", readings.censored < 0, "v", 7, style.INK, "white", 6),
        ("Censored: above this value", readings.censored > 0, "^", 7, style.INK, "white", 6),
        ("Flagged", columns["flagged"], "D", 10, style.FLAG, style.FLAG, 5),
        ("Masked by an earlier flag", columns["masked"], "D", 10, style.FLAG, "white", 5),
        ("Excluded from the baseline", readings.excluded, "s", 13, style.GREY, "none", 4),
    )
    entries: Entries = []
    look: dict[str, Any]
    for name, chosen, shape, size, edge, face, layer in marks:
        if (chosen := chosen & tested).any():
            look = {"marker": shape, "ms": size, "mec": edge, "mfc": face, "mew": 1.2}
            (line,) = ax.plot(x[chosen], y[chosen], linestyle="", zorder=layer, label=name, **look)
            entries.append((line, name))
    if (untested := ~tested & ~np.isnan(x)).any():
        look = {"transform": ax.get_xaxis_transform(), "clip_on": False, "label": "Not tested"}
        (line,) = ax.plot(x[untested], 0 * x[untested], "x", color=style.INK, zorder=6, **look)
        entries.append((line, "Not tested"))
    return entries


def _scales(ax: Axes, record: Record, start: float, stop: float, view: View) -> None:
    if view.log:
        style.log_axis(ax, "y", view.low, view.high)
    else:
        ax.set_ylim(view.low, view.high)
        ax.ticklabel_format(axis="y", useOffset=False)
    ax.set_xlim(start, stop)
    if record.dated:
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.ticklabel_format(axis="x", useOffset=False)
        if not record.marker.result.cohort.timed:
            ticks = MaxNLocator(integer=True).tick_values(1, max(len(record.x), 2))
            ax.set_xticks([tick for tick in ticks if 1 <= tick <= len(record.x)])
