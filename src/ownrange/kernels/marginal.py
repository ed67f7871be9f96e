"""Each subject's marginal log likelihood, and its gradient in the prior's parameters.

Rows hold one mixture component each, so `Population` has no component axis here, and one
compiled kernel serves any number of components.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp

from ownrange.kernels import normal_cv
from ownrange.kernels.filter import Belief, Reading, update
from ownrange.kernels.normal import Moments
from ownrange.kernels.population import Population

_DEPTH = 14.0
# Far lower than in screening, so that real far readings widen the outlier term, which sets the
# limits. Typing slips were removed beforehand.
_WILD_RATE = 1e-6
_HERMITE = np.polynomial.hermite_e.hermegauss(9)


class Focus(NamedTuple):
    """The posterior mean and SD of a subject's z, around which its nodes lie."""

    centre: Any
    width: Any


def of_normal_cv(
    rows: tuple[Population, Moments, normal_cv.Bounds | None], _: tuple[()], rule: tuple[int, int]
) -> tuple[Array, Population]:
    def one(prior: Population, moments: Moments, bounds: Any) -> tuple[Array, Population]:
        def single(p: Population) -> Population:
            return p._replace(log_weight=p.log_weight[None], mean=p.mean[None], sd=p.sd[None])

        nodes = normal_cv.posterior_nodes(single(prior), moments, bounds, jnp.array(_DEPTH), rule)

        def total(p: Population) -> Array:
            # The nodes keep their μ and CV, so that only the prior's density needs a derivative.
            z = (prior.log_spread + prior.spread_sd * nodes.z - p.log_spread) / p.spread_sd
            log_prior = normal_cv.log_prior(single(p), nodes.v, z)
            stretch = jnp.log(prior.spread_sd / p.spread_sd)
            return logsumexp(nodes.log_likelihood + log_prior) + stretch

        return jax.value_and_grad(total)(prior)

    return jax.vmap(one)(*rows)


def of_filter(
    rows: tuple[Reading, Array, Focus],
    shared: tuple[Population, Array],
    outliers: bool,
    censoring: bool,
) -> tuple[Array, Population, Focus]:
    """Rows are lanes of subjects end to end, with a mark on each subject's last reading.

    The log likelihood and the new focus are those at that reading. Every reading and node has its
    own copy of the parameters, and a subject's gradient is the sum over its readings.
    """
    readings, last, focus = jax.tree.map(lambda a: a.T[:, None, :], rows)  # [step, node, lane]
    prior, population_sd = shared
    node, weight = (a[:, None] for a in _HERMITE)
    z = focus.centre + focus.width * node
    log_node_weight = jnp.log(focus.width) + np.log(weight / weight.sum()) + (node**2 - z**2) / 2

    def step(
        belief: Belief, item: tuple[Population, Reading, Array, Array]
    ) -> tuple[Belief, Array]:
        p, reading, sigma, log_start = item
        fresh = Belief(log_start + p.log_weight, p.mean, p.sd**2)
        belief = jax.tree.map(lambda a, b: jnp.where(reading.first, a, b), fresh, belief)
        belief = update(belief, p, sigma, reading, population_sd, _WILD_RATE, outliers, censoring)
        return belief, belief.log_weight

    def total(priors: Population) -> tuple[Array, tuple[Array, Array]]:
        sigma = jnp.exp(priors.log_spread + priors.spread_sd * z)
        blank = Belief(*jnp.ones((3, *z.shape[1:])))
        # Repeating each step on the way back costs less than storing its parts.
        repeated = jax.checkpoint(step, prevent_cse=False)
        log_weight = jax.lax.scan(repeated, blank, (priors, readings, sigma, log_node_weight))[1]
        log_likelihood = logsumexp(log_weight, axis=1, keepdims=True)
        return jnp.where(last, log_likelihood, 0).sum(), (log_likelihood, log_weight)

    copies = jax.tree.map(lambda a: jnp.full(z.shape, a), prior)
    gradient, (log_likelihood, log_weight) = jax.grad(total, has_aux=True)(copies)
    gradient = jax.tree.map(lambda a: a.sum(axis=1, keepdims=True), gradient)
    posterior = jnp.exp(log_weight - log_likelihood)
    centre = (posterior * z).sum(axis=1, keepdims=True)
    width = jnp.sqrt((posterior * (z - centre) ** 2).sum(axis=1, keepdims=True))
    return jax.tree.map(lambda a: a[:, 0].T, (log_likelihood, gradient, Focus(centre, width)))
