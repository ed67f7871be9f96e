"""`ownrange report`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ownrange.cli import _options as opt
from ownrange.cli import _plot
from ownrange.cli._groups import Judging, Layout, Source
from ownrange.cli._terminal import progress, say

if TYPE_CHECKING:
    import numpy as np

    from ownrange.report import Marker, Pseudonyms
    from ownrange.tables import Readings, ReadingsFile

# Their values can name a person, or lead to the key, so a page with pseudonyms leaves them out.
_IDENTIFYING = ("output", "subject_id", "sheet", "pseudonym_secret", "pseudonym_table")


def command(
    context: typer.Context,
    judging: Judging,
    layout: Layout,
    source: Source,
    output: Annotated[
        Path | None, opt.option("FILE", "Write this .html file, not stdout.", "--output", "-o")
    ] = None,
    subject_id: Annotated[str | None, opt.option("ID", "Write this one subject's dossier.")] = None,
    compare: _plot.Compare = None,
    top: Annotated[
        int | None,
        opt.option("N", "Chart at most N subjects. Default: all that fit 9.5 MB."),
    ] = None,
    title: Annotated[str | None, opt.option("TEXT", "The page's heading.")] = None,
    pseudonyms: Annotated[
        bool, typer.Option("--pseudonyms", help="Replace the subjects' identifiers.")
    ] = False,
    pseudonym_secret: Annotated[
        Path | None, opt.option("FILE", "Use pseudonyms, the same each time for this secret.")
    ] = None,
    pseudonym_table: Annotated[
        Path | None, opt.option("FILE", "Use pseudonyms, and write who is who to this table.")
    ] = None,
) -> None:
    """Screen a file, and write one HTML page for review: worklist, charts and provenance."""
    from ownrange import arguments, report, tables
    from ownrange.pipeline.matching import Priors
    from ownrange.pipeline.screening import FileScreening, screen_job
    from ownrange.report.passport import checked_methods
    from ownrange.tables.atomic import to_stdout

    settings = judging.settings(layout.time_unit)
    priors = Priors.load(judging.prior)
    inputs = [*map(Path, source.paths), *priors.paths, pseudonym_secret]
    tables.check_output(output, inputs)
    if output and output.suffix.lower() not in ("", ".html", ".htm"):
        raise ValueError(f"{output}: the report is a web page, so end its name in .html")
    if pseudonym_table:
        if to_stdout(pseudonym_table):
            raise ValueError("--pseudonym-table must stay apart from the report: name a file")
        tables.check_table_output(pseudonym_table, [*inputs, output])
    if checked_methods(compare or ()) and subject_id is None:
        raise ValueError("--compare adds limits to a dossier's charts: give --subject-id too")
    if top is not None and arguments.count(top, "--top") and subject_id is not None:
        raise ValueError("give either --top or --subject-id, not both")
    rename = None
    if pseudonyms or pseudonym_secret or pseudonym_table:
        secret = pseudonym_secret.read_bytes().strip() if pseudonym_secret else None
        rename = report.Pseudonyms(secret)

    columns = layout.columns(one_subject=judging.one_subject)
    with source.open(layout.date_format) as table:
        plan = FileScreening(table, priors, columns, settings, layout.only)
        plan.file.settle_dates(gaps_matter=True)  # the page prints the dates
        rows, markers = table.row_numbers(), []
        with progress("Screening", plan.file.n_readings) as advance:
            for job in plan.jobs(None):
                read, result = job.readings, screen_job(job, advance)
                typed = _typed(plan.file, read, rows)
                markers.append(
                    report.Marker(result, read.marker, read.unit, rows[read.index], typed)
                )
        notes = [plan.file.describe(), *plan.file.notes]
        options = _options(context, plan.file.columns, withhold=rename is not None)
        origin = report.Source(table.source, report.checksum(table.path), options, notes)

    page: dict[str, Any] = {"source": origin, "pseudonyms": rename}
    page |= {} if title is None else {"title": title}
    listed = {label for each in markers for label in each.subjects}
    with progress("Writing"):
        if subject_id is None:
            html = report.html_report(markers, top=top, **page)
        else:
            listed = {chosen := _chosen(subject_id, listed, rename, table.source)}
            html = report.html_dossier(markers, chosen, compare=compare or (), **page)
    with tables.atomic_output(output, inputs) as draft:
        draft.write_text(html, encoding="utf-8")
        if rename and pseudonym_table:
            tables.write_columns(rename.table(listed), pseudonym_table, inputs)
    # A dossier cannot say how everyone fared, which shows whether the prior suits these people.
    lead = "" if subject_id is None else "All subjects, "
    say(*notes, *(lead + _summary(marker) for marker in markers))


def _typed(file: "ReadingsFile", readings: "Readings", rows: "np.ndarray") -> dict[int, str]:
    """The cells, by row, whose readings were unreadable, invalid or repeated."""
    held = readings.index[readings.reason != 0]
    if not held.size:
        return {}
    (column,) = (marker.column for marker in file.markers if marker.name == readings.marker)
    with file.table.space.lend({"i": held}) as wanted:
        found = file.table.space.rows(
            f"SELECT rowid, coalesce({file.table.text_sql(column)}, '') FROM cells "
            f"WHERE rowid IN (FROM {wanted})"
        )
    return {int(rows[i]): text for i, text in found}


def _options(context: typer.Context, used: Any, withhold: bool) -> dict[str, str]:
    """Every option as it stood, with the columns that were found by their usual names."""
    found = {name: getattr(used, name) for name in ("subject", "time", "marker", "unit")}
    found |= {"value": used.values, "by": used.stratum, "exclude": used.exclude}
    found |= {"valid": used.valid}
    options = {}
    for parameter in context.command.params:
        name, flag = str(parameter.name), max(parameter.opts, key=len)
        given = context.params[name]
        if not flag.startswith("--"):
            continue
        if isinstance(given, bool):
            options[flag] = "yes" if given else "no"
        elif given in (None, (), []):
            options[flag] = f"{_text(found[name])} (found)" if found.get(name) else "not given"
        else:
            options[flag] = "withheld" if withhold and name in _IDENTIFYING else _text(given)
    return options


def _text(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _chosen(wanted: str, subjects: set[str], rename: "Pseudonyms | None", source: str) -> str:
    """The subject with this identifier, or with this pseudonym."""
    label = _plot.as_label(wanted)
    if label in subjects:
        return label
    for subject in subjects if rename else ():
        if rename and rename(subject) == label.upper():
            return subject
    raise ValueError(
        f"{source} has no subject {wanted!r}: give --subject-id as the file spells it, or a "
        "pseudonym together with the --pseudonym-secret that made it"
    )


def _summary(marker: "Marker") -> str:
    from ownrange.report.overview import Count
    from ownrange.report.wording import expected

    count = Count.of([marker])
    return (
        f"{marker.label}: tested {count.tests:,} of {marker.result.p_value.size:,} readings. "
        f"Flags: {count.found:,} found, {expected(count.expected)} expected by chance."
    )
