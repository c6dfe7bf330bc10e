"""`deblur` and `upscale`."""

from typing import Literal

from numpy.typing import ArrayLike

from striate.restoration.axes import Axes
from striate.restoration.deconvolver import Deconvolver
from striate.restoration.optics import Optics
from striate.restoration.pipeline import restore
from striate.restoration.restored import Restored
from striate.runtime.progress import Progress
from striate.storage.atomic import PathLike


def deblur(
    image: ArrayLike,
    psf: ArrayLike | PathLike | float,
    sigma: float | None = None,
    *,
    boundary: Literal["open", "periodic"] = "open",
    axes: str | None = None,
    model: Deconvolver | PathLike | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Restored:
    """Undo a known blur: find the scene, given `scipy.ndimage.convolve(scene, psf) + noise`.

    Args:
        image: Of shape `(h, w)` or `(h, w, 3)`, or as `axes` says. Unsigned 8- and 16-bit integers
            count as shares of their range, and all else as plain numbers in any units.
        psf: The image of a point, as a 2-D array or its file, with its middle at `size // 2`. It is
            scaled to sum to 1, so subtract any background first. A number is the standard
            deviation of a Gaussian, in pixels.
        sigma: Says that the noise is white, with this standard deviation: 2 levels of an 8-bit
            image are `2 / 255`. By default, the noise is found from the image.
        boundary: "open" if the scene goes on beyond the frame, as it does for any camera, or
            "periodic" if the blur wrapped around, as in a simulation by FFT.
        axes: A letter for each axis, such as "ZCYX", as for `denoise`. Every plane has the same
            PSF, and is restored alone.
        model: A network, or its file. By default, the shipped one for the image's colour.
        device: "cuda" for a GPU.
        progress: Called with the number of tiles that are done, and their total.

    Returns:
        The scene within the frame, the standard deviation of each pixel, and what noise was found.
    """
    array, layout = Axes.of(image, axes)
    optics = Optics.of_psf(psf, boundary)
    return restore(
        array, layout, sigma, optics=optics, model=model, device=device, progress=progress
    )


def upscale(
    image: ArrayLike,
    factor: int = 2,
    sigma: float | None = None,
    *,
    method: Literal["bicubic", "bilinear", "lanczos", "box"] = "bicubic",
    axes: str | None = None,
    model: Deconvolver | PathLike | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Restored:
    """Undo a resize: find the image that was reduced to this one.

    Args:
        image: As for `deblur`.
        factor: 2, 3 or 4. Each pixel becomes a square of this many a side, with the same centre.
        sigma: As for `deblur`.
        method: How the image was reduced, in Pillow's sense. "box" is a camera's binning.
        axes: As for `deblur`. Only Y and X are enlarged.
        model: As for `deblur`.
        device: As for `deblur`.
        progress: As for `deblur`.

    Returns:
        The larger image, the standard deviation of each of its pixels, and what noise was found.
    """
    array, layout = Axes.of(image, axes)
    optics = Optics.of_resize(factor, method)
    return restore(
        array, layout, sigma, optics=optics, model=model, device=device, progress=progress
    )
