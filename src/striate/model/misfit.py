"""A reconstruction's error, kept without the signal."""

import math
from typing import NamedTuple

import numpy as np

from striate.model.geometry import Forward
from striate.operators.kernels.dense import dot


class Misfit(NamedTuple):
    """Enough of an error to give its exact energy after any coefficients are removed.

    The error is `e = signal - gain * D x`. `gain` is the mask, times the contrast map where the
    error is that of the restored signal.
    """

    energy: float  # |e|^2
    correlation: np.ndarray  # D'(gain * e) at each non-zero
    peak: float  # the signal's maximum

    @classmethod
    def of(
        cls, error: np.ndarray, gain: np.ndarray | None, peak: float, forward: Forward
    ) -> "Misfit":
        """Measure an error, where `forward` is `D`, with any blur, on the code's non-zeros."""
        weighted = error if gain is None else error * gain
        return cls(dot(error, error), forward.adjoint(weighted), peak)

    def without(
        self, removed: np.ndarray, keep: np.ndarray, gain: np.ndarray | None, forward: Forward
    ) -> "Misfit":
        """The misfit once the values `removed`, which are zero where `keep` holds, are gone."""
        lost = forward(removed)
        change = Misfit.of(lost if gain is None else lost * gain, gain, self.peak, forward)
        cross_term = float(np.multiply(self.correlation, removed, dtype=np.float64).sum())
        return Misfit(
            energy=max(0.0, self.energy + 2 * cross_term + change.energy),
            correlation=(self.correlation + change.correlation)[keep],
            peak=self.peak,
        )

    def psnr(self, samples: int) -> float:
        """In dB over this many samples: infinite without error, and NaN without a positive peak."""
        if self.energy == 0:
            return math.inf
        if self.peak <= 0:
            return math.nan
        return 20 * math.log10(self.peak) - 10 * math.log10(self.energy / max(samples, 1))
