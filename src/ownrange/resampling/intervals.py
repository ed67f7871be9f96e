"""Percentile, BCa, basic and studentized bounds, for many statistics at once."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from ownrange import arguments
from ownrange.resampling import status
from ownrange.resampling.distribution import Distribution

METHODS = ("percentile", "bca", "basic", "studentized")
SIDES = ("both", "lower", "upper")

ROUNDING = 8 * np.finfo(float).eps  # relative differences up to this are ties
# The most that a quantile of the pivot may be, as a multiple of Student's t. Resamples that miss
# the few values which carry the spread would otherwise put a bound thousands of times beyond the
# data. Skewed data do need several times t, and less on the log scale, where it is exponentiated.
_MOST_PIVOT = {"linear": 10.0, "log": 3.0, "fisher": 10.0}


def check_method(method: Any) -> str:
    """One of `METHODS` or `auto`, in any letter case."""
    spelled = method.lower() if isinstance(method, str) else method
    return arguments.choice(spelled, "method", ("auto", *METHODS))


@dataclass(frozen=True)
class Level:
    """The confidence, and which bounds are wanted: `both`, only the `lower` or only the `upper`."""

    confidence: float = 0.95
    side: str = "both"

    def __post_init__(self) -> None:
        arguments.probability(self.confidence, "confidence")
        arguments.choice(self.side, "side", SIDES)

    @property
    def tail(self) -> float:
        """The probability with which one bound may miss."""
        return (1 - self.confidence) / (2 if self.side == "both" else 1)

    @property
    def wanted(self) -> np.ndarray:
        """Whether the lower and the upper bound are wanted: (2, 1)."""
        return np.array([[self.side != "upper"], [self.side != "lower"]])


class Pivots(NamedTuple):
    """What a studentized interval needs: standard errors of the estimate and of each replicate.

    The pivot is formed on `scale`: `linear`, `log`, or `fisher` for a correlation. Given
    `degrees_of_freedom`, a small sample's longer side is widened and a runaway bound is
    cut back. With `student` too, Student's t stands in for an infinite quantile of the pivot.
    """

    error: np.ndarray
    replicate_errors: np.ndarray
    scale: str = "linear"
    degrees_of_freedom: np.ndarray | None = None
    student: bool = False


class Bounds(NamedTuple):
    """Arrays with an entry for each statistic. `flags` combines the constants of `status`."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray
    standard_error: np.ndarray
    bias_correction: np.ndarray
    acceleration: np.ndarray
    flags: np.ndarray

    @classmethod
    def blank(cls, shape: Any, flag: int = 0) -> "Bounds":
        numbers = np.full((6, *np.atleast_1d(shape)), np.nan)
        return cls._make([*numbers, np.full(shape, flag)])


@np.errstate(all="ignore")
def acceleration(jackknife: np.ndarray, sizes: np.ndarray | None = None) -> np.ndarray:
    """Efron's acceleration from leave-one-unit-out values, (..., units); NaN where it is 0/0.

    The units lie stratum by stratum, with `sizes` in each. Undefined values are passed over.
    """
    sizes = np.array([jackknife.shape[-1]]) if sizes is None else np.asarray(sizes)
    starts = np.cumsum(sizes) - sizes
    defined = np.isfinite(jackknife)
    values = np.where(defined, jackknife, 0.0)
    if len(sizes) == 1:  # the stratum's weight cancels, and its samples may be padded with NaN
        deviations = (_row_sums(values) / defined.sum(axis=-1))[..., None] - values
    else:
        totals, number = (np.add.reduceat(a, starts, -1, float) for a in (values, defined))
        means = np.repeat(totals / number, sizes, axis=-1)
        deviations = (means - values) * np.repeat(1 - 1 / sizes, sizes)
    influence = np.where(defined, deviations, 0.0)
    largest = np.max(np.abs(influence), axis=-1)
    influence /= largest[..., None]
    squares = influence * influence
    skewness = _row_sums(squares * influence) / _row_sums(squares) ** 1.5
    return np.where(largest > ROUNDING * np.max(np.abs(values), axis=-1), skewness / 6, np.nan)


def _row_sums(array: np.ndarray) -> np.ndarray:
    """Added from left to right, so that padding a row with zeros cannot change the last digit."""
    return np.cumsum(array, axis=-1)[..., -1]


