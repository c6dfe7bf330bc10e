"""What ADMM would cost, known before it starts."""

import math

from striate.objective.problem import Problem
from striate.operators.blur import padded_grid
from striate.operators.flattening import flatten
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


def can_compile(problem: Problem) -> bool:
    """Whether `CompiledAdmm` takes this: a lasso of one channel, on a grid that flattens."""
    grid = admm_grid(problem)
    flattening = flatten(grid, periodic=True)
    # A margin of unknown samples hides where one row or plane runs into the next.
    joins = zip(flattening.wraps, problem.atoms.shape[2:], strict=True)
    wraps = not problem.periodic or all(wraps or side == 1 for wraps, side in joins)
    fits = math.prod(flattening.grid) == math.prod(grid)
    return problem.is_lasso and problem.atoms.shape[1] == 1 and fits and wraps


def admm_seconds(problem: Problem) -> float:
    """A rough cost of one step on one core, by the faster ADMM that takes this problem."""
    count, channels = problem.atoms.shape[:2]
    if can_compile(problem):
        return (count + (not problem.periodic)) * problem.positions * 2.2e-9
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
