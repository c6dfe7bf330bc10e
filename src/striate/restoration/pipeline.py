"""The path that every restoration takes: from a user's image to the network, and back."""

import copy
import itertools
import math
from functools import partial

import numpy as np
import torch

from striate.errors import InputError
from striate.images.axes import require_image_size
from striate.images.enlarging import enlarged_shape
from striate.model.distributions.spike_and_slab import SpikeAndSlab
from striate.restoration.assessment import (
    Assessment,
    assess,
    assess_as_white,
    assess_reduced,
    assume_white,
    require_same_units,
    without_gross_outliers,
)
from striate.restoration.axes import Axes
from striate.restoration.calibration import Calibration, as_calibration
from striate.restoration.channel import Channel
from striate.restoration.deconvolver import Deconvolver, as_deconvolver, shipped_deconvolver
from striate.restoration.inference import Deconvolution, Denoising, Inference
from striate.restoration.network import ConvLista, as_network, shipped_network
from striate.restoration.optics import Optics
from striate.restoration.restored import Restored
from striate.restoration.saving import Given
from striate.runtime.devices import torch_device
from striate.runtime.progress import Progress
from striate.storage.atomic import PathLike
from striate.validation import divisor, float_type, positive_number, require_finite

Network = ConvLista | Deconvolver


def restore(
    image: np.ndarray,
    axes: Axes,
    sigma: float | None,
    *,
    known: np.ndarray | None = None,
    optics: Optics | None = None,
    calibration: Calibration | PathLike | None = None,
    model: Network | PathLike | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Restored:
    """Remove the noise, fill the pixels that are not `known`, and undo any `optics`."""
    sigma = None if sigma is None else positive_number(sigma, "sigma", or_zero=True)
    correction = None if calibration is None else as_calibration(calibration, axes)
    load = as_network if optics is None else as_deconvolver
    network = None if model is None else load(model)
    place = None if device is None else torch_device(device)
    result_axes = axes if optics is None else _axes_of_scene(axes, optics)
    channels = _channels(image, known, axes)
    if sigma is not None:
        require_same_units(sigma, channels)

    # Each channel has one inference, or three if its colours turn out to be unrelated.
    found = [_assess(channel, sigma, network, optics) for channel in channels]
    plans = [[_plan(part, network, optics, place) for part in parts] for parts in found]
    mean, std = _run(plans, result_axes, float_type(image.dtype), progress)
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
    given = Given(
        image.dtype,
        has_holes=known is not None,
        has_optics=optics is not None,
        factor=1 if optics is None else optics.step,
    )
    level = overall if sigma is None else sigma
    return Restored(mean, std, level, noise, axes.names, coefficients, given)


def _axes_of_scene(axes: Axes, optics: Optics) -> Axes:
    optics.require_fits(axes.lengths([axes.names.index("Y"), axes.names.index("X")]))
    shape = enlarged_shape(axes.shape, axes.names, optics.step)
    try:
        require_image_size(shape, axes.names)
    except InputError as error:
        raise InputError(f"the result would be too large: {error}") from None
    return Axes(axes.names, shape)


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


def _assess(
    channel: Channel, sigma: float | None, network: Network | None, optics: Optics | None
) -> list[Assessment]:
    if isinstance(network, ConvLista) and network.white_only:
        if sigma is None and channel.known is not None:
            sigma = assess(channel, may_split=False)[0].sigma
        return [assess_as_white(channel) if sigma is None else assume_white(channel, sigma)]
    if sigma == 0:
        return [assume_white(channel, 0.0)]
    channel = without_gross_outliers(channel)
    if sigma is not None:
        return [assume_white(channel, sigma)]
    is_reduced = optics is not None and optics.step > 1
    return (assess_reduced if is_reduced else assess)(channel, may_split=network is None)


def _plan(
    assessment: Assessment,
    network: Network | None,
    optics: Optics | None,
    place: torch.device | None,
) -> Inference:
    colours = assessment.channel.colours
    if network is None:
        network = shipped_network(colours) if optics is None else shipped_deconvolver(colours)
    if network.channels != colours:
        kinds = {1: "grey", 3: "colour"}
        raise InputError(
            f"the model is for {kinds.get(network.channels, 'other')} images, but this one is "
            f"{kinds[colours]}; `striate train` makes a grey model, or with --colour a colour one"
        )
    if place is not None:
        network = copy.deepcopy(network).to(place)
    if isinstance(network, ConvLista):
        return Denoising(assessment, network)
    assert optics is not None
    return Deconvolution(assessment, network, optics)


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
    if len({inference.coder.channels for inference in inferences}) > 1:
        raise InputError("some channels are grey and some colour; restore them one by one")
    parts = [inference.coefficients() for inference in inferences]
    return SpikeAndSlab.from_log_odds(*np.stack(parts, axis=1))
