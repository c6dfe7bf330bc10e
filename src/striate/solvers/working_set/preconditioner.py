"""An approximate inverse of `I + weight D D'`, as if every coefficient were in use."""

import math
from functools import cached_property

import numpy as np

from striate.objective.problem import Problem
from striate.operators.flattening import Flattening, flatten
from striate.operators.fourier import PlaneFilter
from striate.operators.kernels.crew import run_together
from striate.operators.kernels.dense import dot
from striate.operators.kernels.whitening import Whitening, whiten
from striate.runtime.memo import remembered
from striate.runtime.threads import Team
from striate.solvers.preconditioning import EDGE_GAIN, fade_of, principal_components

SECONDS_PER_SAMPLE = 2e-9  # of one use, on one core


class Preconditioner:
    """One Fourier filter for each principal component of the atoms' channels, run by kernels."""

    def __init__(self, problem: Problem, team: Team) -> None:
        self._problem, self._team = problem, team
        depth, height, width = problem.shape
        slices = depth if problem.atoms.shape[2] == 1 else 1  # flat atoms join none
        self._plane = plane = flatten((depth // slices, height, width), problem.periodic)
        fourier = PlaneFilter(plane.grid, problem.dtype)
        basis, autocorrelations = remembered(principal_components, problem.atoms)
        self._power = np.stack([_power(each, plane, fourier) for each in autocorrelations])
        self._gram = Whitening(
            plane=fourier.plane(plane.width),
            slices=slices,
            basis=basis,
            gains=self._power,
            fade=np.empty(0, problem.dtype),
            edge_gain=0.0,
        )
        self.whitening = self._gram  # until a weight is set, it only gives a kernel its types

    def set_weight(self, weight: float) -> None:
        """Choose the matrix to invert. This must come before the first use."""
        gains, fade = self._gains, self._fade
        mean_power = len(self._problem.atoms) / len(self._power)
        edge_gain = 1 / (1 + float(weight) * mean_power / EDGE_GAIN) if len(fade) else 0.0
        np.multiply(self._power, float(weight), out=gains)
        gains += 1
        np.reciprocal(gains, out=gains)
        gains -= edge_gain
        self.whitening = self._gram._replace(gains=gains, fade=fade, edge_gain=edge_gain)

    def __call__(self, signal: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Apply the inverse to a contiguous signal, writing into `out`, which is another array."""
        return self._filter(self.whitening, signal, out)

    def typical_correlation(self, signal: np.ndarray) -> float:
        """About the root mean square of `D' signal`, by Parseval's theorem."""
        signal = np.ascontiguousarray(signal)
        energy = dot(signal, self._filter(self._gram, signal, np.empty_like(signal)))
        coefficients = len(self._problem.atoms) * self._problem.positions
        return math.sqrt(max(energy, 0.0) / coefficients)

    # A sparse code from a warm start needs neither of these.
    @cached_property
    def _gains(self) -> np.ndarray:
        return np.empty_like(self._power)

    @cached_property
    def _fade(self) -> np.ndarray:
        fade = fade_of(self._problem, self._problem.atoms.shape[2:], self._plane.wraps)
        return self._gram.fade if fade is None else fade.ravel()

    def _filter(self, whitening: Whitening, signal: np.ndarray, out: np.ndarray) -> np.ndarray:
        flat = (array.reshape(len(array), -1) for array in (signal, out))
        run_together(self._team, SECONDS_PER_SAMPLE * signal.size, whiten, whitening, *flat)
        return out


def _power(autocorrelation: np.ndarray, plane: Flattening, fourier: PlaneFilter) -> np.ndarray:
    """The atoms' summed power, by their autocorrelation: one large transform, not K."""
    wrapped = plane.wrap(np.fft.fftshift(autocorrelation))
    return fourier.arrange(np.abs(fourier.spectrum(wrapped).real))
