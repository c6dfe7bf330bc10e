"""A matrix-free solve that is safe on singular and ill-conditioned Gram matrices."""

from collections.abc import Callable

import numpy as np

from striate.errors import ConvergenceWarning, warn_the_caller
from striate.operators.kernels.dense import dot

Product = Callable[[np.ndarray], np.ndarray]

_FINEST_TOL = 1e-13  # rounding hides any curvature below this


def solve_semidefinite(gram: Product, target: np.ndarray, tol: float, max_iter: int) -> np.ndarray:
    """The pseudo-inverse of a positive semidefinite matrix, times `target`.

    Where atoms in use depend on each other, the code can move without changing the objective, and
    has no derivative. Such directions, whose curvature is under `tol`, get no gradient.

    Args:
        gram: Multiplies a vector by the matrix, whose diagonal is about 1.
        target: The right-hand side.
        tol: The relative residual to reach, and the curvature that counts as none.
        max_iter: The budget of products, for each of at most two passes.
    """
    if not np.isfinite(target).all():  # a gradient scaler must see that it has overflowed
        return np.full_like(target, np.nan)
    tol = max(tol, _FINEST_TOL)
    solution, unreachable = _conjugate_residuals(gram, target, tol, max_iter)
    if unreachable is not None:
        # The solution has gathered a large multiple of that part, and will not do so without it.
        solution, _ = _conjugate_residuals(gram, target - unreachable, tol, max_iter)
    return solution


def _conjugate_residuals(
    gram: Product, target: np.ndarray, tol: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """A least-squares solution, and any part of the target that the matrix cannot make.

    Conjugate gradients would diverge on such a part. This method's residual never grows.
    """
    solution, residual = np.zeros_like(target), target.copy()
    direction, gram_direction = np.zeros_like(target), np.zeros_like(target)
    target_energy, last_curvature = dot(target, target), np.inf
    for step in range(max_iter + 1):
        energy = dot(residual, residual)
        if energy <= tol**2 * target_energy:
            break
        gram_residual = gram(residual)
        curvature = dot(residual, gram_residual)
        if curvature <= tol * energy:
            return solution, residual
        if step == max_iter:
            warn_the_caller(
                f"the solve on the support stopped after {max_iter} iterations at a residual of "
                f"{(energy / target_energy) ** 0.5:.2g}, above tol={tol:g}, so gradients are "
                "inexact; raise max_iter, tol or ridge",
                ConvergenceWarning,
            )
            break
        memory, last_curvature = curvature / last_curvature, curvature
        direction = residual + memory * direction
        gram_direction = gram_residual + memory * gram_direction
        length = curvature / dot(gram_direction, gram_direction)
        solution += length * direction
        residual -= length * gram_direction
    return solution, None
