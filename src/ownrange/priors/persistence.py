"""How real people's normal scores hang together over time, beyond what the model explains."""

from typing import NamedTuple


class Persistence(NamedTuple):
    """The correction that keeps `trend_p` and `sequence_p` at their level. See docs/trends.md.

    The defaults are the model's own claim: scores that are independent and standard normal.
    """

    mean: float = 0.0  # of the scores
    correlation: float = 0.0  # between nearby scores of one person
    unevenness: float = 0.0  # how much the scores' variance differs from one stretch to another
