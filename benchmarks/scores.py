"""What the benchmarks of restoration share: noisy copies, accuracy and calibration."""

import numpy as np
from measure import grey, photographs


def psnr(estimate, truth):
    return -10 * np.log10(np.mean(np.square(estimate - truth)))


def mean_psnr(estimates, images):
    return np.mean([psnr(*pair) for pair in zip(estimates, images, strict=True)])


def noisy_copies(images, sigma):
    """Neither clipped nor rounded, as in the published tables."""
    rng = np.random.default_rng(sigma)
    return [image + sigma / 255 * rng.standard_normal(image.shape, np.float32) for image in images]


def as_8_bits(image):
    return np.rint(255 * image.clip(0, 1)).astype(np.uint8)


def describe(results, images, masks=None):
    """PSNR over whole images; the rest over the pixels that `masks` leave out, or else over all."""
    errors, stds, gains = [], [], []
    for number, (result, image) in enumerate(zip(results, images, strict=True)):
        scored = np.ones(image.shape, bool) if masks is None else ~masks[number]
        error, std = (result.mean - image)[scored], result.std[scored]
        gains.append(0.5 * np.mean(np.log(np.mean(error**2) / std**2) + 1 - (error / std) ** 2))
        errors.append(error)
        stds.append(std)
    error, std = np.concatenate(errors), np.concatenate(stds)
    inside = np.abs(error) < 1.6449 * std
    tenths = [part.mean() for part in np.array_split(inside[np.argsort(std)], 10)]
    return (
        f"{mean_psnr([result.mean for result in results], images):.2f} dB, "
        f"coverage {inside.mean():.1%} ({min(tenths):.1%} to {max(tenths):.1%} by tenth; "
        f"the surest {tenths[0]:.1%}), log score {np.mean(gains):+.3f}"
    )


def load(data, name):
    return [grey(path) for path in photographs(data / name)]
