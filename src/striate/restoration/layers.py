"""The parts of the convolutional LISTA. None has a bias, so all scale with their input."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pixel_shuffle, pixel_unshuffle, silu

STRIDE = 2
"""Coefficients lie on a grid this much coarser than the pixels: one position to a block of them."""


class Filter(nn.Module):
    """A convolution whose weights are one matrix, as Muon needs, in the fastest memory order."""

    def __init__(
        self, inputs: int, outputs: int, side: int, gain: float, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.side = side
        fan_in = inputs * side**2
        draws = torch.randn(outputs, fan_in, generator=generator, device="cpu")
        self.weight = nn.Parameter(draws * gain / math.sqrt(fan_in))

    def forward(self, features: Tensor) -> Tensor:
        """An odd side keeps the resolution; a side of 2 halves it."""
        kernel = self.weight.view(len(self.weight), self.side, self.side, -1).permute(0, 3, 1, 2)
        return conv2d(features, kernel, stride=2 - self.side % 2, padding=(self.side - 1) // 2)


class Enlarge(Filter):
    """Doubles the resolution: a filter of side 1 to four times the outputs, and a pixel shuffle."""

    def __init__(self, inputs: int, outputs: int, gain: float, generator: torch.Generator) -> None:
        super().__init__(inputs, 4 * outputs, 1, gain, generator)

    def forward(self, features: Tensor) -> Tensor:
        """With the weights in this order, the shuffle moves whole rows and is ten times faster."""
        batch, inputs, height, width = features.shape
        kernel = self.weight.view(-1, 4, inputs).transpose(0, 1).reshape(-1, inputs, 1, 1)
        corners = conv2d(features, kernel).permute(0, 2, 3, 1).unflatten(3, (2, -1))
        return corners.transpose(2, 3).reshape(batch, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


class Surroundings(NamedTuple):
    """What is known around each position, on grids of 2, 4 and 8 pixels."""

    near: Tensor
    far: Tensor | float = 0.0
    distant: Tensor | float = 0.0


class Context(nn.Module):
    """Updates the surroundings from the coefficients' latest readings.

    A `wide` one works at half the resolution and twice the width, which sees twice as far at the
    same cost. With a `coarse` part it sees twice as far again, as noise in blotches needs.
    """

    def __init__(self, atoms: int, width: int, wide: bool, generator: torch.Generator) -> None:
        super().__init__()
        self.features = 2 * width if wide else width
        self.read = Filter(atoms, width, 1, 1.0, generator)
        self.down = Filter(width, self.features, 2, 1.0, generator) if wide else None
        self.first = Filter(self.features, self.features, 3, 1.4, generator)
        self.second = Filter(self.features, self.features, 3, 0.3, generator)
        self.up = Enlarge(self.features, width, 0.2, generator) if wide else None
        self.coarse: CoarseContext | None = None

    def forward(self, reading: Tensor, around: Surroundings, gains: Tensor | None) -> Surroundings:
        """`gains`, of shape `(batch, features, 1, 1)`, adapt the features to the kind of noise."""
        # Sums are taken in place throughout, since fresh memory costs as much as the arithmetic.
        near = self.read(reading).add_(around.near)
        if self.down is None or self.up is None:
            return around._replace(near=self._refine(near, gains))
        far, distant = self.down(near).add_(around.far), around.distant
        if self.coarse is not None:
            far, distant = self.coarse(far, distant)
        far = self._refine(far, gains)
        return Surroundings(self.up(far).add_(near), far, distant)

    def _refine(self, features: Tensor, gains: Tensor | None) -> Tensor:
        hidden = self.first(features).relu_()
        if gains is not None:
            hidden = hidden * gains.to(hidden.dtype)
        return self.second(hidden).add_(features)


class CoarseContext(nn.Module):
    """The part of a wide context that works on the grid of 8 pixels. It starts with no effect."""

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        features = 4 * width // 3
        self.down = Filter(width, features, 2, 1.0, generator)
        self.first = Filter(features, features, 3, 1.4, generator)
        self.second = Filter(features, features, 3, 0.3, generator)
        self.up = Enlarge(features, width, 0.0, generator)

    def forward(self, far: Tensor, distant: Tensor | float) -> tuple[Tensor, Tensor]:
        """The updated `far` and `distant` surroundings."""
        features = self.down(far).add_(distant)
        features = self.second(self.first(features).relu_()).add_(features)
        return self.up(features).add_(far), features


def perceptron(features: Tensor, hidden: Tensor, output: Tensor) -> Tensor:
    """Two layers, for features without units. These alone may have a bias: `hidden`'s last row."""
    return silu(features @ hidden[:-1] + hidden[-1]) @ output / len(output) ** 0.5


def shrink(reading: Tensor, threshold: Tensor) -> Tensor:
    """The soft threshold. Unlike a clamp, this form passes a gradient to a negative threshold."""
    return (reading - threshold).relu_() - (reading + threshold).neg_().relu_()


def to_blocks(image: Tensor) -> Tensor:
    """`(batch, channels, h, w)` as `(batch, 4 channels, h / 2, w / 2)`."""
    return pixel_unshuffle(image, STRIDE).contiguous(memory_format=torch.channels_last)


def from_blocks(blocks: Tensor) -> Tensor:
    """The inverse of `to_blocks`."""
    return pixel_shuffle(blocks, STRIDE)


def atoms_to_blocks(atoms: np.ndarray) -> Tensor:
    """`(K, channels, h, w)` atoms, centred in an odd number of blocks."""
    side = STRIDE * (math.ceil(max(atoms.shape[2:]) / STRIDE) | 1)
    margins = [(side // 2 - size // 2, side // 2 - (size + 1) // 2) for size in atoms.shape[2:]]
    centred = np.pad(atoms, [(0, 0), (0, 0), *margins])
    return to_blocks(torch.from_numpy(centred.astype(np.float32)))


def analyse(blocks: Tensor, atoms: Tensor) -> Tensor:
    """The correlation of every atom with the image, at every position."""
    return conv2d(blocks, atoms, padding=atoms.shape[-1] // 2)


def synthesise(coefficients: Tensor, atoms: Tensor) -> Tensor:
    """The adjoint of `analyse`. As a plain convolution it is faster than torch's transposed one."""
    return conv2d(coefficients, atoms.transpose(0, 1).flip(2, 3), padding=atoms.shape[-1] // 2)


def largest_gain(atoms: Tensor) -> float:
    """The squared norm of the synthesis, which limits ISTA's step."""
    spectra = torch.fft.fft2(atoms, s=(2 * atoms.shape[-1] + 8,) * 2).permute(2, 3, 0, 1)
    return float(torch.linalg.eigvalsh(spectra.mH @ spectra).max())
