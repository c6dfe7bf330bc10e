"""The loop that every solver shares: certify, keep the best, and stop, hand over or advance."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from striate.objective.problem import Coefficients, Problem
from striate.objective.stopping import Bounds, StopReason
from striate.runtime.threads import Team
from striate.solvers.backend import NUMPY, Backend
from striate.solvers.incumbent import Incumbent
from striate.solvers.protocol import Headway
from striate.solvers.starts import screen_start
from striate.solvers.supervisor import Supervisor
from striate.solvers.tuning import TUNING, Tuning

Callback = Callable[[int, float], None]


class Solution(NamedTuple):
    """The best code that any solver saw, in the problem's units."""

    code: Coefficients
    dual: np.ndarray  # the optimum's residual, as far as it is known
    bounds: Bounds
    solver: str
    iterations: int
    stop_reason: StopReason
    witness: np.ndarray | None = None  # if asked for: the dual of which a multiple proved the bound
    headway: Headway | None = None  # if a working set ran last


def solve(
    problems: list[Problem],
    starts: list[Coefficients],
    *,
    tol: float,
    max_iter: int,
    method: str = "auto",
    backend: Backend = NUMPY,
    threads: int = 1,
    callback: Callback | None = None,
    tuning: Tuning = TUNING,
    keep_witness: bool = False,
    headway: Headway | None = None,
) -> list[Solution]:
    """Solve one problem, or with ADMM several that share their atoms and shape.

    Args:
        problems: Each stops on its own gap.
        starts: One for each problem, of any size or precision.
        tol: Of the stopping rule.
        max_iter: The budget of steps, over all solvers.
        method: "auto", "working-set" or "admm".
        backend: Where ADMM runs.
        threads: The result does not depend on them.
        callback: Called after each round with the steps so far and the largest gap.
        tuning: The constants of the solvers.
        keep_witness: Keep a copy of the dual that proved the most, which need not be the last.
        headway: That of the solve whose code is the one start, which is then taken as it is.

    Returns:
        One solution for each problem.
    """
    incumbents = [Incumbent(problem.stopping_rule(tol)) for problem in problems]
    solutions: dict[int, Solution] = {}
    witnesses: dict[int, np.ndarray] = {}
    with Team(threads) as team:
        if headway is None:
            starts = [screen_start(*pair, team) for pair in zip(problems, starts, strict=True)]
        supervisor = Supervisor(
            problems, starts, incumbents[0], method, backend, team, tuning, headway
        )
        while True:
            solver, iterations = supervisor.solver, supervisor.iterations
            out_of_budget = iterations >= max_iter
            for which, status in enumerate(solver.certify()):
                if which in solutions:
                    continue
                best = incumbents[which]
                if keep_witness and status.bounds.dual > best.bounds.dual:
                    witnesses[which] = solver.dual(which).copy()
                best.raise_lower_bound(status.bounds.dual)
                finished = out_of_budget or best.rule.is_met(status.bounds)
                # Fetching a code from a device costs more than a round, so only the ends count.
                may_fetch = backend is NUMPY or finished or not iterations
                if may_fetch and best.is_beaten_by(status.bounds):
                    best.replace(status.bounds, solver.snapshot(which))
                converged = best.rule.is_met(best.bounds)
                is_unmoved = headway is not None and not iterations  # so not yet this penalty's
                if out_of_budget or (converged and not status.polishing and not is_unmoved):
                    solutions[which] = Solution(
                        code=best.snapshot(),
                        dual=solver.dual(which),
                        bounds=best.bounds,
                        solver=solver.name,
                        iterations=iterations,
                        stop_reason="converged" if converged else "max_iter",
                        witness=witnesses.get(which),
                        headway=supervisor.headway,
                    )
            if callback:
                callback(iterations, max(best.bounds.gap for best in incumbents))
            if len(solutions) == len(problems):
                return [solutions[which] for which in range(len(problems))]
            del solver  # a successor needs its memory
            if not supervisor.hand_over():
                supervisor.solver.advance(max_iter - iterations)
