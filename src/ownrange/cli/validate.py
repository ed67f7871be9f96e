"""`ownrange validate`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from ownrange.cli import _options as opt
from ownrange.cli import _plot
from ownrange.cli._groups import Form, Layout, Source
from ownrange.cli._terminal import progress, say
from ownrange.errors import located


def command(
    form: Form,
    layout: Layout,
    source: Source,
    output: opt.Output = None,
    by_n: Annotated[
        Path | None, opt.option("FILE", "Also write the counts by number of earlier readings.")
    ] = None,
    plot: _plot.File = None,
    alpha: Annotated[list[float] | None, opt.repeatable("RATE", "Default: 0.01 and 0.001.")] = None,
    method: Annotated[
        list[str] | None,
        opt.repeatable(
            "NAME",
            "bayes, population, z-score, universal-variance, universal-cv, wada-2004, rcv or peb. "
            "Default: all.",
        ),
    ] = None,
    family: Annotated[
        list[str] | None, opt.repeatable("NAME", "auto, normal-cv, normal or lognormal.")
    ] = None,
    estimator: Annotated[
        list[str] | None, opt.repeatable("NAME", "likelihood, two-stage or pairs.")
    ] = None,
    prior: Annotated[
        list[str] | None, opt.repeatable("[MARKER=]PRIOR", "Try it as it is, unfitted.")
    ] = None,
    folds: Annotated[
        int | None, opt.option("K", "Default: leave out one subject at a time.")
    ] = None,
    side: Annotated[
        str | None, opt.option("upper|lower|both", "Default: --prior's, or both.")
    ] = None,
    exposed: Annotated[
        str | None,
        opt.option("COLUMN", "Yes: this reading should be flagged. For sensitivity."),
    ] = None,
    controls: Annotated[
        str,
        opt.option("subjects|readings", "Clean: unexposed subjects, or readings."),
    ] = "subjects",
    basal: Annotated[str, opt.option("all|earlier", "The baseline of an exposed reading.")] = "all",
    resamples: Annotated[int, typer.Option(help="Of the subjects, for the intervals.")] = 2000,
    confidence: Annotated[float, typer.Option(help="Of the intervals.")] = 0.95,
    seed: Annotated[int, typer.Option(help="For the folds and the resamples.")] = 0,
    check_scale: Annotated[
        bool, typer.Option(help="Refuse readings that plainly cannot come from a --prior.")
    ] = True,
    scheduler: opt.Scheduler = None,
) -> None:
    """Count each method's false positives, with every subject held out of the prior's fit.

    Writes a row for each prior, method and α. The summary goes to standard error.
    """
    from ownrange import tables
    from ownrange.models.methods import METHODS
    from ownrange.pipeline.cluster import connect
    from ownrange.pipeline.labels import strata_of
    from ownrange.pipeline.matching import Priors, place
    from ownrange.validation.cross_validation import ALPHAS, cross_validate

    # Each --prior is a candidate, but those given as MARKER=PRIOR make up one between them.
    named = [choice for choice in prior or () if "=" in choice and not Path(choice).exists()]
    offered = {choice: Priors.load([choice]) for choice in prior or () if choice not in named}
    if named:
        offered["given"] = Priors.load(named)
    paths = (path for priors in offered.values() for path in priors.paths)
    inputs = [*map(Path, source.files), *paths]
    tables.check_table_output(output, inputs)
    if by_n:
        tables.check_table_output(by_n, [*inputs, output])
    figure = _plot.Plot.to(plot, [*inputs, output, by_n])

    with source.open(layout.date_format) as table:
        read = layout.markers(table, layout.columns(exposed=exposed), list(offered.values()))
        data = read.file
        given = {choice: priors.match(read) for choice, priors in offered.items()}
        shaped = estimator or any(x is not None for x in vars(form).values())
        fitted = family or (["auto"] if shaped or not given else [])
        data.settle_dates(
            gaps_matter=(form.drift is not False and bool(set(fitted) - {"normal-cv"}))
            or any(one.uses_gaps for matched in given.values() for one in matched.values())
        )
        markers = read.whole()
    notes = [data.describe(), *data.notes, *tables.rows.left_out(markers)]
    # A column that was only found by its name may mark no reading.
    marked = exposed or any(each.exposed is not None and each.exposed.any() for each in markers)
    if marked:
        notes.append(f"Exposed readings are those marked in {data.columns.exposed!r}.")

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
            label = f"Validating {name!r}, step" if name else "Step"
            with located(place(table.source, name)), progress(label) as advance:
                sweeps[name] = cross_validate(
                    readings.values,
                    readings.subjects,
                    readings.times,
                    alphas=alpha or ALPHAS,
                    methods=method or METHODS,
                    family=family or None,
                    estimator=estimator or None,
                    prior=its_priors,
                    folds=folds,
                    side=side,
                    exposed=readings.exposed if marked else None,
                    controls=controls,
                    basal=basal,
                    time_unit=layout.time_unit,
                    check_scale=check_scale,
                    n_resamples=resamples,
                    confidence=confidence,
                    seed=seed,
                    client=client,
                    progress=lambda _: advance(1),
                    **vars(form),
                    **options,
                )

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


def _stacked(results: dict[str, Any]) -> dict[str, Any]:
    """The markers' tables end to end, with a column to tell them apart if there are several."""
    import numpy as np

    parts = [result.to_dict() for result in results.values()]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if len(parts) == 1:
        return columns
    rows = [len(part["alpha"]) for part in parts]
    return {"marker": np.repeat(np.array(list(results), object), rows)} | columns
