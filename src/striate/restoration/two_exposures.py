"""Check the error bars without a truth, from two exposures of a still scene.

Their noise is independent, so `mean((denoise(a) - b)^2) - mean((a - b)^2) / 2` estimates the true
squared error. It does so also within any group of pixels that the noise did not choose.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter, uniform_filter

from striate.errors import InputError
from striate.restoration.axes import Axes
from striate.restoration.calibration import Calibration, split_channels
from striate.restoration.denoising import denoise
from striate.restoration.network import ConvLista
from striate.runtime.progress import Progress
from striate.storage.atomic import PathLike
from striate.validation import as_float

_GROUPS = 6  # of pixels, by their predicted variance
_BLOCK = 32  # pixels this far apart have independent errors
_LEAST_BLOCKS = 16
_LARGEST_SHIFT = 0.4  # pixels
_WILD = 30.0  # times the difference's root mean square where it is largest; hot pixels exceed it


class _Exposure(NamedTuple):
    """One channel of one exposure: arrays of shape `(planes, h, w)`."""

    noisy: np.ndarray
    mean: np.ndarray
    std: np.ndarray


class _Errors(NamedTuple):
    """One channel's mean squares, and its correction."""

    error: float
    error_variance: float
    predicted: float
    noise: float
    gain: float
    offset: float


