"""What a fit found, how sure it is, and why that model was picked."""

from dataclasses import dataclass

import numpy as np

from ownrange.fitting.calibration import Calibration
from ownrange.fitting.structure import Structure
from ownrange.priors.prior import Prior
from ownrange.results import Result, text_table
from ownrange.screening.assumptions import Assumptions


@dataclass(frozen=True, repr=False, eq=False)
class FitReport(Result):
    model: str
    subjects: int
    readings: int
    left_out: dict[str, int]  # readings, by reason
    steps: dict[float, int]  # readings, by rounding step
    log_likelihood: float
    parameter: np.ndarray
    estimate: np.ndarray
    standard_error: np.ndarray
    reasons: tuple[str, ...]
    calibration: Calibration
    checks: Assumptions

    def to_dict(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in ("parameter", "estimate", "standard_error")}

    def summary(self) -> str:
        lines = [
            f"Fitted {self.model} to {self.readings:,} readings of {self.subjects:,} subjects."
        ]
        left_out = [f"{count:,} {why}" for why, count in self.left_out.items() if count]
        if left_out:
            lines.append(f"Left out: {', '.join(left_out)}.")
        steps = [f"{step:g} ({count:,})" for step, count in self.steps.items() if step][:4]
        if steps:
            lines.append(f"Rounding allowed for, by step (readings): {', '.join(steps)}.")
        if self.reasons:
            lines += ["", "Why this model (gain in held-out log density per reading):"]
            lines += [f"  {reason}" for reason in self.reasons]
        lines += ["", text_table(self.to_dict(), len(self.parameter))]
        lines += ["", "On held-out subjects:", self.calibration.summary()]
        return "\n".join([*lines, "", "The paper's assumptions:", self.checks.summary()])


def parameter_table(
    structure: Structure, theta: np.ndarray, information: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Names, estimates and standard errors (by the delta method) of everything reported."""

    def figures(at: np.ndarray) -> dict[str, float]:
        prior = structure.prior(at)
        return dict(zip(*prior.to_dict().values(), strict=True)) | variation(prior)

    found = figures(theta)
    estimate = np.array(list(found.values()))
    nudged = [list(figures(theta + step).values()) for step in 1e-6 * np.eye(len(theta))]
    slope = (nudged - estimate) / 1e-6
    variance = (slope * np.linalg.solve(information, slope)).sum(axis=0)
    return np.array(list(found)), estimate, np.sqrt(variance)


def variation(prior: Prior) -> dict[str, float]:
    """Within- and between-subject variation, and their ratio (Harris's index of individuality).

    They are SDs for `normal` and CVs otherwise. The within-subject figure is the root mean square
    over people, with outliers and without drift.
    """
    p = prior.population()
    weight = np.exp(p.log_weight)
    share, shift, sd = np.array(p.noises(outliers=True)).T
    noise = share @ (sd**2 + (shift - share @ shift) ** 2)
    within = np.exp(2 * (p.log_spread + p.spread_sd**2)) * noise
    if prior.positive:
        first, second = (weight @ np.exp(k * p.mean + (k * p.sd) ** 2 / 2) for k in (1, 2))
        between = second / first**2 - 1
    else:
        between = weight @ (p.sd**2 + (p.mean - weight @ p.mean) ** 2)
    within = np.expm1(min(within, 500)) if prior.family == "lognormal" else within
    kind = "cv" if prior.positive else "sd"
    return {
        f"within_subject_{kind}": within**0.5,
        f"between_subject_{kind}": between**0.5,
        "index_of_individuality": (within / between) ** 0.5,
    }
