"""What is known about a population before any of a person's own readings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from ownrange import arguments
from ownrange.kernels.population import Population
from ownrange.priors.persistence import Persistence
from ownrange.results import Result

FAMILIES = ("normal-cv", "normal", "lognormal")
SIDES = ("upper", "lower", "both")
DAYS_PER_YEAR = 365.25
MOST_COMPONENTS = 32
# The quadrature's accuracy is tested up to these widths.
LARGEST_WITHIN_GSD = 3.0


class Component(NamedTuple):
    """A group of set points: their mean and SD for `normal`, and otherwise the geometric ones."""

    weight: float
    centre: float
    width: float


class Drift(NamedTuple):
    """The set point is a random walk that gains `per_year` × σ² of variance in a year."""

    per_year: float
    typical_gap: float = 90.0  # days to the next reading of someone with no gap of their own


class Outliers(NamedTuple):
    """A share `rate` of readings is off by `shift` × σ, with an SD of `scale` × σ.

    A share `far` of those has 2.5 times that shift and SD, which makes the tail heavy.
    """

    rate: float
    scale: float
    shift: float = 0.0
    far: float = 0.0


class _Saved(Result):
    def to_toml(self) -> str:
        """The text of this prior's file."""
        from ownrange.screening.prior_files import dumps

        return dumps(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a TOML file, whole or not at all, that `load_prior` reads back."""
        from ownrange.screening.prior_files import write_whole

        write_whole(self.to_toml(), path)


@dataclass(frozen=True, repr=False)
class Prior(_Saved):
    """A population's set points and within-subject spreads. See docs/priors.md.

    The spread is the CV for `normal-cv`, σ for `normal`, and σ of the logarithm for `lognormal`.
    It is log-normal between people, with geometric mean `within` and geometric SD `within_gsd`;
    a geometric SD of 1 gives everyone the same spread.
    """

    family: str
    components: tuple[Component, ...]
    within: float
    within_gsd: float = 1.0
    drift: Drift | None = None
    outliers: Outliers | None = None
    side: str = "both"
    name: str = ""
    marker: str = ""
    unit: str = ""
    source: str = ""
    pairs: tuple[tuple[float, float], ...] = ()  # (μ, CV) that replace the smooth prior, for study
    fit: Any = field(default=None, compare=False)  # the `FitReport` of a prior just fitted
    persistence: Persistence | None = None

    def __post_init__(self) -> None:
        arguments.choice(self.family, "family", FAMILIES)
        arguments.choice(self.side, "side", SIDES)
        for name in ("name", "marker", "unit", "source"):
            if not isinstance(getattr(self, name), str):
                raise ValueError(f"{name} must be text, not {getattr(self, name)!r}")
        object.__setattr__(self, "components", tuple(Component(*c) for c in self.components))
        object.__setattr__(self, "drift", self.drift and Drift(*self.drift))
        object.__setattr__(self, "outliers", self.outliers and Outliers(*self.outliers))
        if not 1 <= len(self.components) <= MOST_COMPONENTS:
            raise ValueError(f"the set point needs 1 to {MOST_COMPONENTS} components")
        for weight, centre, width in self.components:
            _check(weight, "a set point's weight", 0, 1, top=True)
            if self.positive:
                _check(centre, "a set point's geometric mean", 0)
                _check(width, "a set point's geometric SD", 1)
            else:
                _check(centre, "a set point's mean", -math.inf)
                _check(width, "a set point's SD", 0)
        total = sum(c.weight for c in self.components)
        if abs(total - 1) > 2e-3:
            raise ValueError(f"the set point's weights sum to {total:g}: they must sum to 1")
        if self.family == "normal-cv":
            _check(self.within, "the within-subject CV (a fraction: 0.18 for 18%)", 0, 1)
        else:
            _check(self.within, "the within-subject σ", 0)
        name = "the geometric SD of the within-subject spread"
        _check(self.within_gsd, name, 1, LARGEST_WITHIN_GSD, bottom=True, top=True)
        if self.family == "normal-cv" and (self.drift or self.outliers):
            raise ValueError("drift and outliers need the family normal or lognormal")
        if self.pairs and self.family != "normal-cv":
            raise ValueError("pairs need the family normal-cv")
        for number in (number for pair in self.pairs for number in pair):
            _check(number, "each mean and CV in pairs", 0)
        if self.drift:
            _check(self.drift.per_year, "drift per year", 0)
            _check(self.drift.typical_gap, "the typical gap in days", 0)
        if self.outliers:
            _check(self.outliers.rate, "the outliers' rate", 0, 0.5)
            _check(self.outliers.scale, "the outliers' scale", 1, bottom=True)
            _check(self.outliers.shift, "the outliers' shift", -math.inf)
            _check(self.outliers.far, "the share of far outliers", 0, 1, bottom=True)

    @classmethod
    def from_cvs(
        cls,
        mean: float,
        cv_within: float,
        cv_between: float,
        *,
        cv_analytical: float = 0.0,
        family: str = "lognormal",
        within_gsd: float = 1.4,
        **labels: str,
    ) -> "Prior":
        """A prior from a population mean and published CVs, as fractions (0.056 for 5.6%).

        `cv_within`, combined with `cv_analytical`, is the typical person's. People differ in it:
        the default `within_gsd` lies between those of T/E and HDL. `labels` are `side`, `name`,
        `marker`, `unit` and `source`.
        """
        _check(mean, "mean", 0)
        _check(cv_within, "cv_within (a fraction: 0.056 for 5.6%)", 0, 1.5)
        _check(cv_between, "cv_between (a fraction: 0.2 for 20%)", 0, 3)
        _check(cv_analytical, "cv_analytical (a fraction)", 0, 1, bottom=True)
        within = math.hypot(cv_within, cv_analytical)
        if family == "normal":
            component, within = Component(1.0, mean, mean * cv_between), mean * within
        else:
            variance = math.log1p(cv_between**2)
            centre = mean * math.exp(-variance / 2)
            if family == "lognormal":
                within = math.sqrt(math.log1p(within**2))
                centre *= math.exp(-(within**2) / 2)
            component = Component(1.0, centre, math.exp(math.sqrt(variance)))
        text: dict[str, Any] = {
            "source": f"mean {mean:g}, CVi {cv_within:g}, CVg {cv_between:g}, CVa {cv_analytical:g}"
        }
        text.update(labels)
        return cls(family, (component,), within, within_gsd, **text)

    @property
    def positive(self) -> bool:
        return self.family != "normal"

    @property
    def uses_gaps(self) -> bool:
        return self.drift is not None

    def population(self) -> Population:
        """The parameters as kernels take them."""
        weight, centre, width = np.array(self.components, float).T
        mean, sd = (np.log(centre), np.log(width)) if self.positive else (centre, width)
        drift = self.drift.per_year / DAYS_PER_YEAR if self.drift else 0.0
        rest = math.log(self.within), math.log(self.within_gsd), drift
        scalars = map(np.float64, (*rest, *(self.outliers or Outliers(0.0, 1.0))))
        return Population(np.log(weight / weight.sum()), mean, sd, *scalars)

    def to_dict(self) -> dict[str, np.ndarray]:
        kinds = ("geometric_mean", "geometric_sd") if self.positive else ("mean", "sd")
        named = {
            f"set_point_{k}.{name}": value
            for k, component in enumerate(self.components, 1)
            for name, value in zip(("weight", *kinds), component, strict=True)
        }
        named |= {"within.geometric_mean": self.within, "within.geometric_sd": self.within_gsd}
        if self.drift:
            named["drift.per_year"] = self.drift.per_year
        if self.outliers:
            named |= {f"outliers.{name}": value for name, value in self.outliers._asdict().items()}
        return {"parameter": np.array(list(named)), "value": np.array(list(named.values()), float)}

    def summary(self) -> str:
        marker = f" for {self.marker}" * bool(self.marker) + f" in {self.unit}" * bool(self.unit)
        title = f"Prior {self.name}".rstrip() + f"{marker}: {self.family}, side {self.side}"
        return f"{title}\n{self.fit.summary() if self.fit else super().summary()}"


@dataclass(frozen=True, repr=False)
class StratifiedPrior(_Saved):
    """One prior for each stratum, such as each sex. `by` names the column that holds it."""

    strata: Mapping[str, Prior]
    by: str = ""
    name: str = ""

    def __post_init__(self) -> None:
        if not self.strata:
            raise ValueError("a stratified prior needs at least one stratum")
        if not isinstance(self.by, str) or not isinstance(self.name, str):
            raise ValueError("by and name must be text")
        for label in ("side", "marker", "unit"):
            if len({getattr(prior, label) for prior in self.strata.values()}) > 1:
                raise ValueError(f"the strata of one prior must share their {label}")

    @property
    def side(self) -> str:
        return next(iter(self.strata.values())).side

    @property
    def marker(self) -> str:
        return next(iter(self.strata.values())).marker

    @property
    def unit(self) -> str:
        return next(iter(self.strata.values())).unit

    @property
    def uses_gaps(self) -> bool:
        return any(prior.uses_gaps for prior in self.strata.values())

    def __getitem__(self, stratum: Any) -> Prior:
        if stratum_name(stratum) not in self.strata:
            known = ", ".join(map(repr, self.strata))
            raise ValueError(
                f"the prior has no stratum {stratum_name(stratum)!r}; its strata are {known}"
            )
        return self.strata[stratum_name(stratum)]

    def to_dict(self) -> dict[str, np.ndarray]:
        parts = [prior.to_dict() for prior in self.strata.values()]
        stratum = np.repeat(list(self.strata), [len(part["value"]) for part in parts])
        return {"stratum": stratum} | {k: np.concatenate([p[k] for p in parts]) for k in parts[0]}

    def summary(self) -> str:
        return "\n\n".join(f"{self.by or 'stratum'} = {k}\n{p}" for k, p in self.strata.items())


def stratum_name(label: Any) -> str:
    """A label as prior files hold it: 1 and 1.0 are both "1"."""
    whole = isinstance(label, float | np.floating) and float(label).is_integer()
    return str(int(label) if whole else label)


def _check(
    value: Any,
    name: str,
    low: float,
    high: float = math.inf,
    bottom: bool = False,
    top: bool = False,
) -> None:
    """Require a number between two ends, which `bottom` and `top` allow it to equal."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if low < number < high or (bottom and number == low) or (top and number == high):
            return
    wanted = [f"{'at least' if bottom else 'above'} {low:g}"] * (low > -math.inf)
    wanted += [f"{'at most' if top else 'below'} {high:g}"] * (high < math.inf)
    raise ValueError(
        f"{name} must be a number {' and '.join(wanted)}".rstrip() + f", not {value!r}"
    )
