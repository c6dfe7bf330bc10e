"""The proximal point method, with a test that makes every move a descent.

A proximal step from the anchor `a` minimises `P(x) + |x - a|^2 / (2 sigma)`, where `P` is the
objective. As in the working-set solver, any dual `u` proposes the code

    x = soft(a + sigma D'u, sigma threshold),

and `error = |residual - u|^2 / 2` is that subproblem's own duality gap. Here the anchor waits until

    error <= P(a) - P(x) - |x - a|^2 / (2 sigma).

The move then gains at least half of what an exact proximal step would, so `P` never rises and, as
the exact method does, converges. The errors vanish with the gains, so the dual converges too. Each
scan adds the worst violations to the working set, so the set cannot hide any.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from striate.objective.problem import Coefficients, Problem
from striate.objective.stopping import Bounds
from striate.operators.convolution import Selection, Support, select
from striate.operators.kernels.conjugate import turn
from striate.operators.kernels.dense import blend, dot
from striate.runtime.threads import Team
from striate.solvers.protocol import Snapshot, Status
from striate.solvers.safeguard.newton import (
    FourierPreconditioner,
    NewtonPreconditioner,
    can_factorise,
)
from striate.solvers.support import snapshot_of, thresholds_of
from striate.solvers.tuning import SafeguardTuning

_LINE_SEARCH_PRECISION = 1e-3
_MAX_SIGMA = 1e12  # beyond this, rounding in the dual would swamp the code


@dataclass
class State:
    """All that changes."""

    support: Support  # the working set, on which the next three lie
    anchor: np.ndarray  # the best code so far
    thresholds: np.ndarray
    correlation: np.ndarray  # D' dual
    dual: np.ndarray
    objective: float  # the anchor's
    sigma: float
    steps: int = 0
    steps_at_anchor: int = 0
    lower_bound: float = 0.0
    zero_is_optimal: bool = False


class Proposal(NamedTuple):
    """The code that the current dual proposes."""

    code: np.ndarray
    objective: float
    gradient: np.ndarray  # of the subproblem's dual: the residual, less the dual
    accepted: bool


class ProximalPoint:
    """A `Solver` for one problem. It works in float64, since rounding may have caused a stall."""

    name = "proximal-point"

    def __init__(
        self, problem: Problem, start: Coefficients, team: Team, tuning: SafeguardTuning
    ) -> None:
        self._problem = problem = problem.in_float64()
        self._operator, self._tuning = problem.operator(team), tuning
        self._scan_table = problem.scan_table(self._operator)
        self._exact = can_factorise(problem)
        kind = NewtonPreconditioner if self._exact else FourierPreconditioner
        self._preconditioner = kind(problem, self._operator)
        # With a sigma under 1 / |D|^2 the dual is easy to find, so none smaller is needed.
        self._min_sigma = 1 / problem.atoms.size

        support, order = self._operator.locate(start.indices)
        anchor = start.values[order].astype(np.float64)
        residual = problem.data.residual(self._operator.synthesise(support, anchor))
        self.state = State(
            support=support,
            anchor=anchor,
            thresholds=thresholds_of(problem, self._operator, support),
            correlation=self._operator.analyse(support, residual),
            dual=residual,
            objective=problem.data.value(residual) + problem.penalty.value(*start),
            sigma=1.0,
        )
        largest = self._scan()
        self.state.zero_is_optimal = not len(anchor) and largest <= 1 + problem.rounding

    @property
    def iterations(self) -> int:
        """The steps so far."""
        return self.state.steps

    def certify(self) -> list[Status]:
        """The anchor's objective, and the best lower bound so far."""
        state = self.state
        unproven_zero = not (state.zero_is_optimal or state.anchor.any())
        return [Status(Bounds(state.objective, state.lower_bound, unproven_zero))]

    def snapshot(self, which: int) -> Snapshot:
        """The anchor's non-zeros."""
        return snapshot_of(self._operator, self.state.support, self.state.anchor)

    def dual(self, which: int) -> np.ndarray:
        """The current dual."""
        return self.state.dual

    def advance(self, budget: int) -> None:
        """Improve the dual until the anchor may move or the round ends, and scan."""
        state, tuning = self.state, self._tuning
        direction, last_gradient, scaled = (np.zeros_like(state.dual) for _ in range(3))
        proposal, last_descent = self._propose(), 0.0
        for step in range(min(tuning.steps_per_round, budget)):
            if step == 0 or (self._exact and step % tuning.steps_per_factorisation == 0):
                self._preconditioner.fit(select(state.support, proposal.code != 0)[0], state.sigma)
                last_descent = 0.0
            self._preconditioner(proposal.gradient, scaled)
            last_descent, slope, curvature = turn(
                direction, proposal.gradient, last_gradient, scaled, last_descent
            )
            self._search_line(direction, slope, curvature, proposal.code)
            last_gradient, proposal = proposal.gradient, self._propose()
            state.steps += 1
            state.steps_at_anchor += 1
            if proposal.accepted:
                break

        if proposal.accepted:
            state.anchor, state.objective = proposal.code, proposal.objective
            if state.steps_at_anchor <= tuning.quick_steps:
                state.sigma = min(state.sigma * tuning.sigma_factor, _MAX_SIGMA)
            state.steps_at_anchor = 0
        elif state.steps_at_anchor >= tuning.slow_steps:
            state.sigma = max(state.sigma / tuning.sigma_factor, self._min_sigma)
            state.steps_at_anchor = 0
        self._scan()

    def _code_for(self, correlation: np.ndarray) -> np.ndarray:
        state = self.state
        shifted = state.anchor + state.sigma * correlation
        return self._problem.penalty.proximal(shifted, state.sigma * state.thresholds)

    def _propose(self) -> Proposal:
        problem, state = self._problem, self.state
        code = self._code_for(state.correlation)
        residual = problem.data.residual(self._operator.synthesise(state.support, code))
        charges = problem.penalty.charges(code, state.thresholds)
        objective = problem.data.value(residual) + float(charges.sum())
        move, gradient = code - state.anchor, residual - state.dual
        gain = state.objective - objective - dot(move, move) / (2 * state.sigma)
        accepted = problem.data.value(gradient) <= gain
        return Proposal(code, objective, gradient, accepted)

    def _search_line(
        self, direction: np.ndarray, slope: float, curvature: float, code: np.ndarray
    ) -> None:
        """Move the dual to the top of the subproblem's dual along a direction."""
        from scipy.optimize import brentq

        state = self.state
        if not (slope and curvature):
            return
        change = self._operator.analyse(state.support, direction)

        def slope_at(length: float) -> float:
            moved = self._code_for(state.correlation + length * change) - code
            return slope - length * curvature - dot(change, moved)

        active = change * (code != 0)
        near, far = 0.0, slope / (curvature + state.sigma * dot(active, active))
        while slope_at(far) / slope > 0:  # it falls at least as fast as the curvature says
            near, far = far, 2 * far
        length = brentq(slope_at, near, far, xtol=1e-300, rtol=_LINE_SEARCH_PRECISION, disp=False)
        blend(state.dual, 1.0, direction, length)
        blend(state.correlation, 1.0, change, length)

    def _scan(self) -> float:
        """Take a lower bound from the dual, renew the working set, and give the largest score."""
        problem, operator, state, tuning = self._problem, self._operator, self.state, self._tuning
        selection = Selection(
            problem.penalty.floor, tuning.candidate_score, tuning.candidate_share_of_best
        )
        scores = operator.scan(self._scan_table, problem.penalty.weights, state.dual, selection)
        largest, chosen = scores.largest, scores.chosen
        state.lower_bound = max(state.lower_bound, problem.data.dual_value(state.dual, largest))

        # Between moves the set only grows, or the dual could chase violations for ever.
        kept = problem.penalty.scores(state.correlation, state.thresholds) > tuning.candidate_score
        kept |= (state.anchor != 0) | (state.steps_at_anchor > 0)
        state.support, state.anchor = operator.merge(chosen, state.support, state.anchor, kept)
        state.thresholds = thresholds_of(problem, operator, state.support)
        state.correlation = operator.analyse(state.support, state.dual)
        return largest
