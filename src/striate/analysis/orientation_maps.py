"""The local orientation of an image, and how widely it spreads, at every pixel."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.ndimage
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.model.code import Code, geometry_of
from striate.model.orientation import gradients, half_width, mean_angle
from striate.runtime.notebook import ShownAsPicture
from striate.validation import as_float, image_array, positive_number, require_finite

_REACH = 4  # of SciPy's Gaussian filters, in standard deviations
_LEAST_SMOOTHING = 0.7  # a narrower derivative favours the diagonals


@dataclass(frozen=True, eq=False, repr=False)
class OrientationMap(ShownAsPicture):
    """What `orientation_map` returns: arrays of `(h, w)`, or `(planes, h, w)` for a stack's code.

    Where the whole neighbourhood is flat, `strength` is 0 and the other two are NaN.

    Attributes:
        orientation_deg: Of the edges and stripes themselves, in [0, 180), anticlockwise from
            horizontal as the image is displayed: 0 is `-`, 45 is `/` and 90 is `|`.
        spread_deg: The half-width of the orientations around it, from 0 for a grating to 90 for
            no orientation at all. Noise filtered by a log-Gabor function has its `bandwidth_deg`.
        strength: The root mean square of the gradient, in the image's units per pixel. The other
            two ignore contrast, so use it to tell structure from faint noise.
    """

    orientation_deg: np.ndarray
    spread_deg: np.ndarray
    strength: np.ndarray

    _drawn_by = "draw_orientation"

    def __repr__(self) -> str:
        return f"OrientationMap({self.strength.shape})"


def orientation_map(
    source: Code | ArrayLike, window: float = 6.0, *, smoothing: float = 1.0
) -> OrientationMap:
    """Measure the orientation around every pixel, and its spread, by the structure tensor.

    The spread is the uncertainty in the image that Ladret and Perrinet match with their atoms'
    bandwidths.

    Args:
        source: An image, `(h, w)` or `(h, w, 3)`; or the `Code` of an image or a stack. Of a code,
            only what its coefficients carry counts. Channels are pooled.
        window: The standard deviation of the Gaussian neighbourhood, in pixels. A small one follows
            fine contours, but holds too few of a texture's orientations and understates its spread.
        smoothing: The standard deviation of the Gaussian whose derivative gives the gradient, at
            least 0.7. Stripes count most at a wavelength of `2 pi smoothing` pixels, so raise it
            to see past noise.

    Returns:
        The orientation, its spread and the gradient's strength, each in the image's size.
    """
    window = positive_number(window, "window")
    if (smoothing := positive_number(smoothing, "smoothing")) < _LEAST_SMOOTHING:
        raise InputError(f"smoothing must be at least {_LEAST_SMOOTHING} pixels, got {smoothing:g}")
    planes = _planes_of(source)
    rim = math.floor(_REACH * smoothing + 0.5)
    if min(planes.shape[2:]) <= 2 * rim:
        raise InputError(
            f"at smoothing={smoothing:g} each side needs {2 * rim + 1} pixels or more, "
            f"but the image is {planes.shape[2]} x {planes.shape[3]}"
        )
    maps = np.stack([_measure(plane, window, smoothing, rim) for plane in planes], axis=1)
    is_stack = isinstance(source, Code) and len(source.dictionary.atom_shape) == 3
    return OrientationMap(*(maps if is_stack else maps[:, 0]))


def _planes_of(source: Code | ArrayLike) -> np.ndarray:
    """Floats of `(planes, channels, h, w)`."""
    if not isinstance(source, Code):
        image = as_float(image_array(source, "the image"))
        require_finite(image, "the image")
        return np.moveaxis(np.atleast_3d(image), -1, 0)[None]
    if len(source.dictionary.atom_shape) == 1:
        raise InputError("this is the code of a 1-D signal, which has no orientations")
    # The atoms' own labels are too coarse: a sparse code draws a grating with few of them.
    carried = source.reconstruct(preprocessed=True)
    return geometry_of(source).axes.to_canonical(carried).swapaxes(0, 1)


def _measure(channels: np.ndarray, window: float, smoothing: float, rim: int) -> np.ndarray:
    """The orientation, the spread and the strength of one plane, `(3, h, w)`."""
    peak = float(np.abs(channels).max()) or 1.0
    # In the rim, a gradient would see a mirror image, whose stripes lean the other way.
    inner = (slice(rim, -rim),) * 2
    tensor = np.zeros((3, *channels[0][inner].shape), channels.dtype)
    for channel in channels:
        down, right = (part[inner] for part in gradients(channel / peak, smoothing))
        tensor[0] += down**2 + right**2
        tensor[1] += down**2 - right**2  # the energy times the cosine of twice the orientation
        tensor[2] += 2 * down * right
    sigmas = [0, *(min(window, side) for side in tensor.shape[1:])]  # any wider is no different
    energy, cosine, sine = scipy.ndimage.gaussian_filter(tensor / len(channels), sigmas)

    is_flat = energy <= np.finfo(energy.dtype).eps ** 2
    resultant = (cosine + 1j * sine) / np.where(is_flat, 1, energy)
    # The resultant weighs orientations by power, but a bandwidth is a width of the amplitude.
    spread = half_width(np.abs(resultant) ** 2)
    maps = np.stack([mean_angle(resultant), spread, peak * np.sqrt(energy)]).astype(energy.dtype)
    maps[:, is_flat] = np.array([[np.nan], [np.nan], [0]])
    return np.pad(maps, [(0, 0), (rim, rim), (rim, rim)], "edge")
