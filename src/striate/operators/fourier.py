"""Filtering by a real, symmetric gain, on a periodic grid at least as large as the signal."""

import math
from functools import cached_property

import numpy as np
import scipy.fft

from striate.operators.kernels import fft
from striate.operators.kernels.crew import run_together
from striate.operators.kernels.layout import Triple, aligned_zeros, round_up
from striate.operators.kernels.vectors import VECTOR_BYTES
from striate.runtime.threads import Team

_MIN_THREADED_SAMPLES = 2**19  # below this, SciPy's threads cost more than they save
_RADICES = (31, 29, 23, 19, 17, 13, 11, 7, 5, 3, 4, 2)
MIN_PLANE_SIDE = 8  # a narrower plane would leave most lanes of our own transform idle


class FourierFilter:
    """For `(depth, height, width)` signals of any shape, by SciPy's transform."""

    def __init__(self, grid: Triple, workers: int) -> None:
        self.grid, self._workers = grid, workers
        self._axes = [axis for axis in range(2) if grid[axis] > 1] + [2]
        self._sizes = [grid[axis] for axis in self._axes]

    def spectrum(self, signal: np.ndarray) -> np.ndarray:
        """The half spectrum of a signal that zeros extend to the grid."""
        return scipy.fft.rfftn(signal, self._sizes, self._axes, workers=self._workers)

    def arrange(self, values: np.ndarray) -> np.ndarray:
        """Take one real value per frequency from the layout of `spectrum` to that of `apply`."""
        return values

    def apply(self, gain: np.ndarray, signal: np.ndarray, out: np.ndarray) -> None:
        """Set `out` to the filtered signal. Both are contiguous, and may be the same array."""
        spectrum = self.spectrum(signal)
        spectrum *= gain
        whole = scipy.fft.irfftn(
            spectrum, self._sizes, self._axes, overwrite_x=True, workers=self._workers
        )
        out[...] = whole[: out.shape[0], : out.shape[1], : out.shape[2]]


class PlaneFilter(FourierFilter):
    """By our own transform: for an image, or for a long 1-D signal cut into the rows of a plane."""

    def __init__(self, grid: Triple, dtype: np.dtype) -> None:
        super().__init__(grid, workers=1)
        rows = _plane_sides(grid)[0]
        self._is_1d, self._lanes = grid[1] == 1, VECTOR_BYTES // dtype.itemsize
        columns = math.prod(grid) // rows
        self._down, self._across = _plan_axis(rows, dtype), _plan_axis(columns, dtype)
        bands, element = -(-(rows // 2 + 1) // self._lanes), 2 * self._lanes
        self._spectrum = aligned_zeros((bands, round_up(columns, element) * element), dtype)

    def arrange(self, values: np.ndarray) -> np.ndarray:
        """Frequencies beyond the half that `spectrum` gives take their mirror images' values."""
        _, height, width = self.grid
        row, column = self._frequencies()
        if self._is_1d:
            frequency = row + self._down.size * column
            places = np.minimum(frequency, width - frequency)
        else:
            row_size, mirrored = width // 2 + 1, column > width // 2
            mirror_places = -row % height * row_size + (width - column)
            places = np.where(mirrored, mirror_places, row * row_size + column)
        return values.take(places).reshape(len(self._spectrum), -1)

    def apply(self, gain: np.ndarray, signal: np.ndarray, out: np.ndarray) -> None:
        """Set `out` to the filtered signal. Both are contiguous, and may be the same array."""
        arguments = self.plane(signal.shape[2]), gain, signal.reshape(-1), out.reshape(-1)
        run_together(Team(), 0, fft.filter_plane, *arguments)

    def plane(self, width: int) -> fft.Plane:
        """What kernels need to filter signals of this width."""
        pitch = self._across.size if self._is_1d else width
        return fft.Plane(self._down, self._across, self._twiddles, pitch, self._spectrum)

    @cached_property
    def _twiddles(self) -> np.ndarray:
        """What turns the transform of a plane into that of the long signal cut up to make it."""
        bands, dtype = len(self._spectrum), self._spectrum.dtype
        if not self._is_1d:
            return np.empty((bands, 0), dtype)
        vertical, column = self._frequencies()
        angles = (-2 * np.pi / self.grid[2] * vertical * column).astype(dtype)
        return np.stack([np.cos(angles), np.sin(angles)], axis=2).reshape(bands, -1)

    def _frequencies(self) -> tuple[np.ndarray, np.ndarray]:
        """The vertical and the horizontal ones, which broadcast to `(bands, columns, lanes)`."""
        vertical = np.arange(len(self._spectrum) * self._lanes).clip(max=self._down.size // 2)
        return vertical.reshape(-1, 1, self._lanes), np.arange(self._across.size)[:, None]


def fourier_filter(shape: Triple, dtype: np.dtype, periodic: bool, threads: int) -> FourierFilter:
    """The fastest filter for such signals. The threads never change the choice, or a result."""
    depth, height, width = (scipy.fft.next_fast_len(size, real=True) for size in shape)
    grid = shape if periodic else (depth, height, width)
    if grid[0] == 1 and is_smooth(math.prod(grid)) and min(_plane_sides(grid)) >= MIN_PLANE_SIDE:
        return PlaneFilter(grid, dtype)
    return FourierFilter(grid, threads if math.prod(shape) >= _MIN_THREADED_SAMPLES else 1)


def is_smooth(size: int) -> bool:
    """Whether our own transform takes this size."""
    return math.prod(_radices(size)) == size


def _plane_sides(grid: Triple) -> tuple[int, int]:
    """The rows and the columns; of a 1-D grid, as nearly equal as they can be."""
    _, rows, width = grid
    if rows > 1:
        return rows, width
    rows = next(rows for rows in range(math.isqrt(width), 0, -1) if width % rows == 0)
    return rows, width // rows


def _radices(size: int) -> list[int]:
    """The small factors of a size."""
    radices = []
    for radix in _RADICES:
        while size % radix == 0:
            radices.append(radix)
            size //= radix
    return radices


def _plan_axis(size: int, dtype: np.dtype) -> fft.Axis:
    roots = np.exp(-2j * np.pi * np.arange(size) / size)
    return fft.Axis(size, np.array(_radices(size), np.int64), roots.view(np.float64).astype(dtype))
