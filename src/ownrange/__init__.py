"""Judge each biomarker reading against that person's own range.

Names load on first use, so that `ownrange --help` does not wait for JAX. A public name stands
three times below: imported for editors and type checkers, in `_HOMES` for the running program,
and in `__all__`. A test holds the three together.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

_HOMES = {
    "accuracy": ["Roc", "compare_roc", "roc"],
    "panels": ["PanelPrior", "PanelScreening"],
    "panels.dispatch": ["fit_prior", "load_prior", "screen", "simulate"],
    "priors.prior": ["Prior", "StratifiedPrior"],
    "resampling": ["Interval", "bootstrap"],
    "screening.doping": ["Doping"],
    "screening.predictive": ["Predictive", "predictive"],
    "screening.prevalence": ["Prevalence", "estimate_prevalence"],
    "screening.result": ["Screening"],
    "screening.subjects": ["Subjects"],
    "validation.cross_validation": ["cross_validate", "power_curves"],
    "validation.power": ["PowerCurves"],
    "validation.sweep": ["Sweep"],
}
_PACKAGES = ("accuracy", "panels", "report", "resampling", "screening", "tables")

if TYPE_CHECKING:
    from ownrange import accuracy, panels, report, resampling, screening, tables
    from ownrange.accuracy import Roc, compare_roc, roc
    from ownrange.panels import PanelPrior, PanelScreening
    from ownrange.panels.dispatch import fit_prior, load_prior, screen, simulate
    from ownrange.priors.prior import Prior, StratifiedPrior
    from ownrange.resampling import Interval, bootstrap
    from ownrange.screening.doping import Doping
    from ownrange.screening.predictive import Predictive, predictive
    from ownrange.screening.prevalence import Prevalence, estimate_prevalence
    from ownrange.screening.result import Screening
    from ownrange.screening.subjects import Subjects
    from ownrange.validation.cross_validation import cross_validate, power_curves
    from ownrange.validation.power import PowerCurves
    from ownrange.validation.sweep import Sweep
else:  # hidden from type checkers, which would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        if name in _PACKAGES:
            return import_module(f"{__name__}.{name}")
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Doping",
    "Interval",
    "PanelPrior",
    "PanelScreening",
    "PowerCurves",
    "Predictive",
    "Prevalence",
    "Prior",
    "Roc",
    "Screening",
    "StratifiedPrior",
    "Subjects",
    "Sweep",
    "accuracy",
    "bootstrap",
    "compare_roc",
    "cross_validate",
    "estimate_prevalence",
    "fit_prior",
    "load_prior",
    "panels",
    "power_curves",
    "predictive",
    "report",
    "resampling",
    "roc",
    "screen",
    "screening",
    "simulate",
    "tables",
]


def __dir__() -> list[str]:
    return __all__
