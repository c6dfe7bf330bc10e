"""How a smooth background is charged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np
import scipy.fft

from striate.operators.fourier import FourierFilter, fourier_filter
from striate.operators.kernels.dense import dot
from striate.operators.kernels.layout import Triple

Filter = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Roughness:
    """`weight |grad b|^2 / 2 = b . L b / 2`, for each channel of a background `b`.

    The gradient is the difference of neighbours, across the edges only if the boundary is periodic.
    A Fourier or a cosine transform then makes `L` diagonal. A constant costs nothing, so the dual
    allows only correlations that sum to zero in each channel.
    """

    weight: float
    shape: Triple
    periodic: bool

    def value(self, background: np.ndarray) -> float:
        """The charge for a background, `(channels, *shape)`."""
        total = 0.0
        for axis in self._axes:
            if self.periodic:
                steps = background - np.roll(background, 1, axis)
            else:
                steps = np.diff(background, axis=axis)
            total += dot(steps, steps)
        return 0.5 * self.weight * total

    def conjugate(self, correlation: np.ndarray) -> float:
        """What a dual pays for these correlations with the background, which sum to zero."""
        exact = correlation.astype(np.float64)
        return 0.5 * dot(exact, self._exact_inverse(exact))

    def proximal(self, step: float, dtype: np.dtype) -> Filter:
        """The proximal map of `step` times the charge."""
        return self.filter((1 / (1 + step * self.spectrum)).astype(dtype))

    def filter(self, gain: np.ndarray) -> Filter:
        """The function of `L` that `gain` gives for each element of `spectrum`, in its type."""
        if not self.periodic:
            return partial(_filter_cosines, gain, self._axes)
        if gain.dtype not in self._fourier:
            self._fourier[gain.dtype] = fourier_filter(self.shape, gain.dtype, True, threads=1)
        fourier = self._fourier[gain.dtype]
        arranged = fourier.arrange(gain)

        def apply(background: np.ndarray) -> np.ndarray:
            out = np.empty(background.shape, background.dtype)
            for channel, filtered in zip(np.ascontiguousarray(background), out, strict=True):
                fourier.apply(arranged, channel, filtered)
            return out

        return apply

    @cached_property
    def spectrum(self) -> np.ndarray:
        """The eigenvalues of `L`."""
        depth, height, width = self.shape
        if self.periodic:
            cycles = [np.fft.fftfreq(depth), np.fft.fftfreq(height), np.fft.rfftfreq(width)]
        else:
            cycles = [np.arange(size) / (2 * size) for size in self.shape]
        return self.spectrum_at(np.ix_(*cycles))

    def spectrum_at(self, frequencies: tuple[np.ndarray, ...]) -> np.ndarray:
        """The gain of `L` at these frequencies along each axis, in cycles per sample."""
        return self.weight * reduce(np.add, (4 * np.sin(np.pi * f) ** 2 for f in frequencies))

    @cached_property
    def _exact_inverse(self) -> Filter:
        spectrum = self.spectrum
        return self.filter(np.divide(1, spectrum, out=np.zeros_like(spectrum), where=spectrum > 0))

    @cached_property
    def _fourier(self) -> dict[np.dtype, FourierFilter]:
        return {}

    @property
    def _axes(self) -> list[int]:
        return [axis for axis in (-3, -2, -1) if self.shape[axis] > 1] or [-1]


def _filter_cosines(gain: np.ndarray, axes: list[int], background: np.ndarray) -> np.ndarray:
    spectrum = scipy.fft.dctn(background, axes=axes)
    spectrum *= gain
    return scipy.fft.idctn(spectrum, axes=axes, overwrite_x=True)
