"""Leave-one-out over 10,000 simulated subjects × 20 readings, against a fit plus a screening."""

import timing  # isort: skip

from ownrange.models.tabulation import tables_for

import ownrange as own

ALPHAS = (0.05, 0.01, 0.005, 0.001, 0.0001)
MODEL = {"family": "normal-cv", "components": 2}


def fit_and_screen(values):
    tables_for.cache_clear()
    own.screen(values, prior=own.fit_prior(values, side="upper", **MODEL))


def sweep(values):
    """All eight methods, with the intervals of both tables."""
    tables_for.cache_clear()
    result = own.cross_validate(values, alphas=ALPHAS, side="upper", **MODEL)
    return result.to_dict(), result.by_n()


if __name__ == "__main__":
    print(timing.machine())
    cohort = own.simulate("te-male", 10_000, 20)
    warm = {}
    for work in (fit_and_screen, sweep):
        compiling, warm[work] = timing.first_and_best(lambda work=work: work(cohort), repeats=1)
        print(f"{work.__name__}: {warm[work]:.2f} s, and {compiling:.1f} s to compile")
    print(f"ratio: {warm[sweep] / warm[fit_and_screen]:.2f} (target: at most 5)")
