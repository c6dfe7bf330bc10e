"""How a noise profile reaches the network."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from striate.restoration.layers import STRIDE, Filter, perceptron, to_blocks
from striate.restoration.observation import Observation
from striate.restoration.profile import BANDS, NoiseProfile, local_brightness

_HIDDEN = 64
_FAINTEST = 1e-3  # of the image's span


class Inputs(NamedTuple):
    """An observation and its noise on the grid of blocks, padded to the network's alignment.

    Attributes:
        detail: The image less its local mean.
        known: 1 where the pixel was observed, else 0.
        level: The noise's standard deviation in each channel of each block.
        evidence: The detail, the holes and the level, for the first context.
        noise_maps: Where the noise is strong, coloured or clipped, and each channel's holes.
        noise_kind: `(batch, features)`, the spectrum and the faintness, which have no units.
    """

    detail: Tensor
    known: Tensor
    level: Tensor
    evidence: Tensor
    noise_maps: Tensor
    noise_kind: Tensor


class Guidance(NamedTuple):
    """What a `Conditioning` tells the layers.

    Attributes:
        near: Is added to the first context.
        adjustments: `(batch, features, 1, 1)`, of every layer's gains and thresholds.
    """

    near: Tensor
    adjustments: Tensor

    def joined(self, other: "Guidance | None") -> "Guidance":
        """What both tell."""
        if other is None:
            return self
        return Guidance(self.near + other.near, self.adjustments + other.adjustments)


def padded_blocks(pixels: Tensor, alignment: int) -> Tensor:
    """`to_blocks`, with zeros after the last row and column up to a multiple of `alignment`."""
    height, width = pixels.shape[2:]
    return to_blocks(pad(pixels, (0, -width % alignment, 0, -height % alignment)))


def gather_inputs(seen: Observation, noise: NoiseProfile, alignment: int) -> Inputs:
    """Everything that the network reads. All but `known` and `noise_kind` scale with the image."""
    height, width = seen.image.shape[2:]
    margins = (0, -width % alignment, 0, -height % alignment)
    blocks = partial(padded_blocks, alignment=alignment)

    brightness = local_brightness(pad(seen.image, margins, "replicate"))
    level = (noise.variance_at(brightness) + 1e-30).sqrt()
    mean_level = level.mean(1, keepdim=True)
    detail = blocks(seen.image - seen.local_mean)
    joint_doubt = (seen.doubt.square().mean(1, keepdim=True) + 1e-30).sqrt()
    inside = blocks(torch.ones_like(joint_doubt))
    evidence = torch.cat([detail, blocks(joint_doubt), inside * mean_level], 1)

    floor, ceiling = noise.floor[:, None, None, None], noise.ceiling[:, None, None, None]
    clipped = (seen.image >= ceiling).to(level.dtype) - (seen.image <= floor).to(level.dtype)
    noise_maps = [
        level,
        mean_level * noise.spectrum.flatten(1).expm1()[..., None, None],
        blocks(clipped) * level.repeat_interleave(STRIDE**2, 1),
        # Clipping and gamma bias the noise by about its variance over the distance to the limit.
        level.square() / (level + (brightness - floor).abs()),
        level.square() / (level + (ceiling - brightness).abs()),
        blocks(seen.doubt),
    ]
    strength = (noise.variances.mean((1, 2)) + 1e-30).sqrt() / noise.span
    faintness = (strength.clamp(_FAINTEST, 1).log() + 3) / 2
    return Inputs(
        detail=detail,
        known=blocks(seen.known.to(detail.dtype)),
        level=level.contiguous(memory_format=torch.channels_last),
        evidence=evidence,
        noise_maps=torch.cat(noise_maps, 1).contiguous(memory_format=torch.channels_last),
        noise_kind=torch.cat([noise.spectrum.flatten(1), faintness[:, None]], 1),
    )


class Conditioning(nn.Module):
    """Adapts the network to what it is told: of noise that is not white, or of a blur.

    It starts with no effect.

    Args:
        maps: The number of maps on the grid of blocks. They scale with the image.
        kinds: The number of features that hold for the whole image. They have no units.
        width: Of the near surroundings.
        adjustments: Their number.
        generator: For the random start.
    """

    def __init__(
        self, maps: int, kinds: int, width: int, adjustments: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.look = Filter(maps, width, 1, 0.0, generator)
        draws = torch.randn(kinds + 1, _HIDDEN, generator=generator, device="cpu")
        self.hidden = nn.Parameter(draws / kinds**0.5)  # its last row is the bias
        self.output = nn.Parameter(draws.new_zeros(_HIDDEN, adjustments))

    @staticmethod
    def on_noise(
        channels: int, width: int, adjustments: int, generator: torch.Generator
    ) -> "Conditioning":
        """The one that reads `Inputs.noise_maps` and `Inputs.noise_kind`."""
        maps, kinds = channels * (3 + BANDS + 2 * STRIDE**2), channels * BANDS + 1
        return Conditioning(maps, kinds, width, adjustments, generator)

    def forward(self, maps: Tensor, kinds: Tensor) -> Guidance:
        """For `(batch, maps, h / 2, w / 2)` and `(batch, kinds)`."""
        adjustments = perceptron(kinds, self.hidden, self.output)
        return Guidance(self.look(maps), adjustments[..., None, None])
