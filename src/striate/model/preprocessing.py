"""Invertible preprocessing: `signal = lowpass + contrast * detail`, and only the detail is coded.

Arrays here have their channels first. Each channel is treated alone. Under a mask only known
samples count, and one of floats says how much each does, where 1 is typical.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.fft

from striate.errors import InputError
from striate.validation import positive_number, whole_number

MIN_COVERAGE = 1e-3  # of a window by known samples


class Decomposition(NamedTuple):
    """A signal as `lowpass + contrast * detail`. Each has the signal's shape.

    Attributes:
        detail: What is coded.
        lowpass: The local mean.
        contrast: The local contrast; None stands for 1.
    """

    detail: np.ndarray
    lowpass: np.ndarray
    contrast: np.ndarray | None


@dataclass(frozen=True)
class HighPass:
    """Subtract the Tikhonov low-pass: the `l` with the least `|l - signal|^2 + weight |grad l|^2`.

    Args:
        weight: A larger one leaves coarser detail to code, up to about `sqrt(weight)` samples.
    """

    weight: float = 5.0
    name: ClassVar[str] = "highpass"

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", positive_number(self.weight, "the high-pass weight"))

    def split(self, signal: np.ndarray, mask: np.ndarray | None = None) -> Decomposition:
        """Take a signal apart.

        Args:
            signal: Floats, with channels first.
            mask: True where the signal is known, of the same shape. By default all is.

        Returns:
            The `detail`, the `lowpass` and no `contrast`, each of the signal's shape.
        """
        lowpass = np.empty_like(signal)
        for channel, samples in enumerate(signal):
            known = None if mask is None else mask[channel]
            lowpass[channel] = _smooth_known(self._smooth, samples, known)
        return Decomposition(signal - lowpass, lowpass, None)

    def _smooth(self, samples: np.ndarray) -> np.ndarray:
        # The filter falls by a factor of e every sqrt(weight) samples.
        padded, inner = _mirror(samples, math.ceil(7 * math.sqrt(self.weight)), fast=True)
        *whole_axes, half_axis = padded.shape
        frequencies = np.ix_(*map(np.fft.fftfreq, whole_axes), np.fft.rfftfreq(half_axis))
        roughness = [
            (4 * self.weight * np.sin(np.pi * along_axis) ** 2).astype(samples.dtype)
            for along_axis in frequencies
        ]
        spectrum = scipy.fft.rfftn(padded)
        spectrum /= reduce(np.add, roughness) + 1
        return scipy.fft.irfftn(spectrum, padded.shape, overwrite_x=True)[inner]


@dataclass(frozen=True)
class ContrastNormalisation:
    """Subtract the local mean, and divide by the local norm (Jarrett et al. 2009).

    Where the norm is under its average over the signal, that average serves instead.

    Args:
        radius: In samples: the Gaussian window ends there, at three standard deviations.
    """

    radius: int = 7
    name: ClassVar[str] = "contrast"

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", whole_number(self.radius, "the contrast radius"))

    def split(self, signal: np.ndarray, mask: np.ndarray | None = None) -> Decomposition:
        """Take a signal apart.

        Args:
            signal: Floats, with channels first.
            mask: True where the signal is known, of the same shape. By default all is.

        Returns:
            The `detail`, the `lowpass` and the `contrast`, each of the signal's shape.
        """
        lowpass, contrast = np.empty_like(signal), np.empty_like(signal)
        for channel, samples in enumerate(signal):
            padded, inner = _mirror(samples.astype(np.float64), self.radius)
            known = None if mask is None else _mirror(mask[channel], self.radius)[0]
            mean = _smooth_known(self._smooth, padded, known)
            norm = np.sqrt(np.maximum(_smooth_known(self._smooth, (padded - mean) ** 2, known), 0))
            lowpass[channel] = mean[inner]
            contrast[channel] = np.maximum(norm[inner], norm.mean() or 1)
        return Decomposition((signal - lowpass) / contrast, lowpass, contrast)

    def _smooth(self, samples: np.ndarray) -> np.ndarray:
        from scipy.ndimage import correlate1d

        window = np.exp(-0.5 * np.linspace(-3, 3, 2 * self.radius + 1) ** 2)
        for axis in np.flatnonzero(np.array(samples.shape) > 1):
            # Wrapping the mirrored margin is SPORCO's definition, and so the paper's.
            samples = correlate1d(samples, window / window.sum(), axis, mode="wrap")
        return samples


Preprocessing = HighPass | ContrastNormalisation
_KINDS: dict[str, type[Preprocessing]] = {
    kind.name: kind for kind in (HighPass, ContrastNormalisation)
}


def as_preprocessing(choice: Preprocessing | str | None) -> Preprocessing | None:
    """The preprocessing that a name stands for, with its default parameter."""
    if choice is None or choice == "none":
        return None
    if isinstance(choice, HighPass | ContrastNormalisation):
        return choice
    if choice not in tuple(_KINDS):
        raise InputError(f"preprocessing must be 'highpass', 'contrast' or 'none', got {choice!r}")
    return _KINDS[choice]()


def to_fields(preprocessing: Preprocessing | None) -> dict[str, Any] | None:
    """How a file's header describes a preprocessing."""
    return {"name": preprocessing.name, **asdict(preprocessing)} if preprocessing else None


def from_fields(fields: dict[str, Any] | None) -> Preprocessing | None:
    """Undo `to_fields`."""
    if not fields:
        return None
    parameters = dict(fields)
    return _KINDS[parameters.pop("name")](**parameters)


def _mirror(
    samples: np.ndarray, margin: int, fast: bool = False
) -> tuple[np.ndarray, tuple[slice, ...]]:
    """The samples padded by reflection, and where they lie in the result.

    If `fast`, the padding goes on to a size that transforms quickly.
    """
    pads, inner = [], []
    for size in samples.shape:
        total = 0 if size == 1 else 2 * margin
        if fast:
            total = scipy.fft.next_fast_len(size + total, real=True) - size
        pads.append((total // 2, total - total // 2))
        inner.append(slice(total // 2, total // 2 + size))
    return np.pad(samples, pads, mode="symmetric"), tuple(inner)


def _smooth_known(
    smooth: Callable[[np.ndarray], np.ndarray], samples: np.ndarray, known: np.ndarray | None
) -> np.ndarray:
    """A local average of the known samples, which fades to their overall mean far from any."""
    values = samples if known is None else samples[known > 0]
    if values.size == 0 or values.min() == values.max():
        # Exactly, or rounding would pass for detail.
        return np.full_like(samples, values.flat[0] if values.size else 0)
    mean = values.mean()
    if known is None:
        return mean + smooth(samples - mean)
    if known.dtype != bool:
        mean = np.average(samples, weights=known)
    coverage = np.maximum(smooth(known.astype(samples.dtype)), MIN_COVERAGE)
    return mean + smooth(np.where(known, samples - mean, 0) * known) / coverage
