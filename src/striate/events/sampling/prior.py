"""Each atom's rate and slab, and their fit to sampled codes."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logit

from striate.events.sampling.kernels.layout import Terms
from striate.events.sampling.likelihood import Draw

# A slab narrower than the noise could not be told from noise, at any rate.
_MIN_SIGNAL_TO_NOISE = 1.5
_POOLED_EVENTS = 2.0  # how many events' worth each atom's slab borrows from all atoms
_MEAN_SIGNIFICANCE = 3.0  # standard errors, under which a slab's mean is taken as zero
_MAX_RATE = 0.5
_NEVER = -1e3  # log odds


class Prior(NamedTuple):
    """A coefficient is zero, or with probability `rate` is Gaussian; all `(K,)`.

    If `nonnegative`, that Gaussian is cut off at zero.
    """

    rate: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    nonnegative: bool

    def terms(self, positions: int, noise_precision: float) -> Terms:
        """What the kernels need for windows of so many positions."""
        z = self.mean / self.deviation
        log_weight = np.maximum(logit(self.rate), _NEVER) - np.log(self.deviation) - z**2 / 2
        if self.nonnegative:
            log_weight -= log_ndtr(z)
        return Terms(
            log_weight=np.tile(log_weight, positions),
            precision=np.tile(self.deviation**-2, positions),
            shift=np.tile(z / self.deviation, positions),
            noise_precision=noise_precision,
            nonnegative=self.nonnegative,
        )


def fit_prior(draws: list[Draw], positions: int, errors: np.ndarray, nonnegative: bool) -> Prior:
    """The prior that makes these codes likeliest.

    Args:
        draws: One code from each chain.
        positions: The size of the signal.
        errors: `(K,)`: the standard error that the noise gives a lone event's amplitude.
        nonnegative: Whether the slab is cut off at zero.
    """
    atom = np.concatenate([draw.events[:, 3] for draw in draws])
    amplitude = np.concatenate([draw.amplitudes for draw in draws])
    count, total, total_square = (
        np.bincount(atom, amplitude**power, len(errors)) / len(draws) for power in range(3)
    )
    least = (_MIN_SIGNAL_TO_NOISE * errors) ** 2
    pooled = np.maximum((total_square.sum() + least) / (count.sum() + 1), least)
    pooled_mean = np.sqrt(2 / np.pi * pooled) * nonnegative  # that of a half-normal
    weight = count + _POOLED_EVENTS
    mean = (total + _POOLED_EVENTS * pooled_mean) / weight
    square = np.maximum((total_square + _POOLED_EVENTS * pooled) / weight, least)
    if nonnegative:
        mean, deviation = _before_truncation(mean, square)
    else:
        mean *= weight * mean**2 > _MEAN_SIGNIFICANCE**2 * (square - mean**2)
        deviation = np.sqrt(square - mean**2)
    return Prior(np.minimum((count + 0.5) / positions, _MAX_RATE), mean, deviation, nonnegative)


def _before_truncation(mean: np.ndarray, square: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Gaussian, centred at or above zero, whose positive part has these two moments."""
    z = np.concatenate([np.linspace(0, 5, 51), np.geomspace(5.1, 1e3, 50)])
    unit_mean = z + np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
    unit_square = 1 + z * unit_mean
    fitted = np.interp(mean**2 / square, unit_mean**2 / unit_square, z)
    deviation = np.sqrt(square / (1 + fitted * np.interp(fitted, z, unit_mean)))
    return fitted * deviation, deviation
