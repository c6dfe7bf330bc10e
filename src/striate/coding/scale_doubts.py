"""Say when the scale that a file was coded at does not suit it.

Such a code is nearly empty or far too dense, yet it converges, so nothing else would tell.
"""

import numpy as np

from striate.coding.sources import Loaded
from striate.model.scale import image_scale
from striate.runtime.defaults import SCALES_NAME

_TWO_BITS, _THREE_BITS = 2.5, 6.0  # ratios of scales that only so many bits of depth exceed


def describe_scale_doubt(loaded: Loaded, scale: float, has_empty: bool) -> str:
    """Why `scale` may not suit an input.

    Args:
        loaded: An input whose type and file do not fix its scale.
        scale: The one that it was coded at, which it shares with its folder.
        has_empty: Whether its code is empty, or that of one of its planes.

    Returns:
        The reason and a remedy, or "".
    """
    if loaded.is_blank:
        return ""
    own = loaded.own_scale()
    is_recording = len(loaded.dictionary.atom_shape) == 1
    if not is_recording and _THREE_BITS * (rest := _scale_without_hot_pixels(loaded)) < own:
        return (
            f"lone bright pixels raise its scale, and so its folder's, from {rest:g} to {own:g}; "
            f"if they are hot pixels, give the scale {rest:g}"
        )
    remedy = "give the scale, or code it into another folder"
    if own > scale * (_THREE_BITS if is_recording else _TWO_BITS):
        # Images share their largest scale, so a brighter one has come since that was recorded.
        remedy = remedy if is_recording else f"delete {SCALES_NAME} to measure the folder again"
        return f"its own scale, {own:g}, is far above its folder's, {scale:g}; {remedy}"
    if scale > own * (_TWO_BITS if has_empty else _THREE_BITS):
        return f"its own scale, {own:g}, is far below its folder's, {scale:g}; {remedy}"
    return ""


def _scale_without_hot_pixels(loaded: Loaded) -> float:
    """The scale of the magnitudes that two neighbours in a row both reach."""
    peaks, axes = [], loaded.axes
    for signal in loaded.signals:
        magnitudes = np.abs(axes.to_canonical(signal), dtype=np.float32)
        shared = np.minimum(magnitudes, np.roll(magnitudes, 1, axis=-1))
        peaks.append(shared.max(where=np.isfinite(shared), initial=0))
    return image_scale(np.array(peaks))
