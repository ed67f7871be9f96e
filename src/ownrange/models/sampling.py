"""Draw readings from a family, each from the predictive that the earlier ones leave."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ownrange.kernels import blocks
from ownrange.kernels.parameters import Parameters, Reading
from ownrange.kernels.tails import Query, answer_mixture
from ownrange.models.family import Family, State
from ownrange.models.scan import LANES, MANY_NODES, WINDOW, even_nodes, for_lanes, lanes_last


def sample(
    rows: tuple[Array, Array, Array], parameters: Parameters, family: Family
) -> tuple[Array, Array]:
    """Rows are subjects: [T] gaps, uniform draws and normal draws. Returns readings, with SDs."""
    lanes = len(rows[0])
    p = for_lanes(parameters, lanes)

    def advance(
        state: State, step: tuple[Array, Array, Array]
    ) -> tuple[State, tuple[Array, Array]]:
        gap, uniform, normal = step
        members = jnp.broadcast_arrays(*family.predict(p, state, gap))
        weight, mean, sd = (a.reshape(-1, lanes) for a in members)
        passed = jnp.cumsum(weight, axis=0)[:-1] < uniform * weight.sum(axis=0)
        drawn = passed.sum(axis=0), jnp.arange(lanes)
        value = mean[drawn] + sd[drawn] * normal
        return family.update(p, state, Reading(value, gap, 0 * gap))[0], (value, sd[drawn])

    z = even_nodes(jnp.array(WINDOW)[:, None] * jnp.ones(lanes), MANY_NODES)
    return lanes_last(jax.lax.scan(advance, family.init(p, z), lanes_last(rows))[1])


def draw(
    family: Family, parameters: Parameters, gaps: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Readings with the shape of `gaps`, and each subject's own SD on the family's scale."""
    drawn = family.draw_directly(parameters, gaps, rng)
    if drawn is None:
        rows = gaps, rng.random(gaps.shape), rng.standard_normal(gaps.shape)
        values, sd = blocks.run(sample, rows, parameters, block=LANES[MANY_NODES], family=family)
        drawn = values, sd[:, -1:]
    return np.exp(drawn[0]) if family.logs else drawn[0], drawn[1]


def at_scores(rows: tuple[Array, Array], parameters: Parameters, family: Family) -> Array:
    """Rows are subjects: [T] gaps and normal scores. Returns the readings that have them."""
    lanes = len(rows[0])
    p = for_lanes(parameters, lanes)

    def advance(state: State, step: tuple[Array, Array]) -> tuple[State, Array]:
        gap, score = step
        query = Query(jnp.zeros((2, lanes)), jax.scipy.special.ndtr(-score))
        value = answer_mixture(family.predict(p, state, gap), query, jnp.array([0, 1])).limits[0]
        value = jnp.maximum(value, 0) if family.spread_is_cv else value
        return family.update(p, state, Reading(value, gap, 0 * gap))[0], value

    z = even_nodes(jnp.array(WINDOW)[:, None] * jnp.ones(lanes), MANY_NODES)
    return lanes_last(jax.lax.scan(advance, family.init(p, z), lanes_last(rows))[1])


def draw_at_scores(
    family: Family, parameters: Parameters, gaps: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Independent standard normal scores give the distribution of `draw`, only more slowly."""
    rows = gaps, scores
    values = blocks.run(at_scores, rows, parameters, block=LANES[MANY_NODES], family=family)
    return np.asarray(np.exp(values) if family.logs else values)
