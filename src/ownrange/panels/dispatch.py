"""The package's entry points: one marker's functions, or a panel's when given several."""

from collections.abc import Callable, Mapping
from functools import update_wrapper
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

from ownrange.fitting import fit
from ownrange.panels.files import PanelSource, load_any
from ownrange.panels.fitting import fit_panel
from ownrange.panels.panel import PanelPrior
from ownrange.panels.screening import screen_panel
from ownrange.priors.prior import AnyPrior
from ownrange.screening import screen as screening

Options = ParamSpec("Options")
OfOne = TypeVar("OfOne", covariant=True)
OfPanel = TypeVar("OfPanel", covariant=True)


class OneOrSeveral(Protocol[Options, OfOne, OfPanel]):
    """A function of one marker's values that also takes a mapping of markers."""

    @overload
    def __call__(self, values: Mapping[str, Any], /, *more: Any, **options: Any) -> OfPanel: ...
    @overload
    def __call__(self, *given: Options.args, **options: Options.kwargs) -> OfOne: ...


def _one_or_several(
    one: Callable[Options, OfOne], several: Callable[..., OfPanel]
) -> OneOrSeveral[Options, OfOne, OfPanel]:
    def either(values: Any, *more: Any, **options: Any) -> Any:
        by_marker = isinstance(values, Mapping) or isinstance(options.get("prior"), PanelPrior)
        chosen: Callable[..., Any] = several if by_marker else one
        return chosen(values, *more, **options)

    update_wrapper(either, one)
    either.__module__ = __name__  # where pickle must look for it
    return cast(OneOrSeveral[Options, OfOne, OfPanel], either)


screen = _one_or_several(screening.screen, screen_panel)
fit_prior = _one_or_several(fit.fit_prior, fit_panel)


def load_prior(source: PanelSource) -> AnyPrior | PanelPrior:
    """A prior from a built-in name or a file.

    Args:
        source: `te-male`, `hgb-athletes`, or the path of a prior file.

    Returns:
        The prior, or a `PanelPrior` if the file holds several markers.

    Example:
        >>> own.load_prior("te-male").marker
        'T/E'
    """
    return load_any(source)
