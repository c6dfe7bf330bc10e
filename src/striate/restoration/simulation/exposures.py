"""A clean scene and a noisy exposure of it, for each kind of noise that the networks learn."""

from dataclasses import dataclass

import numpy as np

from striate.restoration.simulation.camera import compress, photograph, round_to_8_bits
from striate.restoration.simulation.draws import blur, log_uniform, white_noise, with_deviation
from striate.restoration.simulation.scenes import Scenes


@dataclass
class Exposure:
    """Arrays of shape `(channels, h, w)`, in about [0, 1].

    Attributes:
        clean: The scene.
        noisy: What was recorded.
        noise: What the profile is measured on. Where it is known, that is before any clipping.
        sigma: The standard deviation, if the noise is white and of one level.
        misjudged: By how much, as a share, an estimate of such noise is typically wrong.
    """

    clean: np.ndarray
    noisy: np.ndarray
    noise: np.ndarray
    sigma: float | None = None
    misjudged: float = 0.0


def noiseless(scenes: Scenes) -> Exposure:
    """No noise at all."""
    clean = scenes.everyday() if scenes.rng.random() < 0.85 else scenes.specimen()
    return Exposure(clean, clean, np.zeros_like(clean), sigma=0.0)


def white(scenes: Scenes, scene: np.ndarray | None = None, sigma: float | None = None) -> Exposure:
    """Gaussian noise of one level, which half the time is clipped and rounded as in a file."""
    rng, clean = scenes.rng, scenes.everyday() if scene is None else scene
    if sigma is None:
        sigma = (rng.uniform(10, 45) if rng.random() < 0.6 else log_uniform(rng, 1, 90)) / 255
    noise = sigma * white_noise(rng, clean.shape)
    noisy = round_to_8_bits(clean + noise) if rng.random() < 0.4 else clean + noise
    return Exposure(clean, noisy, noise, sigma, misjudged=0.02 if rng.random() < 0.4 else 0.0)


def camera(scenes: Scenes, scene: np.ndarray | None = None) -> Exposure:
    """A camera's noise, with or without its own noise reduction."""
    clean = scenes.through_a_lens() if scene is None else scene
    noisy = photograph(clean, scenes.rng)
    return Exposure(clean, noisy, noisy - clean, misjudged=0.12)


def photons(scenes: Scenes, scene: np.ndarray | None = None) -> Exposure:
    """Counts of photons, from under one a pixel to thousands, with an amplifier's noise."""
    rng, clean = scenes.rng, scene
    if clean is None:
        clean = scenes.specimen() if rng.random() < 0.8 else scenes.everyday()
    gain = 1 / (log_uniform(rng, 4, 600) if rng.random() < 0.9 else log_uniform(rng, 600, 2e4))
    noisy = rng.poisson(clean.clip(0) / gain).astype(np.float32)
    if rng.random() < 0.35:  # a multiplier gives each photon a random charge
        sharpness = log_uniform(rng, 1, 8)
        noisy = rng.gamma(noisy * sharpness, 1 / sharpness).astype(np.float32)
    noisy *= gain
    if rng.random() < 0.6:
        noisy += gain * log_uniform(rng, 0.05, 3) * white_noise(rng, clean.shape)
    noise = noisy - clean
    if rng.random() < 0.25:  # a scanner's electronics smear the noise along a line
        smear = (rng.uniform(0, 0.35), rng.uniform(0.3, 0.8))
        noise = blur(noise, smear if rng.random() < 0.7 else smear[::-1])
    noisy = clean + noise
    if rng.random() < 0.12:  # warm pixels, too faint to be found and masked
        warm = rng.random(clean.shape) < log_uniform(rng, 3e-4, 5e-3)
        noisy = noisy + warm * rng.uniform(3, 10, clean.shape) * noise.std()
    if rng.random() < 0.4 and gain > 1e-3:  # a detector's offset keeps its noise clear of 0
        noisy = np.rint(255 * noisy.clip(max=1)) / 255
    return Exposure(clean, noisy, noise, misjudged=0.05)


def altered(scenes: Scenes) -> Exposure:
    """Gaussian noise that was resampled or compressed, or that differs by channel."""
    rng = scenes.rng
    clean = scenes.everyday() if rng.random() < 0.7 else scenes.through_a_lens()
    noise = white_noise(rng, clean.shape)
    if rng.random() < 0.4:
        noise = noise * np.exp(0.3 * white_noise(rng, (len(clean), 1, 1)))
    if rng.random() < 0.3:
        noise = noise + log_uniform(rng, 0.3, 10) * white_noise(rng, clean.shape[1:])
    compressed = rng.random() < 0.55
    if not compressed or rng.random() < 0.15:
        noise = blur(noise, tuple(log_uniform(rng, 0.3, 1.3) * rng.uniform(0.7, 1.3, 2)))
    noise = with_deviation(noise, log_uniform(rng, 4, 35) / 255)
    if not compressed:
        noisy = round_to_8_bits(clean + noise) if rng.random() < 0.5 else clean + noise
        return Exposure(clean, noisy, noise, misjudged=0.1)
    noisy = compress(clean + noise, int(rng.integers(40, 96)), int(rng.choice([0, 2, 2])))
    return Exposure(clean, noisy, noisy - clean, misjudged=0.1)
