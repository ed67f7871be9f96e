"""Judge each biomarker reading against that person's own range.

Names load on first use, so that `ownrange --help` does not wait for JAX.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Prior": "priors.prior",
    "load_prior": "screening.prior_files",
    "predictive": "screening.predictive",
    "simulate": "screening.simulation",
    "screen": "screening.screen",
    "fit_prior": "fitting.fit",
    "cross_validate": "validation.cross_validation",
    "Doping": "screening.doping",
    "estimate_prevalence": "screening.prevalence",
    "bootstrap": "resampling",
    "roc": "accuracy",
    "compare_roc": "accuracy",
}
_PACKAGES = ("accuracy", "report", "resampling", "screening", "tables")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_PACKAGES])
