"""What an instrument does to a scene: it blurs, and may then keep only every few samples.

Nothing here imports Numba, so restoration may use it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.validation import real_array, require_finite, whole_number

_LEAST_SUM = 1e-6  # of the sum of its magnitudes; any less is rounding
_MAX_SHARE_OUTSIDE = 1e-3  # of a PSF's weight, for a sample that counts as wholly within the frame
_LEAST_SIDE_TO_JUDGE = 7  # a smaller PSF has no edge that is clear of its middle
_MAX_BACKGROUND_SHARE = 0.1


def psf_array(values: ArrayLike) -> np.ndarray:
    """A checked, read-only copy of a point-spread function: plain numbers, in float64."""
    psf = real_array(values, "the PSF").astype(np.float64, order="C")
    if not 1 <= psf.ndim <= 3:
        raise InputError(f"the PSF must have one, two or three axes, got shape {psf.shape}")
    require_finite(psf, "the PSF")
    if not psf.any():
        raise InputError("the PSF is all zeros, so nothing of the scene would be seen")
    psf.flags.writeable = False
    return psf


def unit_psf(values: ArrayLike) -> np.ndarray:
    """A point-spread function whose units are arbitrary, checked and scaled to sum to 1."""
    psf = psf_array(values)
    peak = float(np.abs(psf).max())
    psf = psf / peak  # so that the sum cannot overflow
    if psf.sum() <= _LEAST_SUM * np.abs(psf).sum():
        raise InputError("the PSF does not sum to a positive number, as the image of a point does")
    if psf.ndim > 1 and min(psf.shape) >= _LEAST_SIDE_TO_JUDGE:
        _refuse_wrapped(psf)
        _refuse_background(psf, peak)
    return psf / psf.sum()


def _refuse_wrapped(psf: np.ndarray) -> None:
    """Refuse a PSF, of peak 1, that is lit in every corner and dark in its middle."""
    corners = psf[np.ix_(*[[0, -1]] * psf.ndim)]
    middle = psf[tuple(slice(side // 3, side - side // 3) for side in psf.shape)]
    if corners.min() > max(0.01, 10 * middle.max()):
        raise InputError(
            "the PSF's light is in its corners, as it is stored for an FFT; "
            "move it to the middle with numpy.fft.fftshift"
        )


def _refuse_background(psf: np.ndarray, peak: float) -> None:
    """Refuse a spot on a flat background. `psf` was divided by its `peak`.

    A box has no spot, and the edge of a wide PSF that was merely cut off is not flat.
    """
    is_edge = np.ones(psf.shape, bool)
    is_edge[(slice(1, -1),) * psf.ndim] = False
    level, spread = psf[is_edge].mean(), psf[is_edge].std()
    above, below = psf.max() - level, level - psf.min()
    is_flat, has_spot = spread < 0.1 * level, max(above, below) > 10 * spread + 1e-6
    share = level / psf.mean()
    if not (is_flat and has_spot and share > _MAX_BACKGROUND_SHARE):
        return
    if below > above:
        raise InputError("the PSF is dark on a bright background; invert it")
    raise InputError(
        f"the PSF lies on a flat background of {level * peak:.4g}, which holds {share:.0%} of its "
        "light and would count as blur; subtract that value first"
    )


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Blur:
    """`scipy.ndimage.convolve(scene, psf)` under the call's boundary, then every `step`th sample.

    Args:
        psf: The point-spread function, with the atoms' spatial axes and its middle at `size // 2`.
            It is used as given, so make it sum to 1 to get the scene in the signal's units.
        step: One for all axes, or one for each. The scene has `step` times the signal's samples
            along each, and the first sample that is kept is its first.
        cropped: The scene goes on beyond the frame, as a photograph's does. The samples near the
            edges, into which that part was blurred, then count as unknown.
    """

    psf: np.ndarray
    step: tuple[int, ...]
    cropped: bool

    def __init__(
        self, psf: ArrayLike, step: int | Sequence[int] = 1, *, cropped: bool = False
    ) -> None:
        array = psf_array(psf)
        steps = np.ravel(step).tolist() * (array.ndim if np.ndim(step) == 0 else 1)
        if len(steps) != array.ndim:
            raise InputError(
                f"step must be one number, or one for each of the PSF's {array.ndim} axes, "
                f"got {step!r}"
            )
        vars(self).update(
            psf=array,
            step=tuple(whole_number(each, "step") for each in steps),
            cropped=bool(cropped),
        )

    def __repr__(self) -> str:
        size = "x".join(map(str, self.psf.shape))
        return f"Blur(psf of {size}, step={self.step}, cropped={self.cropped})"

    @property
    def gain(self) -> float:
        """The sum of the PSF's magnitudes: the most by which it can amplify a scene."""
        return float(np.abs(self.psf).sum())


