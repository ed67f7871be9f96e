"""Tests on the normal scores z of one sample's markers, which are N(0, Σ) for a clean person.

Σ differs from sample to sample. A score measures this sample's noise plus the error in the
person's baseline. At a first sample that error is the person's own set point, so the scores
correlate as set points do between people (B). Later they correlate as noise does within a person
(W), and less so for two markers whose baselines rest on different days. For a normal model with
n_a earlier readings of marker a, n_ab of them on days shared with marker b, and r_a the ratio of
its within- to its between-subject variance:

    v_a  = 1 / (n_a + r_a)
    Σ_ab = [W_ab (1 + n_ab v_a v_b) + B_ab √(r_a r_b) v_a v_b] / √((1 + v_a)(1 + v_b))

Inside the kernels the samples lie along the last axis, so that all are solved in step.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

MEMORY = 32  # earlier days whose overlap is counted: the bits of one integer
# A censored reading's score is only its median one, and is given this much extra variance.
CENSORED_VARIANCE = 0.5
# A pattern is never written exactly. Without this ridge, its error along a direction in which the
# scores cannot vary (a ratio beside its parts) would outweigh the rest.
PATTERN_RIDGE = 0.25


class Scores(NamedTuple):
    """Each is [samples, markers]."""

    z: Array  # NaN for a missing marker
    censored: Array
    earlier: Array  # n_a, up to MEMORY
    history: Array  # bit k is set if the marker joined its baseline k + 1 sampling days ago
    ratio: Array  # r_a


class Correlations(NamedTuple):
    within: Array
    between: Array


class _Loadings(NamedTuple):
    """Each marker's part in Σ, as [markers, samples]. All are 0 for a missing marker."""

    noise: Array  # 1 / √(1 + v)
    baseline: Array  # v times that
    set_point: Array  # √r times that
    history: Array

    @classmethod
    def of(cls, scores: Scores) -> "_Loadings":
        v = 1 / (scores.earlier.T + scores.ratio.T)
        noise = jnp.where(jnp.isnan(scores.z.T), 0, lax.rsqrt(1 + v))
        return cls(noise, v * noise, jnp.sqrt(scores.ratio.T) * v * noise, scores.history.T)

    def factors(self, a: Array) -> tuple[Array, Array]:
        """What W_ab and B_ab are multiplied by in row `a` of Σ."""
        shared = lax.population_count(self.history[a] & self.history).astype(self.noise.dtype)
        within = self.noise[a] * self.noise + shared * self.baseline[a] * self.baseline
        return within, self.set_point[a] * self.set_point


def factors(scores: Scores, _: tuple[()]) -> tuple[Array, Array]:
    """The factors of W and of B in Σ, each as [samples, markers, markers]."""
    within, between = lax.map(_Loadings.of(scores).factors, jnp.arange(scores.z.shape[1]))
    return within.T, between.T


def distance(scores: Scores, correlations: Correlations) -> Array:
    """zᵀΣ⁻¹z over the markers present: χ² with as many degrees of freedom."""
    return jnp.sum(_cholesky(scores, correlations, 0, jnp.nan_to_num(scores.z.T))[:, -1] ** 2, 0)


def along(scores: Scores, shared: tuple[Correlations, Array]) -> Array:
    """wᵀz / √(wᵀΣw), which is N(0, 1). The weights w = (Σ + ridge)⁻¹d best detect the move d."""
    correlations, move = shared
    move = jnp.where(jnp.isnan(scores.z.T), 0, move[:, None])
    upper = _cholesky(scores, correlations, PATTERN_RIDGE, move)

    def substitute(done: Array, weight: Array) -> Array:
        a = len(move) - 1 - done
        return weight.at[a].set((upper[a, -1] - jnp.sum(upper[a, :-1] * weight, 0)) / upper[a, a])

    weight = lax.fori_loop(0, len(move), substitute, jnp.zeros_like(move))
    variance = jnp.sum(weight * (move - PATTERN_RIDGE * weight), axis=0)  # since Σw = d − ridge·w
    return jnp.sum(weight * jnp.nan_to_num(scores.z.T), axis=0) * lax.rsqrt(variance)


def _cholesky(scores: Scores, correlations: Correlations, ridge: float, right: Array) -> Array:
    """U with UᵀU = Σ + ridge, and U⁻ᵀ·right as one more column. Below U's diagonal is noise.

    A missing marker has nothing in Σ but its diagonal entry, so it changes no answer.
    """
    loadings, markers = _Loadings.of(scores), len(right)
    diagonal = 1 + ridge + CENSORED_VARIANCE * scores.censored.T.astype(right.dtype)

    def add_row(a: Array, upper: Array) -> Array:
        within, between = loadings.factors(a)
        row = within * correlations.within[a, :, None] + between * correlations.between[a, :, None]
        row = jnp.concatenate([row.at[a].set(diagonal[a]), right[a, None]])
        row = lax.fori_loop(0, a, lambda b, row: row - upper[b, a] * upper[b], row)
        return upper.at[a].set(row * lax.rsqrt(row[a]))

    blank = jnp.zeros_like(right, shape=(markers, markers + 1, right.shape[1]))
    return lax.fori_loop(0, markers, add_row, blank)
