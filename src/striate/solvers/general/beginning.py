"""The first dual and the first sigma of the working set, for any problem."""

import math
from typing import NamedTuple

import numpy as np

from striate.objective.problem import Problem
from striate.operators.kernels.dense import dot
from striate.solvers.general.point import Point
from striate.solvers.general.preconditioner import FourierInverse
from striate.solvers.general.step import Sigmas
from striate.solvers.tuning import Tuning


class Beginning(NamedTuple):
    """Where to start."""

    dual: np.ndarray
    sigma: float
    nearly_empty: bool = False  # few correlations reach their thresholds: the optimum may be zero


def begin(problem: Problem, point: Point, inverse: FourierInverse, tuning: Tuning) -> Beginning:
    """As the lasso's `begin_warm` for a point that has non-zeros, and `begin_cold` otherwise."""
    shared, threshold = tuning.working_set, problem.penalty.typical_threshold
    own_dual = problem.data.dual_of(point.residual)
    typical_score = inverse.typical_correlation(own_dual) / threshold
    if point.unknowns.code.any():
        sigma = shared.warm_sigma * point.totals().natural_sigma
        return Beginning(own_dual / max(1, typical_score), sigma)

    sigma, growth = shared.cold_sigma * max(1, typical_score), 1.0
    if huber := problem.data.huber:
        typical_error = float(np.median(np.abs(point.residual)))
        growth = max(1, tuning.general.cold_huber_sigma * typical_error / huber)
    if typical_score <= 1:
        return Beginning(own_dual.copy(), growth * sigma, nearly_empty=True)

    inverse.fit(1.0, None, Sigmas.of(sigma, tuning.general))
    dual = inverse(own_dual, np.empty_like(own_dual))
    dual *= min(
        shared.cold_correlation * threshold / inverse.typical_correlation(dual),
        math.sqrt(dot(own_dual, own_dual) / dot(dual, dual)),
    )
    return Beginning(dual, growth * sigma)
