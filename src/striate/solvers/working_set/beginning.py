"""The working-set solver's first iterate and its first sigma."""

import math
from typing import NamedTuple

import numpy as np

from striate.objective.problem import Coefficients, Problem
from striate.operators.convolution import Convolution
from striate.operators.kernels.dense import dot
from striate.solvers.pacing import Totals
from striate.solvers.tuning import WorkingSetTuning
from striate.solvers.working_set.preconditioner import Preconditioner
from striate.solvers.working_set.state import Iterate


class Beginning(NamedTuple):
    """Where to start."""

    iterate: Iterate
    sigma: float
    nearly_empty: bool = False  # few correlations reach their thresholds: zero may be optimal
    crowding: float = 0.0  # the entries for each position that the signal is sure to need


def begin_cold(
    problem: Problem,
    operator: Convolution,
    preconditioner: Preconditioner,
    tuning: WorkingSetTuning,
) -> Beginning:
    """The zero code, and the whitened signal at a size at which few correlations are too large."""
    signal, threshold = problem.data.signal, problem.penalty.typical_threshold
    index, code, _ = Coefficients.empty(problem.dtype)
    iterate = Iterate(operator.locate(index)[0], code, signal, problem.data.value(signal))
    typical_score = preconditioner.typical_correlation(signal) / threshold
    if typical_score <= 1:
        return Beginning(iterate, tuning.cold_sigma, nearly_empty=True)

    sigma = tuning.cold_sigma * typical_score
    preconditioner.set_weight(sigma)
    dual = preconditioner(np.ascontiguousarray(signal), np.empty(signal.shape, signal.dtype))
    dual *= min(
        tuning.cold_correlation * threshold / preconditioner.typical_correlation(dual),
        math.sqrt(dot(signal, signal) / dot(dual, dual)),  # no residual exceeds the signal
    )
    iterate.dual = dual
    return Beginning(iterate, sigma, crowding=min(1, typical_score / tuning.dense_score))


def begin_warm(
    problem: Problem,
    operator: Convolution,
    preconditioner: Preconditioner,
    start: Coefficients,
    tuning: WorkingSetTuning,
) -> Beginning:
    """The start, and its residual at a size at which typical correlations are not too large."""
    support, order = operator.locate(start.indices)
    code = start.values[order]
    residual = problem.data.residual(operator.synthesise(support, code))
    totals = Totals(
        penalty=problem.penalty.value(start.indices, start.values),
        l1_norm=float(np.abs(code).sum(dtype=np.float64)),
        nonzeros=len(code),
        squared_move=0.0,
    )
    objective = problem.data.value(residual) + totals.penalty
    typical_score = preconditioner.typical_correlation(residual) / problem.penalty.typical_threshold
    residual /= max(1, typical_score)
    iterate = Iterate(support, code, residual, objective)
    return Beginning(iterate, tuning.warm_sigma * totals.natural_sigma)
