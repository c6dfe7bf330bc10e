"""`denoise` and `inpaint`."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.images.axes import fit_mask
from striate.restoration.axes import Axes
from striate.restoration.calibration import Calibration
from striate.restoration.network import ConvLista
from striate.restoration.pipeline import restore
from striate.restoration.restored import Restored
from striate.runtime.progress import Progress
from striate.storage.atomic import PathLike
from striate.validation import mask_array


def denoise(
    image: ArrayLike,
    sigma: float | None = None,
    *,
    axes: str | None = None,
    calibration: Calibration | PathLike | None = None,
    model: ConvLista | PathLike | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Restored:
    """Remove the noise of a camera or a microscope, white noise and impulses.

    Args:
        image: Of shape `(h, w)` or `(h, w, 3)`, or as `axes` says. Unsigned 8- and 16-bit integers
            count as shares of their range, and all else as plain numbers in any units.
        sigma: Says that the noise is white, with this standard deviation: 25 levels of an 8-bit
            image are `25 / 255`. By default, the noise is found from the image.
        axes: A letter for each axis, such as "ZCYX". Y and X are the picture, C holds channels that
            each have their own noise, and S a photograph's three colours. Planes along any other
            axis share their noise, and are restored one by one.
        calibration: A correction of the error bars that `calibrate` found, or its file.
        model: A network, or its file. By default, the shipped one for the image's colour.
        device: "cuda" for a GPU.
        progress: Called with the number of tiles that are done, and their total.

    Returns:
        The restored image, the standard deviation of each pixel, and what noise was found.
    """
    array, layout = Axes.of(image, axes)
    return restore(
        array, layout, sigma, calibration=calibration, model=model, device=device, progress=progress
    )


def inpaint(
    image: ArrayLike,
    mask: ArrayLike,
    sigma: float | Literal["auto"] = 0.0,
    *,
    axes: str | None = None,
    calibration: Calibration | PathLike | None = None,
    model: ConvLista | PathLike | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Restored:
    """Fill missing pixels. What the image holds there, NaN included, has no effect.

    Args:
        image: As for `denoise`.
        mask: True where the pixel is known. Of shape `(h, w)`, or the image's, so that each channel
            or plane can have its own.
        sigma: At 0, known pixels come back unchanged, with `std` 0. A number says that they have
            white noise of that level, and "auto" finds their noise as `denoise` does.
        axes: As for `denoise`.
        calibration: As for `denoise`.
        model: As for `denoise`.
        device: As for `denoise`.
        progress: As for `denoise`.

    Returns:
        The filled image, and the standard deviation of each pixel.
    """
    if sigma is None or (isinstance(sigma, str) and sigma != "auto"):
        raise InputError(
            'give sigma as a number or as "auto", or leave it out if there is no noise'
        )
    array, layout = Axes.of(image, axes)
    known = np.broadcast_to(fit_mask(mask_array(mask), array.shape, layout.names), array.shape)
    if not layout.arrange(known).any(axis=(-2, -1)).all():
        where = " in some plane or channel" if known.any() else ""
        raise InputError(
            f"the mask marks no pixel as known{where}; "
            "it must be True, or white, where the pixel is known"
        )
    level = None if isinstance(sigma, str) else sigma
    return restore(
        array,
        layout,
        level,
        known=known,
        calibration=calibration,
        model=model,
        device=device,
        progress=progress,
    )
