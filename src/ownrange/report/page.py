"""The review report and the dossier, each one HTML file that loads nothing else."""

import base64
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from ownrange import arguments
from ownrange.report import overview, passport, provenance, sheets, style, wording
from ownrange.report.provenance import Source
from ownrange.report.record import Marker, Record
from ownrange.screening.result import Screening

LARGEST_PAGE = 9_500_000  # bytes, so that a report can be sent by mail and opens at once
MOST_CHARTED = 20_000
_PRINTED_CHART = (8.4, 3.9)  # inches; near the width of a page, so that its text stays legible

Results = Screening | Marker | Sequence[Screening | Marker] | Mapping[str, Screening]
Rename = Callable[[str], str] | None


def html_report(
    results: Results,
    *,
    title: str = "Screening report",
    source: Source | None = None,
    pseudonyms: Rename = None,
    top: int | None = None,
) -> str:
    """A cohort's flags against chance, a worklist, and each listed subject's charts and readings.

    Args:
        results: From `screen`: one, a list, or a mapping from the markers' names.
        source: What the provenance says about the input.
        pseudonyms: Gives the name to print for a subject's label, as `Pseudonyms()` does.
        top: List at most so many subjects. In any case the list ends where the page would pass
            9.5 MB, and the page says how many it holds.
    """
    markers = _markers(results, pseudonyms)
    most = MOST_CHARTED if top is None else arguments.count(top, "top")
    worklist = overview.Worklist(markers)
    ranking = worklist.ranking()[:most]
    script = "\n".join(_asset(name) for name in ("chart.js", "report.js"))
    facts = _shared(markers, title, source, pseudonyms) | {
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "total": overview.Count.of(markers),
        "counts": [(marker.label, overview.Count.of([marker])) for marker in markers],
        "subjects": len(worklist.subjects),
        "flagged": int(np.count_nonzero(worklist.flags)),
        "flagged_by_chance": float(worklist.chance_of_flag.sum()),
        "discoveries": int(np.sum((worklist.q_value < 0.05) & (worklist.flags > 0))),
        "shifts": [shift for marker in markers for shift in overview.shifts(marker)],
        "untested": provenance.untested([(marker.label, marker.columns) for marker in markers]),
        "markers": _json([_chart_settings(marker) for marker in markers]),
    }

    def render(entries: list[str]) -> str:
        listed = Markup("[{}]").format(Markup(",\n").join(entries))
        return _template("report.html").render(facts, entries=listed, charted=len(entries))

    room = LARGEST_PAGE - len(render([]).encode())
    entries: list[str] = []
    for subject in ranking.tolist():
        entry = _json(_entry(markers, worklist, subject, pseudonyms or str))
        room -= len(entry) + 2
        if room < 0 and entries:
            break
        entries.append(entry)
    return render(entries)


def html_dossier(
    results: Results,
    subject: Any,
    *,
    title: str = "Dossier",
    source: Source | None = None,
    pseudonyms: Rename = None,
    compare: Sequence[str] | str = (),
) -> str:
    """One subject's charts and readings, laid out for print, with no script.

    Nothing in it comes from another subject's readings. `compare` adds other methods' limits.
    """
    methods = passport.checked_methods(compare)
    places = [(marker, marker.find(subject)) for marker in _markers(results, pseudonyms)]
    records = [Record(marker, position) for marker, position in places if position is not None]
    if not records:
        raise ValueError(f"there is no subject {subject!r}: by_subject() lists them")
    name = wording.shown((pseudonyms or str)(records[0].marker.subjects[records[0].position]))
    p = np.concatenate([record.columns["p_value"][record.tested] for record in records])
    smallest = float(p.min()) if p.size else np.nan
    tests = [(int(record.tested.sum()), record.marker.result.alpha) for record in records]
    parts = []
    for record in records:
        figure = Figure(figsize=_PRINTED_CHART, layout="constrained")
        passport.draw(record, methods, f"Subject {name}", figure.subplots())
        svg = style.image(figure, "svg").decode()
        part = {"label": record.marker.label, "headings": sheets.headings(record)}
        parts.append(sheets.sheet(record) | part | {"chart": Markup(svg[svg.index("<svg") :])})

    source = replace(source or Source(), notes=())
    return _template("dossier.html").render(
        _shared([record.marker for record in records], title, source, pseudonyms),
        name=name,
        parts=parts,
        compared=methods,
        tests=len(p),
        found=sum(int(record.columns["flagged"].sum()) for record in records),
        masked=sum(int(record.columns["masked"].sum()) for record in records),
        by_chance=sum(n * alpha for n, alpha in tests),
        chance_of_flag=1 - float(np.prod([(1 - alpha) ** n for n, alpha in tests])),
        evidence=sheets.evidence(smallest, overview.sidak(smallest, len(p))),
        untested=provenance.untested([(record.marker.label, record.columns) for record in records]),
    )


def _markers(results: Results, pseudonyms: Rename) -> list[Marker]:
    if isinstance(results, Mapping):
        markers = [Marker(result, str(name)) for name, result in results.items()]
    else:
        given: Any = results if isinstance(results, list | tuple) else [results]
        markers = [each if isinstance(each, Marker) else Marker(each) for each in given]
    if not markers:
        raise ValueError("a report needs at least one result of screen()")
    # Free text can hold a name.
    return [replace(marker, typed={}) for marker in markers] if pseudonyms else markers


def _shared(
    markers: Sequence[Marker], title: str, source: Source | None, pseudonyms: Rename
) -> dict[str, Any]:
    source = source or Source()
    if pseudonyms:
        source = replace(source, name="withheld", notes=())
    return {
        "title": wording.shown(title),
        "style": Markup(_asset("report.css")),
        "pseudonymous": bool(pseudonyms),
        "alphas": sorted({marker.result.alpha for marker in markers}),
        "other_methods": sorted({marker.result.method for marker in markers} - {"bayes"}),
        "unflagged": any(marker.result.baseline != "all" for marker in markers),
        "facts": provenance.facts(source),
        "source": source,
        "models": [provenance.model(marker) for marker in markers],
    }


def _chart_settings(marker: Marker) -> dict[str, Any]:
    record = Record(marker, 0)
    return {
        "name": marker.name,
        "label": marker.label,
        "time": record.time_label,
        "dated": record.dated,
        "timed": marker.result.cohort.timed,
        "limits": passport.limits_name(marker.result),
        "headings": sheets.headings(record),
    }


def _entry(
    markers: Sequence[Marker], worklist: overview.Worklist, i: int, rename: Callable[[str], str]
) -> dict[str, Any]:
    evidence = (worklist.min_p[i], worklist.corrected_p[i], worklist.q_value[i])
    return {
        "name": wording.shown(rename(worklist.subjects[i])),
        "counts": [int(column[i]) for column in (worklist.tests, worklist.flags, worklist.masked)],
        "evidence": sheets.evidence(*evidence),
        "sheets": [
            {"marker": number} | sheets.sheet(Record(markers[number], position))
            for number, position in worklist.places(i)
        ],
    }


def _json(value: Any) -> Markup:
    """ASCII that cannot end the script element that holds it."""
    return Markup(json.dumps(value, separators=(",", ":")).replace("<", "\\u003c"))


def _asset(name: str) -> str:
    return (resources.files(__package__) / "templates" / name).read_text(encoding="utf-8")


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        commas="{:,}".format,
        counted=wording.counted,
        expected=wording.expected,
        one_in=wording.one_in,
        shown=wording.shown,
    )
    return environment.get_template(name)
