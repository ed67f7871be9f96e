"""`normal`, and on the logarithms `lognormal`: a reading is a set point plus normal noise.

    y = μ + f + σ·ε           ε is N(0, 1), or with outliers a mixture of three normals
    μ ~ Σ w·N(m, s²)          log σ ~ N(log_spread, spread_sd²)

With drift, μ reverts to its component's mean, so that it never strays further than people differ:

    μ' = m + ρ·(μ − m) + N(0, s²·(1 − ρ²))        ρ = exp(−drift·σ²·gap / 2s²)

The fading state f, if any, is the same kind of process about zero, with its own time scale. Given
σ and the component this is a Kalman filter, and one runs for each. With normal noise it is exact.
After an outlier term or a censored reading, the posterior is collapsed to one normal by matching
its moments: if the reading's log density has slope g and curvature −h in the level μ + f, then
the state's mean gains c·g and its covariance loses c·h·cᵀ, for its covariance c with the level.
"""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import log_ndtr

from ownrange.kernels.parameters import LOG_ROOT_2PI, SLIP_RATE, Parameters, Reading
from ownrange.kernels.tails import Mixture, total
from ownrange.models.family import Family, draw_people

# In units of the typical σ. Identical readings would drive σ to zero, and float32 holds σ⁴ only
# so far.
_LEAST_NOISE, _LOG_SIGMA_RANGE = 1e-4**2, (-20.0, 20.0)
# A reading this many SDs on the wrong side of its bound is as good as on the bound.
_FAR_PAST_BOUND = 20.0


class Passing(NamedTuple):
    mean: Array
    variance: Array
    covariance: Array  # with the set point


class State(NamedTuple):
    """[K, J, L]: each filter's posterior weight, and its belief about the set point."""

    log_weight: Array
    mean: Array
    variance: Array
    passing: Passing | None
    sigma: Array  # [J, L]

    def level(self) -> tuple[Array, Array]:
        """The mean and variance of μ + f."""
        if self.passing is None:
            return self.mean, self.variance
        mean, variance, covariance = self.passing
        return self.mean + mean, jnp.maximum(self.variance + variance + 2 * covariance, 0)


class Branch(NamedTuple):
    """One explanation of a reading. Its density is `factor * exp(exponent)`."""

    exponent: Array
    factor: Array | float
    slope: Array | float = 0.0
    curvature: Array | float = 0.0


