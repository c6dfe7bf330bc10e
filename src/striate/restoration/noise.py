"""White noise in an image: how strong it is, and what clipping has hidden of it."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from striate.errors import InputError

_SIDE = {1: 7, 3: 5}  # of a patch, by channels
_MOST_PATCHES = 30_000
_LEAST_PATCHES_A_VALUE = 8
_OUTLIER = 3.0  # times the span of values that a tenth of the patches exceed
_UNEQUAL = 2.0  # texture and grain raise the brightness's estimate by less
_CLEARANCE = 2.0  # standard deviations between a patch's mean and a clipping level
# Given that a pixel was clipped, it lay 0.8 sigma beyond the limit on average if the truth is at the limit, and
# 0.53 sigma beyond if the truth is one sigma inside. This choice leaves a bias under 0.04 sigma at any level.
OVERSHOOT = 0.75


def estimate_sigma(planes: np.ndarray) -> float:
    """The standard deviation of white noise in `(channels, h, w)`, after Chen, Zhu and Heng (2015).

    An image's patches fill few directions and noise fills all, so the smallest eigenvalues of their covariance
    cluster at the noise variance.
    """
    if len(planes) == 1:
        return _estimate(planes)
    # JPEG and cameras leave less noise in the colour than in the brightness, and the floor would find only that.
    floor, brightness = _estimate(planes), _estimate(planes.sum(axis=0, keepdims=True) / np.float32(math.sqrt(3)))
    return brightness if brightness > _UNEQUAL * floor else floor


def _estimate(planes: np.ndarray) -> float:
    """Patches unlike the rest are left out: constant or nearly clipped ones, and those with a hot pixel."""
    patches = _sample_patches(planes)
    least = _LEAST_PATCHES_A_VALUE * patches[0].size if len(patches) else 1
    if len(patches) < least:
        raise InputError(f"{planes.shape[1]} x {planes.shape[2]} pixels are too few to estimate the noise; give sigma")
    spans = np.ptp(patches, axis=2).max(axis=1)
    if np.count_nonzero(spans) < least:
        return 0.0
    patches = patches[(spans > 0) & (spans <= _OUTLIER * np.quantile(spans[spans > 0], 0.9))]
    means = patches.mean(axis=2)
    clearance = np.minimum(means - patches.min(), patches.max() - means).min(axis=1)
    sigma = _noise_floor(patches)
    for _ in range(2):
        clearest = np.argsort(-clearance)[: max(np.sum(clearance > _CLEARANCE * sigma), least, len(patches) // 10)]
        sigma = _noise_floor(patches[clearest])
    return sigma


def unclip(planes: np.ndarray, sigma: float, low: float, high: float) -> np.ndarray:
    """Move the pixels at a limit to where they probably lay before they were clipped."""
    return planes + np.float32(OVERSHOOT * sigma) * ((planes >= high).view(np.int8) - (planes <= low).view(np.int8))


def _sample_patches(planes: np.ndarray) -> np.ndarray:
    """`(patches, channels, values)` on a regular grid."""
    side = _SIDE[len(planes)]
    if min(planes.shape[1:]) < side:
        return np.empty((0, len(planes), side**2))
    # An odd step does not lock on to a camera's mosaic or JPEG's blocks.
    step = int(math.sqrt(planes[0].size / _MOST_PATCHES)) | 1
    windows = sliding_window_view(planes, (side, side), axis=(1, 2))[:, ::step, ::step]
    return np.moveaxis(windows, 0, 2).reshape(-1, len(planes), side**2).astype(np.float64)


def _noise_floor(patches: np.ndarray) -> float:
    """Drop the largest eigenvalues until the rest are no longer skewed, that is, until their mean is their median."""
    variances = np.linalg.eigvalsh(np.cov(patches.reshape(len(patches), -1), rowvar=False))
    count = next(n for n in range(len(variances), 0, -1) if variances[:n].mean() <= np.median(variances[:n]))
    return math.sqrt(max(variances[:count].mean(), 0))
