"""Newton's direction for any small or 1-D problem, from explicit sparse matrices.

The curvature of a proximal step's dual is `H + A (L + 1 / sigma)^-1 A'`, where `L` is the
background's and `H` holds the rest. That inverse is dense, so the larger, sparse system

    [ H    A               ] [ direction ]   [ gradient ]
    [ A'   -(L + 1 / sigma) ] [ unused    ] = [ 0        ]

is factorised instead.
"""

import math

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from striate.objective.problem import Problem
from striate.solvers.general.step import Entries, Sigmas, Unknowns


class SparseNewton:
    """Turns the gradient of a proximal step's dual into Newton's direction. It works in float64."""

    def __init__(self, problem: Problem) -> None:
        self._problem, data = problem, problem.data
        everywhere = np.arange(problem.positions)
        seen = sparse.eye_array(problem.positions, format="csr")
        if blur := problem.blur:
            kept = everywhere.reshape(problem.shape)[blur.kept].ravel()
            seen = _placed(blur.psf[None, None], everywhere, problem).tocsr()[kept]
        self._observe = _for_each(len(data.signal), seen)
        if data.mask is not None:
            self._observe = sparse.diags_array(data.mask.ravel().astype(float)) @ self._observe
        self._variances = data.unweighted(np.ones(data.signal.shape)).ravel()
        self._laplacian = None
        if problem.roughness:
            laplacian = problem.roughness.weight * _laplacian(problem)
            self._laplacian = _for_each(len(data.signal), laplacian)

    def fit(self, entries: Entries, proposal: Unknowns, sigmas: Sigmas) -> None:
        """Choose the matrix to invert: that of the coefficients and the outliers in use."""
        problem, (code, outliers, _) = self._problem, proposal
        in_use = entries.operator.in_use(code)
        index = entries.operator.convolution.index(entries.support)[in_use]
        atoms = self._observe @ _for_each(
            problem.penalty.layers, _placed(problem.atoms, index, problem)
        )

        terms = entries.terms.times(sigmas.code)
        own, shared = (each[..., in_use].ravel() for each in terms.proximal_slopes(code))
        groups = terms.norms(code)
        numbers = terms.spread(np.arange(groups.size).reshape(groups.shape))
        columns = np.broadcast_to(numbers, code.shape)[..., in_use].ravel()
        directions = sparse.csr_array(
            (shared, (np.arange(len(shared)), columns)), (len(shared), groups.size)
        )
        slopes = sparse.diags_array(own) + directions @ directions.T
        diagonal = self._variances
        if outliers is not None:
            diagonal = diagonal + sigmas.outliers * (outliers != 0).ravel()
        matrix = sparse.diags_array(diagonal) + sigmas.code * (atoms @ slopes @ atoms.T)
        if self._laplacian is not None:
            smooth = self._laplacian + sparse.eye_array(self._observe.shape[1]) / sigmas.background
            matrix = sparse.block_array([[matrix, self._observe], [self._observe.T, -smooth]])
        self._factors = splu(
            matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )

    def __call__(self, signal: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Apply the inverse to a signal, writing into `out`."""
        padded = np.pad(signal.ravel(), (0, self._factors.shape[0] - signal.size))
        out[...] = self._factors.solve(padded)[: signal.size].reshape(signal.shape)
        return out


def _placed(filters: np.ndarray, index: np.ndarray, problem: Problem) -> sparse.coo_array:
    """A column of the scene's samples for each flat index into the maps of these filters."""
    which, *places = np.unravel_index(index, (len(filters), *problem.shape))
    channel, *taps = np.indices(filters.shape[1:]).reshape(4, -1)
    values, rows = filters.reshape(len(filters), -1)[which], channel
    for place, tap, side, size in zip(places, taps, filters.shape[2:], problem.shape, strict=True):
        reached = place[:, None] + tap - side // 2
        if not problem.periodic:
            values = values * (reached == reached % size)
        rows = rows * size + reached % size
    columns = np.repeat(np.arange(len(index)), len(channel))
    shape = filters.shape[1] * problem.positions, len(index)
    matrix = sparse.coo_array((values.ravel(), (rows.ravel(), columns)), shape)
    matrix.eliminate_zeros()
    return matrix


def _laplacian(problem: Problem) -> sparse.csr_array:
    """`G'G`, where `G` takes the differences of neighbours."""
    places = np.arange(math.prod(problem.shape)).reshape(problem.shape)
    identity = sparse.eye_array(places.size, format="csr")
    pairs = [np.stack([places, np.roll(places, -1, axis)]) for axis in range(3)]
    first, second = np.concatenate(pairs, axis=1).reshape(2, -1)
    counts = slice(None) if problem.periodic else first < second
    differences = identity[first[counts]] - identity[second[counts]]
    return differences.T @ differences


def _for_each(count: int, matrix: sparse.sparray) -> sparse.csr_array:
    """The matrix, acting on each of so many channels."""
    return sparse.kron(sparse.eye_array(count), matrix, format="csr")
