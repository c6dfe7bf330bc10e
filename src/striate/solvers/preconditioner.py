"""An approximate inverse of `I + weight D D'`, as if every coefficient were in use."""

import math
from collections.abc import Sequence

import numpy as np
import scipy.fft

from striate.objective.problem import Problem
from striate.operators.flattening import Flattening, flatten
from striate.operators.fourier import PlaneFilter
from striate.operators.kernels.crew import run_together
from striate.operators.kernels.dense import dot
from striate.operators.kernels.whitening import Whitening, whiten
from striate.runtime.memo import remembered
from striate.runtime.threads import Team

SECONDS_PER_SAMPLE = 2e-9  # of one use, on one core
EDGE_GAIN = 0.5  # of the inverse of the atoms' mean power
_FADE_WIDTH = 0.75  # in atoms


class Preconditioner:
    """One Fourier filter for each principal component of the atoms' channels.

    The filter amplifies the frequencies that the atoms barely reach, by up to 1e5. Cutting its
    output off at an edge or a hole would spill those into the others and stall the solver. It
    therefore fades out there, `W filter W + (1 - W^2) constant`, which also hides where the
    transform wraps around and the signal does not.
    """

    def __init__(self, problem: Problem, team: Team) -> None:
        self._atom_count, self._positions = len(problem.atoms), problem.positions
        slices = problem.shape[0] if problem.atoms.shape[2] == 1 else 1  # flat atoms join none
        self._team, (depth, height, width) = team, problem.shape
        plane = flatten((depth // slices, height, width), problem.periodic)
        fourier = PlaneFilter(plane.grid, problem.dtype)
        basis, autocorrelations = remembered(principal_components, problem.atoms)
        self._power = np.stack([_power(each, plane, fourier) for each in autocorrelations])
        fade = fade_of(problem, problem.atoms.shape[2:], plane.wraps)
        self.whitening = Whitening(
            plane=fourier.plane(plane.width),
            slices=slices,
            basis=basis,
            gains=np.empty_like(self._power),
            fade=np.empty(0, problem.dtype) if fade is None else fade.ravel(),
            edge_gain=0.0,
        )

    def set_weight(self, weight: float) -> None:
        """Choose the matrix to invert. This must come before the first use."""
        mean_power, gains = self._atom_count / len(self._power), self.whitening.gains
        fades = len(self.whitening.fade) > 0
        edge_gain = 1 / (1 + float(weight) * mean_power / EDGE_GAIN) if fades else 0.0
        np.multiply(self._power, float(weight), out=gains)
        gains += 1
        np.reciprocal(gains, out=gains)
        gains -= edge_gain
        self.whitening = self.whitening._replace(edge_gain=edge_gain)

    def __call__(self, signal: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Apply the inverse to a contiguous signal, writing into `out`, which is another array."""
        return self._filter(self.whitening, signal, out)

    def typical_correlation(self, signal: np.ndarray) -> float:
        """About the root mean square of `D' signal`, by Parseval's theorem."""
        no_fade = self.whitening.fade[:0]
        gram = self.whitening._replace(gains=self._power, fade=no_fade, edge_gain=0.0)
        signal = np.ascontiguousarray(signal)
        energy = dot(signal, self._filter(gram, signal, np.empty_like(signal)))
        return math.sqrt(max(energy, 0.0) / (self._atom_count * self._positions))

    def _filter(self, whitening: Whitening, signal: np.ndarray, out: np.ndarray) -> np.ndarray:
        flat = (array.reshape(len(array), -1) for array in (signal, out))
        run_together(self._team, SECONDS_PER_SAMPLE * signal.size, whiten, whitening, *flat)
        return out


def principal_components(atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A basis for the channels, and in each component the atoms' summed autocorrelation."""
    flat = np.moveaxis(atoms, 1, 0).reshape(atoms.shape[1], -1)
    basis = np.linalg.eigh(np.einsum("an,bn->ab", flat, flat)).eigenvectors.T.copy()
    components = np.einsum("ab,kb...->ak...", basis, atoms)
    axes = [axis for axis in (-3, -2, -1) if atoms.shape[axis] > 1] or [-1]
    sizes = [2 * atoms.shape[axis] if atoms.shape[axis] > 1 else 1 for axis in axes]
    spectra = scipy.fft.rfftn(components, sizes, axes)
    return basis, scipy.fft.irfftn((spectra.real**2 + spectra.imag**2).sum(axis=1), sizes, axes)


def _power(autocorrelation: np.ndarray, plane: Flattening, fourier: PlaneFilter) -> np.ndarray:
    """The atoms' summed power, by their autocorrelation: one large transform, not K."""
    wrapped = plane.wrap(np.fft.fftshift(autocorrelation))
    return fourier.arrange(np.abs(fourier.spectrum(wrapped).real))


def fade_of(problem: Problem, sides: Sequence[int], wraps: Sequence[bool]) -> np.ndarray | None:
    """Zero at edges and unknown samples, rising smoothly to one within an atom of these `sides`."""
    shape = problem.data.signal.shape[1:]
    factors = _edge_ramps(shape, sides, wraps)
    if problem.data.mask is not None:
        factors.append(_hole_ramp(np.all(problem.data.mask, axis=0), sides, problem.periodic))
    if not factors:
        return None
    fade = np.ones(shape, problem.dtype)
    for factor in factors:
        fade *= factor.astype(problem.dtype)
    return fade


def _edge_ramps(
    shape: Sequence[int], sides: Sequence[int], wraps: Sequence[bool]
) -> list[np.ndarray]:
    ramps = []
    for axis, place in enumerate(np.indices(shape, sparse=True)):
        side = sides[axis]
        if side > 1 and not wraps[axis]:
            distance = np.minimum(place + 1, shape[axis] - place)
            ramps.append(np.sin(np.pi / 2 * (distance / (_FADE_WIDTH * side)).clip(max=1)))
    return ramps


def _hole_ramp(known: np.ndarray, sides: Sequence[int], periodic: bool) -> np.ndarray:
    from scipy import ndimage

    box = np.array([2 * (side // 6) + 1 for side in sides])
    mode = "wrap" if periodic else "nearest"
    ramp = ndimage.minimum_filter(known, 2 * box - 1, mode=mode).astype(np.float32)
    for _ in range(2):
        ramp = ndimage.uniform_filter(ramp, box, mode=mode)
    return ramp * known
