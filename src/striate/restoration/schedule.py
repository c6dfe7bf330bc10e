"""How far each round of deblurring trusts the data, and what noise it leaves to the coder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from striate.restoration.data_step import transfer_function
from striate.restoration.layers import perceptron
from striate.restoration.optics import RESIZE_FACTORS, Optics
from striate.restoration.profile import BANDS, NoiseProfile, band_weights

_HIDDEN = 96
_FAINTEST = 1e-3  # of the span, about 8-bit rounding; no PSF is known better than that
_TYPICAL = 0.01  # of the span
_PSF_GRID = (64, 64)
_LEVEL_FOLLOWS_NOISE = 0.6  # since blur mixes the noise of bright pixels and dark ones

# Where training starts, for each round: the log of the ratio and of the level at `_TYPICAL` noise,
# and their slopes in the log of the noise. A task's last round is a data step alone.
_STARTS = {
    "deblur": [
        (6.0, -1.4, 2.1, -0.6),
        (4.4, -1.0, 1.7, -0.5),
        (3.2, -0.6, 1.1, -0.35),
        (0.8, -0.3, 0.0, 0.0),
    ],
    "upscale": [(6.0, -1.4, 0.8, -0.7), (2.0, -1.6, 0.0, 0.0)],
}
_ROUNDS = [(task, number) for task, starts in _STARTS.items() for number in range(len(starts))]


class Round(NamedTuple):
    """The settings of one data step and of the coder after it, for each image of a batch.

    Attributes:
        log_ratios: `(batch, channels, bands)`, for `wiener_corrections`.
        length: `(batch, 1, 1, 1)`, the multiple of that correction that is taken.
        momentum: Likewise, the share of what the coder last removed that is put back.
        noise: What the coder takes the error of the result for.
        situation: `(batch, features)`, all that these depend on. It has no units.
    """

    log_ratios: Tensor
    length: Tensor
    momentum: Tensor
    noise: NoiseProfile
    situation: Tensor


class Schedule(nn.Module):
    """Sets every round from the PSF and the noise alone, so all tiles of an image agree.

    Args:
        channels: Of the image.
        generator: For the random start.
    """

    def __init__(self, channels: int, generator: torch.Generator) -> None:
        super().__init__()
        self.features = (channels + 2) * BANDS + 2 + len(RESIZE_FACTORS) + len(_ROUNDS)
        self.sizes = [channels * BANDS, channels * BANDS, 1, 1, 1, 1]
        draws = torch.randn(self.features + 1, _HIDDEN, generator=generator, device="cpu")
        self.hidden = nn.Parameter(draws / 4)  # its last row is the bias
        self.output = nn.Parameter(draws.new_zeros(_HIDDEN, sum(self.sizes)))

    def forward(self, optics: Optics, noise: NoiseProfile) -> list[Round]:
        """The rounds, in order."""
        noise = noise._replace(
            variances=noise.variances + (_FAINTEST * noise.span[:, None, None]) ** 2
        )
        variance = noise.variances.mean((1, 2), keepdim=True)
        strength = (variance.sqrt() / (_TYPICAL * noise.span[:, None, None])).log().clamp(max=5)
        shared = _describe(optics, noise, strength)
        by_brightness = variance * (noise.variances / variance) ** _LEVEL_FOLLOWS_NOISE

        task, rounds = "deblur" if optics.step == 1 else "upscale", []
        for number, (ratio, ratio_slope, level, level_slope) in enumerate(_STARTS[task]):
            which = shared.new_tensor([2.0 * (each == (task, number)) for each in _ROUNDS])
            situation = torch.cat([shared, which.expand(len(shared), -1)], 1)
            outputs = perceptron(situation, self.hidden, self.output)
            changes = outputs[..., None].split(self.sizes, 1)
            by_band, spectrum = (change.reshape(noise.spectrum.shape) for change in changes[:2])
            ratio_change, level_change, length, momentum = changes[2:]

            log_ratios = ratio + ratio_slope * strength + ratio_change + by_band - noise.spectrum
            log_level = level + level_slope * strength + level_change
            left = noise._replace(
                variances=by_brightness * (2 * log_level).exp(), spectrum=spectrum
            )
            rounds.append(
                Round(log_ratios, 1 + length[..., None], momentum[..., None], left, situation)
            )
        return rounds


def _describe(optics: Optics, noise: NoiseProfile, strength: Tensor) -> Tensor:
    """`(batch, features)`: how much of each band the blur and the noise leave, and their kinds."""
    power = transfer_function(optics, _PSF_GRID, strength).abs().square()[:, 0]
    weights = band_weights(_PSF_GRID, strength).flatten(1)
    weights = (weights / weights.sum(1, keepdim=True)).T
    above_noise = power / (power + 0.01 * (2 * strength).exp())
    shadows = noise.variances[..., 1].mean(1) / noise.variances.mean((1, 2))
    factor = strength.new_tensor([2.0 * (optics.step == each) for each in RESIZE_FACTORS])
    parts = [
        (power.flatten(1) @ weights + 1e-4).log() / 3 + 1,
        3 * above_noise.flatten(1) @ weights - 1.5,
        noise.spectrum.flatten(1),
        strength.flatten(1),
        shadows.log()[:, None] / 2,
        factor.expand(len(power), -1),
    ]
    return torch.cat(parts, 1)