@np.errstate(all="ignore")
def bounds(
    estimate: np.ndarray,
    replicates: np.ndarray | Distribution,
    method: str,
    level: Level,
    *,
    acceleration: np.ndarray | None = None,
    pivots: Pivots | None = None,
) -> Bounds:
    """Intervals for `estimate`, (rows,), from `replicates`, (rows, resamples).

    `bca` needs `acceleration`. `studentized` needs `pivots`, and replicates in the same order.
    """
    spread = Distribution.of(replicates)
    result = Bounds.blank(len(estimate))._replace(estimate=estimate)
    flags = result.flags
    error = spread.deviation()
    levels = np.array([[level.tail], [1 - level.tail]])

    if method == "studentized":
        assert pivots is not None and isinstance(replicates, np.ndarray)
        ends = _studentized(estimate, replicates, pivots, level, flags)
    elif method == "basic":
        ends = np.stack([2 * estimate - spread.quantile(p) for p in levels[::-1]])
    else:
        if method == "bca":
            assert acceleration is not None
            bias = _bias_correction(estimate, spread, error, flags)
            flags[np.isnan(acceleration)] |= status.NO_ACCELERATION
            result = result._replace(bias_correction=bias, acceleration=np.nan_to_num(acceleration))
            levels = _bca_levels(levels, bias, result.acceleration)
        ends = np.stack([spread.quantile(p) for p in levels])

    if spread.probabilities is None:
        beyond = np.minimum(levels, 1 - levels) * spread.defined
        flags[np.any((beyond < 0.5) & level.wanted, axis=0)] |= status.FEW_RESAMPLES
        flags[spread.defined < 0.99 * spread.values.shape[1]] |= status.UNDEFINED_RESAMPLES
    flags[np.isneginf(ends[0]) & level.wanted[0]] |= status.LOW_UNBOUNDED
    flags[np.isposinf(ends[1]) & level.wanted[1]] |= status.HIGH_UNBOUNDED

    constant = spread.span() <= ROUNDING * np.abs(estimate)
    ends[:, constant], error[constant], flags[constant] = estimate[constant], 0, status.DEGENERATE
    flags[~constant & (ends[0] == ends[1])] |= status.DEGENERATE
    low, high = np.where(level.wanted, ends, [[-np.inf], [np.inf]])
    undefined = ~np.isfinite(estimate) | (spread.defined < 2)
    low[undefined] = high[undefined] = error[undefined] = np.nan
    flags[undefined] = status.UNDEFINED
    return result._replace(low=low, high=high, standard_error=error)


def _bias_correction(
    estimate: np.ndarray, spread: Distribution, error: np.ndarray, flags: np.ndarray
) -> np.ndarray:
    """z₀, with half of the replicates that tie with the estimate counted as below it."""
    tie = ROUNDING * np.abs(estimate) + 1e-10 * np.nan_to_num(error) + np.finfo(float).tiny
    share = (spread.share_below(estimate - tie) + spread.share_below(estimate + tie)) / 2
    flags[(share <= 0) | (share >= 1)] |= status.ONE_SIDED_DISTRIBUTION
    least = 0.5 / spread.defined if spread.probabilities is None else 1e-12
    return ndtri(np.clip(share, least, 1 - least))


def _bca_levels(levels: np.ndarray, bias: np.ndarray, acceleration: np.ndarray) -> np.ndarray:
    z = bias + ndtri(levels)
    # Past the pole at z = 1/a the formula would jump to the other tail.
    return ndtr(bias + z / np.maximum(1 - acceleration * z, 1e-12))


def _studentized(
    estimate: np.ndarray, replicates: np.ndarray, pivots: Pivots, level: Level, flags: np.ndarray
) -> np.ndarray:
    centre, errors = estimate[:, None], pivots.replicate_errors
    if pivots.scale == "log":
        t = np.log(replicates / centre) * replicates / errors
    elif pivots.scale == "fisher":
        t = (np.arctanh(replicates) - np.arctanh(centre)) * (1 - replicates**2) / errors
    else:
        t = (replicates - centre) / errors
    # A resample without spread is infinitely far from the estimate, unless it equals it.
    rows, columns = np.nonzero(~(errors > 0))
    distance = replicates[rows, columns] - estimate[rows]
    tied = np.abs(distance) <= ROUNDING * np.abs(estimate[rows])
    t[rows, columns] = np.where(tied, 0.0, distance * np.inf)

    critical = _critical_values(Distribution.taking(t), level.tail, pivots.degrees_of_freedom)
    if pivots.degrees_of_freedom is not None:
        student = stdtrit(pivots.degrees_of_freedom, 1 - level.tail)
        # At a low confidence Student's t is near 0, and is no yardstick.
        most = _MOST_PIVOT[pivots.scale] * np.maximum(student, 1)
        runaway = np.isfinite(critical) & (np.abs(critical) > most)
        flags[np.any(runaway & level.wanted, axis=0)] |= status.CUT_BACK
        critical = np.where(runaway, np.sign(critical) * most, critical)
        if pivots.student:
            flags[np.any(np.isinf(critical) & level.wanted, axis=0)] |= status.STUDENT
            critical = np.where(np.isinf(critical), [student, -student], critical)
    step = -np.where(np.isinf(critical), critical, critical * pivots.error)
    if pivots.scale == "log":
        return estimate * np.exp(step / estimate)
    if pivots.scale == "fisher":
        return np.tanh(np.arctanh(estimate) + step / (1 - estimate**2))
    return estimate + step


def _critical_values(pivot: Distribution, tail: float, freedom: np.ndarray | None) -> np.ndarray:
    """The pivot's upper and lower quantile.

    A small sample usually lacks the long tail of skewed data, and nearly all misses fall on that
    side. So there the level's normal score grows by n/(n - 1), which fades as the sample grows.
    """
    plain = np.stack([pivot.quantile(1 - tail), pivot.quantile(tail)])
    if freedom is None or tail >= 0.5:
        return plain
    further = ndtr(ndtri(tail) * (1 + 1 / freedom))
    widened = np.stack([pivot.quantile(1 - further), pivot.quantile(further)])
    longer = np.abs(plain) >= np.abs(plain[::-1]) * (1 - 1e-9)
    return np.where(longer & np.isfinite(widened), widened, plain)
