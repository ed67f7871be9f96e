"""`ownrange validate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ownrange.cli import _options as opt
from ownrange.cli import _plot
from ownrange.cli._terminal import progress, say

if TYPE_CHECKING:
    from ownrange.tables import Table

PICKED = "Default: picked on held-out subjects."


def _repeatable(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=f"{text} Repeatable.", show_default=False)


def command(
    file: opt.File,
    output: opt.Output = None,
    by_n: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write the counts by number of earlier readings."),
    ] = None,
    plot: _plot.File = None,
    alpha: Annotated[
        list[float] | None, _repeatable("--alpha", "RATE", "Default: 0.01 and 0.001.")
    ] = None,
    method: Annotated[
        list[str] | None,
        _repeatable(
            "--method",
            "NAME",
            "bayes, population, z-score, universal-variance, universal-cv, wada-2004, rcv or peb. "
            "Default: all.",
        ),
    ] = None,
    family: Annotated[
        list[str] | None, _repeatable("--family", "NAME", "auto, normal-cv, normal or lognormal.")
    ] = None,
    estimator: Annotated[
        list[str] | None, _repeatable("--estimator", "NAME", "likelihood, two-stage or pairs.")
    ] = None,
    components: Annotated[
        int | None, typer.Option(metavar="N", help=f"Groups of set points. {PICKED}")
    ] = None,
    drift: Annotated[bool | None, typer.Option(help=f"Set points move over time. {PICKED}")] = None,
    outliers: Annotated[bool | None, typer.Option(help=f"Rare outlying days. {PICKED}")] = None,
    prior: Annotated[
        list[str] | None, _repeatable("--prior", "[MARKER=]PRIOR", "Try it as it is, unfitted.")
    ] = None,
    folds: Annotated[
        int | None, typer.Option(metavar="K", help="Default: leave out one subject at a time.")
    ] = None,
    side: Annotated[
        str | None, typer.Option(metavar="upper|lower|both", help="Default: --prior's, or both.")
    ] = None,
    exposed: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Yes: this reading should be flagged. For sensitivity."
        ),
    ] = None,
    controls: Annotated[
        str,
        typer.Option(metavar="subjects|readings", help="Clean: unexposed subjects, or readings."),
    ] = "subjects",
    basal: Annotated[
        str, typer.Option(metavar="all|earlier", help="The baseline of an exposed reading.")
    ] = "all",
    resamples: Annotated[int, typer.Option(help="Of the subjects, for the intervals.")] = 2000,
    confidence: Annotated[float, typer.Option(help="Of the intervals.")] = 0.95,
    seed: Annotated[int, typer.Option(help="For the folds and the resamples.")] = 0,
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
    check_scale: Annotated[
        bool, typer.Option(help="Refuse readings that plainly cannot come from a --prior.")
    ] = True,
    missing: opt.Missing = None,
    decimal: opt.Decimal = None,
    date_format: opt.DateFormat = None,
    sheet: opt.Sheet = None,
    encoding: opt.Encoding = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")
    ] = None,
) -> None:
    """Count each method's false positives, with every subject held out of the prior's fit.

    Writes a row for each prior, method and α. The summary goes to standard error.
    """
    from ownrange import tables
    from ownrange.models.methods import METHODS
    from ownrange.pipeline.cluster import connect
    from ownrange.pipeline.matching import Priors, strata_of
    from ownrange.validation.cross_validation import ALPHAS, cross_validate

    # Each --prior is a candidate, but those given as MARKER=PRIOR make up one between them.
    named = [choice for choice in prior or () if "=" in choice and not Path(choice).exists()]
    offered = {choice: Priors.load([choice]) for choice in prior or () if choice not in named}
    if named:
        offered["given"] = Priors.load(named)
    inputs: list[str | Path] = [
        file,
        *(path for priors in offered.values() for path in priors.paths),
    ]
    tables.check_table_output(output, inputs)
    if by_n:
        tables.check_table_output(by_n, [*inputs, output])
    figure = _plot.Plot.to(plot, [*inputs, output, by_n])
    columns = tables.Columns(subject, time, value, marker, unit, exclude, valid, resolution, by)
    for priors in offered.values():
        columns = columns if columns.stratum else priors.with_stratum(columns)
    known = [name for priors in offered.values() for name in priors.by_marker]

    dialect = tables.Dialect(sheet, encoding, decimal, date_format, missing)
    with tables.open_table(file, dialect) as table:
        truth_column = table.find(exposed, "--exposed", ("exposed",))
        data = tables.ReadingsFile(table, columns, known_markers=known, only=only)
        given = {choice: priors.match(data) for choice, priors in offered.items()}
        shaped = estimator or any(x is not None for x in (components, drift, outliers))
        fitted = family or (["auto"] if shaped or not given else [])
        data.settle_dates(
            gaps_matter=(drift is not False and bool(set(fitted) - {"normal-cv"}))
            or any(one.uses_gaps for matched in given.values() for one in matched.values())
        )
        markers = list(data.parts())
        truth = _truth(table, truth_column, required=exposed is not None)
    notes = [data.describe(), *data.notes]
    if truth is not None:
        notes.append(f"Exposed readings are those marked in {truth_column!r}.")

    sweeps = {}
    with connect(scheduler) as client:
        if client is not None and not client.nthreads():
            raise ValueError("the cluster has no worker: start one with `dask worker`")
        for readings in markers:
            name, options = readings.marker, readings.options()
            its_priors = {choice: matched[name] for choice, matched in given.items()}
            for one in its_priors.values():
                if (labels := strata_of(one, readings.strata)) is not None:
                    options["strata"] = labels
            try:
                with progress(f"Validating {name!r}, step" if name else "Step") as advance:
                    sweeps[name] = cross_validate(
                        readings.values,
                        readings.subjects,
                        readings.times,
                        alphas=alpha or ALPHAS,
                        methods=method or METHODS,
                        family=family or None,
                        estimator=estimator or None,
                        components=components,
                        drift=drift,
                        outliers=outliers,
                        prior=its_priors,
                        folds=folds,
                        side=side,
                        exposed=None if truth is None else truth[readings.index],
                        controls=controls,
                        basal=basal,
                        time_unit=time_unit,
                        check_scale=check_scale,
                        n_resamples=resamples,
                        confidence=confidence,
                        seed=seed,
                        client=client,
                        progress=lambda _: advance(1),
                        **options,
                    )
            except ValueError as error:
                where = f"{file}, marker {name!r}" if name else file
                raise ValueError(f"{where}: {error}") from None

    tables.write_columns(_stacked(sweeps), output, inputs)
    if by_n:
        tables.write_columns(
            _stacked({k: sweep.by_n() for k, sweep in sweeps.items()}), by_n, inputs
        )
    if figure:
        figure.sweeps(sweeps)
    say(*notes)
    for readings in markers:
        title = f"Marker {readings.marker!r}\n" * (len(markers) > 1)
        say(f"\n{title}{sweeps[readings.marker]}")
        for code, reason in enumerate(tables.readings.REASONS):
            if reason and (count := (readings.reason == code).sum()):
                say(f"Left out {count:,} {reason} readings.")


def _truth(table: "Table", column: str | None, required: bool) -> Any:
    """Which rows are exposed. A column that was only found by its name may mark none."""
    if column is None:
        return None
    marked = table.truths(column) == 1
    return marked if required or marked.any() else None


def _stacked(results: dict[str, Any]) -> dict[str, Any]:
    """The markers' tables end to end, with a column to tell them apart if there are several."""
    import numpy as np

    parts = [result.to_dict() for result in results.values()]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if len(parts) == 1:
        return columns
    rows = [len(part["alpha"]) for part in parts]
    return {"marker": np.repeat(np.array(list(results), object), rows)} | columns