def calibrate(
    first: ArrayLike,
    second: ArrayLike,
    sigma: float | None = None,
    *,
    axes: str | None = None,
    model: ConvLista | PathLike | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Calibration:
    """Estimate the real error of `denoise`, judge its error bars, and find their correction.

    The truth is taken to be the mean of many exposures, so a bias that both share goes unseen. A
    small change of brightness between them is allowed for; movement is refused.

    Args:
        first: An exposure of a still scene, as for `denoise`.
        second: Another, with the same settings.
        sigma: As for `denoise`. Pass what later calls will.
        axes: As for `denoise`.
        model: As for `denoise`.
        device: As for `denoise`.
        progress: Called with the number of tiles that are done, and their total.

    Returns:
        The errors and the verdict. Pass it to later calls as `calibration=`.
    """
    (one, layout), (other, _) = Axes.of(first, axes), Axes.of(second, axes)
    _require_a_pair(one, other, layout)
    exposures = []
    for number, image in enumerate((one, other)):

        def on_tile(done: float, total: int, number: int = number) -> None:
            if progress:
                progress(number * total + done, 2 * total)

        restored = denoise(image, sigma, axes=axes, model=model, device=device, progress=on_tile)
        parts = [
            split_channels(part, layout) for part in (as_float(image), restored.mean, restored.std)
        ]
        exposures.append([_Exposure(*channel) for channel in zip(*parts, strict=True)])
    channels = [_compare(*pair) for pair in zip(*exposures, strict=True)]
    found = _Errors(*np.array(channels).T)

    squared = max(float(np.mean(found.error)), 0.0)
    squared_uncertainty = math.sqrt(np.sum(found.error_variance)) / len(channels)
    return Calibration(
        error=math.sqrt(squared),
        uncertainty=math.sqrt(squared + squared_uncertainty) - math.sqrt(squared),
        predicted_error=math.sqrt(np.mean(found.predicted)),
        noise=math.sqrt(np.mean(found.noise)),
        gain=np.array(found.gain),
        offset=np.array(found.offset),
    )


def _require_a_pair(one: np.ndarray, other: np.ndarray, axes: Axes) -> None:
    if (one.shape, one.dtype) != (other.shape, other.dtype):
        raise InputError(
            "the two exposures must have one shape and type, "
            f"got {one.shape} of {one.dtype} and {other.shape} of {other.dtype}"
        )
    if np.array_equal(one, other):
        raise InputError("the two exposures are the same image; take the picture twice")
    *planes, height, width = split_channels(one, axes)[0].shape
    if math.prod(planes) * (height // _BLOCK) * (width // _BLOCK) < _LEAST_BLOCKS:
        raise InputError(f"{height} x {width} pixels are too few to check; give 128 x 128 or more")


def _compare(first: _Exposure, second: _Exposure) -> _Errors:
    a, b = (_Exposure(*(_as_stack(part) for part in exposure)) for exposure in (first, second))
    if np.array_equal(a.noisy, b.noisy):  # an unused channel
        return _Errors(0.0, 0.0, float(np.mean(a.std**2)), 0.0, gain=1.0, offset=0.0)
    b = _match_brightness(b, a)
    noise = (a.noisy - b.noisy) ** 2 / 2
    crossed = ((a.mean - b.noisy) ** 2 + (b.mean - a.noisy) ** 2) / 2
    predicted = (a.std**2 + b.std**2) / 2
    _require_still(a.mean, b.mean, float(noise.mean()))
    # A hot pixel is the same in both, and so no part of the noise that they can show.
    usable = crossed <= _WILD * np.quantile(noise, 0.99)
    error = np.where(usable, crossed - noise, predicted)

    blocks = _block_means(error)
    gain, offset = _fit_correction(error, predicted)
    return _Errors(
        error=float(error.mean()),
        error_variance=float(blocks.var(ddof=1) / blocks.size),
        predicted=float(predicted.mean()),
        noise=float(noise.mean(where=usable)),
        gain=gain,
        offset=offset,
    )


def _as_stack(planes: np.ndarray) -> np.ndarray:
    return planes.reshape(-1, *planes.shape[-2:]).astype(np.float64)


def _match_brightness(exposure: _Exposure, reference: _Exposure) -> _Exposure:
    """Undo flicker or bleaching, which would pass for error."""
    own, wanted = _block_means(exposure.mean), _block_means(reference.mean)
    middle, difference = (own + wanted) / 2, wanted - own
    # The ridge keeps the gain at 1 where the scene is too flat to show one.
    slope = np.cov(middle, difference)[0, 1] / (middle.var(ddof=1) + 10 * difference.var() + 1e-300)
    gain = (2 + slope) / (2 - slope)
    shift = wanted.mean() - gain * own.mean()
    return _Exposure(
        gain * exposure.noisy + shift, gain * exposure.mean + shift, gain * exposure.std
    )


def _require_still(one: np.ndarray, other: np.ndarray, noise_variance: float) -> None:
    smooth = [gaussian_filter(image, 2.0, axes=(1, 2)) for image in (one, other)]
    change = (smooth[1] - smooth[0]).ravel()
    # Noise that is independent leaves far less than this after such a blur.
    scene_variance = float(np.var(smooth[0] + smooth[1])) / 4
    if change.var() > max(0.5 * scene_variance, 0.8 * noise_variance):
        raise InputError("the two exposures do not show the same scene")
    slopes = np.stack(
        [slope.ravel() for slope in np.gradient((smooth[0] + smooth[1]) / 2, axis=(1, 2))]
    )
    normal = slopes @ slopes.T
    shift = np.linalg.lstsq(normal, slopes @ change)[0]
    moved = shift @ normal @ shift  # the part of the change that the shift explains
    if math.hypot(*shift) > _LARGEST_SHIFT and moved > 0.1 * (change @ change):
        raise InputError(
            f"the scene moved by {math.hypot(*shift):.1f} pixels or more between the exposures, "
            "which would pass for error; use a tripod, or shift one by whole pixels"
        )


def _fit_correction(error: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
    """The gain and the offset that best turn each group's predicted variance into its error."""
    from scipy.optimize import nnls  # slow to import, and `denoise` does without it

    if not predicted.any():
        raise InputError("no noise was found in the exposures, so they have no error bars to check")
    # A pixel's own prediction depends on its noise, so its surroundings choose its group.
    order = np.argsort(uniform_filter(predicted, 7, axes=(1, 2)), axis=None)
    groups = np.array_split(order, _GROUPS)
    errors, claims = (
        np.array([part.flat[group].mean() for group in groups]) for part in (error, predicted)
    )
    design = np.stack([claims, np.full(_GROUPS, predicted.mean())], axis=1)
    expected = claims + 1e-3 * predicted.mean()
    for _ in range(2):  # each group counts relative to its own size, which the first fit shows
        factors = nnls(design / expected[:, None], errors / expected)[0]
        expected = design @ factors + 0.1 * predicted.mean()
    # No sample of this size shows that the bars can be a third of their width.
    return float(max(factors[0], 0.1 - factors[1])), float(factors[1])


def _block_means(planes: np.ndarray) -> np.ndarray:
    count, rows, columns = len(planes), planes.shape[1] // _BLOCK, planes.shape[2] // _BLOCK
    whole = planes[:, : rows * _BLOCK, : columns * _BLOCK]
    return whole.reshape(count, rows, _BLOCK, columns, _BLOCK).mean((2, 4)).ravel()
