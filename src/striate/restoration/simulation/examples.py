"""Training examples: exposures and holes drawn afresh at every step, with their noise profiles."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from striate.restoration.profile import BANDS, NoiseProfile, measure_noise
from striate.restoration.simulation import exposures
from striate.restoration.simulation.draws import choose
from striate.restoration.simulation.exposures import Exposure
from striate.restoration.simulation.holes import draw_mask
from striate.restoration.simulation.scenes import Scenes

Mixture = dict[Callable[[Scenes], Exposure], float]

MIXTURES: dict[int, Mixture] = {
    1: {
        exposures.white: 0.58,
        exposures.photons: 0.21,
        exposures.camera: 0.04,
        exposures.altered: 0.07,
        exposures.noiseless: 0.1,
    },
    3: {
        exposures.white: 0.13,
        exposures.photons: 0.03,
        exposures.camera: 0.69,
        exposures.altered: 0.08,
        exposures.noiseless: 0.07,
    },
}
"""How often each kind of noise is drawn, by the number of channels."""

_MARGIN = 8  # cut off at random, so that JPEG's blocks and the Bayer pattern lie anywhere
_NOISY_WITH_HOLES = 0.07
_FRAMED = 0.03
# Coarse bands hold few terms and much of the scene, so they are the hardest to estimate.
_BAND_MISJUDGEMENT = torch.linspace(2.0, 0.8, BANDS, device="cpu")


class Examples(NamedTuple):
    """Images of shape `(batch, channels, h, w)`, and what is true of their noise.

    Attributes:
        clean: The scenes.
        damaged: Their exposures. What they hold in the holes has no meaning.
        mask: True where the pixel is known.
        noise: The true profiles.
        misjudged: `(batch,)`, the typical relative error of an estimate of each.
    """

    clean: Tensor
    damaged: Tensor
    mask: Tensor
    noise: NoiseProfile
    misjudged: Tensor


def draw_examples(
    photographs: list[np.ndarray],
    count: int,
    shape: tuple[int, int],
    rng: np.random.Generator,
    mixture: Mixture | None = None,
    holes_without_noise: float = 1.0,
) -> Examples:
    """`count` examples. `holes_without_noise` is the share of the clean ones that get holes."""
    scenes = Scenes(photographs, max(shape) + _MARGIN, rng)
    drawn = [choose(rng, mixture or MIXTURES[scenes.channels])(scenes) for _ in range(count)]
    windows = [_draw_window(shape, rng) for _ in drawn]

    def stack(name: str) -> np.ndarray:
        cut = [
            getattr(exposure, name)[window] for exposure, window in zip(drawn, windows, strict=True)
        ]
        return np.stack(cut).astype(np.float32)

    clean, damaged, noise = stack("clean"), stack("noisy"), stack("noise")
    mask, limits = np.ones(clean.shape, bool), np.empty((2, count), np.float32)
    for index, exposure in enumerate(drawn):
        if rng.random() < (holes_without_noise if exposure.sigma == 0 else _NOISY_WITH_HOLES):
            mask[index] = draw_mask(clean[index], rng)
        limits[:, index] = draw_limits(damaged[index], mask[index], rng)
    profile = true_profiles(drawn, noise, damaged, limits)
    for index in range(count):
        if rng.random() < _FRAMED:
            width = rng.integers(1, shape[1] // 2)
            clean[index, ..., :width] = damaged[index, ..., :width] = rng.uniform(*limits[:, index])
    misjudged = np.array([exposure.misjudged for exposure in drawn], np.float32)
    return Examples(
        clean=torch.from_numpy(clean),
        damaged=torch.from_numpy(damaged),
        mask=torch.from_numpy(mask),
        noise=profile,
        misjudged=torch.from_numpy(misjudged),
    )


def true_profiles(
    drawn: list[Exposure], noise: np.ndarray, damaged: np.ndarray, limits: np.ndarray
) -> NoiseProfile:
    """As measured on the `noise`, unless it is known. `limits` are the floors and the ceilings."""
    profile = measure_noise(*map(torch.from_numpy, (noise, damaged, *limits)))
    for index, exposure in enumerate(drawn):
        if exposure.sigma is not None:
            profile.variances[index], profile.spectrum[index] = exposure.sigma**2, 0
    return profile


def misjudge(examples: Examples, rng: np.random.Generator) -> NoiseProfile:
    """The profiles with errors like an estimate's, so that the network trusts none blindly."""
    noise, size = examples.noise, examples.misjudged[:, None, None]

    def errors(*shape: int) -> Tensor:
        return size * torch.from_numpy(rng.standard_normal((len(size), *shape), np.float32))

    knots = noise.variances.shape[2]
    level = errors(1, 1) + 0.7 * errors(1, knots) + 0.3 * errors(*noise.variances.shape[1:])
    bands = 0.7 * (errors(1, BANDS) + errors(*noise.spectrum.shape[1:])) * _BAND_MISJUDGEMENT
    return noise._replace(
        variances=noise.variances * (2 * level).exp(), spectrum=noise.spectrum + bands
    )


def _draw_window(shape: tuple[int, int], rng: np.random.Generator) -> tuple[slice, ...]:
    top, left = rng.integers(_MARGIN + 1, size=2)
    return slice(None), slice(top, top + shape[0]), slice(left, left + shape[1])


def draw_limits(
    noisy: np.ndarray, mask: np.ndarray, rng: np.random.Generator
) -> tuple[float, float]:
    """The floor and ceiling of the larger image that this one might have been cut from."""
    low, high = float(noisy[mask].min()), float(noisy[mask].max())
    reach_down, reach_up = np.clip(rng.uniform(-0.3, 2, 2), 0, 1)
    if not mask.all() and noisy[~mask].mean() > high:  # the holes are the peaks
        reach_up = 0.0
    # Noise that was not clipped has its extremes beyond any one crop's.
    beyond = 0.1 * (high - low)
    floor = low - beyond if low < 0 else 0.0
    ceiling = high + beyond if high > 1 else 1.0
    return low + reach_down * (floor - low), high + reach_up * (ceiling - high)
