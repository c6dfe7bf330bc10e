"""The likelihood of a code under one colour of noise, tabulated for the kernels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage

from striate.events.kernels.sums import add_events
from striate.events.noise import Whitening, box
from striate.events.sampling.kernels.layout import Tables


class Draw(NamedTuple):
    """One sparse code."""

    events: np.ndarray  # (n, 4): z, y, x and the atom
    amplitudes: np.ndarray  # (n,)

    def sorted_along(self, axis: int) -> "Draw":
        """The same code, with its events in order along one of the three axes."""
        order = np.argsort(self.events[:, axis], kind="stable")
        return Draw(self.events[order], self.amplitudes[order])


@dataclass(frozen=True)
class Observation:
    """A signal of about unit variance, and atoms of norm 1, with the canonical axes."""

    signal: np.ndarray  # zero where it is unknown
    known: np.ndarray
    atoms: np.ndarray

    def residual(self, draw: Draw) -> np.ndarray:
        """What a code leaves of the known samples."""
        return (self.signal - synthesise(self.atoms, draw, self.signal.shape[1:])) * self.known


def synthesise(atoms: np.ndarray, draw: Draw, shape: tuple[int, ...]) -> np.ndarray:
    """The signal of a code, `(channels, *shape)`, with each atom's middle on its position."""
    extent = np.array(atoms.shape[2:])
    padded = np.zeros((atoms.shape[1], *(shape + extent - 1)))
    add_events(atoms, *draw, padded)
    return padded[box(extent // 2, shape)]


class Likelihood:
    """The whitened signal and atoms.

    Args:
        observation: What is explained.
        whitening: The noise's colour and level.
        baseline: `(channels, 1, 1, 1)`: the noise's mean.
        floor: The variance of white noise that the whitening assumes, beyond what is seen.
    """

    def __init__(
        self,
        observation: Observation,
        whitening: Whitening,
        baseline: np.ndarray,
        floor: float = 0.0,
    ):
        self.whitening, self.floor = whitening, floor
        self._atoms = whitening.spread(observation.atoms)
        shape, extent = observation.signal.shape[1:], np.array(self._atoms.shape[2:])
        inner = box(np.array(observation.atoms.shape[2:]) // 2 + whitening.lead, shape)
        self._usable = np.zeros((len(observation.signal), *(shape + extent - 1)), bool)
        self._usable[inner] = whitening.usable(observation.known)
        self._signal = np.zeros(self._usable.shape)
        self._signal[inner] = whitening.apply(observation.signal - baseline)
        self._signal *= self._usable
        self.atom_energies = np.square(self._atoms).sum(axis=(1, 2, 3, 4))
        self.tables = self._tabulate()

    def noise_variance(self, draw: Draw) -> float:
        """The mean square of the whitened residual, with the floor."""
        residual = self._signal.copy()
        add_events(self._atoms, draw.events, -draw.amplitudes, residual)
        residual *= self._usable
        seen = np.square(residual, out=residual).sum() / max(np.count_nonzero(self._usable), 1)
        return float(seen + self.floor * self.whitening.gain)

    def _tabulate(self) -> Tables:
        atoms, dropped = self._atoms, ~self._usable
        _, channels, depth, height, width = atoms.shape
        margins = [(0, 0), (0, 0), *((size - 1, size - 1) for size in (depth, height, width))]
        reversed_atoms = np.moveaxis(atoms[..., ::-1, ::-1, ::-1], 0, -1)
        extent, shape = atoms.shape[2:], np.subtract(dropped.shape[1:], atoms.shape[2:]) + 1
        is_cut = scipy.ndimage.maximum_filter(dropped.any(axis=0), extent)
        return Tables(
            correlation=_correlate(self._signal, atoms),
            energy=np.maximum(_correlate(self._usable.astype(float), atoms**2), 0),
            gram=_correlate(np.pad(atoms, margins), atoms),
            influence=np.ascontiguousarray(reversed_atoms).reshape(channels, depth, height, -1),
            dropped=dropped,
            is_cut=is_cut[box(np.array(extent) // 2, tuple(shape))].copy(),
            extent=(depth, height, width),
        )


def _correlate(padded: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """Signals' inner products with each atom wherever it fits whole, as `(..., d, h, w * K)`."""
    shape = tuple(np.subtract(padded.shape[-3:], atoms.shape[-3:]) + 1)
    axes = [axis for axis in (-3, -2) if padded.shape[axis] > 1] + [-1]
    sizes = [scipy.fft.next_fast_len(padded.shape[axis], real=True) for axis in axes]
    spectrum = scipy.fft.rfftn(padded, sizes, axes)
    result = np.empty((len(atoms), *padded.shape[:-4], *shape))
    for index, atom in enumerate(atoms):
        product = (spectrum * scipy.fft.rfftn(atom, sizes, axes).conj()).sum(axis=-4)
        result[index] = scipy.fft.irfftn(product, sizes, axes)[box((0, 0, 0), shape)]
    return np.ascontiguousarray(np.moveaxis(result, 0, -1)).reshape(*result.shape[1:-1], -1)
