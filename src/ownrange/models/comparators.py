"""The rules that the Bayesian model is compared with. Each is a closed form over whole arrays.

Equation numbers are those of Sottas et al. Every rule but WADA's takes the next reading to be
normal, so it is given by a centre and an SD.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from ownrange.cohort.layout import Readings
from ownrange.kernels.parameters import Parameters
from ownrange.kernels.tails import Answer
from ownrange.models.baselines import Baselines
from ownrange.models.bayes import Model, moved_answer
from ownrange.models.questions import LOWER, SIDE_RANGES, UPPER, Progress, Questions, repeated, take

WADA_LIMIT, WADA_CV, WADA_READINGS = 4.0, 0.30, 3
_SIGNS = np.array([1.0, -1.0])  # upper, lower


class History:
    """What the rules know at each question: the subject's baseline, and their prior."""

    def __init__(
        self, baseline: Readings, questions: Questions, model: Model, by_subject: Parameters | None
    ) -> None:
        self.n, self.family = questions.n, model.family
        # Like the model, the rules see the readings without their covariates' effects.
        baseline = self.family.without(baseline, baseline.shift)
        points = self.family.moved(questions.points, -questions.shift[:, None])
        self.questions = questions._replace(points=points)
        # These rules know nothing of censoring: a laboratory would enter the bound.
        self._baseline = baseline._replace(censored=np.zeros_like(baseline.censored))
        if by_subject is None:
            self.population = repeated(model.parameters, (1,))
            self.which = np.zeros(len(self.n), int)
        else:
            subjects, self.which = np.unique(questions.subject, return_inverse=True)
            self.population = take(by_subject, subjects)

    @cached_property
    def values(self) -> Baselines:
        return Baselines(self._baseline, self.questions.subject, self.n, logs=False)

    @cached_property
    def logarithms(self) -> Baselines:
        """A zero, which `normal-cv` allows, has none and is left out."""
        zero = self._baseline.value <= 0
        value = np.where(zero, 1.0, self._baseline.value)
        baseline = self._baseline._replace(value=value, censored=-zero.astype(np.int8))
        return Baselines(baseline, self.questions.subject, self.n, logs=True)

    @property
    def logs(self) -> bool:
        return self.family.logs

    @property
    def scaled(self) -> Baselines:
        """On the scale where the family takes readings to be normal."""
        return self.logarithms if self.logs else self.values

    def pooled_spread(self) -> np.ndarray:
        """The root mean square of people's spreads, as a study of biological variation gives."""
        prior = self.population
        noise = prior.noise_variance()
        return (np.exp(prior.log_spread + prior.spread_sd**2) * np.sqrt(noise))[self.which]

    def spread_quantile(self, alpha: float, power: int) -> np.ndarray:
        """The 1 − α quantile between people of spread × (set point)^power."""
        from scipy.optimize import elementwise  # slow to import, and seldom needed

        prior = self.population
        mean, sd = prior.mean, prior.sd
        if not self.family.positive:  # as a log-normal of the same mean and SD
            size = np.maximum(abs(mean), 1e-6 * sd)
            sd = np.sqrt(np.log1p((sd / size) ** 2))
            mean = np.log(size) - sd**2 / 2
        mean = prior.log_spread[:, None] + power * mean
        sd = np.hypot(prior.spread_sd[:, None], power * sd)
        # A mixture's quantile lies between those of its components.
        each = mean - ndtri(alpha) * sd
        sd = np.maximum(sd, 1e-12)

        def excess(x: np.ndarray, i: np.ndarray) -> np.ndarray:
            above = ndtr((mean[i] - x[:, None]) / sd[i])
            return (np.exp(prior.log_weight[i]) * above).sum(axis=1) - alpha

        bracket = each.min(axis=1) - 1e-6, each.max(axis=1) + 1e-6
        return np.exp(elementwise.find_root(excess, bracket, args=(np.arange(len(mean)),)).x)[
            self.which
        ]

    def widening(self) -> np.ndarray:
        """√(1 + 1/n), for a mean of n readings; NaN for none."""
        return np.sqrt(1 + 1 / np.where(self.n > 0, self.n, np.nan))


class Forecast(NamedTuple):
    """The next reading, or with `logs` its logarithm, is normal. `sd` is NaN if n is too small."""

    centre: np.ndarray
    sd: np.ndarray
    logs: bool

    def excess(self, points: np.ndarray) -> np.ndarray:
        """[N, 2]: by how many SDs the upper point lies above the centre, and the lower below."""
        with np.errstate(divide="ignore", invalid="ignore"):
            x = np.log(np.maximum(points, 0)) if self.logs else points
            distance, sd = (x - self.centre[:, None]) * _SIGNS, self.sd[:, None]
            # Identical readings give an SD of zero, and one more of them is no surprise.
            return np.where((distance == 0) & (sd == 0), 0.0, distance / sd)

    def answer(self, points: np.ndarray, level: Any) -> Answer:
        z = self.excess(points)
        reach = -ndtri(np.reshape(level, (-1, 1))) * _SIGNS
        limits = self.centre[:, None] + reach * self.sd[:, None]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            density = np.exp(-(z[:, UPPER] ** 2) / 2) / (np.sqrt(2 * np.pi) * self.sd)
            if self.logs:
                x = points[:, UPPER]
                limits, density = np.exp(limits), np.where(x <= 0, 0.0, density / x)
        return Answer(ndtr(-z), limits, density)


