"""The arguments of `cross_validate`, as the sweeps of one marker and of a panel take them."""

from typing import Any, NamedTuple

from ownrange.validation.design import Intervals
from ownrange.validation.refitting import Runner


class Request(NamedTuple):
    values: Any
    subjects: Any
    times: Any
    options: dict[str, Any]  # those given of the others that describe the readings
    form: dict[str, Any]  # those given of the options that define a model
    prior: Any
    folds: int | None
    methods: Any
    alphas: tuple[float, ...]
    side: str | None
    exposed: Any
    controls: str
    check_scale: bool
    intervals: Intervals
    runner: Runner

    def side_among(self, sides: set[str]) -> str:
        """The side to test, when the given priors have these."""
        return self.side or (min(sides) if len(sides) == 1 else "both")
