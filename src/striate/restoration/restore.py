"""`denoise` and `inpaint`: from a user's image to the network, and back."""

import copy
import itertools
import math
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.images.axes import fit_mask
from striate.model.distributions.spike_and_slab import SpikeAndSlab
from striate.restoration.assessment import (
    Assessment,
    assess,
    assess_as_white,
    assume_white,
    require_same_units,
    without_gross_outliers,
)
from striate.restoration.axes import Axes
from striate.restoration.calibration import Calibration, as_calibration
from striate.restoration.channel import Channel
from striate.restoration.inference import Inference
from striate.restoration.network import ConvLista, as_network, shipped_network
from striate.restoration.restored import Restored
from striate.runtime.devices import torch_device
from striate.runtime.progress import Progress
from striate.storage.atomic import PathLike
from striate.validation import divisor, float_type, mask_array, positive_number, require_finite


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
    return _restore(array, None, layout, sigma, calibration, model, device, progress)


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
    return _restore(array, known, layout, level, calibration, model, device, progress)


def _restore(
    image: np.ndarray,
    known: np.ndarray | None,
    axes: Axes,
    sigma: float | None,
    calibration: Calibration | PathLike | None,
    model: ConvLista | PathLike | None,
    device: str | None,
    progress: Progress | None,
) -> Restored:
    sigma = None if sigma is None else positive_number(sigma, "sigma", or_zero=True)
    correction = None if calibration is None else as_calibration(calibration, axes)
    network = None if model is None else as_network(model)
    place = None if device is None else torch_device(device)
    channels = _channels(image, known, axes)
    if sigma is not None:
        require_same_units(sigma, channels)

    # Each channel has one inference, or three if its colours turn out to be unrelated.
    plans: list[list[Inference]] = []
    for channel in channels:
        plans.append([])
        for assessment in _assess(channel, sigma, network):
            chosen = _choose_network(network, assessment.channel.colours)
            chosen = chosen if place is None else copy.deepcopy(chosen).to(place)
            plans[-1].append(Inference(assessment, chosen))
    mean, std = _run(plans, axes, float_type(image.dtype), progress)
    if known is not None and divisor(image.dtype) > 1:
        np.clip(mean, 0, 1, out=mean)
    if correction is not None:
        correction.correct(std, axes)

    noise = tuple(
        inference.assessment.report(_outlier_share(channel, inference.assessment.channel, number))
        for channel, plan in zip(channels, plans, strict=True)
        for number, inference in enumerate(plan)
    )
    overall = math.hypot(*(part.sigma for part in noise)) / math.sqrt(len(noise))
    inferences = list(itertools.chain(*plans))
    coefficients = partial(_coefficients, inferences, bool(axes.channels))
    return Restored(mean, std, overall if sigma is None else sigma, noise, axes.names, coefficients)


def _channels(image: np.ndarray, known: np.ndarray | None, axes: Axes) -> list[Channel]:
    if image.dtype.kind == "f":
        advice = "; inpaint fills such pixels if its mask leaves them out"
        require_finite(image if known is None else np.where(known, image, 0), "the image", advice)
    # A copy, since the coefficients are computed later, when the caller may have reused the array.
    planes = axes.arrange(image).copy()
    masks = None if known is None else axes.arrange(known).copy()
    channels = []
    for index in np.ndindex(axes.lengths(axes.channels)):
        channel = Channel.of(planes[index], None if masks is None else masks[index])
        channels.append(channel.colour(0) if _is_grey_in_colour(channel) else channel)
    return channels


def _is_grey_in_colour(channel: Channel) -> bool:
    if channel.colours == 1:
        return False
    equal = channel.stored == channel.stored[..., :1, :, :]
    if channel.known is None:
        return bool(equal.all())
    same_holes = channel.known == channel.known[..., :1, :, :]
    return bool(same_holes.all() and equal.all(where=channel.known))


def _assess(channel: Channel, sigma: float | None, network: ConvLista | None) -> list[Assessment]:
    if network is not None and network.white_only:
        if sigma is None and channel.known is not None:
            sigma = assess(channel, may_split=False)[0].sigma
        return [assess_as_white(channel) if sigma is None else assume_white(channel, sigma)]
    if sigma == 0:
        return [assume_white(channel, 0.0)]
    channel = without_gross_outliers(channel)
    if sigma is not None:
        return [assume_white(channel, sigma)]
    return assess(channel, may_split=network is None)


def _choose_network(network: ConvLista | None, colours: int) -> ConvLista:
    if network is None:
        return shipped_network(colours)
    if network.channels != colours:
        kinds = {1: "grey", 3: "colour"}
        raise InputError(
            f"the model is for {kinds.get(network.channels, 'other')} images, but this one is "
            f"{kinds[colours]}; `striate train` makes a grey model, or with --colour a colour one"
        )
    return network


def _run(
    plans: list[list[Inference]], axes: Axes, dtype: np.dtype, progress: Progress | None
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation, in the image's shape."""
    total = sum(inference.tiles for plan in plans for inference in plan)
    done = itertools.count(1)

    def on_tile() -> None:
        if progress:
            progress(next(done), total)

    mean, std = np.empty(axes.shape, dtype), np.empty(axes.shape, dtype)
    for index, plan in zip(np.ndindex(axes.lengths(axes.channels)), plans, strict=True):
        for number, inference in enumerate(plan):
            # One grey result for three equal colours is broadcast to them all.
            colours = slice(None) if len(plan) == 1 else slice(number, number + 1)
            outputs = [axes.arrange(whole)[index][..., colours, :, :] for whole in (mean, std)]
            inference.restore(outputs[0], outputs[1], on_tile)
    return mean, std


def _outlier_share(given: Channel, assessed: Channel, colour: int) -> float:
    if assessed.colours < given.colours:
        given = given.colour(colour)
    before, after = (1.0 if c.known is None else float(c.known.mean()) for c in (given, assessed))
    return before - after


def _coefficients(inferences: list[Inference], has_channels: bool) -> SpikeAndSlab:
    if len(inferences) == 1 and not has_channels:
        return SpikeAndSlab.from_log_odds(*inferences[0].coefficients())
    if len({inference.network.channels for inference in inferences}) > 1:
        raise InputError("some channels are grey and some colour; restore them one by one")
    parts = [inference.coefficients() for inference in inferences]
    return SpikeAndSlab.from_log_odds(*np.stack(parts, axis=1))
