"""The convolutional LISTA with a blur in its loop."""

import copy
import os
from functools import cache

import torch
from torch import Tensor, nn

from striate.errors import InputError
from striate.restoration.conditioning import Conditioning, padded_blocks
from striate.restoration.data_step import Camera, wiener_corrections
from striate.restoration.layers import STRIDE, Filter, from_blocks
from striate.restoration.network import (
    SHIPPED_FOLDER,
    ConvLista,
    Prediction,
    as_network,
    load_weights,
    shaped_like,
    stored_weights,
)
from striate.restoration.observation import Observation
from striate.restoration.optics import Optics
from striate.restoration.profile import NoiseProfile
from striate.restoration.schedule import Round, Schedule
from striate.storage.archive import open_archive, save_archive
from striate.storage.atomic import PathLike
from striate.validation import whole_number

FORMAT_VERSION = 1
_BOLDNESS = [1.0, 1 / 8, 8.0]  # the data step is the first; the coder also sees the others
_HINTS = len(_BOLDNESS) + 3


class Deconvolver(nn.Module):
    """Rounds of a linear step toward the recorded image, each followed by a `ConvLista`.

    The step is a Wiener filter of what the estimate leaves unexplained. The coder removes the noise
    and the ringing that this brings in, and sees what a bolder step and a more timid one would have
    done. All rounds are trained together, so the last one's variance is that of the whole error.

    Args:
        coder: A network, "grey", "colour" or a file. It is copied, and must then be trained.
        seed: For the random start of the new parts.
    """

    def __init__(self, coder: ConvLista | PathLike, *, seed: int = 0) -> None:
        super().__init__()
        generator = torch.Generator("cpu").manual_seed(whole_number(seed, "seed", 0))
        self.coder = copy.deepcopy(as_network(coder))
        self.coder.extend_to_any_noise(generator)
        self.channels, self.alignment = self.coder.channels, self.coder.alignment
        self.schedule = Schedule(self.channels, generator)
        maps, kinds = _HINTS * self.channels * STRIDE**2, self.schedule.features
        self.guide = Conditioning(
            maps, kinds, self.coder.width, sum(self.coder.adjustable), generator
        )
        self.lost = Filter(self.coder.width, 2 * self.channels * STRIDE**2, 1, 0.03, generator)
        self.to(self.coder.root_step)

    def infer(self, seen: Observation, noise: NoiseProfile, optics: Optics) -> Prediction:
        """Restore the scenes of blurred images.

        Args:
            seen: The images and their holes.
            noise: One profile for each.
            optics: What blurred them.

        Returns:
            As `ConvLista.forward` does, with `optics.step` times the rows and the columns.
        """
        # Training runs the coder in half precision, which the pixels themselves could not bear.
        exactly = torch.autocast(seen.image.device.type, enabled=False)
        with exactly:
            *rounds, last = self.schedule(optics, noise)
            recorded = _Recorded(seen, noise, optics)
            scene, frame = recorded.enlarged(seen.image), recorded.camera.frame
            local_mean = recorded.enlarged(seen.local_mean)[frame]
            unobserved = recorded.unobserved()[frame]
        removed = doubt = torch.zeros_like(local_mean)
        for number, settings in enumerate(rounds):
            with exactly:
                correction, *others = recorded.corrections(scene, settings, _BOLDNESS)
            scene = scene + settings.length * correction
            noisy = scene[frame] + settings.momentum * removed
            level = settings.noise.variances.mean(2).sqrt()[..., None, None]
            hints = [(other - correction)[frame] for other in others]
            hints += [correction[frame], removed, doubt, unobserved * level]
            # The coder errs differently on a transposed image, and later rounds average that out.
            code = self._code_transposed if number % 2 else self._code
            coded = code(noisy, local_mean, torch.cat(hints, 1), settings)
            removed, doubt = noisy - coded.mean, coded.variance.sqrt()
            scene[frame] = coded.mean
        with exactly:
            (correction,) = recorded.corrections(scene, last, _BOLDNESS[:1])
        return coded._replace(mean=coded.mean + last.length * correction[frame])

    def save(self, path: PathLike) -> None:
        """Write the weights, in half precision, to a versioned file that holds no pickle.

        Args:
            path: Of the `.npz` file.
        """
        fields = {"depth": self.coder.depth, "width": self.coder.width}
        save_archive(path, "deconvolver", FORMAT_VERSION, fields, stored_weights(self))

    @staticmethod
    def load(source: PathLike) -> "Deconvolver":
        """Read a network.

        Args:
            source: "grey" or "colour" for a shipped one, or a file that `save` wrote.

        Returns:
            The network, on the CPU.
        """
        path = SHIPPED_FOLDER / f"blur-{source}.npz" if source in ("grey", "colour") else source
        with open_archive(path, "deconvolver", FORMAT_VERSION) as (fields, arrays):
            network = Deconvolver(shaped_like(arrays, fields, white_only=False, prefix="coder."))
            load_weights(network, arrays)
        return network

    def _code(
        self, noisy: Tensor, local_mean: Tensor, hints: Tensor, settings: Round
    ) -> Prediction:
        guidance = self.guide(padded_blocks(hints, self.alignment), settings.situation)
        seen = Observation.whole(noisy, local_mean)
        coded, context = self.coder.infer_guided(seen, settings.noise, guidance)
        # The coder's variance is that of the noise it leaves. Detail that the blur destroyed adds.
        first, second = self.lost(context).to(noisy.dtype).square().chunk(2, 1)
        lost = from_blocks(first + second)[..., : noisy.shape[2], : noisy.shape[3]]
        return coded._replace(variance=coded.variance + lost)

    def _code_transposed(
        self, noisy: Tensor, local_mean: Tensor, hints: Tensor, settings: Round
    ) -> Prediction:
        """The coefficients stay transposed, so this is never the last round."""
        coded = self._code(noisy.mT, local_mean.mT, hints.mT, settings)
        return coded._replace(mean=coded.mean.mT, variance=coded.variance.mT)


