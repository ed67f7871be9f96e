"""One calibration curve: its fit, and its resamples by pairs or by residuals."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ownrange.kernels import blocks
from ownrange.kernels import calibration as kernels
from ownrange.resampling.draws import Draws

# The kernel takes this many unknowns at once.
UNKNOWNS = 8
# Residuals are exchanged only among about this many neighbouring standards. Where there are
# enough standards to tell, that follows a variance of any smooth shape.
_NEIGHBOURS = 15
# Candidate variances are (floor² + x²)^(power/2): a background, and a part that grows with x.
_POWERS = (-1, 0, 1, 2, 3)
_FLOORS = 5
_BLOCK_CELLS = 1 << 11


@dataclass(frozen=True, eq=False)
class StandardCurve:
    """Standards in order of concentration `x`, and `UNKNOWNS` responses to calculate back."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    degree: int
    responses: np.ndarray
    noise_share: float

    @cached_property
    def observed(self) -> kernels.CurveFit[np.ndarray]:
        """The fit to the standards as they are. Its arrays have one row."""
        ones = np.ones((1, len(self.x)))
        # The variance at an unknown depends on its concentration, which must be found first.
        first = self._fit(ones, self.y, self.responses, self.x[:1].repeat(UNKNOWNS))
        return self._fit(ones, self.y, self.responses, first.values[0, 3:])

    @cached_property
    def fitted(self) -> np.ndarray:
        root = np.sqrt(self.weights)
        return self._project(root, self.y)[0]

    @property
    def is_exact(self) -> bool:
        """Whether the standards lie on the curve, within rounding error."""
        return bool(np.abs(self.y - self.fitted).max() <= 1e-13 * np.abs(self.y).max())

    def jackknife(self) -> np.ndarray:
        """The values without each standard in turn: (values, standards)."""
        rows = np.arange(len(self.x))
        parts = [self._refit(rows != part[:, None], self.y) for part in self._blocks(len(rows))]
        return np.concatenate([part.values for part in parts]).T

    def resampled(self, scheme: str, n_resamples: int, seed: int) -> tuple[np.ndarray, ...]:
        """Values and errors, (values, resamples), and whether each resampled curve rises."""
        n = len(self.x)
        sizes = np.array([len(part) for part in np.array_split(self.x, max(n // _NEIGHBOURS, 1))])
        local = Draws(sizes, n_resamples, seed)
        residuals = self._standardised(sizes)
        spread = np.sqrt(self.observed.variance[0, :n])
        noise = np.sqrt(self.noise_share * self.observed.variance_at_unknowns[0])
        nearest = np.minimum(np.searchsorted(self.x, self.observed.values[0, 3:]), n - 1)

        def one(part: np.ndarray) -> tuple[np.ndarray, ...]:
            span = part[0], part[-1] + 1
            if scheme == "pairs":
                counts, y = replace(local, sizes=np.array([n])).counts(*span)[:, :n], self.y
            else:
                counts = np.ones((len(part), n))
                y = self.fitted + spread * residuals[local.indices(*span)]
            error = noise * residuals[replace(local, stream=1).indices(*span)[:, nearest]]
            fit = self._refit(counts, y, error)
            return fit.values, fit.errors, fit.rising

        parts = [one(part) for part in self._blocks(n_resamples)]
        return tuple(np.concatenate(arrays).T for arrays in zip(*parts, strict=True))

    def _standardised(self, sizes: np.ndarray) -> np.ndarray:
        """Residuals with the variance and the leverage of their standard divided out."""
        root = self.observed.variance[0, : len(self.x)] ** -0.5
        fitted, leverage = self._project(root, self.y)
        residuals = (self.y - fitted) * root / np.sqrt(np.maximum(1 - leverage, 1e-8))
        starts = np.cumsum(sizes) - sizes
        residuals -= np.repeat(np.add.reduceat(residuals, starts) / sizes, sizes)
        return residuals / residuals.std()

    def _project(self, root: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fitted values and leverages under the weights `root`²."""
        basis = np.linalg.qr(np.vander(self._scaled(self.x), self.degree + 1) * root[:, None]).Q
        return basis @ (basis.T @ (root * y)) / root, np.sum(basis**2, axis=1)

    def _blocks(self, total: int) -> list[np.ndarray]:
        size = max(128 * _BLOCK_CELLS // blocks.bucket(len(self.x), 16), 1)
        return [np.arange(start, min(start + size, total)) for start in range(0, total, size)]

    def _refit(
        self, counts: np.ndarray, y: np.ndarray, error: np.ndarray | int = 0
    ) -> kernels.CurveFit[np.ndarray]:
        return self._fit(counts, y, self.responses + error, self.observed.values[0, 3:])

    def _fit(
        self, counts: np.ndarray, y: np.ndarray, responses: np.ndarray, unknowns: np.ndarray
    ) -> kernels.CurveFit[np.ndarray]:
        n, width = len(self.x), blocks.bucket(len(self.x), 16)
        x = np.pad(self.x, (0, width - n), "edge")
        middle, half = self._range
        standards = (
            self._scaled(x),
            np.pad(self.weights / self.weights.max(), (0, width - n)),
            self._log_shapes(x),
            self._log_shapes(np.nan_to_num(unknowns)),
            np.array([[1, -middle, middle**2], [0, 1, -2 * middle], [0, 0, 1]])
            / half ** np.arange(3),
            np.float64(self.noise_share),
        )
        padded = np.zeros((2, len(counts), width))
        padded[0, :, :n], padded[1, :, :n] = counts, y
        rows = (*padded, np.broadcast_to(responses, (len(counts), UNKNOWNS)))
        block = max(_BLOCK_CELLS // width, 1)
        shared = kernels.Standards._make(standards)
        fit = blocks.run(kernels.fit, rows, shared, kind="bulk", block=block, degree=self.degree)
        fit.values[:, 3:] = middle + half * fit.values[:, 3:]
        fit.errors[:, 3:] *= half
        return fit

    @property
    def _range(self) -> tuple[float, float]:
        return (self.x[-1] + self.x[0]) / 2, (self.x[-1] - self.x[0]) / 2

    def _scaled(self, x: np.ndarray) -> np.ndarray:
        middle, half = self._range
        return (x - middle) / half

    def _log_shapes(self, x: np.ndarray) -> np.ndarray:
        size = np.abs(self.x[self.x != 0])
        floors = np.geomspace(size.min() / 4, size.max() / 4, _FLOORS)
        log_size = np.log(np.hypot(floors[:, None], x) / size.max())
        return np.concatenate([power * log_size for power in _POWERS])
