"""Confidence bands for an ROC curve."""

from dataclasses import dataclass

import numpy as np

from ownrange.accuracy.curves.summaries import Summary, percentile_estimates
from ownrange.accuracy.curves.vertices import Resampled, Vertices
from ownrange.accuracy.measures import critical
from ownrange.accuracy.study import Study
from ownrange.arguments import probability
from ownrange.results import Result, text_table

_FPF = np.unique(np.concatenate([np.arange(10) / 1000, np.arange(101) / 100]))
# Values of FPF + TPF at which a curve is traced, closest together at its ends.
_TRACE = 1 - np.cos(np.linspace(0, np.pi, 400))


@dataclass(frozen=True, repr=False, eq=False)
class Band(Result):
    """Bounds on the TPF at each `fpf`, around the curve with its ties interpolated."""

    fpf: np.ndarray
    tpf: np.ndarray
    low: np.ndarray
    high: np.ndarray
    confidence: float
    simultaneous: bool

    def to_dict(self) -> dict[str, np.ndarray]:
        return {"fpf": self.fpf, "tpf": self.tpf, "low": self.low, "high": self.high}

    def summary(self) -> str:
        shown = np.isin(self.fpf, (0.01, 0.05, 0.1, 0.2, 0.5))
        kind = "Simultaneous" if self.simultaneous else "Pointwise"
        table = text_table({name: column[shown] for name, column in self.to_dict().items()})
        return f"{kind} {100 * self.confidence:g}% band on {len(self.fpf)} points\n{table}"


def curve_band(
    curve: Vertices, study: Study, resampled: Resampled, simultaneous: bool, confidence: float
) -> Band:
    confidence = probability(confidence, "confidence")
    tpf = curve.tpf_at(_FPF, True)
    if simultaneous:
        low, high = _whole_curve(curve, study, resampled, confidence)
    else:
        replicates = resampled(lambda v: v.tpf_at(_FPF, True))
        points = zip(_FPF, percentile_estimates(tpf, replicates, confidence), strict=True)
        ends = [
            Summary("tpf_at", f).safeguarded(found, study, confidence)[:2] for f, found in points
        ]
        low, high = np.transpose(ends)
    return Band(
        _FPF.copy(), tpf, np.minimum(low, tpf), np.maximum(high, tpf), confidence, simultaneous
    )


def _whole_curve(
    curve: Vertices, study: Study, resampled: Resampled, confidence: float
) -> tuple[np.ndarray, np.ndarray]:
    """A band after Campbell's, on axes where the sampling error is about even.

    On √n·arcsin√p a proportion's standard error is 1/2 everywhere. The curve is moved up and left,
    and down and right, by as many standard errors as hold the stated share of resampled curves.
    """
    roots = np.sqrt(study.subjects[::-1])[:, None]

    def stabilised(vertices: Vertices) -> np.ndarray:
        along = vertices.fpf + vertices.tpf
        traced = [np.interp(_TRACE, along, axis) for axis in (vertices.fpf, vertices.tpf)]
        return roots * np.arcsin(np.sqrt(np.clip(traced, 0, 1)))

    x, y = stabilised(curve)

    def displacement(vertices: Vertices) -> np.ndarray:
        u, v = stabilised(vertices)
        return (np.interp(x + y, u + v, v - u) - (y - x)) / 2

    moves = resampled(displacement)
    moves = moves[:, ~np.isnan(moves[0])]
    # Two independent proportions move the curve by at least 1/√8, at a slope of 1.
    error = np.maximum(moves.std(axis=1), 8**-0.5)
    largest = np.quantile(np.abs(moves / error[:, None]).max(axis=0), confidence)
    # The whole curve is no surer than one point of it, even if ties hold every resample still.
    reach = error * max(largest, critical(confidence))
    # Resamples stand still where the curve lies on an edge. There none of n rows was positive,
    # which bounds the rate by −log(α/2)/n, or by its root on these axes.
    inside = np.min([x, y, *(roots * np.pi / 2 - [x, y])], axis=0)
    reach = np.maximum(reach, np.sqrt(-np.log((1 - confidence) / 2)) - inside)

    def moved(shift: np.ndarray) -> np.ndarray:
        return np.sin((np.stack([x - shift, y + shift]) / roots).clip(0, np.pi / 2)) ** 2

    # Where the reach varies, an edge of the band may double back: keep its outer envelope.
    lower_fpf, lower_tpf = moved(-reach)
    upper_fpf, upper_tpf = moved(reach)
    low = np.interp(_FPF, np.maximum.accumulate(lower_fpf), _least_ahead(lower_tpf), left=0.0)
    return low, np.interp(
        _FPF, _least_ahead(upper_fpf), np.maximum.accumulate(upper_tpf), right=1.0
    )


def _least_ahead(values: np.ndarray) -> np.ndarray:
    return np.minimum.accumulate(values[::-1])[::-1]
