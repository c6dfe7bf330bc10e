"""How a reconstruction's error is charged."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from striate.operators.kernels.dense import dot


@dataclass(frozen=True)
class SquaredError:
    """`sum w h(signal - reconstruction)` over the known samples.

    `h(e)` is `e^2 / 2`, or with `huber`, `huber |e| - huber^2 / 2` beyond that. The dual is
    `u . signal - sum u^2 / (2 w)`, for any `u` that is zero where the signal is unknown and within
    `limits`. At the optimum, `u` is `dual_of` the residual. The static methods take sums, so that a
    solver may form them on any device.
    """

    signal: np.ndarray  # (channels, depth, height, width); zero where unknown
    mask: np.ndarray | None  # of the same shape; True where known
    weights: np.ndarray | None = None  # `w`, of the same shape; positive, also where unknown
    huber: float | None = None

    @property
    def is_plain(self) -> bool:
        """Whether this is half the sum of squares."""
        return self.weights is None and self.huber is None

    @cached_property
    def limits(self) -> np.ndarray | None:
        """The largest magnitude of the dual at each sample, or at all; None if there is none."""
        if self.huber is None:
            return None
        return self.weighted(np.array(self.huber, self.signal.dtype))

    def of_channels(self, channels: slice) -> "SquaredError":
        """The charge for some of the channels alone."""
        mask = None if self.mask is None else self.mask[channels]
        weights = None if self.weights is None else self.weights[channels]
        return SquaredError(self.signal[channels], mask, weights, self.huber)

    def weighted(self, samples: np.ndarray) -> np.ndarray:
        """`w samples`, which may be the same array."""
        return samples if self.weights is None else samples * self.weights

    def unweighted(self, samples: np.ndarray) -> np.ndarray:
        """`samples / w`, which may be the same array."""
        return samples if self.weights is None else samples / self.weights

    def apply_mask(self, samples: np.ndarray) -> np.ndarray:
        """Zero the unknown samples, in place."""
        if self.mask is not None:
            samples *= self.mask
        return samples

    def residual(self, reconstruction: np.ndarray) -> np.ndarray:
        """What a reconstruction leaves of the known samples."""
        return self.apply_mask(self.signal - reconstruction)

    def inliers(self, residual: np.ndarray) -> np.ndarray:
        """The part of a residual that is charged by its square, which may be the same array."""
        return residual if self.huber is None else residual.clip(-self.huber, self.huber)

    def dual_of(self, residual: np.ndarray) -> np.ndarray:
        """The gradient of `value`, which may be the same array."""
        return self.weighted(self.inliers(residual))

    def value(self, residual: np.ndarray) -> float:
        """The charge for a residual."""
        if self.is_plain:
            return self.value_of_energy(dot(residual, residual))
        dual = self.dual_of(residual)  # where Fenchel's inequality is an equality
        return dot(dual, residual) - self.value_of_energy(self.dual_energy(dual))

    def proximal(self, errors: np.ndarray, step: float) -> np.ndarray:
        """The errors that minimise `step` times the charge plus half their squared move."""
        dual = errors / (step + self.unweighted(np.ones((), errors.dtype)))
        return errors - step * self.apply_mask(self.within_limits(dual))

    def within_limits(self, dual: np.ndarray) -> np.ndarray:
        """The nearest dual that `huber` allows, which may be the same array."""
        return dual if self.limits is None else dual.clip(-self.limits, self.limits)

    def dual_energy(self, dual: np.ndarray) -> float:
        """`sum u^2 / w`."""
        return dot(dual, self.unweighted(dual))

    def dual_value(self, dual: np.ndarray, largest_score: float) -> float:
        """The best lower bound on a lasso's optimum that any multiple of `dual` proves.

        A multiple is feasible if it brings `largest_score`, the penalty's, down to 1.
        """
        return self.dual_value_of_sums(
            dot(dual, self.signal), self.dual_energy(dual), largest_score
        )

    @staticmethod
    def value_of_energy(energy: float) -> float:
        """A plain `value`, from the residual's sum of squares."""
        return 0.5 * energy

    @staticmethod
    def dual_value_of_sums(alignment: float, energy: float, largest_score: float) -> float:
        """`dual_value`, from `dual . signal` and the dual's energy."""
        if not (energy > 0 and alignment > 0 and math.isfinite(energy + largest_score)):
            return 0.0
        factor = min(alignment / energy, 1 / largest_score if largest_score > 0 else math.inf)
        return factor * alignment - 0.5 * factor**2 * energy
