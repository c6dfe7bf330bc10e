"""The samples that scikit-learn hands over, as signals with the axes that a dictionary takes."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from striate.coding.prepare import prepare
from striate.coding.settings import Settings
from striate.errors import InputError
from striate.model.dictionary import Dictionary
from striate.model.scale import image_scale
from striate.validation import real_array, require_finite, whole_number


class Layout(NamedTuple):
    """The axes of the training signals, which all later ones must have too."""

    axes: int  # those of an atom, without its channels
    channels: int
    channel_axis: int | None  # of a signal as it is given
    atoms_channel_axis: int | None

    @classmethod
    def of(cls, signal: np.ndarray, channel_axis: int | None, dictionary: Dictionary) -> "Layout":
        """That of this signal, which is refused if the atoms have other channels."""
        channels = 1 if channel_axis is None else signal.shape[channel_axis]
        if dictionary.channel_axis and (channel_axis is None or channels != dictionary.channels):
            raise InputError(
                f"the atoms have {dictionary.channels} channels, but a sample of shape "
                f"{signal.shape} has {channels}; check channel_axis, or use atoms without channels"
            )
        return cls(len(dictionary.atom_shape), channels, channel_axis, dictionary.channel_axis)

    @property
    def codes_channels_apart(self) -> bool:
        """Whether the signals have channels that the atoms lack."""
        return self.channel_axis is not None and self.atoms_channel_axis is None

    def arrange(self, signals: list[np.ndarray]) -> list[np.ndarray]:
        """Views with any channels where the atoms have theirs, or else last."""
        axis = self.channel_axis
        for number, signal in enumerate(signals):
            has_the_axes = signal.ndim == self.axes + (axis is not None)
            if not has_the_axes or (axis is not None and signal.shape[axis] != self.channels):
                had = "no channels" if axis is None else f"{self.channels} channels on axis {axis}"
                raise InputError(
                    f"signal {number} has shape {signal.shape}, but the first one in fit was "
                    f"{self.axes}-D with {had}"
                )
        if axis is None:
            return signals
        return [np.moveaxis(signal, axis, self.atoms_channel_axis or -1) for signal in signals]


def is_table(X: Any) -> bool:
    """Whether `X` is for scikit-learn to check: anything but a stack or a ragged list."""
    if isinstance(X, list | tuple):
        shapes = {np.shape(row) for row in X}
        return len(shapes) <= 1 and all(len(shape) < 2 for shape in shapes)
    return getattr(X, "ndim", 2) <= 2


def as_signals(samples: Iterable[Any], shape: tuple[int, ...] | None) -> list[np.ndarray]:
    """Checked arrays in their own types, reshaped if a `shape` is given."""
    signals = []
    for number, sample in enumerate(samples):
        signal = real_array(sample, f"signal {number}")
        require_finite(signal, f"signal {number}")
        if shape is not None and signal.size != math.prod(shape):
            raise InputError(
                f"signal {number} has {signal.size} values, which do not fill signal_shape={shape}"
            )
        signals.append(signal if shape is None else signal.reshape(shape))
    if not signals:
        raise InputError("X holds no signal")
    if len({signal.dtype for signal in signals}) > 1:
        common = np.result_type(*{signal.dtype for signal in signals})
        return [signal.astype(common) for signal in signals]
    return signals


def as_sides(value: Any, name: str) -> tuple[int, ...]:
    """One whole number, or several, as a tuple."""
    return tuple(whole_number(side, name) for side in np.ravel(value).tolist())


def find_channels(shape: tuple[int, ...], axes: int, given: int | None) -> int | None:
    """The axis of channels, in a signal for atoms with so many `axes`; None if there is none.

    Unless it is `given`, it is the shorter of the first and the last.
    """
    if len(shape) == axes and given is None:
        return None
    if len(shape) != axes + 1:
        advice = "; for flattened rows, give signal_shape" if len(shape) < axes else ""
        wanted = "and one of channels" if given is not None else "and perhaps one of channels"
        raise InputError(
            f"each sample of X must have the atoms' {axes} axes {wanted}, "
            f"got samples of shape {shape}{advice}"
        )
    if given is None:
        return 0 if shape[0] < shape[-1] else axes
    if whole_number(given, "channel_axis", minimum=-len(shape)) > axes:
        raise InputError(f"channel_axis={given} names no axis of a sample of shape {shape}")
    return given % len(shape)


def shared_scale(
    signals: Sequence[np.ndarray], dictionary: Dictionary, settings: Settings
) -> float:
    """In stored values. As in a folder, images share their largest, and recordings the median."""
    if len(dictionary.atom_shape) > 1:
        return max(map(image_scale, signals))
    varying = [signal for signal in signals if signal.min() < signal.max()]
    scales = [prepare(signal, dictionary, settings=settings).scale for signal in varying]
    return float(np.median(scales)) if scales else 1.0
