"""The numbers that describe an image's noise: its level by brightness, and its spectrum."""

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

KNOTS = (0.0, 0.04, 0.15, 0.35, 0.65, 1.0)
"""The brightnesses at which the variance is given, from an image's floor to its ceiling."""

PATCH = 16
"""The side of the patches whose cosine transform defines the spectrum."""

BAND_EDGES = (0.5, 1.5, 3.0, 6.0, 11.0, 23.0)
"""Octaves of that transform, as distances from its constant term."""

BANDS = len(BAND_EDGES) - 1
FAINTEST_BAND = 0.03  # of white noise's amplitude; anything less is as good as none
_FITTING_ROUNDS = 3


class NoiseProfile(NamedTuple):
    """The noise of each image in a batch.

    Attributes:
        variances: `(batch, channels, knots)`, of a pixel at each of `KNOTS`; linear in between.
        spectrum: `(batch, channels, bands)`, the log of each band's amplitude over that of white
            noise of the same variance. Three channels are luma and two opponent colours here.
        floor: `(batch,)`, the image's least value. Pixels there may have been clipped.
        ceiling: `(batch,)`, its greatest.
    """

    variances: Tensor
    spectrum: Tensor
    floor: Tensor
    ceiling: Tensor

    @staticmethod
    def white(sigma: Tensor, channels: int, floor: Tensor, ceiling: Tensor) -> "NoiseProfile":
        """White noise whose standard deviation is `sigma`, of shape `(batch,)`."""
        variances = sigma.square()[:, None, None].expand(-1, channels, len(KNOTS))
        return NoiseProfile(variances, sigma.new_zeros(len(sigma), channels, BANDS), floor, ceiling)

    @property
    def span(self) -> Tensor:
        """`(batch,)`, from floor to ceiling. It is never 0."""
        return (self.ceiling - self.floor).clamp(min=1e-12)

    def to(self, like: Tensor) -> "NoiseProfile":
        """The same numbers, with the type and on the device of `like`."""
        return NoiseProfile(*(part.to(like) for part in self))

    def relative(self, brightness: Tensor) -> Tensor:
        """`(batch, channels, h, w)` values as shares of the way from floor to ceiling."""
        return (brightness - self.floor[:, None, None, None]) / self.span[:, None, None, None]

    def variance_at(self, brightness: Tensor) -> Tensor:
        """The noise's variance at each of `(batch, channels, h, w)` brightnesses."""
        weights = knot_weights(self.relative(brightness))
        return (weights * self.variances[:, :, None, None]).sum(-1)


def knot_weights(position: Tensor) -> Tensor:
    """The weights that interpolate between `KNOTS` at each position, along a new last axis."""
    knots = position.new_tensor(KNOTS)
    passed = ((position[..., None] - knots[:-1]) / knots.diff()).clamp(0, 1)
    ends = torch.ones_like(passed[..., :1])
    return -torch.cat([ends, passed, 0 * ends], -1).diff()


def local_brightness(image: Tensor) -> Tensor:
    """For each block of 2 x 2 pixels, the mean of the 6 x 6 around it."""
    blocks = avg_pool2d(image, 2, ceil_mode=True)
    return avg_pool2d(torch.nn.functional.pad(blocks, (1, 1, 1, 1), "replicate"), 3, stride=1)


def band_weights(grid: tuple[int, int], like: Tensor) -> Tensor:
    """`(bands, h, w / 2 + 1)`: smooth shares of each band in each frequency of a real FFT."""
    down, across = torch.fft.fftfreq(grid[0]).to(like), torch.fft.rfftfreq(grid[1]).to(like)
    # In the cosine transform's terms. The constant term joins the first band.
    radius = (2 * PATCH * torch.hypot(down[:, None], across)).clamp(min=BAND_EDGES[0])
    edges = like.new_tensor(BAND_EDGES).log2()[:, None, None]
    return (-2 * (radius.log2() - (edges[:-1] + edges[1:]) / 2) ** 2).softmax(0)


def to_opponent(image: Tensor) -> Tensor:
    """`(..., 3, h, w)` colours as luma, red-blue and green-magenta. Grey stays as it is."""
    return (_cosines(image.shape[-3]).to(image) @ image.flatten(-2)).view(image.shape)


def from_opponent(image: Tensor) -> Tensor:
    """The inverse of `to_opponent`."""
    return (_cosines(image.shape[-3]).T.to(image) @ image.flatten(-2)).view(image.shape)


def cut_patches(image: Tensor) -> Tensor:
    """The whole patches of a batch, as `(batch, patches, channels, PATCH, PATCH)`."""
    patches = image.unfold(2, PATCH, PATCH).unfold(3, PATCH, PATCH)
    return patches.flatten(2, 3).transpose(1, 2)


def patch_power(patches: Tensor) -> Tensor:
    """The squared cosine transform of `(..., channels, PATCH, PATCH)`, in opponent colours."""
    cosines = _cosines(PATCH).to(patches)
    return (cosines @ to_opponent(patches) @ cosines.T).square()


def measure_noise(noise: Tensor, noisy: Tensor, floor: Tensor, ceiling: Tensor) -> NoiseProfile:
    """The profile of known `noise`, as in a simulation. Images are `(batch, channels, h, w)`."""
    power = patch_power(cut_patches(noise)).mean(1).flatten(-2) + 1e-20
    members = _band_members().to(power)
    total = power[..., 1:].mean((1, 2), keepdim=True)
    spectrum = 0.5 * (power @ (members / members.sum(0)) / total).clamp(min=FAINTEST_BAND**2).log()

    profile = NoiseProfile(total.expand(-1, noise.shape[1], len(KNOTS)), spectrum, floor, ceiling)
    weights = knot_weights(profile.relative(local_brightness(noisy))).flatten(2, 3)
    squares = avg_pool2d(noise.square(), 2, ceil_mode=True).flatten(2)[..., None]
    variances = profile.variances[..., None]
    for _ in range(_FITTING_ROUNDS):
        # Each knot is scaled by the ratio of seen to fitted variance near it. Ten blocks' worth of
        # a ratio of 1 holds the knots that few pixels are near.
        ratios = squares / (weights @ variances)
        variances = variances * (weights.mT @ ratios + 10) / (weights.sum(2)[..., None] + 10)
    return profile._replace(variances=variances[..., 0])


@cache
def _cosines(size: int) -> Tensor:
    """The orthonormal cosine transform. Of size 3, it gives luma, red-blue and green-magenta."""
    steps = torch.arange(size, dtype=torch.float64, device="cpu")
    waves = torch.cos(math.pi / size * steps[:, None] * (steps + 0.5))
    return waves / waves.norm(dim=1, keepdim=True)


@cache
def _band_members() -> Tensor:
    """`(PATCH**2, bands)`: 1 where a term of the transform lies in a band."""
    steps = torch.arange(PATCH, dtype=torch.float32, device="cpu")
    radius = torch.hypot(steps[:, None], steps).reshape(-1, 1)
    edges = radius.new_tensor(BAND_EDGES)
    return ((edges[:-1] <= radius) & (radius < edges[1:])).float()
