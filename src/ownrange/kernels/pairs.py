"""The predictive when a list of (μ, CV) pairs is itself the prior (Sottas et al., section 4.2)."""

import jax
import jax.numpy as jnp
from jax import Array

from ownrange.kernels.normal import Moments
from ownrange.kernels.tails import Answer, Mixture, Query, Settings, answer_mixture


def judge(rows: tuple[Moments, Query], shared: tuple[Mixture, Settings]) -> Answer:
    pairs, settings = shared

    def one(baseline: Moments, query: Query) -> Answer:
        misfit: Array = ((baseline.mean - pairs.mean) ** 2 + baseline.variance) / pairs.sd**2
        log_weight = pairs.log_weight - baseline.n * (jnp.log(pairs.sd) + misfit / 2)
        return answer_mixture(pairs._replace(log_weight=log_weight), query, settings)

    return jax.vmap(one)(*rows)
