"""`ownrange fit`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ownrange.cli import _options as opt
from ownrange.cli import _plot
from ownrange.cli._groups import Form, Layout, Source
from ownrange.cli._terminal import progress, say
from ownrange.errors import located

if TYPE_CHECKING:
    from ownrange.priors.prior import AnyPrior


def command(
    form: Form,
    layout: Layout,
    source: Source,
    output: opt.PriorOutput = None,
    calibration: Annotated[
        Path | None, opt.option("FILE", "Also write the held-out flag rates as a table.")
    ] = None,
    plot: _plot.File = None,
    family: Annotated[str, opt.option("NAME", "auto, normal-cv, normal or lognormal.")] = "auto",
    method: Annotated[
        str, opt.option("NAME", "likelihood, the paper's two-stage, or pairs.")
    ] = "likelihood",
    side: Annotated[
        str, opt.option("upper|lower|both", "The tail that screening will test.")
    ] = "both",
    exposed: Annotated[
        str | None,
        opt.option("COLUMN", "Yes: doped or ill. Left out; with several markers, gives a pattern."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Decides which subjects are held out together.")] = 0,
) -> None:
    """Fit a prior to clean subjects' readings, for each marker in a file.

    Writes one TOML file that `screen --prior` takes. The report goes to standard error.
    """
    from ownrange import tables
    from ownrange.fitting.fit import fit_prior
    from ownrange.panels.panel import MOST_MARKERS
    from ownrange.pipeline.fitting import fit_panel, without_exposed
    from ownrange.pipeline.matching import place
    from ownrange.screening.prior_files import dumps
    from ownrange.tables.rows import left_out

    tables.check_output(output, source.files)
    if calibration:
        if method != "likelihood":
            raise ValueError("--calibration needs --method likelihood, which holds subjects out")
        tables.check_table_output(calibration, [*source.files, output])
    figure = _plot.Plot.to(plot, [*source.files, output, calibration])
    with source.open(layout.date_format) as table:
        read = layout.markers(table, layout.columns(exposed=exposed))
        file = read.file
        drifts = form.drift is not False and family != "normal-cv" and method == "likelihood"
        file.settle_dates(gaps_matter=drifts)
        markers = list(map(without_exposed, read.whole()))
    others = "; --only fits the markers that you name" if len(markers) > 1 else ""
    priors = {}
    for readings in markers:
        name = readings.marker
        label = f"Fitting {name!r}, step" if name else "Fitting, step"
        with located(place(table.source, name), others), progress(label) as advance:
            priors[name] = fit_prior(
                readings.values,
                readings.subjects,
                readings.times,
                family=family,
                method=method,
                by=layout.by or "",
                time_unit=layout.time_unit,
                side=side,
                marker=name,
                unit=readings.unit,
                seed=seed,
                progress=lambda _: advance(1),
                **vars(form),
                **readings.options(),
            )

    notes = [file.describe(), *file.notes, *left_out(markers)]
    if count := sum(int(rows.exposed.sum()) for rows in markers if rows.exposed is not None):
        notes.append(f"Left out {count:,} readings that are marked in {file.columns.exposed!r}.")
    summary = "\n\n".join(prior.summary() for prior in priors.values())
    if len(priors) <= MOST_MARKERS and (len(priors) > 1 or read.derived):
        with progress("Fitting the panel"):
            panel, remarks = fit_panel(read, markers, priors)
        text, summary, notes = panel.to_toml(), panel.summary(), notes + remarks
    else:
        text = dumps(priors if len(priors) > 1 else priors[name])
    with tables.atomic_output(output, source.files) as draft:
        draft.write_text(text, encoding="utf-8")
    if calibration:
        tables.write_columns(_calibration_table(priors), calibration, source.files)
    if figure:
        figure.priors(priors, markers, layout.time_unit)
    say(*notes, f"\n{summary}")


def _calibration_table(priors: dict[str, "AnyPrior"]) -> dict[str, list[Any]]:
    from ownrange.priors.prior import StratifiedPrior

    table: dict[str, list[Any]] = {}
    for marker, prior in priors.items():
        strata = prior.strata if isinstance(prior, StratifiedPrior) else {"": prior}
        for stratum, one in strata.items():
            assert one.fit is not None
            columns = one.fit.calibration.to_dict()
            rows = len(columns["alpha"])
            labels = {"marker": marker, "stratum": stratum}
            for key, column in ({k: [v] * rows for k, v in labels.items() if v} | columns).items():
                table.setdefault(key, []).extend(column)
    return table
