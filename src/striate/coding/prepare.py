"""From a user's signal to a checked and preprocessed one, whose scale is known."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.model.dictionary import Dictionary
from striate.model.preprocessing import ContrastNormalisation
from striate.model.scale import image_scale, recording_scale
from striate.storage.packing import Quantised
from striate.validation import (
    as_float,
    divisor,
    mask_array,
    positive_number,
    real_array,
    require_finite,
    require_size,
)


@dataclass(frozen=True)
class Prepared:
    """A signal that is ready to code. All arrays but `source` have the canonical axes."""

    dictionary: Dictionary
    source: np.ndarray  # as it was given
    scale: float  # in the source's stored values
    detail: np.ndarray  # what is coded; zero where unknown
    mask: np.ndarray | None
    lowpass: Quantised | None
    contrast: Quantised | None

    @property
    def dense_shape(self) -> tuple[int, ...]:
        """The shape of its code's maps."""
        return len(self.dictionary), *self.dictionary.without_channels(self.source.shape)

    @property
    def penalty_unit(self) -> float:
        """What makes a relative penalty absolute: the scale, in the units of `detail`."""
        if isinstance(self.dictionary.preprocessing, ContrastNormalisation):
            return 1.0  # the units are divided out already
        return self.scale / divisor(self.source.dtype)


def prepare(
    signal: ArrayLike,
    dictionary: Dictionary,
    mask: ArrayLike | None = None,
    scale: float | None = None,
) -> Prepared:
    """Check a signal, apply the dictionary's preprocessing, and find the scale if none is given."""
    source = real_array(signal, "the signal")
    check_axes(source.shape, dictionary)
    require_size(dictionary.without_channels(source.shape), "the signal")
    known = as_mask(mask, source.shape, dictionary)
    samples = known_samples(source, dictionary, known)
    advice = "; mark missing samples with a mask"
    require_finite(dictionary.from_canonical(samples), "the signal", advice)

    detail, lowpass, contrast = samples, None, None
    if dictionary.preprocessing:
        _require_summable(samples)
        detail, lowpass, contrast = dictionary.preprocessing.split(samples, known)
        if known is not None:
            detail *= known

    if scale is not None:
        scale = positive_number(scale, "scale")
    elif len(dictionary.atom_shape) > 1:
        scale = image_scale(dictionary.to_canonical(source), known)
    else:  # without the low-pass, since drift can dwarf all that is coded
        varying = samples if lowpass is None else samples - lowpass
        scale = recording_scale(varying, known) * divisor(source.dtype)
    return Prepared(
        dictionary=dictionary,
        source=source,
        scale=scale,
        detail=detail,
        mask=known,
        lowpass=None if lowpass is None else Quantised.of(lowpass),
        contrast=None if contrast is None else Quantised.of(contrast),
    )


def known_samples(
    source: np.ndarray, dictionary: Dictionary, mask: np.ndarray | None
) -> np.ndarray:
    """A copy of the signal as floats with the canonical axes, zero where it is unknown."""
    samples = np.array(dictionary.to_canonical(as_float(source)), order="C")
    if mask is not None:
        samples[~mask] = 0
    return samples


def _require_summable(samples: np.ndarray) -> None:
    """Rasters mark missing data with the most negative float, which overflows in a filter."""
    extreme = max(samples.min(), samples.max(), key=abs)
    if abs(extreme) > np.finfo(samples.dtype).max / samples.size:
        raise InputError(
            f"the signal holds {extreme:.3g}, too near the limit of {samples.dtype} to filter; "
            "if that stands for missing samples, mark them with a mask"
        )


def check_axes(shape: tuple[int, ...], dictionary: Dictionary) -> None:
    """Refuse a signal of this shape unless it has the axes of one atom."""
    atom, axis = dictionary.atoms.shape[1:], dictionary.channel_axis
    if len(shape) != len(atom) or (axis and shape[axis] != atom[axis]):
        channels = f", with {atom[axis]} channels on axis {axis}" if axis else " and no channels"
        raise InputError(
            f"a signal has the axes of one atom: {len(atom)}{channels}; got shape {shape}. "
            + _shape_advice(shape, dictionary)
        )


def _shape_advice(shape: tuple[int, ...], dictionary: Dictionary) -> str:
    axis, has_atoms_axes = dictionary.channel_axis, len(shape) == dictionary.atoms.ndim - 1
    if axis and has_atoms_axes and dictionary.channels in shape:
        found = shape.index(dictionary.channels)
        return f"Move its channels there, with np.moveaxis(signal, {found}, {axis})"
    if len(dictionary.atom_shape) == 1:
        return "For several channels use atoms with as many, and for many signals use encode_many"
    return (
        "For colour use a dictionary with channels or convert to grey, and for many signals "
        "use encode_many"
    )


def as_mask(
    mask: ArrayLike | None, shape: tuple[int, ...], dictionary: Dictionary
) -> np.ndarray | None:
    """A user's mask, checked and with the canonical axes; None if all is known."""
    if mask is None:
        return None
    array = mask_array(mask)
    if dictionary.channel_axis and array.shape == dictionary.without_channels(shape):
        array = np.broadcast_to(np.expand_dims(array, dictionary.channel_axis), shape)
    if array.shape != shape:
        raise InputError(
            f"mask must have the signal's shape {shape}, with or without channels; "
            f"got {array.shape}"
        )
    return None if array.all() else dictionary.to_canonical(array).astype(bool, order="C")
