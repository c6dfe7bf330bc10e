"""The proximal point method, with a test that makes every move a descent.

A proximal step from the anchor `a` minimises `P(x) + |x - a|^2 / (2 sigma)`, where `P` is the
objective. As in the working-set solver, any dual proposes a code `x`; see `ProximalStep`. Half the
dual's squared gradient, `error`, is that subproblem's own duality gap. Here the anchor waits until

    error <= P(a) - P(x) - |x - a|^2 / (2 sigma).

The move then gains at least half of what an exact proximal step would, so `P` never rises and, as
the exact method does, converges. The errors vanish with the gains, so the dual converges too. Each
scan adds the worst violations to the working set, so the set cannot hide any.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from striate.objective.duality import GroupScanner, admit, lower_bound
from striate.objective.problem import Coefficients, Problem
from striate.operators.convolution import Convolution, select
from striate.operators.kernels.dense import dot
from striate.runtime.threads import Team
from striate.solvers.general.point import Point
from striate.solvers.general.preconditioner import FourierInverse
from striate.solvers.general.step import ProximalStep, Sigmas, Unknowns
from striate.solvers.protocol import Precondition, Snapshot, Status
from striate.solvers.safeguard.newton import NewtonPreconditioner, can_factorise
from striate.solvers.tuning import SafeguardTuning

if TYPE_CHECKING:
    from striate.solvers.safeguard.sparse_newton import SparseNewton

_LINE_SEARCH_PRECISION = 1e-3
_MAX_SIGMA = 1e12  # beyond this, rounding in the dual would swamp the code


@dataclass
class State:
    """All that changes."""

    anchor: Point  # the best code so far, on the working set
    dual: np.ndarray
    sigma: float = 1.0
    step_length: float = 1.0  # the last one
    steps: int = 0
    steps_at_anchor: int = 0
    lower_bound: float = 0.0
    zero_is_optimal: bool = False


class ProximalPoint:
    """A `Solver` for one problem. It works in float64, since rounding may have caused a stall."""

    name = "proximal-point"

    def __init__(
        self, problem: Problem, start: Coefficients, team: Team, tuning: SafeguardTuning
    ) -> None:
        problem = problem.in_float64()
        self._problem, self._tuning = problem, tuning
        operator = problem.grouped_operator(team)
        self._scanner = GroupScanner(problem, operator)
        self._inverse = _choose_inverse(problem, operator.convolution)
        # With a sigma under 1 / |D|^2 the dual is easy to find, so none smaller is needed.
        self._min_sigma = 1 / problem.atoms.size

        anchor = Point.start(problem, operator, start)
        self.state = State(anchor, problem.data.dual_of(anchor.residual).copy())
        largest = self._scan(anchor.in_use)
        self.state.zero_is_optimal = not len(start.indices) and largest <= 1 + problem.rounding

    @property
    def iterations(self) -> int:
        """The steps so far."""
        return self.state.steps

    def certify(self) -> list[Status]:
        """The anchor's objective, and the best lower bound so far."""
        state = self.state
        return [Status(state.anchor.bounds(state.lower_bound, state.zero_is_optimal))]

    def snapshot(self, which: int) -> Snapshot:
        """The anchor's non-zeros."""
        return self.state.anchor.snapshot()

    def dual(self, which: int) -> np.ndarray:
        """The current dual."""
        return self.state.dual

    def advance(self, budget: int) -> None:
        """Improve the dual until the anchor may move or the round ends, and scan."""
        problem, state, tuning = self._problem, self.state, self._tuning
        entries, sigmas = state.anchor.entries, Sigmas(state.sigma, state.sigma, state.sigma)
        step = ProximalStep(problem, entries, state.anchor.unknowns, state.dual, sigmas)
        is_exact = not isinstance(self._inverse, FourierInverse)
        for number in range(min(tuning.steps_per_round, budget)):
            if number == 0 or (is_exact and number % tuning.steps_per_factorisation == 0):
                precondition = self._fit(step.proposal, sigmas)
                step.forget_direction()
            length = step.ascend(precondition, state.step_length, _LINE_SEARCH_PRECISION)
            state.step_length = length or state.step_length
            state.steps += 1
            state.steps_at_anchor += 1
            if accepted := self._accepted(step):
                break

        if accepted:
            state.anchor = accepted
            if state.steps_at_anchor <= tuning.quick_steps:
                state.sigma = min(state.sigma * tuning.sigma_factor, _MAX_SIGMA)
            state.steps_at_anchor = 0
        elif state.steps_at_anchor >= tuning.slow_steps:
            state.sigma = max(state.sigma / tuning.sigma_factor, self._min_sigma)
            state.steps_at_anchor = 0
        # Between moves the set only grows, or the dual could chase violations for ever.
        near = entries.any_of_group(entries.terms.scores(step.correlation) > tuning.candidate_score)
        largest = self._scan(near | (state.steps_at_anchor > 0))
        if problem.roughness and not state.anchor.unknowns.code.any():
            state.zero_is_optimal = largest <= 1 + problem.rounding

    def _fit(self, proposal: Unknowns, sigmas: Sigmas) -> Precondition:
        problem, inverse = self._problem, self._inverse
        entries = self.state.anchor.entries
        in_use = entries.operator.in_use(proposal.code)
        if isinstance(inverse, NewtonPreconditioner):
            inverse.fit(select(entries.support, in_use)[0], sigmas.code)
        elif isinstance(inverse, FourierInverse):
            density = np.count_nonzero(in_use) / (len(problem.atoms) * problem.positions)
            inverse.fit(density, proposal.outliers, sigmas)
        else:
            inverse.fit(entries, proposal, sigmas)
        return inverse

    def _accepted(self, step: ProximalStep) -> Point | None:
        """The proposal, if the anchor may move there."""
        problem, data = self._problem, self._problem.data
        point = Point.of(problem, step.entries, step.proposal, step.residual)
        gain = self.state.anchor.objective - point.objective - step.move_cost
        if (outliers := point.unknowns.outliers) is not None:
            # The step's own objective charges these outliers, not the best ones for its residual.
            inliers = point.residual - outliers
            charge = 0.5 * dot(data.weighted(inliers), inliers)
            charge += float((data.limits * np.abs(outliers)).sum())
            gain -= charge - data.value(point.residual)
        error = 0.5 * dot(data.weighted(step.gradient), step.gradient)
        return point.with_outliers(problem) if error <= gain else None

    def _scan(self, kept: np.ndarray) -> float:
        """Take a lower bound from the dual, renew the working set, and give the largest score."""
        problem, state, tuning = self._problem, self.state, self._tuning
        witness = admit(problem, state.dual)
        seen, held = problem.back_project(witness), state.anchor.held(kept)
        scores, chosen = self._scanner(
            seen, held, tuning.candidate_score, tuning.candidate_share_of_best
        )
        bound = lower_bound(problem, witness, seen, scores)
        state.lower_bound = max(state.lower_bound, bound)
        state.anchor = state.anchor.renewed(problem, chosen)
        return scores.largest


def _choose_inverse(
    problem: Problem, operator: Convolution
) -> "NewtonPreconditioner | SparseNewton | FourierInverse":
    if not can_factorise(problem):
        return FourierInverse(problem, operator.team.size)
    if problem.is_lasso:
        return NewtonPreconditioner(problem, operator)
    from striate.solvers.safeguard.sparse_newton import SparseNewton  # which is slow to import

    return SparseNewton(problem)
