"""Weighted calibration lines and parabolas, with standard errors that allow for unequal variances.

The curve is fitted with the caller's weights. How the variance really changes along it is
estimated apart: candidate shapes are averaged by their restricted likelihood, and the result is
carried through the fit's linear operator. Concentrations are scaled to u in [-1, 1].
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Standards(NamedTuple):
    """What every resample of one curve shares."""

    u: jax.Array
    weights: jax.Array
    log_shapes: jax.Array  # (shapes, standards): each candidate log variance, up to a constant
    log_shapes_at_unknowns: jax.Array  # (shapes, unknowns)
    to_raw: jax.Array  # (3, 3): coefficients in u to coefficients in concentration
    noise_share: jax.Array  # 1/m for an unknown that was measured m times


class Fit(NamedTuple):
    """`values` and `errors` hold the three coefficients, then each unknown's u."""

    values: Any
    errors: Any
    variance: Any
    variance_at_unknowns: Any
    rising: Any


def fit(rows: Any, standards: Standards, *, degree: int) -> Fit:
    """Fit each row: the count and the response of each standard, and each unknown's response."""

    def one(counts: jax.Array, y: jax.Array, responses: jax.Array) -> Fit:
        operator, _, solvable = _least_squares(standards.u, standards.weights, counts, degree)
        coefficients = operator @ (counts * y)
        variance, at_unknowns = _variances(standards, counts, y, degree)
        covariance = (operator * counts * variance) @ operator.T

        u, slope = _root(coefficients, responses)
        curve = _errors(_powers(u).T, covariance)
        values = jnp.concatenate([standards.to_raw @ coefficients, u])
        errors = jnp.concatenate(
            [
                _errors(standards.to_raw, covariance),
                jnp.sqrt(curve**2 + standards.noise_share * at_unknowns) / slope,
            ]
        )
        # With no more standards than coefficients, nothing is left to show the scatter.
        errors = jnp.where(jnp.sum(counts > 0) > degree + 1, errors, jnp.nan)
        values = jnp.where(solvable, values, jnp.nan)
        return Fit(values, errors, variance, at_unknowns, coefficients[1] > 0)

    return jax.vmap(one)(*rows)


def _least_squares(u: jax.Array, weights: jax.Array, counts: jax.Array, degree: int) -> Any:
    """The operator from responses to coefficients, log det(XᵀWX), and whether it exists.

    Orthogonal polynomials stay accurate under weights of 1/x², where the normal equations do not.
    """
    mass = counts * weights
    basis: list[tuple[jax.Array, jax.Array, jax.Array]] = []
    values, polynomial = jnp.ones_like(u), jnp.array([1.0, 0.0, 0.0], u.dtype)
    solvable = jnp.array(True)
    for _ in range(degree + 1):
        before = mass @ values**2
        for other, other_polynomial, other_norm in basis:
            share = mass @ (values * other) / other_norm
            values, polynomial = values - share * other, polynomial - share * other_polynomial
        norm = mass @ values**2
        solvable &= norm > 1e-22 * before
        basis.append((values, polynomial, norm))
        values, polynomial = u * values, jnp.roll(polynomial, 1)
    operator = sum(jnp.outer(p, weights * q / norm) for q, p, norm in basis)
    return operator, sum(jnp.log(norm) for _, _, norm in basis), solvable


def _variances(standards: Standards, counts: jax.Array, y: jax.Array, degree: int) -> Any:
    """The variance of a response at each standard, and at each unknown."""
    freedom = counts.sum() - degree - 1

    def under(log_shape: jax.Array) -> Any:
        weights = jnp.exp(-log_shape)
        operator, log_determinant, _ = _least_squares(standards.u, weights, counts, degree)
        residuals = y - (operator @ (counts * y)) @ _powers(standards.u)
        log_scale = jnp.log((counts * weights) @ residuals**2 / freedom + 1e-300)
        return log_scale, -(counts @ log_shape + log_determinant + freedom * log_scale) / 2

    log_scale, log_likelihood = jax.vmap(under)(standards.log_shapes)
    support = jax.nn.softmax(log_likelihood)
    shapes = (standards.log_shapes, standards.log_shapes_at_unknowns)
    return [jnp.exp(support @ log_scale + support @ shape) for shape in shapes]


def _root(coefficients: jax.Array, response: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Where the standards' branch of the curve reaches `response`, and how steep it is there."""
    a, b, c = coefficients
    slope = jnp.sqrt(b**2 + 4 * c * (response - a))
    return 2 * (response - a) / (b + jnp.sign(b) * slope), slope


def _powers(u: jax.Array) -> jax.Array:
    return jnp.stack([jnp.ones_like(u), u, u**2])


def _errors(contrasts: jax.Array, covariance: jax.Array) -> jax.Array:
    return jnp.sqrt(jnp.sum((contrasts @ covariance) * contrasts, axis=1))
