"""Train a convolutional LISTA on clean images."""

import copy
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

from striate.errors import InputError
from striate.images.colour import to_grey
from striate.images.files import read_image_data
from striate.images.sources import Signals, as_sources
from striate.model.dictionary import Dictionary
from striate.model.gabor import log_gabor
from striate.restoration.deconvolver import Deconvolver
from striate.restoration.descent import Descent
from striate.restoration.network import ConvLista, as_network
from striate.restoration.simulation.scenes import collect_photographs
from striate.runtime.defaults import TRAINING_BATCH, TRAINING_STEPS
from striate.runtime.devices import has_native_bfloat16, torch_device
from striate.runtime.progress import Progress
from striate.storage.atomic import PathLike
from striate.storage.fingerprint import fingerprint
from striate.storage.training_state import TrainingState
from striate.validation import as_float, image_array, require_finite, whole_number

_WARM_UP_STEPS = 50


def default_start(colour: bool) -> Dictionary:
    """Build the atoms that the shipped networks started from.

    Args:
        colour: Whether they are for photographs in colour.

    Returns:
        Atoms of 6 x 6: log-Gabor ones of mixed bandwidth, and smooth ones for each colour, which
        those cannot code.
    """
    window = np.hanning(8)[1:-1]
    waves = [window * np.cos(n * np.linspace(0, np.pi, 6)) for n in range(3)]
    smooth = np.array([np.outer(down, right) for down in waves for right in waves][:8])
    grey = np.concatenate([log_gabor(5, [15, 45], 6, frequencies=[0.25, 0.5]).atoms, smooth])
    if not colour:
        return Dictionary(grey)
    tints = [(grey, [1, 1, 1]), (smooth, [1, 0, -1]), (smooth, [1, -2, 1])]
    tinted = [atoms[..., None] * tint for atoms, tint in tints]
    return Dictionary(np.concatenate(tinted), channel_axis=-1)


def train(
    images: Signals,
    start: ConvLista | Deconvolver | PathLike,
    *,
    steps: int = TRAINING_STEPS,
    batch: int = TRAINING_BATCH,
    seed: int = 0,
    device: str | None = None,
    checkpoint: PathLike | None = None,
    progress: Progress | None = None,
    on_bad_signal: Callable[[InputError], None] | None = None,
) -> ConvLista | Deconvolver:
    """Train a copy of a network to remove simulated noise of every kind, and to fill holes.

    A `Deconvolver` learns instead to undo random blurs and resizes, with that noise.

    Args:
        images: Clean arrays of shape `(h, w)` or `(h, w, 3)`, files, or a folder. They are read
            once, into at most 512 MB.
        start: A network; or a `ConvLista`'s file, "grey" or "colour".
        steps: Of the optimisers.
        batch: The crops of 80 x 80 in each step.
        seed: For the crops, the noise and the holes.
        device: "cuda" for a GPU.
        checkpoint: A file that is written every minute and on Ctrl-C. A run resumes from it with
            the result of an unbroken one. One from another recipe serves as the start.
        progress: Called with the steps that are done, and their total.
        on_bad_signal: Takes the error of an image that cannot be used, which otherwise raises.

    Returns:
        The trained network, on the CPU.
    """
    steps, batch = whole_number(steps, "steps"), whole_number(batch, "batch")
    seed = whole_number(seed, "seed", 0)
    if isinstance(images, np.ndarray) and images.shape[2:] in ((), (3,)):
        raise InputError("images must be many; pass one as [image]")
    network = copy.deepcopy(start if isinstance(start, Deconvolver) else as_network(start))
    if network.channels not in (1, 3):
        raise InputError(f"a network is for 1 channel or 3, but this one has {network.channels}")
    place = torch_device(device or "cpu")
    rng = np.random.default_rng(seed)
    photographs = read_photographs(images, network.channels, rng, on_bad_signal)
    weights = [tensor.cpu().numpy() for tensor in network.state_dict().values()]
    run = fingerprint(steps, batch, seed, photographs, weights)

    if isinstance(network, ConvLista):
        network.extend_to_any_noise(torch.Generator("cpu").manual_seed(seed))
    network.to(place).requires_grad_()
    descent = Descent(network, has_native_bfloat16(place))
    state = TrainingState(checkpoint, run, {"network": network, **descent.optimisers})
    with state.saving_on_interrupt():
        for step in range(state.resume().get("steps", 0), steps):
            warmth, rng = (step + 1) / _WARM_UP_STEPS, np.random.default_rng([seed, step])
            descent.step(photographs, batch, step / steps, warmth, rng)
            state.save_if_due({"steps": step + 1})
            if progress:
                progress(step + 1, steps)
    return network.cpu()


def read_photographs(
    images: Signals,
    channels: int,
    rng: np.random.Generator,
    on_bad_signal: Callable[[InputError], None] | None = None,
) -> list[np.ndarray]:
    """Pieces of the images, each `(channels, h, w)`, from which the simulators draw scenes."""
    return collect_photographs(_read_planes(images, channels, on_bad_signal), rng)


def _read_planes(
    images: Signals, channels: int, on_bad_signal: Callable[[InputError], None] | None
) -> Iterator[np.ndarray]:
    for name, source, *_ in as_sources(images):
        try:
            for plane in read_image_data(source).planes() if isinstance(source, Path) else [source]:
                image = image_array(plane, name)
                require_finite(image, name)
                if channels == 1 and image.shape[2:] == (3,):
                    image = to_grey(image)
                colours = np.moveaxis(np.atleast_3d(as_float(image)), 2, 0)
                yield np.broadcast_to(colours, (channels, *image.shape[:2]))
        except InputError as error:
            if on_bad_signal is None:
                raise
            on_bad_signal(error)
