"""The tags that place a TIFF image on a map."""

from typing import Any

import numpy as np

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _KEYS = 33550, 33922, 34264, 34735
TAGS = (_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _KEYS, 34736, 34737, 42113)

_PIXEL_IS_POINT = [1025, 0, 1, 2]  # the key by which 0 is the first pixel's centre, not its corner


def with_finer_pixels(tags: tuple[Any, ...], factor: int) -> tuple[Any, ...]:
    """tifffile's `extratags` for the same ground, with `factor` times the rows and the columns."""
    values = {code: value for code, _, _, value in tags}
    keys = np.reshape(values.get(_KEYS, ()), (-1, 4)).tolist()
    shift = (factor - 1) / 2 if _PIXEL_IS_POINT in keys else 0
    to_finer = np.diag([factor, factor, 1.0, 1.0])
    to_finer[:2, 3] = shift

    changed = {}
    if _PIXEL_SCALE in values:
        changed[_PIXEL_SCALE] = np.divide(values[_PIXEL_SCALE], (factor, factor, 1))
    if _TIE_POINTS in values:
        points = np.array(values[_TIE_POINTS], float).reshape(-1, 6)
        points[:, :2] = points[:, :2] * factor + shift
        changed[_TIE_POINTS] = points
    if _TRANSFORMATION in values:
        to_map = np.reshape(values[_TRANSFORMATION], (4, 4))
        changed[_TRANSFORMATION] = to_map @ np.linalg.inv(to_finer)
    values |= {code: tuple(array.ravel().tolist()) for code, array in changed.items()}
    return tuple((code, kind, count, values[code]) for code, kind, count, _ in tags)
