"""A convolutional LISTA whose last layer is a spike-and-slab posterior."""

import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from striate.errors import InputError
from striate.model.dictionary import Dictionary, DictionaryLike, as_dictionary
from striate.model.distributions.posterior_layer import posterior_layer
from striate.model.distributions.spike_and_slab import SpikeAndSlab
from striate.restoration.conditioning import Conditioning, Guidance, Inputs, gather_inputs
from striate.restoration.layers import (
    STRIDE,
    CoarseContext,
    Context,
    Filter,
    Surroundings,
    analyse,
    atoms_to_blocks,
    from_blocks,
    largest_gain,
    shrink,
    synthesise,
)
from striate.restoration.observation import Observation, observe
from striate.restoration.profile import NoiseProfile
from striate.storage.archive import open_archive, save_archive
from striate.storage.atomic import PathLike
from striate.validation import require_finite, whole_number

FORMAT_VERSION = 2
SHIPPED_FOLDER = Path(__file__).with_name("weights")
_TINY = 1e-14  # a variance far below what images near [0, 1] resolve


class Prediction(NamedTuple):
    """What a `ConvLista` believes of a batch of images.

    Attributes:
        mean: Of each pixel, in the images' shape.
        variance: Likewise.
        coefficients: Their distribution, of shape `(batch, K, h / 2, w / 2)`.
    """

    mean: Tensor
    variance: Tensor
    coefficients: SpikeAndSlab