class BlurOperator:
    """`A` and `A'`, between `(channels, *scene_shape)` scenes and `(channels, *shape)` signals."""

    def __init__(self, blur: Blur, shape: tuple[int, ...], periodic: bool) -> None:
        self.blur, self.shape = blur, shape
        self.psf = blur.psf.reshape((1, 1, *blur.psf.shape)[-3:])
        self.step = (1, 1, *blur.step)[-3:]
        depth, height, width = np.multiply(shape, self.step).tolist()
        self.scene_shape: tuple[int, int, int] = depth, height, width
        self.kept: Any = (..., *map(slice, (0, 0, 0), self.scene_shape, self.step))
        self._grid = self.scene_shape if periodic else padded_grid(self.scene_shape, self.psf.shape)
        self._axes = [axis for axis in (-3, -2, -1) if self.psf.shape[axis] > 1] or [-1]
        self._spectra: dict[np.dtype, np.ndarray] = {}

    def __call__(self, scene: np.ndarray) -> np.ndarray:
        """The signal that a scene gives."""
        return np.ascontiguousarray(self._filter(scene, self._spectrum(scene.dtype))[self.kept])

    def adjoint(self, signal: np.ndarray) -> np.ndarray:
        """Spread each sample over the part of the scene that it saw."""
        spread = np.zeros((len(signal), *self._grid), signal.dtype)
        spread[self.kept] = signal
        scene = self._filter(spread, self._spectrum(signal.dtype).conj())
        depth, height, width = self.scene_shape
        return np.ascontiguousarray(scene[:, :depth, :height, :width])

    def _spectrum(self, dtype: np.dtype) -> np.ndarray:
        if dtype not in self._spectra:
            grid = [self._grid[axis] if axis in self._axes else 1 for axis in (-3, -2, -1)]
            wrapped = wrap_centred(self.psf, grid).astype(dtype)
            self._spectra[dtype] = scipy.fft.rfftn(wrapped, axes=self._axes)
        return self._spectra[dtype]

    def _filter(self, array: np.ndarray, gain: np.ndarray) -> np.ndarray:
        sizes = [self._grid[axis] for axis in self._axes]
        spectrum = scipy.fft.rfftn(array, sizes, self._axes)
        spectrum *= gain
        return scipy.fft.irfftn(spectrum, sizes, self._axes, overwrite_x=True)


def within_frame(blur: Blur, shape: tuple[int, ...]) -> np.ndarray:
    """True for the samples of a `(depth, height, width)` signal that saw nothing beyond it."""
    shares = BlurOperator(Blur(np.abs(blur.psf) / blur.gain, blur.step), shape, periodic=False)
    return shares(np.ones((1, *shares.scene_shape), np.float32))[0] > 1 - _MAX_SHARE_OUTSIDE


def blurred_energies(blur: Blur, filters: np.ndarray) -> np.ndarray:
    """What is left of each `(n, d, h, w)` filter's sum of squares, on average over its places."""
    psf = blur.psf.reshape((1, 1, *blur.psf.shape)[-3:])
    lags = [np.arange(1 - side, side) for side in filters.shape[1:]]
    grid = np.add(psf.shape, filters.shape[1:]) - 1
    autocorrelation = scipy.fft.irfftn(np.abs(scipy.fft.rfftn(psf, grid)) ** 2, grid)
    near = autocorrelation[np.ix_(*map(np.mod, lags, grid))]
    twice_blurred = BlurOperator(Blur(near), filters.shape[1:], periodic=False)(filters)
    return (filters * twice_blurred).sum(axis=(1, 2, 3)).clip(min=0) / math.prod(blur.step)


def padded_grid(shape: Sequence[int], sides: Sequence[int]) -> tuple[int, ...]:
    """A periodic grid on which filters of these sides do not wrap from one edge to the other."""
    return tuple(
        size if side == 1 else scipy.fft.next_fast_len(size + side // 2, real=True)
        for size, side in zip(shape, sides, strict=True)
    )


def offsets_from_centre(sides: Sequence[int]) -> tuple[np.ndarray, ...]:
    """For each axis of a filter, its elements' distances from `size // 2`, ready to broadcast."""
    return np.ix_(*(np.arange(side) - side // 2 for side in sides))


def wrap_centred(filters: np.ndarray, grid: Sequence[int]) -> np.ndarray:
    """`(..., d, h, w)` filters on a periodic grid, with their middle elements at its origin."""
    index: Any = (..., *map(np.mod, offsets_from_centre(filters.shape[-3:]), grid))
    wrapped = np.zeros((*filters.shape[:-3], *grid), filters.dtype)
    np.add.at(wrapped, index, filters)
    return wrapped
