"""`ownrange screen`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ownrange.cli import _options as opt
from ownrange.cli import _plot
from ownrange.cli._groups import Judging, Layout, Source
from ownrange.cli._terminal import progress, say

if TYPE_CHECKING:
    from ownrange.pipeline.collecting import Totals
    from ownrange.screening.stability import Stability

WORKLIST_ROWS = 10
STABILITY_GROUPS = 200
STABILITY_YEARS = 8


def command(
    judging: Judging,
    layout: Layout,
    source: Source,
    output: opt.Output = None,
    by_subject: Annotated[
        Path | None, opt.option("FILE", "Also write a row per subject, with next limits.")
    ] = None,
    plot: _plot.File = None,
    plot_subject: _plot.Subjects = None,
    compare: _plot.Compare = None,
    stability_by: Annotated[
        str | None,
        opt.option("COLUMN", "Compare normal scores by this column, not by year."),
    ] = None,
    scheduler: opt.Scheduler = None,
) -> None:
    """Judge every reading in a file on that subject's earlier readings.

    Writes each input row with its limits, p-value and flag. The summary goes to standard error.
    """
    from ownrange import tables
    from ownrange.pipeline.cluster import connect
    from ownrange.pipeline.collecting import Collector
    from ownrange.pipeline.matching import Priors
    from ownrange.pipeline.screening import FileScreening

    settings = judging.settings(layout.time_unit)
    priors = Priors.load(judging.prior)
    inputs = [*map(Path, source.paths), *priors.paths]
    tables.check_table_output(output, inputs)
    if by_subject:
        tables.check_table_output(by_subject, [*inputs, output])
    charts = None
    if plot or plot_subject or compare:
        from ownrange.cli._passports import Passports

        charts = Passports.of(plot, plot_subject, compare, [*inputs, output, by_subject])
    columns = layout.columns(group=stability_by, one_subject=judging.one_subject)

    with connect(scheduler) as client, source.open(layout.date_format) as table:
        tables.check_table_output(output, rows=table.n_rows)
        plan = FileScreening(table, priors, columns, settings, layout.only)
        found = Collector(plan.file, keep_subjects=by_subject is not None)
        with progress("Screening", plan.file.n_readings) as advance:
            parts = plan.outcomes(next_limits=bool(by_subject), client=client, progress=advance)
            for readings, outcome in parts:
                found.add(readings, outcome)
                if charts:
                    charts.add(readings, outcome)
        if charts:
            charts.save(plan)
        with progress("Writing"):
            found.write_rows(output, inputs)
            if by_subject:
                found.write_subjects(by_subject, inputs)

    say(plan.file.describe(), *plan.file.notes, *found.notes)
    for name, totals in found.totals.items():
        names = {"marker": name, "prior": plan.priors[name].name}
        title = ", ".join(f"{kind} {text!r}" for kind, text in names.items() if text)
        say(f"\n{title[:1].upper()}{title[1:]}", _summary(totals, stability_by))


def _summary(totals: "Totals", stability_by: str | None) -> str:
    from ownrange.tables.readings import REASONS

    lines = [totals.tally.summary()]
    counts = totals.tally.statuses
    if held := [f"{counts[reason]:,} {reason}" for reason in REASONS if counts[reason]]:
        lines.append(f"Kept in the output, but not counted as tests: {', '.join(held)}.")
    if totals.stability is not None and len(totals.stability.group):
        lines += _stability(totals.stability, stability_by)
    if totals.tally.flags:
        lines += ["Worklist, strongest first:", totals.flagged_subjects().worklist(WORKLIST_ROWS)]
    return "\n".join(lines)


def _stability(stability: "Stability", column: str | None) -> list[str]:
    """The groups of the column asked for, or else the latest years that have enough readings."""
    from ownrange.results import text_table

    table = stability.to_dict()
    title = "Normal scores should have centre 0 and spread 1:"
    if column is not None:
        return [title, text_table(table, STABILITY_GROUPS)]
    table = {"year": table.pop("group").astype(int), **table}
    (judged,) = (table["verdict"] != "too few to say").nonzero()
    earlier, latest = judged[:-STABILITY_YEARS], judged[-STABILITY_YEARS:]
    lines = [title, text_table({k: v[latest] for k, v in table.items()})] if latest.size else []
    if earlier.size:
        fitting = (table["verdict"][earlier] == "as fitted").sum()
        lines.append(f"Earlier years: {fitting} of {earlier.size} as fitted.")
    return lines
