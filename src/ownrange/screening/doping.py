"""Simulated doping: a known effect laid over simulated clean readings."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ownrange import arguments
from ownrange.models.family import Family
from ownrange.results import Result

KINDS = ("spike", "step", "ramp")
UNITS = ("factor", "sd")


@dataclass(frozen=True)
class Doping:
    """What a share `prevalence` of the subjects does, from the reading at index `onset`.

    A spike alters that reading alone, a step every reading from there on, and a ramp grows evenly
    from there to its full size at the last reading. With `unit="factor"` a reading is multiplied
    by `size`; with "sd" it moves by `size` of that subject's own SD, on the family's scale.
    By default each subject's onset is drawn at random from all readings but the first.
    """

    kind: str = "spike"
    size: float = 3.0
    prevalence: float = 0.05
    unit: str = "factor"
    onset: int | None = None

    def __post_init__(self) -> None:
        arguments.choice(self.kind, "the kind of doping", KINDS)
        arguments.choice(self.unit, "the unit of the doping's size", UNITS)
        if not isinstance(self.size, Real) or not math.isfinite(self.size):
            raise ValueError(f"the doping's size must be a finite number, not {self.size!r}")
        if self.unit == "factor" and self.size <= 0:
            raise ValueError(f"size is a factor, so it must be above 0, not {self.size:g}")
        if not isinstance(self.prevalence, Real) or not 0 <= self.prevalence <= 1:
            raise ValueError(
                f"prevalence must be a share from 0 to 1 (0.05 for 5%), not {self.prevalence!r}"
            )
        if self.onset is not None:
            arguments.count(self.onset, "onset", least=0)

    def doses(self, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        """The share of the full effect in each reading."""
        subjects, readings = shape
        if self.onset is not None and self.onset >= readings:
            raise ValueError(
                f"onset is {self.onset}, but {readings} readings have indices 0 to {readings - 1}"
            )
        doped = rng.choice(subjects, round(self.prevalence * subjects), replace=False)
        onset = np.full((len(doped), 1), self.onset or 0)
        if self.onset is None and readings > 1:
            onset = rng.integers(1, readings, onset.shape)
        since = np.arange(readings) - onset
        dose = np.zeros(shape)
        if self.kind == "ramp":
            dose[doped] = np.maximum(since + 1, 0) / (readings - onset)
        else:
            dose[doped] = since == 0 if self.kind == "spike" else since >= 0
        return dose

    def apply(
        self, clean: np.ndarray, dose: np.ndarray, sd: np.ndarray, family: Family
    ) -> np.ndarray:
        """`sd` is each subject's own, of the logarithm for `lognormal`."""
        if self.unit == "factor":
            return clean * self.size**dose
        shift = self.size * sd * dose
        if family.logs:
            return clean * np.exp(shift)
        return np.maximum(clean + shift, 0.0) if family.positive else clean + shift

    def __str__(self) -> str:
        size = f"×{self.size:g}" if self.unit == "factor" else f"{self.size:+g} SD"
        return f"a {self.kind} of {size}"


@dataclass(frozen=True, repr=False, eq=False)
class DopedCohort(Result):
    """Simulated readings with the truth about them, as matrices with a subject per row."""

    values: np.ndarray
    exposed: np.ndarray  # the readings that doping altered
    clean: np.ndarray  # what the readings would have been without it
    doping: Doping

    @property
    def doped(self) -> np.ndarray:
        """Whether each subject has an exposed reading."""
        return np.asarray(self.exposed.any(axis=1))

    def to_dict(self) -> dict[str, np.ndarray]:
        subject, reading = np.indices(self.values.shape)
        columns: dict[str, Any] = {
            "subject": subject,
            "reading": reading,
            "value": self.values,
        }
        columns |= {"exposed": self.exposed, "clean": self.clean}
        return {name: np.ravel(column) for name, column in columns.items()}

    def summary(self) -> str:
        subjects, readings = self.values.shape
        return (
            f"Simulated: {subjects:,} subjects × {readings:,} readings. {self.doped.sum():,} "
            f"doped with {self.doping}; {self.exposed.sum():,} exposed readings."
        )
