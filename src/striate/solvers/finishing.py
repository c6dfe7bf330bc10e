"""Two cheap last touches that close the gap from either side. Neither changes its arguments."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from striate.objective.duality import admit
from striate.objective.problem import Problem
from striate.objective.terms import Terms
from striate.operators.convolution import Support, select
from striate.operators.grouped import GroupedConvolution
from striate.operators.kernels.dense import blend, dot
from striate.solvers.protocol import Precondition
from striate.solvers.tuning import WorkingSetTuning


class Refitted(NamedTuple):
    """A code on the support that it came with."""

    code: np.ndarray
    objective: float
    residual: np.ndarray
    dual_error: float  # the objective's excess from what is left of the dual's error


def refit(
    problem: Problem,
    operator: GroupedConvolution,
    support: Support,
    code: np.ndarray,
    dual: np.ndarray,
    dual_error: float,
    tuning: WorkingSetTuning,
    *,
    outliers: np.ndarray | None = None,
    background: np.ndarray | None = None,
) -> Refitted | None:
    """Move the non-zeros so that the residual nears what the dual says it is at the optimum.

    The solver's error gathers where the atoms are strongest. Plain conjugate gradients remove that
    part first, and at the least cost in the penalty. None if `dual_error` is small enough already.
    """
    data, penalty = problem.data, problem.penalty
    enough = tuning.refit_enough * data.dual_energy(dual)
    if not 2 * dual_error > enough:
        return None
    nonzeros, places = select(support, operator.in_use(code))
    values = code.take(places, axis=-1)
    error = problem.residual(operator.synthesise(nonzeros, values), background)
    error -= data.unweighted(dual)

    def weighted(errors: np.ndarray) -> np.ndarray:
        """Outliers absorb any error, at no cost beyond what the dual has counted."""
        return data.weighted(errors if outliers is None else errors * (outliers == 0))

    direction, last_energy = np.zeros_like(values), np.inf
    for _ in range(tuning.refit_steps):
        weighted_error = weighted(error)
        if dot(weighted_error, error) <= enough:
            break
        gradient = operator.analyse(nonzeros, problem.back_project(weighted_error))
        energy = dot(gradient, gradient)
        blend(direction, energy / last_energy, gradient, 1.0)
        change = data.apply_mask(problem.observe(operator.synthesise(nonzeros, direction)))
        if not (curvature := dot(weighted(change), change)):
            break
        blend(values, 1.0, direction, energy / curvature)
        blend(error, 1.0, change, -energy / curvature)
        last_energy = energy
    values *= penalty.allows(values)

    refitted = np.zeros_like(code)
    refitted[..., places] = values
    residual = problem.residual(operator.synthesise(nonzeros, values), background)
    charges = penalty.value(operator.convolution.index(nonzeros), values)
    objective = data.value(residual) + charges + problem.background_value(background)
    return Refitted(refitted, objective, residual, 0.5 * dot(weighted(error), error))


def repair(
    problem: Problem,
    operator: GroupedConvolution,
    support: Support,
    terms: Terms,
    dual: np.ndarray,
    correlation: np.ndarray,
    *,
    precondition: Precondition | None,
    is_enough: Callable[[np.ndarray, float], bool],
    tuning: WorkingSetTuning,
) -> tuple[np.ndarray, float]:
    """A dual near this admitted one with far smaller violations, and its largest score.

    The certificate must shrink the whole dual by its single worst violation. Those are few and
    local, so projecting them away costs the dual's value next to nothing. That goes on until it
    stalls, or a dual and its largest score are enough. `correlation` is the dual's on the support,
    and only scores there count.
    """
    limits, repaired = problem.data.limits, dual.copy()
    violations: list[float] = []
    while True:
        scores = terms.scores(correlation)
        violations.append(float(scores.max()) - 1)
        earlier = min(violations[: -tuning.repair_patience], default=np.inf)
        stalled = min(violations[-tuning.repair_patience :]) > tuning.repair_stall * earlier
        spent = stalled or len(violations) > tuning.repair_steps or violations[-1] <= 0
        if spent or is_enough(repaired, 1 + tuning.repair_margin * violations[-1]):
            break
        target, scores = 1 + tuning.repair_slack * violations[-1], terms.spread(scores).reshape(-1)
        worst, places = select(support, scores > target)
        excess = correlation.take(places, axis=-1) * (1 - target / scores.take(places))
        excess *= problem.penalty.allows(excess)
        gradient = problem.data.apply_mask(problem.observe(operator.synthesise(worst, excess)))
        push = precondition(gradient, np.empty_like(dual)) if precondition else gradient
        if limits is not None:  # a sample at its limit would only be clipped again
            push = push * ((np.abs(repaired) < limits) | (repaired * push > 0))
        if not (energy := dot(gradient, push)) > 0:
            break
        blend(repaired, 1.0, push, -tuning.repair_overshoot * dot(excess, excess) / energy)
        repaired = admit(problem, repaired)
        correlation = operator.analyse(support, problem.back_project(repaired))
    return repaired, 1 + violations[-1]
