"""Random point-spread functions: of a shaken camera, a lens out of focus and a microscope."""

import numpy as np
from scipy.ndimage import affine_transform

from striate.restoration.simulation.draws import blur, choose, log_uniform, white_noise

SIDE = 41
"""Of every PSF that is drawn."""

_OFFSETS = np.mgrid[:SIDE, :SIDE] - SIDE // 2
_PATH_POINTS = 256


def draw_psf(rng: np.random.Generator) -> np.ndarray:
    """A `(SIDE, SIDE)` PSF that sums to 1."""
    psf = choose(rng, {_shake: 0.68, _defocus: 0.12, _gaussian: 0.2})(rng)
    return psf / psf.sum()


def mismeasure(psf: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The PSF as a measurement might give it: a little stretched, grainy and cut off."""
    error, middle = log_uniform(rng, 0.3, 1.0), np.full(2, SIDE // 2)
    warp = np.eye(2) * (1 + 0.04 * error * rng.normal()) + 0.02 * error * rng.normal(size=(2, 2))
    measured = affine_transform(psf, warp, middle - warp @ middle, order=3)
    measured = blur(measured, error * rng.uniform(0, 0.45))
    measured = measured * (1 + error * rng.uniform(0, 0.2) * white_noise(rng, psf.shape))
    measured = (measured - error * rng.uniform(0, 0.02) * measured.max()).clip(0)
    return measured / measured.sum()


def _shake(rng: np.random.Generator) -> np.ndarray:
    """The path of a hand: its velocity wanders, and light gathers where it is slow."""
    pushes = blur(white_noise(rng, (2, _PATH_POINTS)), (0, log_uniform(rng, 8, 50)))
    drift = rng.normal(size=(2, 1)) * choose(rng, {0.5: 0.6, 1.5: 0.3, 20.0: 0.1})
    path = np.cumsum(pushes / pushes.std() + drift, axis=1)
    length = rng.uniform(7, 26) if rng.random() < 0.75 else log_uniform(rng, 2, 34)
    path *= length / np.ptp(path, axis=1).max()
    # Between its mean and the middle of its box, as measured PSFs are centred either way.
    box = (path.max(1, keepdims=True) + path.min(1, keepdims=True)) / 2
    path -= box + rng.uniform(0, 1) * (path.mean(1, keepdims=True) - box)
    shares = (1 - np.abs(path[:, :, None] - (np.arange(SIDE) - SIDE // 2))).clip(0)
    softness = rng.uniform(0.1, 0.6) if rng.random() < 0.8 else rng.uniform(0.6, 1.3)
    return blur(shares[0].T @ shares[1], softness)


def _defocus(rng: np.random.Generator) -> np.ndarray:
    disc = (log_uniform(rng, 1.2, 10) + 0.5 - _distances(rng, stretch=0.05)).clip(0, 1)
    return blur(disc, rng.uniform(0.1, 0.9))


def _gaussian(rng: np.random.Generator) -> np.ndarray:
    distances = _distances(rng, stretch=rng.choice([0, 0.3])) / log_uniform(rng, 0.55, 4.0)
    halo = rng.choice([0, log_uniform(rng, 0.003, 0.05)])
    return np.exp(-(distances**2) / 2) + halo * np.exp(-distances / 1.5)


def _distances(rng: np.random.Generator, stretch: float) -> np.ndarray:
    """From the middle, in a plane that is stretched at random by about this share."""
    warp = np.eye(2) + stretch * rng.uniform(-1, 1, (2, 2))
    return np.linalg.norm(np.tensordot(warp, _OFFSETS, 1), axis=0)
