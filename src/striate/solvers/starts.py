"""A user's start, made safe for any solver."""

from dataclasses import replace
from typing import Any

import numpy as np

from striate.objective.problem import Coefficients, Problem
from striate.operators.convolution import Synthesis
from striate.operators.kernels.dense import dot
from striate.runtime.threads import Team
from striate.solvers.background_fit import with_empty_background

_MAX_MULTIPLE = 1e6  # of a start that peaks at 1, as the signal does


def screen_start(problem: Problem, start: Coefficients, team: Team) -> Coefficients:
    """The multiple of a start that has the least objective, or the zero code if that is no use."""
    empty = Coefficients.empty(problem.dtype)
    if not len(start.indices):
        return empty
    shape = (start.values / np.abs(start.values).max()).astype(problem.dtype)
    lasso = replace(problem, penalty=replace(problem.penalty, atom_ridges=None))
    if not lasso.is_lasso:
        return _search_multiple(problem, Coefficients(start.indices, shape), team)
    reconstruction = Synthesis(problem.operator(team), start.indices)(shape)
    energy = dot(problem.data.apply_mask(reconstruction), reconstruction)
    gain = dot(reconstruction, problem.data.signal) - lasso.penalty.value(start.indices, shape)
    if (ridges := problem.penalty.atom_ridges) is not None:
        energy += float((ridges[start.indices // problem.positions] * shape**2).sum())
    if not (gain > 0 and energy > 0):
        return empty
    values = shape * problem.dtype.type(gain / energy)
    return Coefficients(start.indices[values != 0], values[values != 0])


def _search_multiple(problem: Problem, start: Coefficients, team: Team) -> Coefficients:
    """`screen_start` for any problem. A background gives way to the start as that grows."""
    from scipy.optimize import minimize_scalar

    operator = problem.grouped_operator(team)
    support, order = operator.convolution.locate(start.indices)
    coded = operator.synthesise(support, np.ascontiguousarray(start.values[..., order]))
    observed = problem.data.apply_mask(problem.observe(coded))
    terms = problem.penalty.terms_at(start.indices)
    norms = terms.norms(start.values).astype(np.float64)
    empty = problem.stopping_rule(1).empty_objective
    most = min(empty / float((norms * terms.thresholds).sum()), _MAX_MULTIPLE)

    def best_on_line(multiple: float) -> tuple[float, np.ndarray | None, float]:
        """Through the zero code and this multiple, each with its best background."""
        rest = replace(problem.data, signal=problem.data.signal - multiple * observed)
        far = with_empty_background(replace(problem, data=rest))

        def between(near: np.ndarray | None, far: np.ndarray | None, at: float) -> Any:
            return None if near is None or far is None else near + at / multiple * (far - near)

        def objective(at: float) -> float:
            residual = between(problem.empty_residual, far.empty_residual, float(at))
            background = between(problem.empty_background, far.empty_background, float(at))
            charges = float(terms.charges(at * norms).sum()) + problem.background_value(background)
            return problem.data.value(residual) + charges

        best = minimize_scalar(objective, bounds=(0, most), options={"xatol": 1e-9})
        at = float(best.x)
        return at, between(problem.empty_background, far.empty_background, at), best.fun

    multiple = 1.0
    # Under `huber` the best background does not move in a straight line.
    for _ in range(3 if problem.data.huber and problem.roughness else 1):
        multiple, background, value = best_on_line(multiple)
        if not value < empty * (1 - problem.rounding):
            return Coefficients.empty(problem.dtype)
    return Coefficients(start.indices, multiple * start.values, background)
