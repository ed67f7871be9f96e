"""`ownrange demo`"""

from typing import Annotated

import typer

from ownrange.cli import _plot
from ownrange.cli._terminal import progress

# Short series need one quadrature rule fewer, so a first run has less to compile.
ATHLETES, READINGS, DOPED, FACTOR = 300, 10, 6, 4.0
CLEAN_BEFORE = 6  # readings


def command(
    seed: Annotated[int, typer.Option(help="Another seed gives another cohort.")] = 0,
    plot: _plot.File = None,
) -> None:
    """Screen a simulated cohort with a few doped athletes, and print a ranked worklist."""
    from ownrange.results import text_table
    from ownrange.screening.doping import Doping
    from ownrange.screening.screen import screen
    from ownrange.screening.simulation import simulate

    figure = _plot.Plot.to(plot)
    doping = Doping("step", FACTOR, DOPED / ATHLETES, onset=CLEAN_BEFORE)
    cohort = simulate("te-male", ATHLETES, READINGS, seed, doping=doping)
    print(
        f"SIMULATED DATA: urinary T/E of {ATHLETES} athletes, {READINGS} samples each, drawn from "
        f"the prior te-male.\n{DOPED} of them dope: after {CLEAN_BEFORE} clean samples their T/E "
        f"is {FACTOR:g} times as high. The screening is not told who.\n",
        flush=True,
    )
    with progress("Screening", cohort.values.size) as advance:
        result = screen(cohort.values, prior="te-male", progress=advance)
        athletes = result.by_subject()

    order = athletes.ranking()
    order = order[athletes.flags[order] > 0]
    names = {int(i): f"sim-{i + 1:03}" for i in order}
    strongest = result.p_value[order].argmin(axis=1)
    worklist = {
        "athlete": list(names.values()),
        "sample": strongest + 1,
        "T/E": [f"{x:.2f}" for x in cohort.values[order, strongest]],
        "own_limit": [f"{x:.2f}" for x in result.upper[order, strongest]],
        "p_value": [f"{p:.1e}" for p in athletes.min_p[order]],
        "q_value": [f"{q:.2g}" for q in athletes.q_value[order]],
        "flags": athletes.flags[order],
        "masked": athletes.masked[order],
        "truth": ["doped" if doped else "clean" for doped in cohort.doped[order]],
    }
    caught = int(cohort.doped[order].sum())
    over = (cohort.values > 4).any(axis=1)
    print(
        f"{result.summary()}\n\nWorklist, strongest evidence first:\n"
        f"{text_table(worklist, len(order))}\n\n"
        f"Own ranges flag {caught} of the {DOPED} doped athletes and {len(order) - caught} of the "
        f"clean. A fixed limit of 4 would flag {(over & cohort.doped).sum()} and "
        f"{(over & ~cohort.doped).sum()}.\n"
        "A flag is a reason to look closer, and no proof.\n\n"
        "Next: ownrange screen FILE --prior te-male -o results.csv"
    )
    if figure:
        figure.demo(result, dict(list(names.items())[:1]))
