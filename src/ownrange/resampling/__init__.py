"""Bootstrap intervals and tests."""

from ownrange.resampling.result import Interval

__all__ = ["Interval"]
