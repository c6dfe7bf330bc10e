"""The gradients of one signal's optimal code, by implicit differentiation, in NumPy.

Let `D` hold the atoms of the non-zeros `x` alone, `M` be the mask and `r = M (s - D x)` the
residual. At the optimum

    D' r = thresholds * sign(x) + ridge * x,

and a small change of the problem keeps the support and the signs. So with the Gram matrix
`G = D' M D + ridge I`, a loss's gradient `g` in `x` gives all others through one solve, `G v = g`:

    signal: M D v        thresholds: -sign(x) v        ridge: -x . v
    atoms:  the gradient of `r . D v - (M D v) . D x` in `D` alone

`G` is never formed: a product with it is one sparse synthesis and one sparse analysis.
"""

from typing import NamedTuple

import numpy as np

from striate.model.code import Code, geometry_of
from striate.nn.linear_solve import solve_semidefinite
from striate.operators.convolution import Convolution, Synthesis
from striate.operators.kernels.dense import dot
from striate.runtime.threads import Team


class Gradients(NamedTuple):
    """Those of a loss, in what defines one signal's problem."""

    signal: np.ndarray  # (channels, *shape)
    atoms: np.ndarray  # (K, channels, *size)
    thresholds: np.ndarray  # (nnz,)
    ridge: float


class OnSupport:
    """A code's problem with its support and signs held fixed, which makes it linear.

    All arrays are float64, and signals are `(channels, *shape)`.

    Args:
        code: The optimum, for atoms with their channels first.
        max_iter: The budget of a linear solve, whose tolerance is the code's.
        team: The threads to use.
    """

    def __init__(self, code: Code, max_iter: int, team: Team) -> None:
        self._code, self._max_iter = code, max_iter
        atoms = np.array(code.dictionary.to_canonical(code.dictionary.atoms))
        shape, periodic = geometry_of(code).map_shape, code.boundary == "periodic"
        self._synthesis = Synthesis(Convolution(atoms, shape, periodic, team), code.index)
        energies = np.square(atoms).sum(axis=(1, 2, 3, 4)) + code.ridge
        self._norms = np.sqrt(energies)[code.coordinates[0]]

    def newton_step(self, signal: np.ndarray) -> np.ndarray:
        """The code's maps, with the values that meet the optimum's conditions on this support."""
        code = self._code
        thresholds = code.penalty * (1 if code.weights is None else code.weights)
        descent = self._synthesis.adjoint(self._residual(signal))
        descent -= thresholds * np.sign(code.values) + code.ridge * code.values
        maps = code.to_dense()
        maps.ravel()[code.index] += self._solve(descent)
        return maps

    def backpropagate(
        self, signal: np.ndarray, values_gradient: np.ndarray, reconstruction_gradient: np.ndarray
    ) -> Gradients:
        """Carry back a loss's gradients in the code's non-zeros and in `D x`."""
        values, dictionary, synthesis = self._code.values, self._code.dictionary, self._synthesis
        direct = np.ascontiguousarray(dictionary.to_canonical(reconstruction_gradient))
        adjoint = self._solve(values_gradient + synthesis.adjoint(direct))

        signal_gradient = self._masked(synthesis(adjoint))
        atoms_gradient = synthesis.atom_gradient(adjoint, self._residual(signal))
        atoms_gradient += synthesis.atom_gradient(values, direct - signal_gradient)
        return Gradients(
            signal=dictionary.from_canonical(signal_gradient),
            atoms=dictionary.from_canonical(atoms_gradient),
            thresholds=-np.sign(values) * adjoint,
            ridge=-dot(values, adjoint),
        )

    def _solve(self, target: np.ndarray) -> np.ndarray:
        """`G v = target`, with atoms of norm 1 so that their lengths slow nothing."""
        code, norms, synthesis = self._code, self._norms, self._synthesis

        def gram(scaled: np.ndarray) -> np.ndarray:
            vector = scaled / norms
            correlation = synthesis.adjoint(self._masked(synthesis(vector)))
            return (correlation + code.ridge * vector) / norms

        scaled = solve_semidefinite(gram, target / norms, code.certificate.tol, self._max_iter)
        return scaled / norms

    def _residual(self, signal: np.ndarray) -> np.ndarray:
        canonical = self._code.dictionary.to_canonical(signal)
        return self._masked(np.subtract(canonical, self._synthesis(self._code.values), order="C"))

    def _masked(self, signal: np.ndarray) -> np.ndarray:
        return signal if self._code.mask is None else np.where(self._code.mask, signal, 0)
