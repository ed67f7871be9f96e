"""Draw subjects and their readings from a prior."""

from typing import Any, overload

import numpy as np

from ownrange import arguments
from ownrange.cohort.times import days
from ownrange.priors.prior import Prior
from ownrange.screening.doping import DopedCohort, Doping
from ownrange.screening.prior_files import PriorSource, one_prior

MOST_READINGS = 200_000_000


@overload
def simulate(
    prior: PriorSource,
    n_subjects: int = ...,
    n_readings: int | None = ...,
    seed: int | None = ...,
    *,
    doping: None = ...,
    times: Any = ...,
    time_unit: str = ...,
    stratum: Any = ...,
) -> np.ndarray: ...


@overload
def simulate(
    prior: PriorSource,
    n_subjects: int = ...,
    n_readings: int | None = ...,
    seed: int | None = ...,
    *,
    doping: Doping,
    times: Any = ...,
    time_unit: str = ...,
    stratum: Any = ...,
) -> DopedCohort: ...


def simulate(
    prior: PriorSource,
    n_subjects: int = 1000,
    n_readings: int | None = None,
    seed: int | None = 0,
    *,
    doping: Doping | None = None,
    times: Any = None,
    time_unit: str = "days",
    stratum: Any = None,
) -> np.ndarray | DopedCohort:
    """Simulated readings of clean subjects, as a matrix with a subject per row.

    `n_readings` defaults to the number of `times`, or to 20. A prior with drift needs `times`, in
    increasing order: one row for all subjects, or a row for each.

    With `doping`, the result is a `DopedCohort`: the same clean readings for the same seed, those
    readings with the doping laid over them, and which were altered.
    """
    if doping is not None and not isinstance(doping, Doping):
        raise ValueError(f'doping must be a Doping, such as Doping("step", 2.0), not {doping!r}')
    model = one_prior(prior, stratum)
    time = None if times is None else days(times, time_unit)[0]
    if n_readings is None:
        n_readings = 20 if time is None or not time.ndim else time.shape[-1]
    shape = arguments.count(n_subjects, "n_subjects"), arguments.count(n_readings, "n_readings")
    arguments.count(shape[0] * shape[1], "the number of readings", most=MOST_READINGS)
    if time is None and model.drift:
        raise ValueError("this prior's set point drifts with time, so it needs times=")
    if time is not None and (
        time.shape not in (shape, shape[1:]) or not (np.diff(time) >= 0).all()
    ):
        raise ValueError(f"times must be in increasing order, with shape {shape[1:]} or {shape}")
    rng = np.random.default_rng(None if seed is None else arguments.count(seed, "seed", 0))
    clean, sd = _draw(model, shape, time, rng)
    if doping is None:
        return clean
    dose = doping.doses(shape, rng)
    return DopedCohort(doping.apply(clean, dose, sd, model.family), dose > 0, clean, doping)


def _draw(
    model: Prior, shape: tuple[int, int], time: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Clean readings, and each subject's SD on the family's scale."""
    population, each = model.population(), (shape[0], 1)
    component = rng.choice(len(model.components), each, p=np.exp(population.log_weight))
    set_point = rng.normal(population.mean[component], population.sd[component])
    spread = rng.lognormal(population.log_spread, population.spread_sd, each)
    if model.pairs:
        mean, spread = rng.choice(np.array(model.pairs), each).transpose(2, 0, 1)
        set_point = np.log(mean)
    noise = rng.standard_normal(shape)
    if model.family == "normal-cv":
        while (negative := spread * noise < -1).any():
            noise[negative] = rng.standard_normal(negative.sum())
        return np.exp(set_point) * (1 + spread * noise), np.exp(set_point) * spread

    if model.outliers:
        share, shift, scale = np.array(population.noises(outliers=True)).T
        kind = rng.choice(len(share), shape, p=share)
        noise = shift[kind] + scale[kind] * noise
    if model.drift and time is not None:
        gaps = np.diff(time, prepend=time[..., :1])
        noise += np.cumsum(np.sqrt(population.drift * gaps) * rng.standard_normal(shape), axis=1)
    values = set_point + spread * noise
    return np.exp(values) if model.family == "lognormal" else values, spread
