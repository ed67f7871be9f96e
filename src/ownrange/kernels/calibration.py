"""Weighted calibration lines and parabolas, with standard errors that allow for unequal variances.

The curve is fitted with the caller's weights. How the variance really changes along it is
estimated apart: candidate shapes are averaged by their restricted likelihood, and the result is
carried through the fit's linear operator. Concentrations are scaled to u in [-1, 1].
"""

from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

Numbers = TypeVar("Numbers")  # JAX's arrays in a kernel, and NumPy's once they have come back


class Standards(NamedTuple):
    """What every resample of one curve shares."""

    u: Array  # (standards,)
    weights: Array  # (standards,)
    log_shapes: Array  # (shapes, standards): each candidate log variance, up to a constant
    log_shapes_at_unknowns: Array  # (shapes, unknowns)
    to_raw: Array  # (3, 3): coefficients in u to coefficients in concentration
    noise_share: Array  # 1/m for an unknown that was measured m times


class CurveFit(NamedTuple, Generic[Numbers]):
    """`values` and `errors` hold the three coefficients, then each unknown's u."""

    values: Numbers  # (rows, 3 + unknowns)
    errors: Numbers  # (rows, 3 + unknowns)
    variance: Numbers  # (rows, standards): of one response
    variance_at_unknowns: Numbers  # (rows, unknowns)
    rising: Numbers  # (rows,), boolean


def fit(rows: tuple[Array, Array, Array], standards: Standards, *, degree: int) -> CurveFit[Array]:
    """Fit each row, which is one resample.

    `rows` holds the count and the response of each standard, both (rows, standards), and each
    unknown's response, (rows, unknowns).
    """

    def one(counts: Array, y: Array, responses: Array) -> CurveFit[Array]:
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
        return CurveFit(values, errors, variance, at_unknowns, coefficients[1] > 0)

    return jax.vmap(one)(*rows)


def _least_squares(
    u: Array, weights: Array, counts: Array, degree: int
) -> tuple[Array, Array, Array]:
    """The (3, standards) operator from responses to coefficients, log det(XᵀWX), and if it exists.

    Orthogonal polynomials stay accurate under weights of 1/x², where the normal equations do not.
    """
    mass = counts * weights
    basis: list[tuple[Array, Array, Array]] = []
    values, polynomial = jnp.ones_like(u), jnp.array([1.0, 0.0, 0.0], u.dtype)
    solvable = jnp.array(True)
    for _ in range(degree + 1):
        before = mass @ values**2
        for other, other_polynomial, other_norm in basis:
            share = mass @ (values * other) / other_norm
            values, polynomial = values - share * other, polynomial - share * other_polynomial
        norm = mass @ values**2
        # Nothing but rounding error is left of a power that the lower ones already explain.
        solvable &= norm > 1e-22 * before
        basis.append((values, polynomial, norm))
        values, polynomial = u * values, jnp.roll(polynomial, 1)
    operator = jnp.stack([jnp.outer(p, weights * q / norm) for q, p, norm in basis]).sum(axis=0)
    return operator, jnp.log(jnp.stack([norm for _, _, norm in basis])).sum(), solvable


def _variances(standards: Standards, counts: Array, y: Array, degree: int) -> list[Array]:
    """The variance of a response at each standard, and at each unknown."""
    freedom = counts.sum() - degree - 1

    def under(log_shape: Array) -> tuple[Array, Array]:
        weights = jnp.exp(-log_shape)
        operator, log_determinant, _ = _least_squares(standards.u, weights, counts, degree)
        residuals = y - (operator @ (counts * y)) @ _powers(standards.u)
        log_scale = jnp.log((counts * weights) @ residuals**2 / freedom + 1e-300)
        return log_scale, -(counts @ log_shape + log_determinant + freedom * log_scale) / 2

    log_scale, log_likelihood = jax.vmap(under)(standards.log_shapes)
    support = jax.nn.softmax(log_likelihood)
    shapes = (standards.log_shapes, standards.log_shapes_at_unknowns)
    return [jnp.exp(support @ log_scale + support @ shape) for shape in shapes]


def _root(coefficients: Array, response: Array) -> tuple[Array, Array]:
    """Where the standards' branch of the curve reaches `response`, and how steep it is there."""
    a, b, c = coefficients
    slope = jnp.sqrt(b**2 + 4 * c * (response - a))
    return 2 * (response - a) / (b + jnp.sign(b) * slope), slope


def _powers(u: Array) -> Array:
    return jnp.stack([jnp.ones_like(u), u, u**2])


def _errors(contrasts: Array, covariance: Array) -> Array:
    return jnp.sqrt(jnp.sum((contrasts @ covariance) * contrasts, axis=1))
