"""The periodic grid that ADMM works on, and the way of arrays onto it and onto the device."""

from typing import Any

import numpy as np

from striate.objective.problem import Problem
from striate.solvers.admm.costs import admm_grid
from striate.solvers.backend import Array, Backend

SAMPLE_AXES = (1, 2, 3, 4)


class Grid:
    """The scene, and for the zero boundary a margin after it. Arrays have a first axis of rows.

    The rows are the problems of a batch, or the layers of one problem.
    """

    def __init__(self, problem: Problem, backend: Backend) -> None:
        self.shape, self.backend = admm_grid(problem), backend
        self.inside: Any = (..., *(slice(size) for size in problem.shape))
        self._scene_shape, self._dtype = problem.shape, problem.dtype

    def send(self, array: np.ndarray) -> Array:
        """An array on the device, in the problem's precision."""
        return self.backend.send(np.ascontiguousarray(array, self._dtype))

    def per_row(self, numbers: np.ndarray) -> Array:
        """One number for each row, ready to broadcast against maps."""
        return self.send(numbers.reshape(-1, 1, 1, 1, 1))

    def embed(self, arrays: list[np.ndarray], margin: float) -> Array:
        """One array for each row, on the grid and on the device."""
        whole = np.full((len(arrays), len(arrays[0]), *self.shape), margin, self._dtype)
        for row, array in enumerate(arrays):
            whole[row][self.inside] = array
        return self.backend.send(whole)

    def embed_factors(self, factors: list[np.ndarray | None], margin: float) -> Array:
        """`embed`, where None stands for ones; None if there would be nothing but ones."""
        given = [array for array in factors if array is not None]
        if not given and self.shape == self._scene_shape:
            return None
        ones = np.broadcast_to(1.0, given[0].shape if given else (1, *self._scene_shape))
        return self.embed([ones if array is None else array for array in factors], margin)
