"""A signal of any shape as one plane, which is what our own Fourier transform takes.

A volume's planes go one under another, and a thin signal's rows one after another. A filter then
runs off the end of one into the next.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from striate.operators.blur import offsets_from_centre
from striate.operators.fourier import MIN_PLANE_SIDE, is_smooth
from striate.operators.kernels.layout import Triple


class Flattening(NamedTuple):
    """Signals of one `shape` as rows of `width`, which zeros extend to a periodic `grid`."""

    shape: Triple
    width: int
    grid: Triple
    wraps: tuple[bool, ...]  # for each axis: whether the signal is periodic, and the grid agrees

    def wrap(self, taps: np.ndarray) -> np.ndarray:
        """As `wrap_centred`, for a `(d, h, w)` filter that runs on into the next plane or row."""
        z, y, x = offsets_from_centre(taps.shape)
        _, rows, columns = self.grid
        row = z * self.shape[1] + y
        if rows == 1:  # a thin signal, whose rows follow one another
            x = row * self.shape[2] + x
        wrapped = np.zeros(self.grid, taps.dtype)
        np.add.at(wrapped[0], (row % rows, x % columns), taps)
        return wrapped


def flatten(shape: Triple, periodic: bool) -> Flattening:
    """The plane for such signals. A periodic one keeps its sizes if the transform takes them."""
    positions = math.prod(shape)
    is_thin = min(shape[2], positions // shape[2]) < MIN_PLANE_SIDE
    width = positions if is_thin else shape[2]
    rows, columns = (
        size if periodic and is_smooth(size) else scipy.fft.next_fast_len(size, real=True)
        for size in (positions // width, width)
    )
    outermost = next((axis for axis in range(3) if shape[axis] > 1), 2)
    wraps = [False] * 3
    wraps[outermost] = periodic and rows * width == positions
    wraps[outermost if is_thin else 2] = periodic and columns == width
    return Flattening(shape, width, (1, rows, columns), tuple(wraps))
