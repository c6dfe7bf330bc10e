"""Training examples for deblurring and upscaling: scenes, their optics, and what was recorded."""

import numpy as np
import torch
from scipy.signal import fftconvolve

from striate.restoration.optics import RESIZE_FACTORS, Optics, resize_psf
from striate.restoration.profile import PATCH
from striate.restoration.simulation import exposures
from striate.restoration.simulation.camera import compress, round_to_8_bits
from striate.restoration.simulation.draws import choose, log_uniform
from striate.restoration.simulation.examples import Examples, draw_limits, true_profiles
from striate.restoration.simulation.exposures import Exposure
from striate.restoration.simulation.psfs import SIDE, draw_psf, mismeasure
from striate.restoration.simulation.scenes import Scenes

_PERIODIC = 0.65  # a small open frame is nearly all border, and a large image nearly none
_MISMEASURED = 0.2
_OVEREXPOSED = 0.06
_WITH_HOT_PIXELS = 0.04
_METHODS = {"bicubic": 0.79, "box": 0.09, "bilinear": 0.06, "lanczos": 0.06}
_BLURRED_NOISE = {"white": 0.7, "camera": 0.15, "photons": 0.12, "none": 0.03}
_RESIZED_NOISE = {"none": 0.76, "compressed": 0.04, "white": 0.09, "camera": 0.07, "photons": 0.04}


def draw_blurred(
    photographs: list[np.ndarray], count: int, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[Examples, Optics]:
    """Blurred scenes of this shape, and their optics as they were measured."""
    psfs = np.stack([draw_psf(rng) for _ in range(count)])
    optics = Optics(psfs, periodic=rng.random() < _PERIODIC)
    examples = _record(photographs, optics, shape, _BLURRED_NOISE, rng)
    measured = [mismeasure(psf, rng) if rng.random() < _MISMEASURED else psf for psf in psfs]
    return examples, Optics(np.stack(measured), periodic=optics.periodic)


def draw_resized(
    photographs: list[np.ndarray], count: int, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[Examples, Optics]:
    """Scenes of about this shape, all reduced by one factor, and their optics."""
    factor = choose(rng, dict(zip(RESIZE_FACTORS, (0.38, 0.17, 0.45), strict=True)))
    optics = Optics(
        np.stack([resize_psf(factor, choose(rng, _METHODS)) for _ in range(count)]), factor
    )
    height, width = (max(side // factor, PATCH) * factor for side in shape)
    return _record(photographs, optics, (height, width), _RESIZED_NOISE, rng), optics


def _record(
    photographs: list[np.ndarray],
    optics: Optics,
    shape: tuple[int, int],
    noises: dict[str, float],
    rng: np.random.Generator,
) -> Examples:
    scenes = Scenes(photographs, max(shape) + SIDE, rng)
    margin = optics.psfs.shape[1] // 2
    frames, drawn = [], []
    for psf in optics.psfs:
        kind = choose(rng, noises)
        scene = _draw_scene(scenes, kind)[:, : shape[0] + 2 * margin, : shape[1] + 2 * margin]
        frame = scene[:, margin:-margin, margin:-margin]
        if optics.periodic:
            scene = np.pad(frame, [(0, 0), (margin, margin), (margin, margin)], "wrap")
        image = fftconvolve(scene, psf[None].astype(np.float32), "valid", axes=(1, 2))
        image = image[:, :: optics.step, :: optics.step]
        exposure = _expose(scenes, image, kind)
        if frame.max() > 1:  # overexposed
            exposure.noisy = exposure.noisy.clip(max=1)
        frames.append(frame)
        drawn.append(exposure)

    damaged = np.stack([exposure.noisy for exposure in drawn]).astype(np.float32)
    noise = np.stack([exposure.noise for exposure in drawn]).astype(np.float32)
    hot = 0.003 * (rng.random((len(drawn), 1, 1, 1)) < _WITH_HOT_PIXELS)
    mask = rng.random(damaged.shape) >= hot
    limits = [draw_limits(image, known, rng) for image, known in zip(damaged, mask, strict=True)]
    return Examples(
        clean=torch.from_numpy(np.stack(frames).astype(np.float32)),
        damaged=torch.from_numpy(damaged),
        mask=torch.from_numpy(mask),
        noise=true_profiles(drawn, noise, damaged, np.array(limits, np.float32).T),
        misjudged=torch.from_numpy(np.array([each.misjudged for each in drawn], np.float32)),
    )


def _draw_scene(scenes: Scenes, noise: str) -> np.ndarray:
    rng = scenes.rng
    if noise == "photons" and rng.random() < 0.8:
        return scenes.specimen()
    if noise == "camera" and rng.random() < 0.5:
        return scenes.through_a_lens()
    scene = scenes.everyday()
    if rng.random() < _OVEREXPOSED:  # highlights pass 1, and blur into their surroundings
        scene = scene * (1 + rng.uniform(0.2, 2) * scene**4)
    return scene


def _expose(scenes: Scenes, image: np.ndarray, noise: str) -> Exposure:
    rng = scenes.rng
    if noise == "camera":
        return exposures.camera(scenes, image.clip(0, 1))
    if noise == "photons":
        return exposures.photons(scenes, image)
    if noise == "white":
        levels = log_uniform(rng, 1.8, 10) if rng.random() < 0.6 else log_uniform(rng, 0.4, 25)
        exposure = exposures.white(scenes, image, levels / 255)
        exposure.misjudged = rng.choice([0.0, 0.05])
        return exposure
    # An estimate may take a clean image's grain for noise, and does not see compression.
    sigma = rng.choice([0, log_uniform(rng, 0.1, 1.0) / 255])
    stored = round_to_8_bits(image) if rng.random() < 0.85 else image
    if noise == "compressed":
        stored = compress(image, int(rng.integers(85, 99)), int(rng.choice([0, 2])))
    return Exposure(image, stored, stored - image, sigma)
