"""What ADMM would cost, known before it starts."""

import math

from striate.objective.problem import Problem
from striate.operators.blur import padded_grid
from striate.operators.kernels.layout import Triple


def admm_grid(problem: Problem) -> Triple:
    """The periodic grid that ADMM works on: the scene's, plus a margin for the zero boundary."""
    if problem.periodic:
        return problem.shape
    sides = problem.atoms.shape[2:]
    if problem.blur:
        sides = tuple(map(max, sides, problem.blur.psf.shape))
    depth, height, width = padded_grid(problem.shape, sides)
    return depth, height, width


def admm_seconds(problem: Problem) -> float:
    """A rough cost of one step on one core."""
    count, channels = problem.atoms.shape[:2]
    return (count + 1) * problem.positions * (5 + 2 * channels) * 1e-9


def admm_bytes(problem: Problem) -> int:
    """The peak memory of ADMM on one thread and this problem alone, apart from the sparse code."""
    count, channels = problem.atoms.shape[:2]
    grid, weights = admm_grid(problem), problem.penalty.weights
    # In arrays of the grid's size. The counts of signals and temporaries are traced, and tested.
    always = count * channels + (0 if weights is None else len(weights))
    diagonalising = 5 * channels**2 + 2 * channels  # NumPy does that in double precision
    stepping = count + channels**2 + 13 * channels + 2
    if grid != problem.shape or problem.data.mask is not None:
        stepping += 2 * channels + 2
    return (always + max(diagonalising, stepping)) * math.prod(grid) * problem.dtype.itemsize
