"""A soft threshold inside the network, of whose output the next layer reads only two moments.

`soft_threshold_moments` also finds the slab, however improbable, and takes five times as long.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from striate.lista.moments import Moments

_FARTHEST_TAIL = 9.0  # standard deviations; the mass beyond is 1e-19, and underflow is slow


class HiddenLayer(NamedTuple):
    """The output's moments, and what their derivatives need; each `(n, D)`."""

    output: Moments
    slab: Tensor  # the probability that the output is not zero
    mean_by_variance: Tensor  # d output mean / d input variance


def hidden_layer(activation: Moments, threshold: float) -> HiddenLayer:
    """Pass a Gaussian through the soft threshold.

    The result is the threshold of the mean, corrected by the two tails that lie across a threshold
    from it. The corrections are small, so nothing cancels however narrow the Gaussian is.
    """
    variance = activation.variance.clip(min=torch.finfo(activation.variance.dtype).tiny ** 0.4)
    deviation = variance.sqrt()
    sign, size = activation.mean.sign(), activation.mean.abs()
    # From here on the mean is positive, and the unit is the standard deviation.
    excess = (size - threshold) / deviation
    distances = torch.stack([excess.abs(), (size + threshold) / deviation]).clip(max=_FARTHEST_TAIL)

    # For z ~ N(0, 1) and each distance d: P(z > d), E max(z - d, 0) and E max(z - d, 0)^2.
    density = torch.exp(-0.5 * distances * distances) / math.sqrt(2 * math.pi)
    mass = 0.5 * torch.erfc(math.sqrt(0.5) * distances)
    first = torch.addcmul(density, distances, mass, value=-1)
    second = torch.addcmul(mass, distances, first, value=-1)

    shrunk = excess.relu()
    is_above = shrunk.sign()
    correction = first[0] - first[1]
    mean = shrunk + correction
    spread = torch.lerp(second[0], 1 - second[0], is_above) + second[1]
    spread = torch.addcmul(spread, correction, shrunk + mean, value=-1).relu()
    return HiddenLayer(
        output=Moments(sign * deviation * mean, variance * spread),
        slab=torch.lerp(mass[0], 1 - mass[0], is_above) + mass[1],
        mean_by_variance=sign * (density[0] - density[1]) / (2 * deviation),
    )
