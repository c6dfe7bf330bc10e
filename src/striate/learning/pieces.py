"""Atom-sized pieces of the data: where they are loud, which are alike, and starts made of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft

from striate.learning.constraints import Constraints
from striate.learning.crops import Crop

_SPATIAL_AXES = (-3, -2, -1)
SEARCHED_CROPS = 64
_PIECES = 256  # that stand for the data, or for many atoms:
_PIECES_PER_ATOM = 4
_CANDIDATES = 48  # for a start, or for many atoms:
_CANDIDATES_PER_ATOM = 2
_PENALTY_IN_SPREADS = 2.0  # of a piece's correlations with the data
_PENALTY_IN_PEAKS = (0.1, 0.5)  # the range that it keeps to, of a typical piece's norm
_SPREAD_PER_MEDIAN = 1.4826


class Peaks(NamedTuple):
    """The places in some crops where an atom-sized window is louder than any near it."""

    crop: np.ndarray  # (n,)
    centre: np.ndarray  # (n, 3)
    loudness: np.ndarray  # (n,)


def loudness(crop: Crop, shape: Sequence[int]) -> np.ndarray:
    """The mean square around each position, under a triangular window of this `shape`."""
    from scipy.ndimage import uniform_filter

    energy = np.einsum("c...,c...->...", crop.detail, crop.detail, dtype=np.float64)
    half = [side // 4 * 2 + 1 for side in shape]
    return uniform_filter(uniform_filter(energy, half, mode="constant"), half, mode="constant")


def find_peaks(levels: Sequence[np.ndarray], shape: Sequence[int]) -> Peaks:
    """The peaks in each crop's `loudness`, at least half of an atom's `shape` apart."""
    from scipy.ndimage import maximum_filter

    found = []
    for number, level in enumerate(levels):
        is_peak = level == maximum_filter(level, shape, mode="constant")
        is_peak &= level > 1e-12 * level.max()  # running sums leave rounding in silence
        found.append((np.full(is_peak.sum(), number), np.argwhere(is_peak), level[is_peak]))
    return Peaks(*map(np.concatenate, zip(*found, strict=True)))


def cut_piece(signal: np.ndarray, centre: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """The piece of a canonical signal around `centre`. Zeros stand in for what lies beyond it."""
    piece = np.zeros((len(signal), *shape), signal.dtype)
    source, target = [], []
    for at, side, size in zip(centre, shape, signal.shape[1:], strict=True):
        first = at - side // 2
        source.append(slice(max(first, 0), min(first + side, size)))
        target.append(slice(source[-1].start - first, source[-1].stop - first))
    piece[:, *target] = signal[:, *source]
    return piece


def cut_pieces(
    crops: Sequence[Crop], peaks: Peaks, which: np.ndarray, shape: Sequence[int]
) -> np.ndarray:
    """`(len(which), channels, *shape)`: the pieces around these peaks."""
    return np.array([cut_piece(crops[peaks.crop[n]].detail, peaks.centre[n], shape) for n in which])


def surroundings(shape: Sequence[int]) -> list[int]:
    """The shape of a piece within which an atom can move by half its size either way."""
    return [1 if side == 1 else 2 * side for side in shape]


class Matcher:
    """Correlates atoms with a fixed set of pieces, at every shift that keeps them inside."""

    def __init__(self, pieces: np.ndarray) -> None:
        self._shape = pieces.shape[2:]
        self._axes = [axis for axis in _SPATIAL_AXES if self._shape[axis] > 1] or [-1]
        self._sizes = [scipy.fft.next_fast_len(self._shape[axis], True) for axis in self._axes]
        self._spectra = scipy.fft.rfftn(pieces, self._sizes, self._axes)

    def correlations(self, atom: np.ndarray) -> np.ndarray:
        """`(pieces, shifts)`, for one `(channels, depth, height, width)` atom."""
        spectrum = scipy.fft.rfftn(atom.astype(np.float32), self._sizes, self._axes).conj()
        products = np.einsum("pc...,c...->p...", self._spectra, spectrum)
        circular = scipy.fft.irfftn(products, self._sizes, self._axes)
        sides = zip(self._shape, atom.shape[1:], strict=True)
        inside = circular[:, *(slice(whole - side + 1) for whole, side in sides)]
        return inside.reshape(len(inside), -1)


class Pieces:
    """A sample of the data's loud pieces, each drawn in proportion to its energy."""

    def __init__(
        self, crops: list[Crop], atoms_shape: tuple[int, ...], rng: np.random.Generator
    ) -> None:
        self._count, self._shape, self._rng = atoms_shape[0], atoms_shape[2:], rng
        self._crops = [crop for crop in crops if crop.detail.any()][:SEARCHED_CROPS]
        peaks = find_peaks([loudness(crop, self._shape) for crop in self._crops], self._shape)
        wanted = max(_PIECES, _PIECES_PER_ATOM * self._count)
        which = rng.choice(len(peaks.crop), wanted, p=peaks.loudness / peaks.loudness.sum())
        self._pieces = cut_pieces(self._crops, peaks, which, self._shape)
        self._matcher = Matcher(cut_pieces(self._crops, peaks, which, surroundings(self._shape)))
        self._loudness = peaks.loudness[which]

    def suggest_penalty(self) -> float:
        """A penalty that the data's ordinary correlation with its own pieces seldom reaches."""
        anywhere = []
        for number in self._rng.integers(len(self._crops), size=_PIECES // 2):
            detail = self._crops[number].detail
            centre = self._rng.integers(detail.shape[1:]).tolist()
            anywhere.append(cut_piece(detail, centre, surroundings(self._shape)))
        background = Matcher(np.array([piece for piece in anywhere if piece.any()] or anywhere))
        norms = _norms(self._pieces)
        typical = [
            np.median(np.abs(background.correlations(piece / norm)))
            for piece, norm in zip(self._pieces[: _PIECES // 2], norms, strict=False)
        ]
        spread = _SPREAD_PER_MEDIAN * np.mean(typical)
        limits = np.median(norms) * np.array(_PENALTY_IN_PEAKS)
        return float(np.clip(_PENALTY_IN_SPREADS * spread, *limits))

    def choose(self, penalty: float, nonnegative: bool, constraints: Constraints) -> np.ndarray:
        """A start: of some random pieces, one by one, that which most lowers the objective.

        Each piece of the sample is taken to be coded by one coefficient, of its best atom.
        """
        wanted = max(_CANDIDATES, _CANDIDATES_PER_ATOM * self._count)
        drawn = self._rng.choice(len(self._pieces), wanted, replace=False)
        # Supports differ from atom to atom, so they are applied only to those that are chosen.
        shared = Constraints(None, constraints.zero_mean, constraints.rank1)
        candidates = shared.project(self._pieces[drawn].astype(np.float64))
        gains = np.zeros((wanted, len(self._pieces)))
        for gain, candidate, norm in zip(gains, candidates, _norms(candidates), strict=True):
            correlations = self._matcher.correlations(candidate / (norm or 1))
            best = (correlations if nonnegative else np.abs(correlations)).max(axis=1)
            gain[:] = np.maximum(best - penalty, 0) ** 2 / self._loudness
        gains[np.arange(wanted), drawn] = 0  # fitting its own noise is no merit

        chosen: list[int] = []
        gained = np.zeros(len(self._pieces))
        for _ in range(self._count):
            totals = np.maximum(gains, gained).sum(axis=1)
            totals[chosen] = -1
            chosen.append(int(totals.argmax()))
            gained = np.maximum(gained, gains[chosen[-1]])
        return candidates[chosen]


def _norms(pieces: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(pieces, dtype=np.float64).sum(axis=(1, 2, 3, 4)))
