"""Two cheap last touches that close the gap from either side. Neither changes its arguments."""

import numpy as np

from striate.objective.duality import Certifier
from striate.objective.problem import Problem
from striate.operators.convolution import select
from striate.operators.kernels.dense import blend, dot
from striate.solvers.general.point import Point
from striate.solvers.general.step import Entries
from striate.solvers.tuning import WorkingSetTuning


def refit(problem: Problem, point: Point, dual: np.ndarray, tuning: WorkingSetTuning) -> Point:
    """Move the non-zeros so that the residual nears what the dual says it is at the optimum."""
    data, operator = problem.data, point.entries.operator
    code, outliers, _ = point.unknowns
    nonzeros, places = select(point.entries.support, np.atleast_2d(code).any(axis=0))
    values = code.take(places, axis=-1)
    error = point.residual - data.unweighted(dual)
    weights = data.weighted(np.ones((), problem.dtype))
    if outliers is not None:  # they absorb any error at no cost beyond what the dual has counted
        weights = weights * (outliers == 0)
    enough = tuning.refit_enough * data.dual_energy(dual)
    direction, last_energy = np.zeros_like(values), np.inf
    for _ in range(tuning.refit_steps):
        if dot(weighted := error * weights, error) <= enough:
            break
        gradient = operator.analyse(nonzeros, problem.back_project(weighted))
        energy = dot(gradient, gradient)
        blend(direction, energy / last_energy, gradient, 1.0)
        change = data.apply_mask(problem.observe(operator.synthesise(nonzeros, direction)))
        if not (curvature := dot(change * weights, change)):
            break
        blend(values, 1.0, direction, energy / curvature)
        blend(error, 1.0, change, -energy / curvature)
        last_energy = energy
    refitted = np.zeros_like(code)
    refitted[..., places] = values * problem.penalty.allows(values)
    return Point.of(problem, point.entries, point.unknowns._replace(code=refitted))


def repair(
    problem: Problem,
    certifier: Certifier,
    entries: Entries,
    dual: np.ndarray,
    enough: float,
    tuning: WorkingSetTuning,
) -> np.ndarray:
    """An admitted dual near this one whose worst violations are smaller, or under `enough`."""
    terms, limits = entries.terms, problem.data.limits
    violations: list[float] = []
    for step in range(tuning.repair_steps):
        dual = certifier.admit(dual)
        correlation = entries.analyse(problem.back_project(dual))
        scores = terms.scores(correlation)
        violations.append(float(scores.max()) - 1)
        stalled = step >= 3 and violations[-1] > tuning.repair_stall * violations[-4]
        if stalled or violations[-1] <= enough:
            return dual
        target = 1 + tuning.repair_slack * violations[-1]
        worst, places = select(entries.support, entries.any_of_group(scores > target))
        shares = 1 - target / terms.spread(scores).take(places, axis=-1)
        excess = correlation.take(places, axis=-1) * shares
        excess *= problem.penalty.allows(excess)
        push = problem.data.apply_mask(problem.observe(entries.operator.synthesise(worst, excess)))
        if limits is not None:  # a sample at its limit would only be clipped again
            push *= (np.abs(dual) < limits) | (dual * push > 0)
        if not (energy := dot(push, push)):
            break
        dual = dual - (tuning.repair_overshoot * dot(excess, excess) / energy) * push
    return certifier.admit(dual)
