"""What lies between the scene and the image: a blur, and perhaps a coarser grid of pixels."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.images.files import read_values
from striate.operators.blur import unit_psf
from striate.storage.atomic import PathLike
from striate.validation import one_of, positive_number, real_array

RESIZE_FACTORS = (2, 3, 4)

_WIDEST_GAUSSIAN = 200
_NEGLIGIBLE = 1e-3  # of a PSF's weight


@dataclass(frozen=True, eq=False)
class Optics:
    """`scipy.ndimage.convolve(scene, psf)`, of which every `step`th row and column is kept.

    Attributes:
        psfs: `(batch, h, w)`, one for each image. Each sums to 1.
        step: 1, or one of `RESIZE_FACTORS`.
        periodic: The scene wraps around at the frame. Otherwise it goes on beyond it.
    """

    psfs: np.ndarray
    step: int = 1
    periodic: bool = False

    @staticmethod
    def of_psf(psf: ArrayLike | PathLike | float, boundary: str) -> "Optics":
        """From the arguments of `deblur`."""
        periodic = one_of(boundary, "boundary", ("open", "periodic")) == "periodic"
        if isinstance(psf, str | os.PathLike):
            psf = read_values(Path(psf))
        return Optics(_checked_psf(psf)[None], periodic=periodic)

    @staticmethod
    def of_resize(factor: int, method: str) -> "Optics":
        """From the arguments of `upscale`."""
        if np.ndim(factor) or factor not in RESIZE_FACTORS:
            raise InputError(f"factor must be 2, 3 or 4, got {factor!r}")
        method = one_of(method, "method", tuple(RESIZE_FILTERS))
        return Optics(resize_psf(int(factor), method)[None], int(factor))

    def require_fits(self, shape: tuple[int, ...]) -> None:
        """Refuse a blur whose PSF is larger than a picture of this height and width."""
        height, width = self.psfs.shape[1:]
        if self.step == 1 and (height > shape[0] or width > shape[1]):
            raise InputError(
                f"the PSF, of {height} x {width} pixels, is larger than the image, of {shape[0]} x "
                f"{shape[1]}; crop it around its middle, give a Gaussian a width under an eighth "
                "of the image's, or see whether the two have changed places"
            )

    @property
    def reach(self) -> tuple[int, int]:
        """How many of the image's rows and columns a point of the scene spreads to either side."""
        weights = np.abs(self.psfs)
        down, across = (_reach(weights.sum(axis)) for axis in (2, 1))
        return -(-down // self.step), -(-across // self.step)


def _checked_psf(psf: ArrayLike) -> np.ndarray:
    values = real_array(psf, "the PSF")
    if values.ndim == 0:
        return _gaussian(positive_number(values.item(), "a Gaussian PSF's width"))
    if values.ndim > 2 and values.squeeze().ndim == 2:
        values = values.squeeze()
    if values.shape[2:] == (3,) and min(values.shape[:2]) > 3:
        raise InputError("the PSF is in colour, but one PSF serves all colours; convert it to grey")
    if values.ndim > 2:
        raise InputError(
            f"the PSF has shape {values.shape}, but deblur takes one grey plane; for a volume and "
            "its 3-D PSF use encode(operator=Blur(psf)), or `striate encode --psf`"
        )
    if values.ndim == 1:
        raise InputError(
            f"the PSF has shape {values.shape}, but needs two axes; for a blur along rows give "
            "psf[None, :], and for a Gaussian one number"
        )
    return unit_psf(values)


def _gaussian(width: float) -> np.ndarray:
    """As `scipy.ndimage.gaussian_filter` has it."""
    if width > _WIDEST_GAUSSIAN:
        raise InputError(
            f"a Gaussian PSF's width is in pixels, and {width:g} is above the limit of "
            f"{_WIDEST_GAUSSIAN}; if it is a length, divide it by the size of a pixel"
        )
    radius = int(4 * width + 0.5)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2)
    return np.outer(weights, weights) / weights.sum() ** 2


def _reach(profiles: np.ndarray) -> int:
    distances = np.abs(np.arange(profiles.shape[1]) - profiles.shape[1] // 2)
    shares = profiles / profiles.sum(1, keepdims=True)
    within = np.array([np.bincount(distances, share).cumsum() for share in shares])
    return int((within < 1 - _NEGLIGIBLE).sum(1).max())


def _bicubic(distance: np.ndarray) -> np.ndarray:
    """Keys's cubic with a = -1/2, which Pillow, MATLAB and torch's antialiased resize use."""
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((-0.5 * distance + 2.5) * distance - 4) * distance + 2
    return np.select([distance < 1, distance < 2], [near, far])


RESIZE_FILTERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "bicubic": _bicubic,
    "bilinear": lambda distance: (1 - distance).clip(0),
    "lanczos": lambda distance: np.sinc(distance) * np.sinc(distance / 3) * (distance < 3),
    "box": lambda distance: (distance < 0.5).astype(float),
}
"""The weight of a scene's pixel, by its distance from the small image's pixel in widths of that."""


def resize_psf(factor: int, method: str) -> np.ndarray:
    """The PSF with which a `step` of `factor` is a resize.

    A resize centres each pixel on its block of the scene, and `step` keeps the block's first pixel,
    so this PSF lies off its middle by the difference.
    """
    offsets = np.arange(-4 * factor, 4 * factor + 1) + (factor - 1) / 2
    weights = RESIZE_FILTERS[method](np.abs(offsets) / factor)
    return np.outer(weights, weights) / weights.sum() ** 2
