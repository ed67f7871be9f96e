"""The checks of Sottas et al., sections 4.1 and 4.2, pooled over a whole cohort.

A large cohort makes any departure significant, so a verdict also needs one of a size that matters.
"""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import special, stats

from ownrange import arguments
from ownrange.cohort import segments
from ownrange.cohort.layout import Readings, lay_out
from ownrange.models.families import FAMILIES
from ownrange.models.family import Family
from ownrange.results import Result
from ownrange.screening.two_stage import subject_pairs

_SIGNIFICANT = 0.01
_FEWEST = 5  # subjects for any verdict
_ADVICE = {
    "drift": "the model needs drift, or longer gaps",
    "outliers": "the model needs outliers, or another family",
}

Check = tuple[int, float, float, str]  # subjects, statistic, p-value, verdict


@dataclass(frozen=True, repr=False, eq=False)
class Assumptions(Result):
    check: np.ndarray
    subjects: np.ndarray  # that had enough readings for it
    statistic: np.ndarray
    p_value: np.ndarray
    verdict: np.ndarray

    def to_dict(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def summary(self) -> str:
        return "\n".join(
            f"{check}: " + (f"{statistic:.2f} ({_p(p)}, {n:,} subjects). " if p == p else "") + said
            for check, n, statistic, p, said in zip(*self.to_dict().values(), strict=True)
        )


def _p(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"


def check_assumptions(
    values: Any,
    subjects: Any = None,
    times: Any = None,
    *,
    family: str = "normal-cv",
    **columns: Any,
) -> Assumptions:
    """Check a cohort against the paper's model.

    Args:
        values: As for `screen`.
        subjects: As for `screen`.
        times: As for `screen`.
        family: The family whose assumptions are checked.
        **columns: `exclude`, `censored`, `resolution` and `time_unit`, as for `screen`.

    Returns:
        Each check's statistic, p-value and verdict. docs/fitting.md defines them.

    Example:
        >>> checks = check_assumptions(own.simulate("te-male", 100, 10))
        >>> "verdict" in checks.to_dict()
        True
    """
    arguments.choice(family, "family", FAMILIES)
    return check_readings(lay_out(values, subjects, times, **columns).readings, FAMILIES[family])


def check_readings(readings: Readings, family: Family, terms: Collection[str] = ()) -> Assumptions:
    """`terms` are those of the fitted model, which then is not told that it needs them."""
    usable = readings.take(family.allows(readings) & ~readings.excluded & (readings.censored == 0))
    scaled = usable._replace(value=np.log(usable.value)) if family.logs else usable
    daily = scaled.take(scaled.joining())
    group = np.cumsum(segments.starts(daily.subject)) - 1
    _, mean, cv = subject_pairs(usable.take(usable.joining()))
    checks = {
        "Lag-1 autocorrelation": _autocorrelation(daily.value, group),
        "Serial independence (rank correlation)": _serial_ranks(daily.value, group),
        "Same-day over between-day variance": _same_day(scaled),
        "Share failing Jarque–Bera at 5%": _jarque_bera(daily.value, group),
        "Correlation of mean and SD": _with_mean(mean, mean * cv, "SD"),
        "Correlation of mean and CV": _with_mean(mean, cv, "CV"),
    }
    for term, advice in _ADVICE.items():
        if term in terms:
            said = f"the model's {term} term allows for that"
            checks = {name: (*c[:3], c[3].replace(advice, said)) for name, c in checks.items()}
    return Assumptions(np.array(list(checks)), *map(np.array, zip(*checks.values(), strict=True)))


def _verdict(used: int, statistic: float, p: float, matters: bool, bad: str, good: str) -> Check:
    return used, statistic, p, bad if p < _SIGNIFICANT and matters else good


def _too_few(used: int) -> Check:
    return used, np.nan, np.nan, "Too few readings to say."


def _centred(value: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each subject's count, the deviations scaled to a unit sum of squares, and who varies."""
    n = np.bincount(group)
    shifted = value - segments.at_start(value, segments.starts(group))
    deviation = shifted - (np.bincount(group, shifted) / n)[group]
    squares = np.bincount(group, deviation**2)
    return n, deviation / np.sqrt(np.where(squares > 0, squares, 1))[group], squares > 0


def _dependence(excess: np.ndarray, variance: np.ndarray) -> Check:
    """Pool each subject's serial correlation, less its mean under independence."""
    if len(excess) < _FEWEST:
        return _too_few(len(excess))
    precision = (1 / variance).sum()
    pooled = (excess / variance).sum() / precision
    p = 2 * special.ndtr(-abs(pooled) * np.sqrt(precision))
    bad = f"Successive readings are alike: {_ADVICE['drift']}."
    bad = bad if pooled > 0 else "Successive readings alternate: look for a cycle or two methods."
    return _verdict(len(excess), pooled, p, abs(pooled) > 0.05, bad, "No sign of dependence.")


def _autocorrelation(value: np.ndarray, group: np.ndarray) -> Check:
    n, x, varies = _centred(value, group)
    r = np.bincount(group[1:], x[1:] * x[:-1] * (group[1:] == group[:-1]), len(n))
    r, n = r[varies & (n >= 5)], n[varies & (n >= 5)]
    return _dependence(r + 1 / n, (n - 2) ** 2 / (n**2 * (n - 1.0)))


def _serial_ranks(value: np.ndarray, group: np.ndarray) -> Check:
    """Wald and Wolfowitz's circular serial correlation of ranks, with its permutation moments."""
    key = stats.rankdata(value, "dense") + group * (len(value) + 1)
    n, x, varies = _centred(stats.rankdata(key), group)
    first = segments.starts(group)
    index = np.arange(len(x))
    following = np.where(np.roll(first, -1), segments.at_start(index, first), index + 1)
    r, fourth = np.bincount(group, x * x[following]), np.bincount(group, x**4)
    r, fourth, n = (a[varies & (n >= 5)] for a in (r, fourth, n - 1.0))
    variance = (1 - fourth) / n + (1 - 2 * fourth) / (n * (n - 1)) - 1 / n**2
    return _dependence((r + 1 / n)[variance > 1e-9], variance[variance > 1e-9])


def _same_day(readings: Readings) -> Check:
    """Each subject's analysis of variance by day gives a probability that should be uniform."""
    group = np.cumsum(segments.starts(readings.subject)) - 1
    day = np.cumsum(readings.day_starts()) - 1
    n, x, varies = _centred(readings.value, group)
    within = np.bincount(group, (x - (np.bincount(day, x) / np.bincount(day))[day]) ** 2)
    days = np.bincount(group, readings.day_starts())
    used = varies & (days > 1) & (n > days)
    if used.sum() < _FEWEST:
        return _too_few(int(used.sum()))
    within, inside, between = np.clip(within[used], 0, 1), (n - days)[used], days[used] - 1
    uniform = special.betainc(inside / 2, between / 2, within)
    p = 2 * special.ndtr(-abs(uniform.mean() - 0.5) * np.sqrt(12 * len(uniform)))
    ratio = within.sum() / (inside / (inside + between)).sum()
    bad = f"Readings of one day vary {'less' if ratio < 1 else 'more'}: only the first is used."
    good = "Readings of one day vary like any others."
    return _verdict(len(uniform), ratio, p, abs(ratio - 1) > 0.2, bad, good)


def _jarque_bera(value: np.ndarray, group: np.ndarray) -> Check:
    """The χ² critical value is far off for short series, so it is simulated for each length."""
    n, x, varies = _centred(value, group)
    used = varies & (n >= 8)
    if used.sum() < _FEWEST:
        return _too_few(int(used.sum()))
    third, fourth = np.bincount(group, x**3), np.bincount(group, x**4)
    statistic = (n / 6 * (n * third**2 + (n * fourth - 3) ** 2 / 4))[used]
    lengths, rng = np.array([8, 9, 10, 12, 14, 17, 20, 25, 35, 50, 100]), np.random.default_rng(0)
    null = [stats.jarque_bera(rng.standard_normal((8000, k)), axis=1).statistic for k in lengths]
    critical = np.append(stats.chi2.isf(0.05, 2), np.quantile(null, 0.95, axis=1)[::-1])
    failed = statistic > np.interp(1 / n[used], np.append(0, 1 / lengths[::-1]), critical)
    p = stats.binom.sf(failed.sum() - 1, len(failed), 0.05)
    bad = f"Not normal within subjects: {_ADVICE['outliers']}."
    good = "Consistent with normal readings."
    return _verdict(len(failed), failed.mean(), p, failed.mean() > 0.075, bad, good)


def _with_mean(mean: np.ndarray, spread: np.ndarray, name: str) -> Check:
    if len(mean) < _FEWEST or not np.ptp(mean) or not np.ptp(spread):
        return _too_few(len(mean))
    r, p = stats.spearmanr(mean, spread)
    suited = "normal assumes" if name == "SD" else "normal-cv and lognormal assume"
    bad = f"The {name} {'rises' if r > 0 else 'falls'} with the mean, unlike what {suited}."
    good = f"The {name} does not follow the mean, as {suited}."
    return _verdict(len(mean), r, p, abs(r) > 0.1, bad, good)
