"""One subject's dossier: laid out for print, with no script."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from ownrange.report import passport, sheets, style
from ownrange.report.people import Person
from ownrange.report.provenance import Untested
from ownrange.report.record import Record
from ownrange.report.rendering import Heading, template
from ownrange.report.track import Track


def html(person: Person, heading: Heading, compare: Sequence[str]) -> str:
    records = [heading.safe(record) for record in person.records]
    others = [passport.compared(record, compare) for record in records]
    figures, legend = passport.stacked([Track.of(record) for record in records], others)
    heading = replace(heading, source=replace(heading.source, notes=()))
    untested = [Untested(record.protocol.label, record.columns) for record in records]
    return template("dossier.html").render(
        heading.facts([record.protocol for record in records], untested),
        name=heading.name(person.subject),
        person=person,
        found=heading.findings(person.found),
        evidence=sheets.evidence(person.min_p, person.overall_p),
        compared=compare,
        parts=[
            _part(record, figure, heading) for record, figure in zip(records, figures, strict=True)
        ],
        legend=_inline(legend),
    )


def _part(record: Record, figure: Figure, heading: Heading) -> dict[str, object]:
    table, found = sheets.columns(record, heading.source.row_name), record.columns
    return {
        "label": record.protocol.label,
        "about": sheets.about(record),
        "chart": _inline(figure),
        **sheets.layout(table),
        "rows": sheets.rows(table),
        "kinds": np.select([found["flagged"], found["masked"]], ["flagged", "masked"], "").tolist(),
    }


def _inline(figure: Figure) -> Markup:
    svg = style.image(figure, "svg").decode()
    return Markup(svg[svg.index("<svg") :])