def z_score(history: History, alpha: float) -> Forecast:
    """(2.1): the subject's own mean and SD, taken as known."""
    n, mean, variance = history.scaled.moments
    sd = np.sqrt(variance * n / np.where(n >= 2, n - 1, np.nan))
    # Otherwise round-off in exp(log x) could put one more identical reading outside the limits.
    return Forecast(mean, np.maximum(sd, 1e-12) if history.logs else sd, history.logs)


def universal_variance(history: History, alpha: float) -> Forecast:
    """(2.2): one SD for all, in the marker's units, that only a share α of people exceed."""
    sigma = history.spread_quantile(alpha, int(history.family.positive))
    return Forecast(history.values.moments.mean, sigma * history.widening(), False)


def universal_cv(history: History, alpha: float) -> Forecast:
    """Section 4.3: one CV for all, that only a share α of people exceed."""
    cv = history.spread_quantile(alpha, 0 if history.family.positive else -1)
    mean = history.scaled.moments.mean
    return Forecast(
        mean, cv * (1 if history.logs else abs(mean)) * history.widening(), history.logs
    )


def reference_change(history: History, alpha: float) -> Forecast:
    """Harris and Yasaka: the change from the last reading has √2 times the pooled SD."""
    known = history.scaled
    last = np.append(known.value, np.nan)[known.last]
    sd = history.pooled_spread() * (last if history.family.spread_is_cv else 1)
    return Forecast(last, np.where(history.n > 0, np.sqrt(2) * sd, np.nan), history.logs)


def empirical_bayes(history: History, alpha: float) -> Forecast:
    """McIntosh and Urban: normal set points and one SD for all, after a transformation."""
    prior, logs = history.population, history.family.positive
    mean, between = (moment[history.which] for moment in prior.set_point_moments())
    within = history.pooled_spread() ** 2
    if history.family.spread_is_cv:  # the log-normal with this mean and CV
        within = np.log1p(within)
        mean = mean - within / 2
    own = (history.logarithms if logs else history.values).moments
    trust = own.n * between / (own.n * between + within)
    return Forecast(mean + trust * (own.mean - mean), np.sqrt(within + (1 - trust) * between), logs)


FORECASTS: dict[str, Callable[[History, float], Forecast]] = {
    "z-score": z_score,
    "universal-variance": universal_variance,
    "universal-cv": universal_cv,
    "rcv": reference_change,
    "peb": empirical_bayes,
}


def wada_2004(history: History) -> Answer:
    """Above 4, after three readings or more, with a CV above 30% over all of them and this one.

    The rule has no α and no lower side: its upper tail is 0 where it is met, and 1 elsewhere.
    """
    n, mean, variance = history.values.moments
    x = history.questions.points[:, UPPER]
    # With d = x − mean, the n + 1 readings have variance `variance + d²/(n + 1)` and mean
    # `mean + d/(n + 1)`. So the CV is too large where a·d² − 2b·d + c > 0.
    a = (1 - WADA_CV**2 / (n + 1)) / (n + 1)
    b, c = WADA_CV**2 * mean / (n + 1), variance - (WADA_CV * mean) ** 2
    root = np.sqrt(np.maximum(b * b - a * c, 0))
    steady = (root > 0) & (x >= mean + (b - root) / a)
    upper = np.where(steady, np.maximum(mean + (b + root) / a, WADA_LIMIT), WADA_LIMIT)
    tails, limits = np.ones((2, len(n), 2))
    tails[:, UPPER], limits[:, UPPER], limits[:, LOWER] = x <= upper, upper, -np.inf
    tails[n < WADA_READINGS] = limits[n < WADA_READINGS] = np.nan
    return Answer(tails, limits, np.full(len(n), np.nan))


def tails(method: str, history: History, alpha: float) -> np.ndarray:
    """[N, 2]: a rule's upper and lower tail, without its limits."""
    if method == "wada-2004":
        return np.asarray(wada_2004(history).tails)
    return np.asarray(ndtr(-FORECASTS[method](history, alpha).excess(history.questions.points)))


@dataclass(frozen=True, eq=False)
class Comparator:
    """One of the rules as a `Judge`. `alpha` sets the quantile of the two universal rules."""

    method: str
    model: Model
    alpha: float

    def __call__(
        self,
        baseline: Readings,
        questions: Questions,
        level: Any,
        side: str | None,
        progress: Progress = None,
    ) -> Answer:
        history = History(baseline, questions, self.model, None)
        if self.method == "wada-2004":
            answer = wada_2004(history)
        else:
            answer = FORECASTS[self.method](history, self.alpha).answer(
                history.questions.points, level
            )
        answer = moved_answer(self.model.family, answer, questions.shift)
        for unused in {UPPER, LOWER}.difference(SIDE_RANGES[side]):
            answer.limits[:, unused] = _SIGNS[unused] * np.inf
        if progress:
            progress(len(questions.n))
        return answer
