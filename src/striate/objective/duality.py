"""The lower bound that a dual proves, for every problem.

With `v = A'u`, the optimum is at least

    u . signal - sum u^2 / (2 w) - sum (|D'v| - threshold)_+^2 / (2 ridge) - v . L^-1 v / 2

where the second sum runs over the groups, and `L` is the background's. Without a ridge no `|D'v|`
may pass its threshold; under `huber` no `|u|` its limit; and with a background `v` sums to zero.
"""

import math

import numpy as np

from striate.objective.problem import Problem
from striate.objective.terms import Terms
from striate.operators.convolution import Selection, Support
from striate.operators.grouped import GroupedConvolution, GroupScores
from striate.operators.kernels.dense import dot
from striate.operators.kernels.groups import Grouping

_SAMPLE_AXES = (1, 2, 3)


def admit(problem: Problem, dual: np.ndarray) -> np.ndarray:
    """A dual near this one that the data term and the background allow; perhaps the same."""
    dual = problem.data.within_limits(dual)
    if problem.roughness is None:
        return dual
    # Shrinking the heavier sign balances the sum, and keeps within the limits and the mask.
    parts = dual * problem.flat_response if problem.blur else dual
    positive = parts.clip(min=0).sum(_SAMPLE_AXES, np.float64, keepdims=True)
    negative = -parts.clip(max=0).sum(_SAMPLE_AXES, np.float64, keepdims=True)
    lighter = np.minimum(positive, negative)
    factors = [
        np.divide(lighter, side, out=np.zeros_like(side), where=side > 0).astype(dual.dtype)
        for side in (positive, negative)
    ]
    return dual * np.where(parts == 0, 1, np.where(parts > 0, *factors))


def lower_bound(
    problem: Problem, dual: np.ndarray, back_projected: np.ndarray, scores: GroupScores
) -> float:
    """The best that any multiple of an admitted `dual` proves, given `A' dual`'s scores."""
    data = problem.data
    alignment, energy = dot(dual, data.signal), data.dual_energy(dual)
    if problem.roughness:
        energy += 2 * problem.roughness.conjugate(back_projected)
    largest = scores.largest if data.limits is None else max(scores.largest, 1)
    bound = data.dual_value_of_sums(alignment, energy, largest)
    if problem.penalty.atom_ridges is None or not 1 < largest < math.inf:
        return bound
    # The root of the excess is convex in the multiple, and zero where that is 1 / largest.
    free = 1 / largest
    growth = 2 * scores.excess / (1 - free) ** 2
    factor = min(max((alignment + growth * free) / (energy + growth), free), 1)
    cost = 0.5 * (factor**2 * energy + growth * (factor - free) ** 2)
    return max(bound, factor * alignment - cost)


class GroupScanner:
    """Scores every group of a problem against a dual."""

    def __init__(self, problem: Problem, operator: GroupedConvolution, fast: bool = False) -> None:
        self._operator, penalty = operator, problem.penalty
        self._table = problem.scan_table(operator.convolution, fast)
        labels = np.arange(len(problem.atoms)) if penalty.labels is None else penalty.labels
        leaders = np.unique(labels, return_index=True)[1]
        weights, costs = penalty.weights, np.empty(0)
        if weights is None:
            weights = np.empty((0, 0, 0, 0), problem.dtype)
        elif len(weights) > 1 and penalty.labels is not None:
            weights = weights[leaders]
        if penalty.atom_ridges is not None:
            terms = Terms(penalty.atom_thresholds[leaders], penalty.atom_ridges[leaders])
            costs = terms.conjugates(np.array(2.0))
        self._grouping, self._floor = Grouping(labels, weights, costs), penalty.floor

    def __call__(
        self,
        back_projected: np.ndarray,
        held: Support | None = None,
        min_score: float = math.inf,
        min_share_of_best: float = 1.0,
    ) -> tuple[GroupScores, np.ndarray]:
        """The scores of `A' dual`, and as bits the groups to add to those `held`, with those."""
        if held is None:
            held, _ = self._operator.convolution.locate(np.empty(0, np.int64))
        selection = Selection(self._floor, min_score, min_share_of_best)
        return self._operator.scan(self._table, self._grouping, back_projected, selection, held)
