"""`normal-cv`, the model of Sottas et al. (2007), equations (2.3) and (4.1).

    x ~ N(μ, (μ·CV)²)        log μ ~ Σ w·N(m, s²)        log CV ~ N(log_spread, spread_sd²)

The likelihood of n readings depends only on their mean x̄ and variance v, which are the state:

    log L = −n·[log(μ·CV·√2π) + ((x̄ − μ)² + v) / 2(μ·CV)²]

The predictive (2.5) is the posterior mixture of N(μ, (μ·CV)²), over nodes that `kernels.normal_cv`
places. As the state is a cumulative sum, a cohort needs no scan: `accelerator` takes every
baseline's moments at once, adds any censored readings as bounds, and can read answers from tables.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm

from ownrange.kernels import normal_cv
from ownrange.kernels.parameters import Moments, Parameters, Reading
from ownrange.kernels.tails import Answer, Mixture, total
from ownrange.models.accelerator import likelihood, quadrature, shortcut
from ownrange.models.baselines import Baselines
from ownrange.models.family import Family, Marginal, draw_people
from ownrange.models.questions import Task


@dataclass(frozen=True)
class NormalCV(Family):
    def init(self, parameters: Parameters, z: Array) -> Moments:
        return Moments(*jnp.zeros((3, z.shape[-1])))

    def predict(self, parameters: Parameters, state: Moments, gap: Array) -> Mixture:
        def one(prior: Parameters, moments: Moments) -> Mixture:
            return normal_cv.posterior(
                prior, moments, None, quadrature.DEPTH, quadrature.SHORT_RULE
            )

        return jax.vmap(one, -1, -1)(parameters, state)

    def update(
        self, parameters: Parameters, state: Moments, reading: Reading
    ) -> tuple[Moments, Array]:
        weight, mean, sd = self.predict(parameters, state, reading.gap)
        density = total(weight * norm.pdf(reading.value, mean, sd)) / total(weight)
        n, distance = state.n + 1, reading.value - state.mean
        variance = state.n / n * (state.variance + distance**2 / n)
        return Moments(n, state.mean + distance / n, variance), jnp.log(density)

    def answer_directly(self, task: Task) -> Answer:
        return shortcut.answer(task)

    def marginal_directly(self, known: Baselines) -> Callable[[Parameters], Marginal]:
        return likelihood.prepare(known)

    def draw_directly(
        self, parameters: Parameters, gaps: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        _, set_point, cv = draw_people(parameters, len(gaps), rng)
        return draw_readings(np.exp(set_point), cv, gaps.shape, rng)


def draw_readings(
    mean: np.ndarray, cv: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Readings and their SDs. One that would be negative is drawn again."""
    noise = rng.standard_normal(shape)
    while (negative := cv * noise < -1).any():
        noise[negative] = rng.standard_normal(negative.sum())
    return mean * (1 + cv * noise), mean * cv
