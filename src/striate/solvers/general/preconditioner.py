"""An approximate inverse of the curvature of a proximal step's dual, for any problem.

That is `1 / w + sigma (outliers in use) + A (sigma D D' + background's filter) A'`. It is taken as
a convolution, as if the weights were even and the coefficients in use were spread evenly.
"""

import math
from itertools import cycle

import numpy as np
import scipy.fft

from striate.objective.problem import Problem
from striate.operators.blur import wrap_centred
from striate.operators.fourier import fourier_filter
from striate.runtime.memo import remembered
from striate.solvers.general.step import Sigmas
from striate.solvers.preconditioning import EDGE_GAIN, fade_of, principal_components


class FourierInverse:
    """One Fourier filter for each principal component of the atoms' channels.

    The lasso's runs within its kernel, with one gain where it fades out. This has a gain for each
    sample, and a blur and a background.
    """

    def __init__(self, problem: Problem, threads: int) -> None:
        self._problem, shape = problem, problem.data.signal.shape[1:]
        self._fourier = fourier_filter(shape, problem.dtype, problem.periodic, threads)
        self._step = problem.blur.step if problem.blur else (1, 1, 1)
        self._scene_grid = tuple(np.multiply(self._fourier.grid, self._step))
        self._axes = [axis for axis in range(2) if self._scene_grid[axis] > 1] + [2]
        self._fade = fade_of(problem, _seen_sides(problem), [problem.periodic] * 3)
        self._transfer = 1.0
        if problem.blur:
            self._transfer = np.abs(self._spectrum(problem.blur.psf.astype(problem.dtype))) ** 2

        self._basis, autocorrelations = remembered(principal_components, problem.atoms)
        self._power = [
            self._as_observed(np.abs(self._spectrum(np.fft.fftshift(each)).real))
            for each in autocorrelations
        ]
        self._arranged = [self._fourier.arrange(power) for power in self._power]
        self._mean_power = len(problem.atoms) / len(self._basis)
        self._laplacian = None
        if problem.roughness:
            depth, height, width = self._scene_grid
            cycles = np.ix_(np.fft.fftfreq(depth), np.fft.fftfreq(height), np.fft.rfftfreq(width))
            self._laplacian = problem.roughness.spectrum_at(cycles).astype(problem.dtype)
        self._variances = problem.data.unweighted(np.ones((), problem.dtype))

    def fit(self, density: float, outliers: np.ndarray | None, sigmas: Sigmas) -> None:
        """Choose the matrix to invert, given the share of the coefficients that is in use."""
        problem, weight, diagonal = self._problem, density * sigmas.code, self._variances
        if problem.penalty.atom_ridges is not None:
            weight /= 1 + sigmas.code * float(np.median(problem.penalty.atom_ridges))
        if outliers is not None:
            diagonal = diagonal + sigmas.outliers * (outliers != 0).astype(problem.dtype)
        rest, mean_power = float(np.mean(diagonal)), weight * self._mean_power
        if self._laplacian is not None:
            smooth = self._as_observed(1 / (1 / sigmas.background + self._laplacian))
            rest = rest + self._fourier.arrange(smooth)
            mean_power += float(smooth.mean())
        self._gains = [1 / (rest + weight * power) for power in self._arranged]
        self._jacobi = 1 / (diagonal + mean_power)
        self._window, self._sample_gain = self._fade, None
        if self._fade is not None:
            self._sample_gain = (1 - self._fade**2) / (diagonal + mean_power / EDGE_GAIN)
        if diagonal.ndim:  # make up for how it differs from its mean
            scale = np.sqrt(self._jacobi * (float(np.mean(diagonal)) + mean_power))
            self._window = scale if self._fade is None else scale * self._fade

    def by_sample(self, signal: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Apply the inverse of the diagonal alone, which is enough for a very sparse code."""
        return np.multiply(signal, self._jacobi, out=out)

    def __call__(self, signal: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Apply the inverse to a contiguous signal, writing into `out`, which is another array."""
        windowed = signal if self._window is None else signal * self._window
        components = self._mix(self._basis, windowed)
        for gain, component, filtered in zip(cycle(self._gains), components, out):  # of each layer
            self._fourier.apply(gain, component, filtered)
        if len(self._basis) > 1:
            out[...] = self._mix(self._basis.T, out)
        if self._window is not None:
            out *= self._window
        if self._sample_gain is not None:
            out += signal * self._sample_gain
        return out

    def typical_correlation(self, signal: np.ndarray) -> float:
        """About the root mean square of `D'A' signal`, over all layers, by Parseval's theorem."""
        energy, problem = 0.0, self._problem
        for power, component in zip(cycle(self._power), self._mix(self._basis, signal)):
            signal_power = np.abs(self._fourier.spectrum(component)) ** 2
            energy += float(np.mean(power * signal_power, dtype=np.float64))
        labels = problem.penalty.labels
        groups = len(problem.atoms) if labels is None else labels.max() + 1
        return math.sqrt(energy / (groups * signal[0].size))

    def _spectrum(self, centred: np.ndarray) -> np.ndarray:
        return scipy.fft.rfftn(wrap_centred(centred, self._scene_grid), axes=self._axes)

    @staticmethod
    def _mix(matrix: np.ndarray, signal: np.ndarray) -> np.ndarray:
        return signal if len(matrix) == 1 else np.einsum("ab,b...->a...", matrix, signal, order="C")

    def _as_observed(self, gain: np.ndarray) -> np.ndarray:
        """The gain of `A filter A'` on the signal's grid, from the filter's on the scene's."""
        gain = gain * self._transfer
        if max(self._step) == 1:
            return gain
        sizes = [self._scene_grid[axis] for axis in self._axes]
        response = scipy.fft.irfftn(gain, sizes, self._axes)
        kept = response[tuple(slice(None, None, step) for step in self._step)]
        return np.abs(self._fourier.spectrum(kept).real)


def _seen_sides(problem: Problem) -> list[int]:
    """Those of an atom in the signal, which a PSF widens by four deviations of its energy."""
    sides = list(problem.atoms.shape[2:])
    if problem.blur:
        energy = problem.blur.psf**2 / np.square(problem.blur.psf).sum()
        for axis, place in enumerate(np.indices(energy.shape, sparse=True)):
            variance = (energy * (place - (energy * place).sum()) ** 2).sum()
            widened = sides[axis] + 4 * math.sqrt(variance)
            sides[axis] = math.ceil(widened / problem.blur.step[axis])
    return sides