class _Recorded:
    """A batch of blurred images on their camera's grid."""

    def __init__(self, seen: Observation, noise: NoiseProfile, optics: Optics) -> None:
        height, width = seen.image.shape[2:]
        self.camera = Camera(optics, (height, width), seen.image)
        self.image = self.camera.with_margin(seen.image, "constant")
        known = seen.known.bool().all(1, keepdim=True).to(seen.image.dtype)
        self.known = self.camera.with_margin(known, "constant")
        self.saturated = self.image >= noise.ceiling[:, None, None, None]

    def enlarged(self, frame: Tensor) -> Tensor:
        """A smooth scene whose image is about this frame."""
        return self.camera.spread(self.camera.with_margin(frame, "replicate"), self.camera.step**2)

    def unobserved(self) -> Tensor:
        """The share of each point's light that fell outside the frame, or on a hole."""
        return self.camera.spread(1 - self.known, self.camera.step**2)

    def corrections(self, scene: Tensor, settings: Round, boldness: list[float]) -> list[Tensor]:
        residual = self.image - self.camera(scene)
        # A saturated pixel says only that the light was at least so bright.
        residual = torch.where(self.saturated, residual.relu(), residual)
        return wiener_corrections(self.camera, residual, self.known, settings.log_ratios, boldness)


def as_deconvolver(source: nn.Module | PathLike) -> Deconvolver:
    if isinstance(source, Deconvolver):
        return source
    if isinstance(source, str | os.PathLike):
        return Deconvolver.load(source)
    raise InputError(
        f"expected a Deconvolver, its name or its file, got {type(source).__name__}; "
        "`striate train --blur` makes one"
    )


@cache
def shipped_deconvolver(channels: int) -> Deconvolver:
    return Deconvolver.load("grey" if channels == 1 else "colour").requires_grad_(False)
