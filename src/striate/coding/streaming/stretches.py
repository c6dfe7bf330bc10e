"""A long 1-D signal, checked and preprocessed one stretch at a time."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from striate.coding.prepare import check_axes, check_geometry
from striate.coding.samples import as_mask
from striate.coding.settings import Settings
from striate.errors import InputError
from striate.model.dictionary import Dictionary
from striate.model.preprocessing import ContrastNormalisation, HighPass
from striate.model.scale import recording_scale
from striate.recordings.arrays import from_array
from striate.recordings.recording import Recording
from striate.validation import divisor, float_type, positive_number, real_array, require_size

LONG = 2**21  # values, over all channels: a signal of more is never held whole
_SCALE_STRETCHES = 64  # evenly spaced, they stand for a long signal when its scale is found
_HIGH_PASS_REACH = 20  # in its decay lengths


class Stretch(NamedTuple):
    """A part of a signal. Each array is `(channels, 1, 1, samples)`."""

    samples: np.ndarray  # as given, but as floats; zero where unknown
    detail: np.ndarray  # what is coded; zero where unknown
    mask: np.ndarray | None
    lowpass: np.ndarray | None


class Stretches:
    """Reads a `Recording`, or an array that may be mapped from a file, for one dictionary.

    Args:
        signal: A recording, whose NaN are missing samples, or an array with the axes of one atom.
        dictionary: With 1-D atoms.
        mask: As in `encode`.
        scale: As in `encode`.
    """

    def __init__(
        self,
        signal: Any,
        dictionary: Dictionary,
        mask: ArrayLike | None = None,
        scale: float | None = None,
    ) -> None:
        self.dictionary = dictionary
        self._allows_nan = isinstance(signal, Recording)
        if isinstance(signal, Recording):
            self._recording, self.source_dtype = signal, np.dtype(np.float64)
            self.shape = shape_for(signal, dictionary)
        else:
            array = real_array(signal, "the signal")
            check_axes(array.shape, dictionary)
            self._recording = from_array(dictionary.to_canonical(array)[:, 0, 0], rate=1.0)
            self.shape, self.source_dtype = array.shape, array.dtype
        self.length = self._recording.samples
        self._mask = as_mask(mask, self.shape, dictionary)
        self.scale = self._find_scale() if scale is None else positive_number(scale, "scale")

    @property
    def penalty_unit(self) -> float:
        """What makes a relative penalty absolute: the scale, in the units of the detail."""
        if isinstance(self.dictionary.preprocessing, ContrastNormalisation):
            return 1.0
        return self.scale / divisor(self.source_dtype)

    def read(self, start: int, stop: int) -> Stretch:
        """A stretch, high-passed as it would be within the whole signal."""
        preprocessing = self.dictionary.preprocessing
        reach = 0
        if isinstance(preprocessing, HighPass):
            reach = math.ceil(_HIGH_PASS_REACH * math.sqrt(preprocessing.weight))
        first = max(0, start - reach)
        samples, known = self.read_samples(first, stop + reach)
        detail, lowpass = samples, None
        if preprocessing:
            detail, lowpass, _ = preprocessing.split(samples, known)
            if known is not None:
                detail *= known
        inner = np.s_[..., start - first : stop - first]
        return Stretch(
            samples=samples[inner],
            detail=detail[inner],
            mask=None if known is None or known[inner].all() else known[inner],
            lowpass=None if lowpass is None else lowpass[inner],
        )

    def read_samples(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray | None]:
        """A stretch without any preprocessing, zero where it is unknown, and its mask."""
        values = self._recording.read(start, stop)[:, None, None]
        known = ~np.isnan(values)
        expected = True if self._mask is None else self._mask[..., start:stop]
        if not self._allows_nan and (surprises := expected & ~known).any():
            raise InputError(
                f"the signal must be finite, but has NaN or infinite values, first at sample "
                f"{start + surprises.any(axis=0).argmax()}; mark missing samples with a mask"
            )
        known &= expected
        values /= divisor(self.source_dtype)
        samples = values.astype(float_type(self.source_dtype), copy=False)
        if known.all():
            return samples, None
        samples[~known] = 0
        return samples, known

    def _find_scale(self) -> float:
        """As `prepare` finds it, but for a long signal from a sample of its stretches."""
        spans = [(0, self.length)]
        if math.prod(self.shape) > LONG:
            size = max(1, LONG // 2 // _SCALE_STRETCHES // self.dictionary.channels)
            starts = np.linspace(0, self.length - size, _SCALE_STRETCHES).astype(int).tolist()
            spans = [(start, start + size) for start in starts]
        varying, known = [], []
        for span in spans:
            samples, _, mask, lowpass = self.read(*span)
            varying.append(samples if lowpass is None else samples - lowpass)
            known.append(np.ones(samples.shape, bool) if mask is None else mask)
        spread = recording_scale(np.concatenate(varying, -1), np.concatenate(known, -1))
        return spread * divisor(self.source_dtype)


def shape_for(recording: Recording, dictionary: Dictionary) -> tuple[int, ...]:
    """The shape that a recording has with the axes of one atom, if the atoms fit it."""
    if len(dictionary.atom_shape) != 1 or dictionary.channels != recording.channels:
        raise InputError(
            f"a {recording} needs 1-D atoms with as many channels, but this is a {dictionary}; "
            "choose its channels with `pick`, or --pick"
        )
    if dictionary.channel_axis is None:
        return (recording.samples,)
    shape = (recording.channels, recording.samples)
    return shape if dictionary.channel_axis == -2 else shape[::-1]


def read_whole(
    recording: Recording, dictionary: Dictionary, mask: ArrayLike | None, settings: Settings
) -> tuple[np.ndarray, np.ndarray, Settings]:
    """A recording as an array with the axes of one atom, and a mask that has its gaps too.

    If grey atoms are to code each of its channels, those come first, and the settings say so.
    """
    shape: tuple[int, ...] = recording.channels, recording.samples
    if settings.keeps_channels and dictionary.channel_axis is None:
        settings = replace(settings, channel_axis=0)
    else:
        shape = shape_for(recording, dictionary)
    require_size((recording.samples,), "a signal that is coded whole")
    axes = check_geometry(shape, dictionary, settings).axes
    values = recording.read()[:, None, None]
    known, given = ~np.isnan(values), as_mask(mask, shape, axes)
    if given is not None:
        known &= given
    return axes.from_canonical(values), axes.from_canonical(known), settings


def is_long(signal: Any, dictionary: Dictionary) -> bool:
    """Whether this is a recording or an array, for 1-D atoms, that is too long to hold whole."""
    if isinstance(signal, Recording):
        return signal.channels * signal.samples > LONG
    return len(dictionary.atom_shape) == 1 and isinstance(signal, np.ndarray) and signal.size > LONG
