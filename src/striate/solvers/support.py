"""What the solvers that hold their code on a working set share."""

import numpy as np

from striate.objective.problem import Coefficients, Problem
from striate.operators.convolution import Convolution, Support, select
from striate.operators.grouped import GroupedConvolution
from striate.solvers.protocol import Snapshot


def thresholds_of(problem: Problem, operator: Convolution, support: Support) -> np.ndarray:
    """The threshold of each coefficient of a support, in the problem's precision."""
    penalty = problem.penalty
    if penalty.weights is None:  # much quicker than finding each coefficient's place
        return penalty.atom_thresholds.astype(problem.dtype).take(operator.atom_of(support))
    return penalty.thresholds_at(operator.index(support)).astype(problem.dtype)


def snapshot_of(
    operator: GroupedConvolution,
    support: Support,
    code: np.ndarray,
    background: np.ndarray | None = None,
) -> Snapshot:
    """Copy the non-zeros of a code now, and sort them if they are ever wanted."""
    nonzeros, places = select(support, operator.in_use(code))
    values = code.take(places, axis=-1)

    def coefficients() -> Coefficients:
        index = operator.convolution.index(nonzeros)
        order = np.argsort(index)
        return Coefficients(index.take(order), values.take(order, axis=-1), background)

    return coefficients
