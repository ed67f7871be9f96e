"""The `normal-cv` likelihood of whole subjects, from their moments and bounds."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ownrange.cohort import segments
from ownrange.kernels import blocks, normal_cv
from ownrange.kernels.parameters import Parameters
from ownrange.models.baselines import Baselines
from ownrange.models.family import Marginal
from ownrange.models.questions import take

# Fewer nodes than for limits: a likelihood needs only the bulk of the posterior.
_RULE, _CENSORED_RULE = (16, 20), (14, 40)


def prepare(known: Baselines) -> Callable[[Parameters], Marginal]:
    moments, censored = known.moments, known.censored
    batches: list[Any] = [(~censored, take((moments, None), ~censored), _RULE)]
    if censored.any():
        bounds = known.bounds(np.flatnonzero(censored))
        batches.append((censored, (take(moments, censored), bounds), _CENSORED_RULE))
    group = np.cumsum(segments.starts(known.readings.subject)) - 1
    exact = known.readings.censored == 0
    n, bounded = np.maximum(moments.n, 1)[group], np.maximum(known.n - moments.n, 1)[group]

    def marginal(parameters: Parameters) -> Marginal:
        found = np.empty((9, len(censored)))
        for rows, baselines, rule in batches:
            if rows.any():
                out = blocks.run(normal_cv.marginal, baselines, parameters, block=128, rule=rule)
                found[:, rows] = [np.ravel(column) for column in jax.tree.leaves(out)]
        by_mean, by_variance, by_log_bounds = found[6:, group]
        by_value = (by_mean + 2 * by_variance * (known.value - moments.mean[group])) / n
        # A subject's bounds share their derivative evenly.
        by_value[~exact] = (by_log_bounds / bounded)[~exact] / known.value[~exact]
        return Marginal(found[0], Parameters(*found[1:6]), by_value)

    return marginal
