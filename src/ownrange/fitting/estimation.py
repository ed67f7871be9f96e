"""Maximise the marginal likelihood of one model form."""

from typing import NamedTuple

import numpy as np

from ownrange.cohort import segments
from ownrange.cohort.layout import Readings
from ownrange.fitting.likelihood import Likelihood
from ownrange.fitting.structure import Structure
from ownrange.fitting.training import on_scale, robust_sd
from ownrange.screening.mixtures import fit_mixture

# The squared distance to the optimum, in standard errors, at which a search stops.
TOLERANCE, ROUGH = 1e-6, 0.1
_MOST_STEPS = 200
_LONGEST_STEP = 1.5


class NotConverged(ValueError):
    pass


class Estimate(NamedTuple):
    structure: Structure
    theta: np.ndarray
    log_likelihood: np.ndarray  # of each subject
    scores: np.ndarray  # [S, P]


def structure_for(
    readings: Readings,
    family: str,
    components: int = 1,
    drift: bool = False,
    outliers: bool = False,
) -> Structure:
    """A model form, scaled to these readings."""
    value = on_scale(readings, logs=family != "normal")
    gaps = np.diff(readings.time)[~segments.starts(readings.subject)[1:]]
    gap = float(np.median(gaps)) if gaps.size else 90.0
    subjects = len(value) - len(gaps)
    sizes = value.mean(), value.std(), gap, subjects, len(gaps) / subjects
    return Structure(family, components, drift, outliers, *sizes)


def first_guess(structure: Structure, readings: Readings) -> np.ndarray:
    value = on_scale(readings, logs=structure.family != "normal")
    if structure.components > 1:
        # A group that is always censored lies well past the bound. Started on the bound, its
        # component would spread over everyone instead, and widen the other side's limits.
        value = value + 2 * structure.scale * readings.censored
    first = segments.starts(readings.subject)
    group = np.cumsum(first) - 1
    mixture = fit_mixture(
        np.bincount(group, value) / np.bincount(group), structure.components, 1e-5
    )
    exact = readings.censored == 0
    changes = np.diff(value)[~first[1:] & exact[1:] & exact[:-1]]
    spread = max(robust_sd(changes) / np.sqrt(2), 1e-3 * structure.scale)
    return structure.start(
        *mixture[:3], min(spread, 0.5) if structure.family == "normal-cv" else spread
    )


def estimate(structure: Structure, readings: Readings, tolerance: float = TOLERANCE) -> Estimate:
    return maximise(Likelihood(structure, readings), first_guess(structure, readings), tolerance)


def maximise(
    likelihood: Likelihood,
    start: np.ndarray,
    tolerance: float = TOLERANCE,
    curvature: np.ndarray | None = None,
) -> Estimate:
    """BFGS, with the subjects' outer product of scores as its first curvature unless one is given.

    That product is near the true curvature, so a few steps suffice whatever the cohort's size.
    """
    structure = likelihood.structure
    penalty = structure.penalty()

    def visit(theta: np.ndarray) -> tuple[Estimate, float, np.ndarray]:
        with np.errstate(invalid="ignore", over="ignore"):
            here = Estimate(structure, theta, *likelihood(theta))
            height = here.log_likelihood.sum() - penalty @ theta**2 / 2
            return here, height, here.scores.sum(axis=0) - penalty * theta

    def outer_product(here: Estimate) -> np.ndarray:
        centred = here.scores - here.scores.mean(axis=0)
        return centred.T @ centred + np.diag(penalty)

    here, height, slope = visit(start)
    if not np.isfinite([height, *slope]).all():
        raise NotConverged(f"the readings have no finite likelihood under {structure.describe()}")
    # The nodes move with θ, so heights differ by the quadrature's error as well.
    slack = 1e-3 * len(here.log_likelihood) ** 0.5
    hessian = outer_product(here) if curvature is None else curvature
    distance, stalls, close = np.inf, 0, 0
    for _ in range(_MOST_STEPS):
        step = np.linalg.solve(hessian, slope)
        distance = slope @ step
        close += distance < 1e-3
        if distance < tolerance or close > 12 or stalls > 1:
            break
        step *= min(1, _LONGEST_STEP / abs(step).max())
        for _ in range(8):
            there, new_height, new_slope = visit(here.theta + step)
            uphill = new_height > height - slack and (slope + new_slope) @ step > 0
            if np.isfinite(new_slope).all() and (new_height > height + slack or uphill):
                break
            step /= 3
        else:
            here, height, slope = visit(here.theta)
            hessian, stalls = outer_product(here), stalls + 1
            continue
        change, bent = slope - new_slope, hessian @ step
        # Powell's damping keeps the curvature positive.
        if change @ step < 0.2 * bent @ step:
            change = bent + 0.8 * (bent @ step) / ((bent - change) @ step) * (change - bent)
        hessian = hessian + np.outer(change, change) / (change @ step)
        hessian -= np.outer(bent, bent) / (bent @ step)
        here, height, slope = there, new_height, new_slope
        if distance > len(here.log_likelihood) / 10:
            hessian = (hessian + outer_product(here)) / 2
    if not distance < max(tolerance, 5 * ROUGH):
        raise NotConverged(
            f"the fit of {structure.describe()} did not converge: the readings may mix units or "
            "markers, or be too few for this model"
        )
    return here


def information(likelihood: Likelihood, found: Estimate) -> np.ndarray:
    """The observed information with the penalty, by central differences of the gradient."""
    penalty = found.structure.penalty()
    size = 0.3 / np.sqrt((found.scores**2).sum(axis=0) + 10)
    rows = [
        (likelihood(found.theta - step)[1] - likelihood(found.theta + step)[1]).sum(axis=0)
        / (2 * h)
        for h, step in zip(size, np.diag(size), strict=True)
    ]
    values, vectors = np.linalg.eigh((np.array(rows) + np.array(rows).T) / 2 + np.diag(penalty))
    return (vectors * np.maximum(values, penalty.min() / 10)) @ vectors.T