@dataclass(frozen=True)
class Normal(Family):
    terms = ("drift", "fading", "outliers")
    location_scale = True

    @property
    def compiled_as(self) -> Family:
        return type(self)("normal")

    def init(self, parameters: Parameters, z: Array) -> State:
        p = parameters
        sigma = jnp.exp(jnp.clip(p.log_spread + p.spread_sd * z, *_LOG_SIGMA_RANGE))
        log_weight, mean, variance = jnp.broadcast_arrays(
            p.log_weight[:, None] - z * z / 2, p.mean[:, None], p.sd[:, None] ** 2
        )
        zero = jnp.zeros_like(mean)
        passing = p.fading and Passing(zero, zero + p.fading.variance * sigma**2, zero)
        return State(log_weight - _log_total(log_weight), mean, variance, passing, sigma)

    def predict(self, parameters: Parameters, state: State, gap: Array) -> Mixture:
        level, variance = _after(parameters, state, gap).level()
        share, shift, sd = (
            jnp.stack([jnp.broadcast_to(x, gap.shape) for x in column]).astype(gap.dtype)
            for column in zip(*parameters.noises(), strict=True)
        )
        share, shift, sd = (a[:, None, None] for a in (share, shift, sd))
        noise = (sd * state.sigma) ** 2 + _LEAST_NOISE
        weight = jnp.exp(state.log_weight) * share
        return Mixture(weight, level + shift * state.sigma, jnp.sqrt(variance + noise))

    def update(self, parameters: Parameters, state: State, reading: Reading) -> tuple[State, Array]:
        state = _after(parameters, state, reading.gap)
        log_density, slope, curvature = _collapsed(_branches(parameters, state, reading))
        with_level, passing = state.variance, state.passing
        if passing:
            with_level += passing.covariance
            passing_with_level = passing.variance + passing.covariance
            passing = Passing(
                passing.mean + passing_with_level * slope,
                passing.variance - passing_with_level**2 * curvature,
                passing.covariance - with_level * passing_with_level * curvature,
            )
        mean = state.mean + with_level * slope
        variance = jnp.maximum(state.variance - with_level**2 * curvature, 1e-7 * state.variance)
        log_weight = state.log_weight + log_density
        evidence = _log_total(log_weight)
        return State(log_weight - evidence, mean, variance, passing, state.sigma), evidence

    def node_weights(self, state: State) -> Array:
        return sum(jnp.exp(state.log_weight), start=jnp.zeros_like(state.sigma))

    def draw_directly(
        self, parameters: Parameters, gaps: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        p = parameters
        component, set_point, sigma = draw_people(p, len(gaps), rng)
        noise = rng.standard_normal(gaps.shape)
        if p.outliers:
            share, shift, scale = np.array(p.noises()).T
            kind = rng.choice(len(share), gaps.shape, p=share)
            noise = shift[kind] + scale[kind] * noise
        if p.drift is not None:
            m, s = p.mean[component], p.sd[component]
            decay = p.drift * sigma**2 * gaps / (2 * s**2)
            set_point = m + s * _reverting((set_point - m) / s, decay, rng)
        if p.fading:
            start = rng.standard_normal(sigma.shape)
            noise += np.sqrt(p.fading.variance) * _reverting(start, gaps / p.fading.days, rng)
        return set_point + sigma * noise, sigma


def _after(p: Parameters, state: State, gap: Array) -> State:
    """The belief `gap` days on."""
    _, mean, variance, passing, sigma = state
    kept: Array | float = 1.0
    if p.drift is not None:
        m, between = p.mean[:, None], p.sd[:, None] ** 2
        lost = -jnp.expm1(-p.drift * gap * sigma**2 / (2 * between))  # 1 − ρ
        mean += lost * (m - mean)
        variance += lost * (2 - lost) * (between - variance)
        kept = 1 - lost
    if passing and p.fading:
        left = jnp.exp(-gap / p.fading.days)
        renewed = (1 - left**2) * p.fading.variance * sigma**2
        passing = Passing(
            left * passing.mean,
            left**2 * passing.variance + renewed,
            kept * left * passing.covariance,
        )
    return state._replace(mean=mean, variance=variance, passing=passing)


def _branches(p: Parameters, state: State, reading: Reading) -> list[Branch]:
    level, variance = state.level()
    distance, sigma, censored = reading.value - level, state.sigma, reading.censored
    # The noise is never less than rounding alone would give.
    least = jnp.sqrt(sigma**4 + (reading.rounding + _LEAST_NOISE) ** 2)

    def normal(share: Array, mean: Array, noise: Array) -> Branch:
        root = jax.lax.rsqrt(variance + noise)
        z = (distance - mean) * root
        log_phi = -z * z / 2 - LOG_ROOT_2PI
        exact = Branch(log_phi, share * root, z * root, root**2)
        if censored is None:
            return exact
        inside = -censored * z
        log_mass, near = log_ndtr(inside), jnp.maximum(inside, -_FAR_PAST_BOUND)
        hazard = jnp.exp(-near * near / 2 - LOG_ROOT_2PI - log_ndtr(near)) + near - inside
        bend = jnp.where(inside < near, 1.0, jnp.clip(hazard * (hazard + inside), 0, 1))
        bound = Branch(log_mass, share, censored * hazard * root, bend * root**2)
        return jax.tree.map(lambda a, b: jnp.where(censored == 0, a, b), exact, bound)

    branches = [
        normal(share, shift * sigma, jnp.maximum((sd * sigma) ** 2, least))
        for share, shift, sd in p.noises()
    ]
    # An abnormal reading or a slip says nothing about the set point: it has no slope.
    for share, mean, sd in p.abnormal.kinds() if p.abnormal else ():
        branches.append(Branch(*normal(share, mean, sd**2 + least)[:2]))
    if p.slip_density is not None:
        flat = p.slip_density
        if censored is not None:  # half of all slips lie beyond any bound
            flat = jnp.where(censored == 0, flat, SLIP_RATE / 2)
        branches.append(Branch(jnp.log(flat), 1.0))
    return branches


def _collapsed(branches: list[Branch]) -> tuple[Array, Array, Array]:
    """The log of the branches' summed density, with its slope and curvature."""
    top = jax.lax.stop_gradient(reduce(jnp.maximum, (b.exponent for b in branches)))
    weights = [b.factor * jnp.exp(b.exponent - top) for b in branches]
    density = reduce(jnp.add, weights)
    shares = [(w / density, b) for w, b in zip(weights, branches, strict=True)]
    slope = reduce(jnp.add, (share * b.slope for share, b in shares))
    curvature = reduce(jnp.add, (s * (b.curvature - (b.slope - slope) ** 2) for s, b in shares))
    return top + jnp.log(density), slope, curvature


def _log_total(log_weight: Array) -> Array:
    if log_weight.shape[:2] == (1, 1):
        return log_weight[0, 0]
    top = jax.lax.stop_gradient(log_weight.max(axis=(0, 1)))
    return top + jnp.log(total(jnp.exp(log_weight - top)))


def _reverting(start: np.ndarray, decay: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[S, T] standard normal paths whose correlation over each gap is exp(−decay)."""
    path = np.sqrt(-np.expm1(-2 * decay)) * rng.standard_normal(decay.shape)
    last = start[:, 0]
    for column, kept in zip(path.T, np.exp(-decay).T, strict=True):
        column += kept * last
        last = column
    return path
