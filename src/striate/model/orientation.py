"""The orientation of stripes, in degrees anticlockwise from horizontal as displayed."""

import numpy as np
import scipy

from striate.model.dictionary import Dictionary
from striate.model.gabor import HALF_WIDTH_PER_SIGMA

LARGEST_SPREAD_DEG = 90.0


def gradients(image: np.ndarray, smoothing: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Downward and to the right. Unlike a difference, a Gaussian's derivative favours no angle."""
    down = scipy.ndimage.gaussian_filter(image, smoothing, order=(1, 0))
    right = scipy.ndimage.gaussian_filter(image, smoothing, order=(0, 1))
    return down, right


def stripe_angles(down: np.ndarray, right: np.ndarray) -> np.ndarray:
    """In [0, 180), of stripes across which the signal changes along `(down, right)`."""
    return np.degrees(np.arctan2(right, down)) % 180


def doubled_mean(
    angles_deg: np.ndarray, weights: np.ndarray, axis: int | tuple[int, ...] = -1
) -> np.ndarray:
    """The weighted mean of `exp(2i angle)`, whose length says how well the angles agree."""
    total = weights.sum(axis)
    return (weights * np.exp(2j * np.radians(angles_deg))).sum(axis) / np.where(total > 0, total, 1)


def mean_angle(resultant: np.ndarray) -> np.ndarray:
    """The orientation, in [0, 180), that a `doubled_mean` stands for."""
    angles = np.round(np.degrees(np.angle(resultant)) / 2, 9) % 180
    return angles % 180  # in single precision, the first can round up to 180


def half_width(length: np.ndarray) -> np.ndarray:
    """In degrees, up to 90, of the wrapped normal whose `doubled_mean` has this length."""
    sigma = np.degrees(np.sqrt(2 * np.log(1 / length.clip(1e-12, 1)))) / 2
    return np.minimum(HALF_WIDTH_PER_SIGMA * sigma, LARGEST_SPREAD_DEG)


def angle_between(first_deg: np.ndarray | float, second_deg: np.ndarray | float) -> np.ndarray:
    """The smaller angle between two orientations, in [0, 90]."""
    return np.abs((np.subtract(first_deg, second_deg) + 90) % 180 - 90)


def atom_orientations(dictionary: Dictionary) -> np.ndarray:
    """Each 2-D atom's label or, where it has none, the mean orientation of its spectrum."""
    labels = dictionary.orientation_deg
    if labels is not None and np.isfinite(labels).all():
        return labels
    measured = mean_angle(spectral_resultants(dictionary.to_canonical(dictionary.atoms)))
    return measured if labels is None else np.where(np.isnan(labels), measured, labels)


def spectral_resultants(atoms: np.ndarray) -> np.ndarray:
    """The `doubled_mean` of the orientations in each canonical atom, weighted by power."""
    size = 2 * max(atoms.shape[3:])
    power = (np.abs(np.fft.fft2(atoms, (size, size))) ** 2).sum(axis=(1, 2))
    down, right = np.ix_(np.fft.fftfreq(size), np.fft.fftfreq(size))
    radius = np.hypot(down, right)
    weights = power * (radius > 0) * (radius < 0.5)
    return doubled_mean(stripe_angles(down, right), weights, axis=(1, 2))
