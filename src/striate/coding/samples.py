"""Which samples of a signal count, and how much: its mask and its weights, checked."""

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.model.dictionary import Dictionary
from striate.operators.blur import Blur, within_frame
from striate.validation import mask_array, real_array


def as_mask(
    mask: ArrayLike | None, shape: tuple[int, ...], dictionary: Dictionary
) -> np.ndarray | None:
    """A user's mask, checked and with the canonical axes; None if all is known."""
    if mask is None:
        return None
    array = _per_sample(mask_array(mask), "mask", shape, dictionary)
    return None if array.all() else array.astype(bool, order="C")


def _per_sample(
    array: np.ndarray, name: str, shape: tuple[int, ...], dictionary: Dictionary
) -> np.ndarray:
    """A view with the canonical axes of an array that may lack the signal's channels."""
    if dictionary.channel_axis and array.shape == dictionary.without_channels(shape):
        array = np.broadcast_to(np.expand_dims(array, dictionary.channel_axis), shape)
    if array.shape != shape:
        raise InputError(
            f"{name} must have the signal's shape {shape}, with or without channels; "
            f"got {array.shape}"
        )
    return dictionary.to_canonical(array)


def as_sample_weights(
    sample_weights: ArrayLike,
    known: np.ndarray | None,
    shape: tuple[int, ...],
    dictionary: Dictionary,
) -> tuple[np.ndarray, float, np.ndarray | None]:
    """Checked weights, their median, and the mask without the samples that have none."""
    array = real_array(sample_weights, "sample_weights")
    pairs = zip(array.shape, shape, strict=False)
    if array.ndim in (0, len(shape)) and all(given in (1, size) for given, size in pairs):
        array = np.broadcast_to(array, shape)
    weights = _per_sample(array, "sample_weights", shape, dictionary).astype(np.float64, order="C")
    if known is not None:
        weights[~known] = 0
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(
            "sample_weights must be finite, and zero or more; 1 / variance suits noise that varies"
        )
    counted = weights > 0
    typical = float(np.median(weights[counted])) if counted.any() else 1.0
    weights[~counted] = typical
    return weights, typical, None if counted.all() else counted


def without_edges(known: np.ndarray | None, blur: Blur, shape: tuple[int, ...]) -> np.ndarray:
    """The mask without the samples that saw beyond the frame."""
    inside = np.broadcast_to(within_frame(blur, shape[1:]), shape)
    if not inside.any():
        raise InputError(
            f"a PSF of shape {blur.psf.shape} reaches beyond the frame from every sample; cut it "
            "smaller, or do not call the signal cropped"
        )
    return inside.copy() if known is None else inside & known
