"""The penalty on ADMM's dense maps, `(rows, K, *grid)`, block by block."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from striate.objective.problem import Problem
from striate.objective.terms import Array, AxisGroups, Groups, Terms
from striate.solvers.admm.grid import Grid

_MARGIN_WEIGHT = 1e18  # keeps coefficients out of the margin


@dataclass(frozen=True)
class _AtomGroups(Groups):
    """The atoms of a block, by their groups' numbers from 0."""

    numbers: list[int]
    xp: Any

    def sum(self, values: Array) -> Array:
        sums = self.xp.zeros_like(values[:, : max(self.numbers) + 1])
        for atom, number in enumerate(self.numbers):
            sums[:, number] += values[:, atom]
        return sums

    def spread(self, per_group: Array) -> Array:
        return per_group[:, self.numbers]


class MapPenalty:
    """Gives the `Terms` of any block of atoms that splits no group."""

    def __init__(self, problems: list[Problem], grid: Grid) -> None:
        self._penalty, self._xp = problems[0].penalty, grid.backend.xp
        penalties = [problem.penalty for problem in problems]
        thresholds = np.stack([penalty.atom_thresholds for penalty in penalties])
        self._thresholds = grid.send(thresholds[:, :, None, None, None])
        self._weights = grid.embed_factors([each.weights for each in penalties], _MARGIN_WEIGHT)
        ridges = self._penalty.atom_ridges
        self._ridges = None if ridges is None else grid.send(ridges[None, :, None, None, None])

    def __call__(self, block: slice) -> Terms:
        """With one threshold for each of the block's groups."""
        penalty, weights = self._penalty, self._weights
        leaders: slice | list[int] = block
        groups: Groups | None = AxisGroups(0) if penalty.layers > 1 else None
        if penalty.labels is not None:
            labels = penalty.labels[block]
            _, firsts, numbers = np.unique(labels, return_index=True, return_inverse=True)
            leaders = (block.start + firsts).tolist()
            groups = _AtomGroups(numbers.tolist(), self._xp)
        thresholds = self._thresholds[:, leaders]
        if weights is not None:
            thresholds = thresholds * (weights if weights.shape[1] == 1 else weights[:, leaders])
        ridges = None if self._ridges is None else self._ridges[:, leaders]
        return Terms(thresholds, ridges, groups, penalty.nonnegative, self._xp)
