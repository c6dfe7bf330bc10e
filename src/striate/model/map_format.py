"""A code's low-pass and contrast maps as small integers, which compress well, and back exactly.

Any smooth map is stored as its differences. The low-pass of an 8-bit picture takes under half of
that: the filter can be undone, so the picture determines the map, and has 8 bits fewer.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.fft

from striate.storage.packing import Quantised, differences, sums

_WHITE = 255
# A level that is this near to rounding the other way gets a correction. The margin is many times
# the error of the arithmetic, so every machine and every FFT rounds all the others alike.
_MARGIN = 0.002
_LARGEST_MISMATCH = 500  # in levels; it bounds the error of single precision
_MOST_LEVELS = 2**28  # from black to white; it bounds the error of double precision
_LARGEST_MEAN_CORRECTION = 5.0  # beyond it the picture does not explain the map


class Smoothing(NamedTuple):
    """How a map may have come from an 8-bit picture."""

    weight: float  # of the high-pass
    white: float  # what 255 stands for, in the map's units


def pack_map(
    name: str, stored: Quantised, smoothing: Smoothing | None
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header field and the arrays for a map of `(channels, depth, height, width)`."""
    field: dict[str, Any] = {"low": stored.low, "step": stored.step}
    colours = int(len(stored.levels) == 3)  # those of a photograph are alike
    if smoothing and (found := _find_picture(stored, smoothing)):
        picture, corrections = found
        field |= {"differences": (colours, 0, 1, 1), "smoothing": smoothing._asdict()}
        changes = differences(picture, field["differences"])
        return field, {name: changes, f"{name}_corrections": corrections}
    field["differences"] = (colours, 0, 2, 2)
    return field, {name: differences(stored.levels, field["differences"])}


def unpack_map(name: str, field: dict[str, Any], arrays: dict[str, np.ndarray]) -> np.ndarray:
    """The levels of the map that `pack_map` was given."""
    low, step, numbers = field["low"], field["step"], sums(arrays[name], field["differences"])
    if "smoothing" not in field:
        return numbers.view(np.uint16)
    weight, white = Smoothing(**field["smoothing"])
    corrections = arrays[f"{name}_corrections"].reshape(numbers.shape)
    picture, levels = numbers.view(np.uint8), np.empty(numbers.shape, np.uint16)
    for plane in np.ndindex(picture.shape[:2]):
        estimate = _smooth(picture[plane] * (white / _WHITE / step) - low / step, weight)
        estimate += corrections[plane] / 2
        levels[plane] = np.rint(estimate, out=estimate)
    return levels


def _find_picture(stored: Quantised, smoothing: Smoothing) -> tuple[np.ndarray, np.ndarray] | None:
    """The 8-bit picture whose low-pass the map is, and the half levels to add before rounding."""
    levels, low, step = stored
    if step * _MOST_LEVELS < smoothing.white or min(levels.shape[2:]) == 1:
        return None
    levels_per_grey = smoothing.white / _WHITE / step
    picture, corrections = np.empty(levels.shape, np.uint8), np.empty(levels.shape, np.int16)
    for plane in np.ndindex(levels.shape[:2]):
        greys = _sharpen(levels[plane], smoothing.weight)
        greys += low / step
        greys /= levels_per_grey
        picture[plane] = np.rint(greys).clip(0, _WHITE)
        greys -= picture[plane]
        if max(greys.max(), -greys.min()) * levels_per_grey > _LARGEST_MISMATCH:
            return None
        # The levels less the picture's low-pass. Being small, this needs only single precision.
        excess = _smooth(greys.astype(np.float32), smoothing.weight)
        excess *= 2 * levels_per_grey
        corrections[plane] = np.rint(excess) * (np.abs(excess) > 1 - 2 * _MARGIN)
        if np.abs(corrections[plane]).mean() > _LARGEST_MEAN_CORRECTION:
            return None
    return picture, corrections


def _sharpen(levels: np.ndarray, weight: float) -> np.ndarray:
    """`levels - weight * laplacian(levels)` with mirrored edges, which `_smooth` undoes."""
    padded = np.pad(levels, 1, "edge").astype(np.int32)
    laplacian = -4 * padded[1:-1, 1:-1]
    for neighbours in (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]):
        laplacian += neighbours
    sharp = laplacian * -float(weight)
    sharp += levels
    return sharp


def _smooth(plane: np.ndarray, weight: float) -> np.ndarray:
    """The low-pass that the file format defines. Unlike `HighPass`, it may never change."""
    down, across = (
        (4 * weight * np.sin(np.pi * np.arange(size) / (2 * size)) ** 2).astype(plane.dtype)
        for size in plane.shape
    )
    spectrum = scipy.fft.dctn(plane, overwrite_x=True)
    spectrum /= (1 + down)[:, None] + across
    return scipy.fft.idctn(spectrum, overwrite_x=True)
