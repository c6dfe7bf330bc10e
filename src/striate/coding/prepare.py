"""From a user's signal to a checked and preprocessed one, whose scale is known."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from striate.coding.samples import as_mask, as_sample_weights, without_edges
from striate.coding.settings import Settings
from striate.errors import InputError
from striate.model.dictionary import Dictionary
from striate.model.geometry import Geometry
from striate.model.preprocessing import ContrastNormalisation, Decomposition, HighPass
from striate.model.scale import image_scale, recording_scale
from striate.storage.packing import Quantised
from striate.validation import (
    as_float,
    divisor,
    positive_number,
    real_array,
    require_finite,
    require_size,
)

_PLAIN = Settings()
_ROBUST_ROUNDS = 6
_BACKGROUND_PER_HIGH_PASS = 0.2  # of their weights; this deblurs photographs best


@dataclass(frozen=True)
class Prepared:
    """A signal that is ready to code. All arrays but `source` have the canonical axes."""

    geometry: Geometry
    source: np.ndarray  # as it was given
    scale: float  # in the source's stored values
    detail: np.ndarray  # what is coded; zero where unknown
    mask: np.ndarray | None
    lowpass: Quantised | None
    contrast: Quantised | None
    sample_weights: np.ndarray | None = None  # positive; `typical_weight` where unknown
    typical_weight: float = 1.0  # their median
    background: float | None = None  # the weight of its roughness

    @property
    def dictionary(self) -> Dictionary:
        """With the preprocessing that was applied."""
        return self.geometry.dictionary

    @property
    def dense_shape(self) -> tuple[int, ...]:
        """The shape of its code's maps."""
        return self.geometry.dense_shape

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
    settings: Settings = _PLAIN,
    sample_weights: ArrayLike | None = None,
) -> Prepared:
    """Check a signal, apply the dictionary's preprocessing, and find the scale if none is given."""
    source = real_array(signal, "the signal")
    geometry = check_geometry(source.shape, settings.preprocessed_by(dictionary), settings)
    axes, preprocessing = geometry.axes, geometry.dictionary.preprocessing
    known = as_mask(mask, source.shape, axes)
    weights, typical_weight = None, 1.0
    if sample_weights is not None:
        weights, typical_weight, known = as_sample_weights(
            sample_weights, known, source.shape, axes
        )
    if settings.operator and settings.operator.cropped:
        known = without_edges(known, settings.operator, geometry.canonical_shape(source.shape))
    samples = known_samples(source, axes, known)
    advice = "; mark missing samples with a mask"
    require_finite(axes.from_canonical(samples), "the signal", advice)

    background = settings.background
    if settings.operator and isinstance(dictionary.preprocessing, HighPass) and not background:
        weight = _BACKGROUND_PER_HIGH_PASS * dictionary.preprocessing.weight
        background = weight * typical_weight * settings.blur_gain**2

    detail, lowpass, contrast = samples, None, None
    if preprocessing:
        _require_summable(samples)
        counts = known
        if weights is not None:
            counts = (weights / typical_weight).astype(samples.dtype)
            counts *= True if known is None else known
        detail, lowpass, contrast = preprocessing.split(samples, counts)
        if settings.huber and isinstance(preprocessing, HighPass):
            detail, lowpass, _ = _resist_outliers(preprocessing, samples, counts, settings.huber)
        if known is not None:
            detail *= known

    if scale is not None:
        scale = positive_number(scale, "scale")
    elif len(dictionary.atom_shape) > 1:
        scale = image_scale(axes.to_canonical(source), known)
    else:  # without the low-pass, since drift can dwarf all that is coded
        varying = samples if lowpass is None else samples - lowpass
        if background:
            varying = HighPass(background / typical_weight).split(samples, known).detail
        scale = recording_scale(varying, known) * divisor(source.dtype)
    prepared = Prepared(
        geometry=geometry,
        source=source,
        scale=scale,
        detail=detail,
        mask=known,
        lowpass=None if lowpass is None else Quantised.of(lowpass),
        contrast=None if contrast is None else Quantised.of(contrast),
        sample_weights=weights,
        typical_weight=typical_weight,
        background=background,
    )
    if background and not settings.background:
        background *= _share_of_usual_penalty(prepared, settings)
        return replace(prepared, background=background)
    return prepared


def _share_of_usual_penalty(signal: Prepared, settings: Settings) -> float:
    """How far the penalty lies below the dictionary's; at most 1.

    Deconvolution needs a small one. A background that stands in for the high-pass must cheapen in
    step, or the atoms would take over the low frequencies that they were never made for.
    """
    unit = signal.typical_weight * settings.blur_gain
    dictionary = signal.dictionary.with_default_penalty()
    usual = Settings().require_penalty(dictionary) * unit
    usual *= signal.penalty_unit if dictionary.relative_penalty else 1
    if settings.target_error:  # which is about the penalty that meets it
        return min(1, settings.target_error * unit / math.sqrt(signal.typical_weight) / usual)
    return min(1, settings.penalty / usual) if settings.penalty else 1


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


def _resist_outliers(
    high_pass: HighPass, samples: np.ndarray, counts: np.ndarray | None, huber: float
) -> Decomposition:
    """Take the low-pass as Huber's local mean: impulses would leave blotches in a plain one."""
    trust = np.ones_like(samples)
    for _ in range(_ROBUST_ROUNDS):
        parts = high_pass.split(samples, trust if counts is None else trust * counts)
        trust = huber / np.abs(parts.detail).clip(min=huber)
        trust /= np.median(trust)
    return parts


def check_geometry(shape: tuple[int, ...], dictionary: Dictionary, settings: Settings) -> Geometry:
    """That of a signal of this shape, which is refused if it does not fit the atoms."""
    axis = settings.channel_axis
    if axis is not None:
        if not -len(shape) <= axis < len(shape):
            raise InputError(f"channel_axis={axis} names no axis of a signal of shape {shape}")
        axis = axis % len(shape) - len(shape)
    asks_for_grey_atoms = settings.joins_channels or axis not in (None, dictionary.channel_axis)
    if dictionary.channel_axis and asks_for_grey_atoms:
        raise InputError(
            f"these atoms have channels of their own, on axis {dictionary.channel_axis}, which one "
            "coefficient serves together; channel_axis and groups='channels' are for grey atoms"
        )
    if axis is None and settings.joins_channels:
        raise InputError("groups='channels' needs the signal's channel_axis, such as -1")
    if axis is None or dictionary.channel_axis:
        axis = None
        check_axes(shape, dictionary)
    elif len(shape) != dictionary.atoms.ndim:
        raise InputError(
            f"a signal with a channel_axis has one axis more than an atom's "
            f"{len(dictionary.atom_shape)}; got shape {shape}"
        )
    geometry = Geometry(dictionary, shape, axis, settings.operator)
    name = "the scene" if settings.operator else "the signal"
    require_size(geometry.axes.without_channels(geometry.scene_shape), name)
    return geometry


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
        return (
            "For several channels give channel_axis or use atoms with as many, and for many "
            "signals use encode_many"
        )
    return (
        "For colour give channel_axis, use a dictionary with channels or convert to grey, and for "
        "many signals use encode_many"
    )
