"""Parts of a recording in memory: one to learn from, and chunks that cover all of it."""

from typing import NamedTuple

import numpy as np
import scipy.ndimage

from striate.errors import InputError
from striate.events.noise import Whitening, fit_whitening
from striate.recordings.recording import Recording

_LEARNING_VALUES = 2_000_000  # samples times channels
_PIECES = 32
_MIN_PIECE = 20  # waveform lengths
_MIN_PIECES = 3
_NOISE_FLOOR = 1e-6  # a variance, in the channels' units
_SHORT_GAP = 0.1  # of the duration
_LARGEST = 1e6  # units; no artefact may overflow single precision


class Stretch(NamedTuple):
    """Samples, with each channel in a unit of its own size."""

    values: np.ndarray  # (channels, n), float32, and zero where unknown
    known: np.ndarray  # (channels, n)

    @classmethod
    def of(cls, samples: np.ndarray, units: np.ndarray, length: int) -> "Stretch":
        """From `(channels, n)` samples in which NaN is missing, for a duration of `length`."""
        known = np.isfinite(samples)
        values = np.where(known, samples / units[:, None], 0).clip(-_LARGEST, _LARGEST)
        for channel in np.flatnonzero(known.any(axis=1) & ~known.all(axis=1)):
            _bridge(values[channel], known[channel], max(int(_SHORT_GAP * length), 1))
        return cls(values.astype(np.float32), known)

    @property
    def samples(self) -> int:
        """The length of each channel."""
        return self.values.shape[1]

    def whitened(self, whitening: Whitening) -> "Stretch":
        """With the noise made white, wherever enough is known for that."""
        usable = whitening.usable(self.known[:, None, None])[:, 0, 0]
        return Stretch(whitening.apply(self.values[:, None, None])[:, 0, 0] * usable, usable)

    def power(self, width: int) -> np.ndarray:
        """The squares, summed over the channels and averaged over `width` samples."""
        return scipy.ndimage.uniform_filter1d(np.square(self.values).sum(axis=0), width | 1)

    def fit_noise(self, power: np.ndarray, share: float) -> Whitening:
        """Fit on the `share` of the time with the least `power`, flat parts apart."""
        is_live = self.values.any(axis=0) & (power > _NOISE_FLOOR)
        limit = np.quantile(power[is_live][::7], share) if is_live.any() else 0
        preferred = (is_live & (power <= limit))[None, None]
        values, known = (part[:, None, None] for part in self)
        return fit_whitening(values, known, preferred, _NOISE_FLOOR)


def _bridge(values: np.ndarray, known: np.ndarray, longest: int) -> None:
    """Interpolate across short gaps, in place. Each would blind the whitening for all its lags."""
    present, missing = np.flatnonzero(known), np.flatnonzero(~known)
    gaps = np.concatenate([[np.inf], np.diff(present) - 1, [np.inf]])
    bridged = missing[gaps[np.searchsorted(present, missing)] <= longest]
    values[bridged], known[bridged] = np.interp(bridged, present, values[present]), True


def _read_pieces(recording: Recording, length: int) -> np.ndarray:
    """All of a short recording; of a long one, evenly spread pieces with gaps between."""
    total = _LEARNING_VALUES // recording.channels
    piece = max(total // _PIECES, _MIN_PIECE * length)
    count = max(total // piece, _MIN_PIECES)
    if recording.samples <= count * piece:
        return recording.read()
    samples = np.full((recording.channels, count, piece + 2 * length), np.nan)
    for index, start in enumerate(np.linspace(0, recording.samples - piece, count, dtype=int)):
        samples[:, index, :piece] = recording.read(start, start + piece)
    return samples.reshape(recording.channels, -1)


def read_scaled(filtered: Recording, source: Recording, length: int) -> tuple[Stretch, np.ndarray]:
    """The stretch to learn from, and each channel's unit: a size that it seldom exceeds.

    The unit of a channel that is flat in the `source` is infinite, since a filter leaves only
    rounding of it.
    """
    varies = [np.ptp(_present(row)) > 0 for row in _read_pieces(source, length)]
    if not any(varies):
        raise InputError(f"{source.name} is flat or missing throughout, so it holds no events")
    samples, units = _read_pieces(filtered, length), np.full(source.channels, np.inf)
    for channel in np.flatnonzero(varies):
        sizes = np.abs(_present(samples[channel]))
        units[channel] = max(np.quantile(sizes, 0.99), sizes.max() / _LARGEST) or 1.0
    return Stretch.of(samples, units, length), units


def _present(values: np.ndarray) -> np.ndarray:
    """The samples that are not missing, or else one zero."""
    present = values[np.isfinite(values)]
    return present if len(present) else np.zeros(1)
