"""`ownrange fit`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ownrange.cli import _options as opt
from ownrange.cli import _plot
from ownrange.cli._terminal import progress, say

if TYPE_CHECKING:
    from ownrange.screening.prior_files import AnyPrior

PICKED = "Default: picked on held-out subjects."


def command(
    file: opt.File,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the prior here, not to stdout."),
    ] = None,
    calibration: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write the held-out flag rates as a table."),
    ] = None,
    plot: _plot.File = None,
    family: Annotated[
        str, typer.Option(metavar="NAME", help="auto, normal-cv, normal or lognormal.")
    ] = "auto",
    components: Annotated[
        int | None, typer.Option(metavar="N", help=f"Groups of set points. {PICKED}")
    ] = None,
    drift: Annotated[bool | None, typer.Option(help=f"Set points move over time. {PICKED}")] = None,
    outliers: Annotated[bool | None, typer.Option(help=f"Rare outlying days. {PICKED}")] = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="likelihood, the paper's two-stage, or pairs.")
    ] = "likelihood",
    side: Annotated[
        str, typer.Option(metavar="upper|lower|both", help="The tail that screening will test.")
    ] = "both",
    seed: Annotated[int, typer.Option(help="Decides which subjects are held out together.")] = 0,
    by: opt.By = None,
    subject: opt.Subject = None,
    time: opt.Time = None,
    time_unit: opt.TimeUnit = "days",
    value: opt.Values = None,
    marker: opt.Marker = None,
    only: opt.Only = None,
    unit: opt.Unit = None,
    exclude: opt.Exclude = None,
    valid: opt.Valid = None,
    resolution: opt.Resolution = None,
    missing: opt.Missing = None,
    decimal: opt.Decimal = None,
    date_format: opt.DateFormat = None,
    sheet: opt.Sheet = None,
    encoding: opt.Encoding = None,
) -> None:
    """Fit a prior to clean subjects' readings, for each marker in a file.

    Writes one TOML file that `screen --prior` takes. The report goes to standard error.
    """
    from ownrange import tables
    from ownrange.fitting.fit import fit_prior
    from ownrange.screening.prior_files import dumps

    tables.check_output(output, [file])
    if calibration:
        if method != "likelihood":
            raise ValueError("--calibration needs --method likelihood, which holds subjects out")
        tables.check_table_output(calibration, [file, output])
    figure = _plot.Plot.to(plot, [file, output, calibration])
    markers, notes = tables.load_readings(
        file,
        tables.Columns(subject, time, value, marker, unit, exclude, valid, resolution, by),
        tables.Dialect(sheet, encoding, decimal, date_format, missing),
        only=only,
        gaps_matter=drift is not False and family != "normal-cv" and method == "likelihood",
    )
    priors = {}
    for readings in markers:
        name = readings.marker
        try:
            with progress(f"Fitting {name!r}, step" if name else "Fitting, step") as advance:
                priors[name] = fit_prior(
                    readings.values,
                    readings.subjects,
                    readings.times,
                    family=family,
                    components=components,
                    drift=drift,
                    outliers=outliers,
                    method=method,
                    by=by or "",
                    time_unit=time_unit,
                    side=side,
                    marker=name,
                    unit=readings.unit,
                    seed=seed,
                    progress=lambda _: advance(1),
                    **readings.options(),
                )
        except ValueError as error:
            where = f"{file}, marker {name!r}" if name else file
            others = "; --only fits the markers that you name" if len(markers) > 1 else ""
            raise ValueError(f"{where}: {error}{others}") from None

    with tables.atomic_output(output, [file]) as draft:
        draft.write_text(dumps(priors if len(priors) > 1 else priors[name]), encoding="utf-8")
    if calibration:
        tables.write_columns(_calibration_table(priors), calibration, [file])
    if figure:
        figure.priors(priors, markers, time_unit)
    say(*notes, *(f"\n{prior.summary()}" for prior in priors.values()))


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
