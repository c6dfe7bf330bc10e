"""Two cheap last touches that close the gap from either side. Neither changes its arguments."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from striate.objective.problem import Problem
from striate.operators.convolution import Convolution, Support, select
from striate.operators.kernels.dense import blend, dot
from striate.operators.kernels.entries import Entries
from striate.solvers.preconditioner import Preconditioner
from striate.solvers.tuning import WorkingSetTuning
from striate.solvers.working_set.state import Iterate


def refit(
    problem: Problem, operator: Convolution, iterate: Iterate, tuning: WorkingSetTuning
) -> Iterate:
    """Move the non-zeros so that the residual nears the dual, as it does at the optimum.

    The solver's error gathers where the atoms are strongest. Plain conjugate gradients remove that
    part first, and at the least cost in the penalty.
    """
    data, penalty = problem.data, problem.penalty
    enough = tuning.refit_enough * dot(iterate.dual, iterate.dual)
    if 2 * iterate.dual_error <= enough:
        return iterate
    nonzeros, places = select(iterate.support, iterate.code != 0)
    values = iterate.code.take(places)
    error = data.residual(operator.synthesise(nonzeros, values))
    error -= iterate.dual
    direction, last_energy = np.zeros_like(values), np.inf
    for _ in range(tuning.refit_steps):
        if dot(error, error) <= enough:
            break
        gradient = operator.analyse(nonzeros, error)
        energy = dot(gradient, gradient)
        blend(direction, energy / last_energy, gradient, 1.0)
        change = data.apply_mask(operator.synthesise(nonzeros, direction))
        if not (curvature := dot(change, change)):
            break
        blend(values, 1.0, direction, energy / curvature)
        blend(error, 1.0, change, -energy / curvature)
        last_energy = energy
    values *= penalty.allows(values)

    code = np.zeros_like(iterate.code)
    code[places] = values
    misfit = data.value(data.residual(operator.synthesise(nonzeros, values)))
    objective = misfit + penalty.value(operator.index(nonzeros), values)
    return replace(iterate, code=code, objective=objective, dual_error=data.value(error))


def repair(
    problem: Problem,
    operator: Convolution,
    entries: Entries,
    dual: np.ndarray,
    *,
    preconditioner: Preconditioner | None,
    is_enough: Callable[[np.ndarray, float], bool],
    tuning: WorkingSetTuning,
) -> tuple[np.ndarray, float]:
    """A dual near this one with far smaller violations, and its largest score on the entries.

    The certificate must shrink the whole dual by its single worst violation. Those are few and
    local, so projecting them away costs the dual's value next to nothing. That goes on until it
    stalls, or a dual and its largest score are enough.
    """
    support = Support(entries.starts, entries.keys)
    repaired, correlation = dual.copy(), entries.correlation
    violations: list[float] = []
    while True:
        scores = problem.penalty.scores(correlation, entries.threshold)
        violations.append(float(scores.max()) - 1)
        earlier, recent = (
            violations[: -tuning.repair_patience],
            violations[-tuning.repair_patience :],
        )
        stalled = min(recent) > tuning.repair_stall * min(earlier, default=np.inf)
        spent = stalled or len(violations) > tuning.repair_steps or violations[-1] <= 0
        if spent or is_enough(repaired, 1 + tuning.repair_margin * violations[-1]):
            break
        target = 1 + tuning.repair_slack * violations[-1]
        worst, places = select(support, scores > target)
        excess = correlation.take(places) * (1 - target / scores.take(places))
        gradient = problem.data.apply_mask(operator.synthesise(worst, excess))
        push = preconditioner(gradient, np.empty_like(dual)) if preconditioner else gradient
        if not (energy := dot(gradient, push)) > 0:
            break
        blend(repaired, 1.0, push, -tuning.repair_overshoot * dot(excess, excess) / energy)
        correlation = operator.analyse(support, repaired)
    return repaired, 1 + violations[-1]