class ConvLista(nn.Module):
    """Unrolled convolutional ISTA whose thresholds follow the context.

    Layer `t` reads `z = x + step A_t' (mask (y - D_{t-1} x))` and shrinks it to the next code `x`.
    Its threshold differs for every coefficient: a small convolutional network sets it from all the
    readings so far, the noise and the holes. The last layer instead gives the exact posterior of a
    spike and slab seen through Gaussian noise, with the slab and that noise from the same context.

    A pixel is the synthesis plus a Gaussian misfit, so a known pixel is drawn toward its
    observation, and equals it when there is no noise. Scaling or offsetting the image and its noise
    together scales or offsets the result.

    Args:
        dictionary: Any 2-D dictionary, its file or a preset's name. Every layer starts from it.
        depth: The number of layers.
        width: The number of features in the context.
        seed: For the context's random start.
        white_only: Leave out the parts that serve other noise than white. `train` adds them.
    """

    def __init__(
        self,
        dictionary: DictionaryLike,
        depth: int = 8,
        width: int = 48,
        *,
        seed: int = 0,
        white_only: bool = False,
    ) -> None:
        super().__init__()
        self.depth, self.width = whole_number(depth, "depth"), whole_number(width, "width")
        atoms = _starting_atoms(as_dictionary(dictionary))
        count, block = atoms.shape[:2]
        self.channels = block // STRIDE**2
        generator = torch.Generator("cpu").manual_seed(whole_number(seed, "seed", 0))

        # Readings are held in units of sqrt(step), in which they start about as large as the image.
        self.root_step: Tensor
        self.register_buffer("root_step", atoms.new_tensor(1.3 / largest_gain(atoms) ** 0.5))
        self.analyses = nn.ParameterList(atoms.clone() for _ in range(depth))
        self.syntheses = nn.ParameterList(atoms.clone() for _ in range(depth))
        self.look = Filter(block + 2 * STRIDE**2, width, 3, 1.0, generator)
        contexts = [Context(count, width, layer % 2 == 1, generator) for layer in range(depth)]
        self.contexts = nn.ModuleList(contexts)
        self.thresholds = nn.ModuleList(
            Filter(width, count, 1, 0.03, generator) for _ in range(depth - 1)
        )
        self.base_thresholds = nn.Parameter(atoms.new_full((depth, count, 1, 1), 0.5))
        self.reading_noise = Filter(width, count, 1, 0.03, generator)
        self.slab = Filter(width, count, 1, 0.3, generator)
        self.log_odds = nn.Parameter(atoms.new_zeros(count, 1, 1))
        self.log_spread = nn.Parameter(atoms.new_zeros(count, 1, 1, 1))
        self.misfit = Filter(width, 4 * block, 1, 0.02, generator)
        # What `Guidance` adjusts: for each layer in turn, its context's gains and its thresholds.
        self.adjustable = [size for context in contexts for size in (context.features, count)]
        self.conditioning: Conditioning | None = None
        self.slab_mean: Filter | None = None
        self.float()  # whatever the default type
        if not white_only:
            self.extend_to_any_noise(generator)

    def extend_to_any_noise(self, generator: torch.Generator) -> None:
        """Add the parts that a `white_only` network lacks. They have no effect until trained.

        Args:
            generator: For their random start.
        """
        if not self.white_only:
            return
        for context in self.contexts:
            assert isinstance(context, Context)
            if context.down is not None:
                context.coarse = CoarseContext(context.features, generator)
        self.conditioning = Conditioning.on_noise(
            self.channels, self.width, sum(self.adjustable), generator
        )
        self.slab_mean = Filter(self.width, len(self.log_odds), 1, 0.0, generator)
        self.to(self.root_step)

    @property
    def white_only(self) -> bool:
        """Whether it takes all noise as white, as the networks in files of version 1 do."""
        return self.conditioning is None

    @property
    def alignment(self) -> int:
        """The network gives the same answer for an image shifted by this many pixels."""
        return STRIDE * (2 if self.white_only else 4)

    @property
    def dictionary(self) -> Dictionary:
        """The last layer's atoms. Coefficient `(i, j)` puts one on pixel `(2 i + 1, 2 j + 1)`."""
        atoms = from_blocks(self.syntheses[-1].detach()).cpu().numpy()
        if self.channels == 1:
            return Dictionary(atoms[:, 0])
        return Dictionary(np.moveaxis(atoms, 1, -1), channel_axis=-1)

    def forward(
        self, image: Tensor, sigma: Tensor | float, mask: Tensor | None = None
    ) -> Prediction:
        """Restore images that have white noise.

        Args:
            image: Of shape `(batch, channels, h, w)`.
            sigma: The noise's standard deviation, as a number or of shape `(batch,)`.
            mask: True where the pixel is known. It broadcasts to the image.

        Returns:
            Each pixel's mean and variance, and the coefficients' distribution.
        """
        if image.ndim != 4 or image.shape[1] != self.channels:
            shape = tuple(image.shape)
            raise InputError(f"image must be (batch, {self.channels}, h, w), got {shape}")
        seen = observe(image, mask)
        level = torch.as_tensor(sigma, dtype=image.dtype, device=image.device).reshape(-1)
        floor, ceiling = seen.image.amin((1, 2, 3)), seen.image.amax((1, 2, 3))
        noise = NoiseProfile.white(level.expand(len(image)), self.channels, floor, ceiling)
        return self.infer(seen, noise)

    def infer(self, seen: Observation, noise: NoiseProfile) -> Prediction:
        """`forward`, for images that are already observed, with any noise.

        Args:
            seen: The images and their holes.
            noise: One profile for each.

        Returns:
            As `forward` does.
        """
        return self.infer_guided(seen, noise, None)[0]

    def infer_guided(
        self, seen: Observation, noise: NoiseProfile, guidance: Guidance | None
    ) -> tuple[Prediction, Tensor]:
        """`infer`, as one round of a `Deconvolver`.

        Args:
            seen: The images and their holes.
            noise: One profile for each.
            guidance: What the caller knows beyond that.

        Returns:
            The prediction, and the last context, on the padded grid of blocks.
        """
        height, width = seen.image.shape[2:]
        inputs = gather_inputs(seen, noise, self.alignment)
        if self.conditioning is not None:
            guidance = self.conditioning(inputs.noise_maps, inputs.noise_kind).joined(guidance)
        belief, context = self._code(inputs, guidance)
        mean, variance = self._pixels(inputs, belief, context)
        prediction = Prediction(
            from_blocks(mean)[..., :height, :width] + seen.local_mean,
            from_blocks(variance)[..., :height, :width],
            belief[..., : -(-height // STRIDE), : -(-width // STRIDE)].scaled(self.root_step),
        )
        return prediction, context

    def _pixels(
        self, inputs: Inputs, belief: SpikeAndSlab, context: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The mean and the variance of the detail, on the grid of blocks."""
        atoms = self.syntheses[-1] * self.root_step
        synthesis = synthesise(belief.mean, atoms).to(inputs.detail.dtype)

        # Each variance is a sum of two squares, which a context without biases can keep from 0.
        squares = self.misfit(context).to(inputs.detail.dtype).square().chunk(4, 1)
        misfit = squares[0] + squares[1] + _TINY
        unexplained = squares[2] + squares[3] + _TINY
        # The factor stands for the correlation of overlapping coefficients, which is ignored.
        spread = synthesise(belief.variance, atoms.square() * self.log_spread.exp()) + unexplained

        noise = inputs.level.square().repeat_interleave(STRIDE**2, 1)
        trust = inputs.known * misfit / (misfit + noise)
        mean = torch.lerp(synthesis, inputs.detail, trust)
        variance = (1 - trust) ** 2 * spread + trust**2 * noise
        return mean, variance

    def _code(self, inputs: Inputs, guidance: Guidance | None) -> tuple[SpikeAndSlab, Tensor]:
        """The coefficients' distribution in units of `root_step`, and the last context."""
        near = self.look(inputs.evidence)
        gains: list[Tensor | None] = [None] * self.depth
        bases = list(self.base_thresholds)
        if guidance is not None:
            near = near + guidance.near
            adjustments = guidance.adjustments.split(self.adjustable, 1)
            gains = [1 + change for change in adjustments[::2]]
            bases = [base + change for base, change in zip(bases, adjustments[1::2], strict=True)]

        # Under autocast, these would otherwise drag every layer back to single precision.
        precision = near.dtype
        detail, known = inputs.detail.to(precision), inputs.known.to(precision)
        level = (inputs.level.mean(1, keepdim=True) * self.root_step).to(precision)
        bases = [base.to(precision) for base in bases]

        reading = analyse(detail, self.analyses[0] * self.root_step)
        around = self.contexts[0](reading, Surroundings(near), gains[0])
        for layer, threshold in enumerate(self.thresholds):
            code = shrink(reading, threshold(around.near).addcmul_(bases[layer], level))
            residual = known * (detail - synthesise(code, self.syntheses[layer] * self.root_step))
            reading = analyse(residual, self.analyses[layer + 1] * self.root_step).add_(code)
            around = self.contexts[layer + 1](reading, around, gains[layer + 1])
        return self._believe(reading, around.near, bases[-1] * level), around.near

    def _believe(self, reading: Tensor, context: Tensor, base: Tensor) -> SpikeAndSlab:
        noise, slab = self.reading_noise(context), self.slab(context)
        # The share of the reading bounds the evidence, and so the gradient, without noise.
        noise_variance = (noise * noise + (base**2 + _TINY)).addcmul(reading, reading, value=0.02)
        slab_mean = 0.0 if self.slab_mean is None else self.slab_mean(context)
        log_odds = self.log_odds.to(reading.dtype)
        return posterior_layer(reading, noise_variance, log_odds, slab * slab + _TINY, slab_mean)

    def save(self, path: PathLike) -> None:
        """Write the weights, in half precision, to a versioned file that holds no pickle.

        Args:
            path: Of the `.npz` file.
        """
        fields = {"depth": self.depth, "width": self.width, "white_only": self.white_only}
        save_archive(path, "restorer", FORMAT_VERSION, fields, stored_weights(self))

    @staticmethod
    def load(source: PathLike) -> "ConvLista":
        """Read a network.

        Args:
            source: "grey" or "colour" for a shipped one, or a file that `save` wrote.

        Returns:
            The network, on the CPU.
        """
        path = SHIPPED_FOLDER / f"{source}.npz" if source in ("grey", "colour") else source
        with open_archive(path, "restorer", FORMAT_VERSION) as (fields, arrays):
            white_only = fields["version"] == 1 or fields["white_only"]
            network = shaped_like(arrays, fields, white_only)
            load_weights(network, arrays)
        return network


def stored_weights(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().half().numpy() for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, arrays: dict[str, np.ndarray]) -> None:
    network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})


def shaped_like(
    arrays: dict[str, np.ndarray], header: dict[str, Any], white_only: bool, prefix: str = ""
) -> ConvLista:
    """An untrained network of the size of a file's, whose names start with `prefix`."""
    for name, array in arrays.items():
        require_finite(array, name)
    depth, width = len(arrays[f"{prefix}base_thresholds"]), len(arrays[f"{prefix}look.weight"])
    if (depth, width) != (header["depth"], header["width"]):
        raise InputError("its weights do not match its header")
    atoms = from_blocks(torch.from_numpy(arrays[f"{prefix}analyses.0"]).float())
    return ConvLista(Dictionary(atoms, channel_axis=1), depth, width, white_only=white_only)


def _starting_atoms(dictionary: Dictionary) -> Tensor:
    if len(dictionary.atom_shape) != 2:
        raise InputError(f"images need 2-D atoms, but this is a {dictionary}")
    atoms = atoms_to_blocks(dictionary.to_canonical(dictionary.atoms)[:, :, 0])
    if not atoms.any():
        raise InputError("every atom of the dictionary is zero")
    return atoms / atoms.square().sum((1, 2, 3), keepdim=True).sqrt().clamp(min=1e-20)


def as_network(source: nn.Module | PathLike) -> ConvLista:
    if isinstance(source, ConvLista):
        return source
    if isinstance(source, str | os.PathLike):
        return ConvLista.load(source)
    raise InputError(
        f"expected a ConvLista, its name or its file, got {type(source).__name__}; "
        "use ConvLista(dictionary)"
    )


@cache
def shipped_network(channels: int) -> ConvLista:
    return ConvLista.load("grey" if channels == 1 else "colour").requires_grad_(False)
