"""The logistic risk model's coefficients, with cluster-robust errors and Firth's fallback."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, special

from ownrange.accuracy.glm import DesignMatrix, fit_binary
from ownrange.accuracy.measures import critical, two_sided_p
from ownrange.accuracy.study import Study
from ownrange.results import Result, text_table

SEPARATED = (
    "The markers separate some or all cases from the controls, so the maximum-likelihood "
    "coefficients are infinite. These are Firth's. Intervals and p-values come from the "
    "likelihood ratio, and an infinite bound is one that the sample cannot set."
)


@dataclass(frozen=True, repr=False, eq=False)
class Logistic(Result):
    """A row for the intercept and for each marker. `low` and `high` bound the coefficient.

    In a case-control study the intercept is not the population's, and the rest are.
    """

    terms: np.ndarray
    coefficients: np.ndarray
    standard_errors: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p_values: np.ndarray
    log_likelihood: float
    separated: bool

    @property
    def odds_ratios(self) -> np.ndarray:
        return _exp(self.coefficients)

    def to_dict(self) -> dict[str, np.ndarray]:
        return {
            "term": self.terms,
            "coefficient": self.coefficients,
            "standard_error": self.standard_errors,
            "odds_ratio": self.odds_ratios,
            "odds_ratio_low": _exp(self.low),
            "odds_ratio_high": _exp(self.high),
            "p_value": self.p_values,
        }

    def summary(self) -> str:
        return text_table(self.to_dict()) + (f"\n{SEPARATED}" if self.separated else "")


def fit_logistic(
    design: DesignMatrix, names: list[str], study: Study, confidence: float
) -> Logistic:
    x, case, ones = design.matrix, study.case.astype(float), np.ones(len(study.case))
    fit = fit_binary(x, case, ones, tolerance=1e-10)
    separated, likeliest = not fit.converged, design.to_units @ fit.coefficients
    if separated:
        fit = fit_binary(x, case, ones, tolerance=1e-8, firth=True)
    eta = x @ fit.coefficients
    covariance = np.linalg.inv(fit.information)
    if study.clustered:
        # Liang and Zeger's sandwich, from each subject's summed scores.
        scores = np.array([study.by_unit(s) for s in x.T * (case - special.expit(eta))])
        covariance = covariance @ scores @ scores.T @ covariance / (1 - 1 / study.n_units)
    coefficients = design.to_units @ fit.coefficients
    errors = np.sqrt(np.diag(design.to_units @ covariance @ design.to_units.T))
    reach = critical(confidence) * errors
    low, high = coefficients - reach, coefficients + reach
    p_values = two_sided_p(coefficients / errors)
    if separated:
        rows = zip(design.to_units, likeliest, reach, strict=True)
        low, high, p_values = np.transpose([_profile(x, study, *row, confidence) for row in rows])
        low, high = np.minimum(low, coefficients), np.maximum(high, coefficients)
    return Logistic(
        terms=np.array(["intercept", *names], object),
        coefficients=coefficients,
        standard_errors=errors,
        low=low,
        high=high,
        p_values=p_values,
        log_likelihood=float(special.log_expit(np.where(study.case, eta, -eta)).sum()),
        separated=separated,
    )


def _profile(
    x: np.ndarray, study: Study, contrast: np.ndarray, centre: float, step: float, confidence: float
) -> tuple[float, float, float]:
    """Profile-likelihood bounds and p-value for `contrast @ β`. Wald's fail under separation."""
    signed = x * np.where(study.case, 1, -1)[:, None]
    # A subject's rows count as copies, because residuals near zero say nothing of their likeness.
    scale = 2 * study.n_units / len(x)

    def least_deviance(free: np.ndarray, offset: np.ndarray | float) -> float:
        def deviance(beta: np.ndarray) -> tuple[float, np.ndarray]:
            eta = free @ beta + offset
            return -scale * special.log_expit(eta).sum(), -scale * special.expit(-eta) @ free

        return optimize.minimize(deviance, np.zeros(free.shape[1]), jac=True, method="L-BFGS-B").fun

    best = least_deviance(signed, 0.0)
    others = signed @ linalg.null_space(contrast[None])
    along = signed @ contrast / (contrast @ contrast)

    def z(value: float) -> float:
        return np.sqrt(max(least_deviance(others, along * value) - best, 0.0))

    def excess(value: float) -> float:
        return z(value) - critical(confidence)

    def bound(side: int) -> float:
        for far in centre + side * step * 2.0 ** np.arange(0, 13, 2):
            if excess(far) > 0:
                return optimize.brentq(excess, centre, far, xtol=1e-6 * step)
        return side * np.inf

    low, high = (bound(-1), bound(1)) if excess(centre) < 0 else (-np.inf, np.inf)
    return low, high, two_sided_p(z(0.0))


def _exp(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.exp(values)
