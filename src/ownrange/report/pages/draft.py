"""The review report, gathered part by part, and the data that its script draws from."""

import base64
import hashlib
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from ownrange import arguments
from ownrange.panels import PanelPrior, PanelTally
from ownrange.report.pages import findings, sheets
from ownrange.report.pages.overview import COUNT_COLUMNS, GROUP_COLUMNS, Chance, Overview
from ownrange.report.pages.people import People, Person
from ownrange.report.pages.rendering import Heading, as_json, asset, template
from ownrange.report.pages.sheets import Sheet
from ownrange.report.pages.worklist import Worklist
from ownrange.report.record import Record
from ownrange.report.track import MARKS, SINCE, TREND, Span, Track, View, spans

LARGEST_PAGE = 9_500_000  # bytes, so that a report can be sent by mail and opens at once
MOST_LISTED = 20_000
_ROW_BYTES = 70  # the least that a reading adds to the page
_LIST_SHARE = 0.7  # of the page, the most that the bare worklist may take from the charts
_SCRIPTS = ("dom.js", "chart.js", "search.js", "worklist.js", "report.js")
_EVIDENCE = ("Smallest p", "Overall p", "q-value")


class Draft:
    """Takes a cohort in parts that share no subject, and keeps only what can reach the page."""

    def __init__(self, top: int | None = None) -> None:
        most = MOST_LISTED if top is None else arguments.count(top, "top")
        self.worklist = Worklist(most, LARGEST_PAGE // _ROW_BYTES)
        self.overviews: dict[str, Overview] = {}
        self.panel: PanelPrior | None = None
        self._together: PanelTally | None = None

    def add(self, part: People) -> None:
        for name, marker in part.markers.items():
            new = part.reviewed.new[name]
            if marker.label in self.overviews:
                self.overviews[marker.label].add(marker, new)
            else:
                self.overviews[marker.label] = Overview(marker, new)
        if part.together:
            result = part.together.result
            tally, self.panel = result.tally(part.reviewed.new), result.panel
            self._together = self._together + tally if self._together else tally
        self.worklist.add(part)

    def records(self) -> list[Record]:
        """Those that may be charted."""
        return [record for person in self.worklist.people for record in person.readings()]

    def html(self, heading: Heading) -> str:
        worklist, overviews = self.worklist, list(self.overviews.values())
        script = "\n".join(map(asset, _SCRIPTS))
        protocols, untested = [o.protocol for o in overviews], [o.untested for o in overviews]
        facts = heading.facts(protocols, untested, self.panel) | {
            "together": self._together.summary().splitlines() if self._together else [],
            "script": Markup(script),
            "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            "total": Chance.of([overview.tally for overview in overviews]),
            "count_columns": COUNT_COLUMNS,
            "counts": [overview.counts() for overview in overviews],
            "worklist": worklist,
            "discoveries": worklist.discoveries(),
            "grouped": any(overview.grouped for overview in overviews),
            "group_columns": GROUP_COLUMNS,
            "groups": [row for overview in overviews for row in overview.groups()],
            "shifted": sum(overview.shifted() for overview in overviews),
        }
        data = _Data(heading, worklist.q_values())

        def render(entries: list[Markup], charted: int) -> str:
            return template("report.html").render(
                facts,
                settings=as_json(data.settings(worklist.everyone - len(entries))),
                entries=Markup("[{}]").format(Markup(",\n").join(entries)),
                listed=len(entries),
                charted=charted,
            )

        # The page's own words change a little with the counts.
        room = LARGEST_PAGE - len(render([], 0).encode()) - 500
        return render(*data.entries(worklist.people, room))


class _Data:
    """The JSON of a page. Tables' cells are text, and all that the script computes with is not."""

    def __init__(self, heading: Heading, q: np.ndarray) -> None:
        self._heading, self._q = heading, q
        # What the sheets of one marker share is sent once.
        self._kinds: dict[tuple[str, int, bool], int] = {}
        self._sheets: list[dict[str, object]] = []
        self._shared_bytes = 0

    def settings(self, omitted: int) -> dict[str, object]:
        return {
            "sheets": self._sheets,
            "marks": [{"key": key, "name": name} for key, name in MARKS.items()],
            "trend": TREND,
            "since": SINCE,
            "evidence": _EVIDENCE,
            "omitted": omitted,
        }

    def entries(self, people: Sequence[Person], room: int) -> tuple[list[Markup], int]:
        """As many as fit, and how many are charted. Listing a finding comes before any chart."""
        entries: list[Markup] = []
        used = 0
        for person in people:
            entry = self._entry(person, charted=False)
            if not person.open or (entries and used + len(entry) > _LIST_SHARE * room):
                break
            entries.append(entry)
            used += len(entry) + 2
        charted = 0
        for rank, person in enumerate(people):
            entry = self._entry(person, charted=True)
            used += len(entry) - (len(entries[rank]) if rank < len(entries) else -2)
            if not person.records or (charted and used + self._shared_bytes > room):
                break
            entries[rank : rank + 1] = [entry]
            charted += 1
        return entries, charted

    def _entry(self, person: Person, *, charted: bool) -> Markup:
        p = (person.min_p, person.overall_p, self._q[person.position])
        parts = self._heading.sheets(person) if charted else []
        span = spans([part.track for part in parts])
        entry = {
            "name": self._heading.name(person.subject),
            "why": findings.why(person.found),
            **{
                name: getattr(person, name)
                for name in ("open", "tests", "flags", "masked", "trends")
            },
            "p": _numbers(np.array(p), 4),
            "evidence": sheets.evidence(*p),
            "findings": self._heading.findings(person),
            "sheets": [self._sheet(part, span[part.track.clock]) for part in parts],
        }
        return as_json(entry)

    def _sheet(self, sheet: Sheet, span: Span) -> dict[str, object]:
        track, view = sheet.track, sheet.track.view()
        key = track.label, len(sheet.columns), sheet.wide()
        if key not in self._kinds:
            self._kinds[key] = len(self._sheets)
            self._sheets.append(sheet.layout() | _axes(track, self._heading.since))
            self._shared_bytes += len(as_json(self._sheets[-1])) + 1
        return {
            "kind": self._kinds[key],
            "about": " · ".join(filter(None, [sheet.about, "log scale" * view.log])),
            "rows": sheet.rows(),
            "track": _track(track, span, view),
        }


def _axes(track: Track, since: float | None) -> dict[str, object]:
    return {
        "time": track.clock.label,
        "dated": track.clock.dated,
        "timed": bool(track.clock.unit),
        "limits": track.limits_name,
        "since": track.clock.position(since),
    }


def _track(track: Track, span: Span, view: View) -> dict[str, object]:
    height = _digits(view.low, view.high)
    width = _digits(span.start, span.end) + 1
    bits = [track.marks[key] << bit for bit, key in enumerate(MARKS) if key in track.marks]
    return {
        "x": _numbers(track.x, width),
        "value": _numbers(track.value, height),
        "lower": _numbers(track.limits[0], height),
        "upper": _numbers(track.limits[1], height),
        "marks": np.sum(bits, axis=0).tolist(),
        "stretches": track.stretches,
        **({"changes": track.changes} if track.changes else {}),
        "next": [[name, *_numbers(np.array(pair), height)] for name, *pair in track.next_limits],
        "span": _numbers(np.array(span), width),
        "view": [*_numbers(np.array(view[:2]), height), view.log],
    }


def _digits(low: float, high: float) -> int:
    """Enough significant digits to place a point within a thousandth of this range."""
    return 4 + max(round(np.log10(max(abs(low), abs(high)) / (high - low))), 0)


def _numbers(values: np.ndarray, digits: int) -> list[float | None]:
    """Rounded, and without a needless ".0". JSON has no infinity or NaN."""
    rounded = (float(f"{value:.{digits}g}") for value in values.tolist())
    return [
        int(x) if x.is_integer() and abs(x) < 1e15 else x if x - x == 0 else None for x in rounded
    ]
