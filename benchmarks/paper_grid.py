"""The speed baseline: the paper's 100 × 100 rectangle rule under `te-male`, in careful NumPy.

One subject at a time, the log posterior updated reading by reading, the limit by Newton steps
from the last one.
"""

import numpy as np
from scipy.special import ndtr

_LOG_MU = np.linspace(np.log(0.02), np.log(40), 100)[:, None]
_LOG_CV = np.linspace(np.log(0.02), np.log(1.5), 100)


def _normal(x, geometric_mean, geometric_sd):
    sd = np.log(geometric_sd)
    return np.exp(-(((x - np.log(geometric_mean)) / sd) ** 2) / 2) / sd


_SET_POINT = 0.13 * _normal(_LOG_MU, 0.141, 1.43) + 0.87 * _normal(_LOG_MU, 1.40, 1.81)
LOG_PRIOR = np.log(_SET_POINT * _normal(_LOG_CV, 0.176, 1.48)).ravel()
MU = np.exp(_LOG_MU + 0 * _LOG_CV).ravel()
LOG_SIGMA = (_LOG_MU + _LOG_CV).ravel()
PRECISION = np.exp(-LOG_SIGMA)


def screen(values, alpha=0.001):
    """The upper limit and the p-value of each reading of a matrix."""
    upper, p_value = np.empty((2, *values.shape))
    for i, series in enumerate(values):
        log_posterior, limit = LOG_PRIOR.copy(), 9.0
        for j, x in enumerate(series):
            weight = np.exp(log_posterior - log_posterior.max())
            weight /= weight.sum()
            if j == 1:
                limit = 3 * series[0]
            for _ in range(50):
                z = (MU - limit) * PRECISION
                tail = weight @ ndtr(z)
                density = weight @ (np.exp(-z * z / 2) * PRECISION) / np.sqrt(2 * np.pi)
                step = np.clip(np.log(tail / alpha) * tail / (density * limit), -0.5, 0.5)
                limit *= np.exp(step)
                if abs(step) < 1e-3:
                    break
            z = (MU - x) * PRECISION
            upper[i, j], p_value[i, j] = limit, weight @ ndtr(z)
            log_posterior -= z * z / 2 + LOG_SIGMA
    return upper, p_value
