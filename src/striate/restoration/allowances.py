"""Allowances for what real instruments do and the simulators do not.

Unless stated, the figures were chosen on real exposures, against the mean of many.
"""

import numpy as np

from striate.restoration.profile import KNOTS, NoiseProfile

PROCESSED_LEVEL = 1.2
"""A camera's processing hides noise at edges, so there is this much more than is estimated."""

GRAIN = 0.0016
"""Of an image's span: what a resize averages away, and most training images lost to compression.

It was chosen on lossless photographs.
"""

_FLICKER = 0.01  # of the brightness: lamps and shutters differ from one exposure to the next
_COARSE_NOISE = 0.2  # of a processed photograph's noise: too coarse to be told from the scene
_FIXED_PATTERN = 0.05  # of photon noise: a detector's own grain, which is removed with the noise
_SMOOTHED_COLOUR = 0.27  # fine colour noise over coarse; demosaicing alone leaves 0.3 or more


def is_processed(kind: str, profile: NoiseProfile) -> bool:
    """Whether this is the noise of a camera that has smoothed its colour."""
    chroma = profile.spectrum[0, 1:]
    if kind != "camera" or not len(chroma):
        return False
    return float((chroma[:, 3] - chroma[:, 0]).mean().exp()) < _SMOOTHED_COLOUR


def widen(
    variance: np.ndarray, mean: np.ndarray, kind: str, profile: NoiseProfile, sigma: float
) -> None:
    """Add, in place, the error that one exposure cannot show. All are in the scaled units."""
    for colour, (plane, brightness) in enumerate(zip(variance, mean, strict=True)):
        if kind == "photon":
            plane += _FIXED_PATTERN**2 * np.interp(brightness, KNOTS, profile.variances[0, colour])
        elif is_processed(kind, profile):
            plane += np.square(_FLICKER * brightness)
            plane += (_COARSE_NOISE * sigma) ** 2
