"""The fixed first step of restoration: fill the holes roughly, and find the local mean."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, interpolate

_MEAN_SIDE = 32  # wide enough that the local mean holds next to no noise


class Observation(NamedTuple):
    """Tensors of shape `(batch, channels, h, w)`. Any window of them is an observation too.

    Attributes:
        image: With its holes roughly filled.
        local_mean: The network codes the image less this.
        known: True where the pixel was observed.
        doubt: The spread of the pixels that a hole was filled from; 0 where known.
    """

    image: Tensor
    local_mean: Tensor
    known: Tensor
    doubt: Tensor

    @staticmethod
    def whole(image: Tensor, local_mean: Tensor) -> "Observation":
        """Of an image that has no holes."""
        known = image.new_ones((), dtype=torch.bool).expand(image.shape)
        return Observation(image, local_mean, known, image.new_zeros(()).expand(image.shape))

    def window(self, rows: range, columns: range) -> "Observation":
        """The part in these rows and columns. Those outside the image wrap around."""
        down, across = map(_index, (rows, columns), self.image.shape[2:])
        return Observation(*(part[..., down, :][..., across] for part in self))

    def to(self, like: Tensor) -> "Observation":
        """The same numbers, with the type and on the device of `like`."""
        return Observation(*(part.to(like) for part in self))


def observe(image: Tensor, mask: Tensor | None = None) -> Observation:
    """Prepare `(batch, channels, h, w)` images. `mask` broadcasts to them; holes are False."""
    if mask is None:
        return Observation.whole(image, _local_mean(image))
    known = mask.bool().expand(image.shape)
    image, doubt = _fill_with_doubt(image, known)
    return Observation(image, _local_mean(image), known, doubt)


def _index(places: range, size: int) -> slice | list[int]:
    if places.start >= 0 and places.stop <= size:
        return slice(places.start, places.stop)  # a view, not a copy
    return [place % size for place in places]


def _local_mean(image: Tensor) -> Tensor:
    height, width = image.shape[2:]
    grid = (math.ceil(height / _MEAN_SIDE), math.ceil(width / _MEAN_SIDE))
    return interpolate(adaptive_avg_pool2d(image, grid), (height, width), mode="bilinear")


def _fill_with_doubt(image: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    filled, doubt = torch.empty_like(image), torch.empty_like(image)
    for channel in range(image.shape[1]):  # one at a time, which bounds the memory
        plane, seen = image[:, channel, None], known[:, channel, None]
        counts = seen.to(image.dtype)
        total = torch.where(seen, plane, 0).sum((2, 3), keepdim=True)
        centre = total / counts.sum((2, 3), keepdim=True).clamp(min=1)
        centred = torch.where(seen, plane - centre, 0)
        mean = _fill(centred, counts)
        variance = _fill(centred.square(), counts) - mean.square()
        filled[:, channel, None] = torch.where(seen, plane, mean + centre)
        doubt[:, channel, None] = torch.where(seen, 0, variance.clamp(min=1e-20).sqrt())
    return filled, doubt


def _fill(sums: Tensor, counts: Tensor) -> Tensor:
    """Each block's mean or, where it has no known pixel, an interpolation of wider blocks."""
    means = sums / counts.clamp(min=1)
    height, width = counts.shape[2:]
    if height * width == 1 or counts.all():
        return means
    wider = _fill(_block_sums(sums), _block_sums(counts))
    enlarged = interpolate(wider, scale_factor=2, mode="bilinear")[..., :height, :width]
    return torch.where(counts > 0, means, enlarged)


def _block_sums(plane: Tensor) -> Tensor:
    return avg_pool2d(plane, 2, ceil_mode=True, divisor_override=1)
