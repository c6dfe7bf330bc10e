"""Matching waveforms to a stretch of recording, in the metric of its noise."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from striate.events.finding.judge import THRESHOLD, Candidates
from striate.events.finding.stretch import Stretch
from striate.events.finding.waveforms import FEWEST_EVENTS, Occurrences
from striate.events.kernels.pursuit import measure_noise, pursue, refit, subtract_all
from striate.events.noise import Whitening

_GAP = 0.1  # of the duration: nearer matches are one occurrence
_MIN_TRUST = 0.1


class Filters:
    """Matched filters: the whitened waveforms, of norm 1, and their overlaps.

    Args:
        waveforms: `(K, channels, span)`.
        whitening: That of the noise.
        length: The duration, in samples.
        events: Those whose means the waveforms are.
    """

    def __init__(
        self, waveforms: np.ndarray, whitening: Whitening, length: int, events: Occurrences
    ) -> None:
        self.waveforms, self.whitening, self.length = waveforms, whitening, length
        whitened = whitening.spread(waveforms[:, :, None, None])[:, :, 0, 0]
        norms = np.sqrt(np.square(whitened).sum(axis=(1, 2)))
        self.norms = np.where(norms > 0, norms, 1)
        self.atoms = (whitened / self.norms[:, None, None]).astype(np.float32)
        reach = self.atoms.shape[2] - 1
        padded = np.pad(self.atoms, ((0, 0), (0, 0), (reach, 0)))
        self.gram = np.stack([_correlate(atom, self.atoms, 0) for atom in padded])
        self.trust = self._share_without_noise(events)

    def _share_without_noise(self, events: Occurrences) -> np.ndarray:
        """Of each waveform's energy. The rest is its events' noise, which matches them again."""
        atoms, channels, _ = self.waveforms.shape
        influence = events.weight * events.amplitude
        spread = np.bincount(events.atom, influence**2, atoms)
        total = np.bincount(events.atom, influence * events.amplitude, atoms)
        noise = channels * self.length * spread / np.maximum(total * self.norms, 1e-100) ** 2
        trust = np.maximum(1 - noise, _MIN_TRUST)
        recurs = np.bincount(events.atom, minlength=atoms) >= FEWEST_EVENTS
        return np.where(recurs, trust, _MIN_TRUST)


class Match:
    """The candidates in a stretch, and the correlations that they leave."""

    def __init__(self, stretch: Stretch, filters: Filters) -> None:
        self._filters = filters
        values, usable = stretch.whitened(filters.whitening)
        self._left = _correlate(values, filters.atoms, filters.waveforms.shape[2] // 2)
        self._is_seen = usable.any(axis=0)
        self._places, self._sizes = self._pursue(self._left)
        self._taken = self._sizes

    def candidates(self) -> Candidates:
        """With the noise that is now left around each."""
        return self._with_noise(
            self._places, self._sizes, self._sizes - self._taken, self._filters.trust
        )

    def decoys(self) -> Candidates:
        """The candidates for upside-down waveforms, in what is now left."""
        places, sizes = self._pursue(-self._left)
        return self._with_noise(places, sizes, -sizes, np.ones_like(self._filters.trust))

    def keep(self, chances: np.ndarray) -> None:
        """Give each candidate back to the noise, as far as it is not an event."""
        taken = self._sizes * chances
        subtract_all(self._left, self._filters.gram, self._places, taken - self._taken)
        self._taken = taken

    def _pursue(self, correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gram, samples = self._filters.gram, correlation.shape[1]
        gap = max(int(_GAP * self._filters.length), 1)
        places, sizes = np.empty((samples // gap + 1, 2), np.int64), np.empty(samples // gap + 1)
        tops = np.empty(-(-samples // (gram.shape[2] // 2 + 1)))
        count = pursue(correlation, gram, THRESHOLD, gap, self._is_seen.copy(), tops, places, sizes)
        places, sizes = places[:count], sizes[:count]
        refit(correlation, gram, (gap - 1) // 2, self._is_seen, places, sizes)
        order = np.argsort(places[:, 0], kind="stable")
        order = order[sizes[order] > 0]
        return places[order], sizes[order]

    def _with_noise(
        self, places: np.ndarray, sizes: np.ndarray, still_in: np.ndarray, trust: np.ndarray
    ) -> Candidates:
        """No candidate counts as its own noise, or rejecting one would be its own reason."""
        filters, variances = self._filters, np.empty(len(sizes))
        measure_noise(self._left, filters.gram, filters.length - 1, places, still_in, variances)
        time, atom = places.T
        noise = np.sqrt(np.maximum(variances, 1)) / (filters.norms * trust)[atom]
        return Candidates(time, atom, sizes / filters.norms[atom], noise)


def _correlate(values: np.ndarray, atoms: np.ndarray, middle: int) -> np.ndarray:
    """`(K, n)`: the product of `(channels, n)` with atoms whose `middle` is on each sample."""
    samples, length = values.shape[1], atoms.shape[2]
    size = scipy.fft.next_fast_len(min(8 * length, samples + length), real=True)
    step = size - length + 1
    padded = np.pad(values, ((0, 0), (middle, -samples % step + length - 1 - middle)))
    blocks = scipy.fft.rfft(sliding_window_view(padded, size, axis=1)[:, ::step])
    result = np.empty((len(atoms), samples), np.float32)
    for row, spectra in zip(result, scipy.fft.rfft(atoms, size).conj(), strict=True):
        product = sum(block * spectrum for block, spectrum in zip(blocks, spectra, strict=True))
        row[:] = scipy.fft.irfft(product, size)[:, :step].ravel()[:samples]
    return result
