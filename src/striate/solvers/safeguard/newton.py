"""The inverse of `I + sigma D D'` on the atoms in use: exact where that is affordable.

Atoms are short, so with the samples ordered along the signal's longest axis the matrix is banded.
"""

import math

import numpy as np

from striate.objective.problem import Problem
from striate.operators.convolution import Convolution, Support
from striate.operators.kernels import banded

_MAX_BAND_ELEMENTS = 2**25
# Factorising takes size * width^2 / 2 products. That must be few, or few for each sample.
_MAX_PRODUCTS = 2**31
_NARROW_BAND = 160
# Any problem but a lasso takes sparse matrices, at so many times the band's time and memory.
_SPARSE_COST, _SPARSE_OVERHEAD_SECONDS = 8, 2e-3


def can_factorise(problem: Problem) -> bool:
    """Whether exact Newton steps are affordable: for most 1-D signals, and for small others."""
    size, width = problem.data.signal.size, _band_width(problem)
    cheap = width <= _NARROW_BAND or size * width**2 / 2 <= _MAX_PRODUCTS
    return cheap and size * width * (1 if problem.is_lasso else _SPARSE_COST) <= _MAX_BAND_ELEMENTS


def factorisation_seconds(problem: Problem) -> float:
    """A rough cost of building the matrix, with one atom per sample, and of factorising it."""
    taps = problem.atoms.shape[1] * math.prod(_sides(problem))
    per_sample = 7e-10 * taps**2 + 1e-10 * _band_width(problem) ** 2
    seconds = problem.data.signal.size * per_sample
    return seconds if problem.is_lasso else _SPARSE_COST * seconds + _SPARSE_OVERHEAD_SECONDS


class NewtonPreconditioner:
    """Turns the gradient of a lasso's proximal step into Newton's direction, in float64."""

    def __init__(self, problem: Problem, operator: Convolution) -> None:
        self._problem, self._operator = problem, operator
        self._rows = _row_of_each_sample(problem)
        self._band = np.empty((self._rows.size, _band_width(problem)))

        # The rows under an atom at any position, with -1 for samples that are unknown or outside.
        mask, sides = problem.data.mask, problem.atoms.shape[2:]
        known = self._rows if mask is None else np.where(mask, self._rows, -1)
        padding = [(0, 0), *((side // 2, (side - 1) // 2) for side in sides)]
        if problem.periodic:
            self._padded_rows = np.pad(known, padding, "wrap")
        else:
            self._padded_rows = np.pad(known, padding, constant_values=-1)
        taps = np.indices(problem.atoms.shape[1:]).reshape(4, -1)
        self._offsets = np.ravel_multi_index(tuple(taps), self._padded_rows.shape)

    def fit(self, in_use: Support, sigma: float) -> None:
        """Choose the matrix to invert: that of the coefficients in use."""
        problem, index = self._problem, self._operator.index(in_use)
        atom_of, *position = np.unravel_index(index, (len(problem.atoms), *problem.shape))
        corners = np.ravel_multi_index(position, self._padded_rows.shape[1:])
        atoms = math.sqrt(sigma) * problem.atoms.reshape(len(problem.atoms), -1)
        self._band[:] = 0
        self._band[:, -1] = 1
        banded.add_outer_products(
            self._padded_rows.ravel(), corners, self._offsets, atom_of.copy(), atoms, self._band
        )
        banded.factorise(self._band)

    def __call__(self, signal: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Apply the inverse to a signal, writing into `out`."""
        vector = np.empty(signal.size)
        vector[self._rows] = signal
        banded.substitute(self._band, vector)
        return vector.take(self._rows, out=out)


def _sides(problem: Problem) -> np.ndarray:
    """Those of an atom in the scene, once it is blurred."""
    return np.add(problem.atoms.shape[2:], problem.blur.psf.shape if problem.blur else 1) - 1


def _outer_axis(problem: Problem) -> int:
    """The spatial axis that is longest in atoms, along which the band is narrowest."""
    lengths = np.divide(problem.shape, _sides(problem))
    return int(np.argmax(np.where(np.array(problem.shape) > 1, lengths, 0)))


def _band_width(problem: Problem) -> int:
    """The most rows that one atom can span."""
    axis = _outer_axis(problem)
    length, side = problem.shape[axis], int(_sides(problem)[axis])
    slices = min(2 * side if problem.periodic else side, length)
    return slices * -(-problem.data.signal.size // length)


def _row_of_each_sample(problem: Problem) -> np.ndarray:
    """Number the samples slice by slice along the outer axis."""
    axis = 1 + _outer_axis(problem)
    shape = np.moveaxis(problem.data.signal, axis, 0).shape
    rows = np.arange(math.prod(shape)).reshape(shape)
    if problem.periodic:  # go round the ring both ways at once, so that its ends lie side by side
        place = np.arange(len(rows))
        rows = rows[np.minimum(2 * place, 2 * (len(rows) - place) - 1)]
    return np.ascontiguousarray(np.moveaxis(rows, 0, axis))
