"""The working-set method for any problem.

Its rounds, scans and pace are those of the lasso's solver. Its steps are `ProximalStep`'s, whose
proximal maps are the objective's own, where the lasso's are fused into kernels.
"""

import math
from dataclasses import dataclass

import numpy as np

from striate.objective.duality import Certifier, GroupScanner
from striate.objective.problem import Coefficients, Problem
from striate.objective.stopping import Bounds, StoppingRule
from striate.operators.convolution import select
from striate.operators.grouped import GroupScores
from striate.operators.kernels.dense import dot
from striate.runtime.threads import Team
from striate.solvers.general.finishing import refit, repair
from striate.solvers.general.point import Point
from striate.solvers.general.preconditioner import FourierInverse
from striate.solvers.general.step import Precondition, ProximalStep, Sigmas
from striate.solvers.protocol import Headway, Snapshot, Status
from striate.solvers.tuning import WorkingSetTuning
from striate.solvers.working_set import pacing
from striate.solvers.working_set.state import Pace, Totals

_ERROR_SHARE = 0.4
_FIRST_SCORE = 1.3
_HUBER_SIGMA = 1.5
_OUTLIER_SIGMA = 3.0
_BACKGROUND_SIGMA = 5.0
_LINE_SEARCH_PRECISION = 0.15


@dataclass
class State:
    """All that changes."""

    point: Point
    dual: np.ndarray
    pace: Pace
    repair_hope: float  # the worst violation that a repair should leave, in typical ones
    chosen: np.ndarray | None = None  # the last scan's working set, as bits
    dual_error: float = 0.0  # the objective's excess from an inexact dual
    steps: int = 0
    lower_bound: float = 0.0
    zero_is_optimal: bool | None = None  # None until the zero code's dual has been scanned


class GeneralWorkingSet:
    """A `Solver` for one problem."""

    name = "working-set"

    def __init__(
        self,
        problem: Problem,
        start: Coefficients,
        rule: StoppingRule,
        team: Team,
        tuning: WorkingSetTuning,
        headway: Headway | None = None,
    ) -> None:
        self._problem, self._rule, self._tuning = problem, rule, tuning
        operator = problem.grouped_operator(team)
        fast = rule.tol > tuning.fast_scan_margin * problem.rounding
        self._scanner, self._certifier = GroupScanner(problem, operator, fast), Certifier(problem)
        self._inverse = FourierInverse(problem, team.size)

        point = Point.start(problem, operator, start)
        dual = problem.data.dual_of(point.residual).copy()
        pace = Pace(tuning.cold_sigma, tuning.steps_per_anchor)
        self.state = state = State(point, dual, pace, tuning.repair_hope)
        score = self._inverse.typical_correlation(dual) / problem.penalty.typical_threshold
        if headway:
            state.dual, pace.sigma, pace.rounds = headway
        elif len(start.indices):
            dual /= max(1, score)
            state.pace.sigma = tuning.warm_sigma * self._totals(0).natural_sigma
        else:
            if score > 1:
                self._whiten(score)
            else:  # few correlations reach their thresholds, so the optimum may be zero
                self._test_zero()
            if huber := problem.data.huber:  # the dual is clipped, but the code must still be large
                pace.sigma *= max(
                    1, _HUBER_SIGMA * float(np.median(np.abs(point.residual))) / huber
                )
        if state.chosen is None:
            largest = self._scan(self._certifier.admit(state.dual), point.in_use).largest
            if 0 < largest < _FIRST_SCORE and not len(start.indices):
                state.dual *= _FIRST_SCORE / largest
                self._scan(self._certifier.admit(state.dual), point.in_use)

    @property
    def iterations(self) -> int:
        """The steps so far."""
        return self.state.steps

    def certify(self) -> list[Status]:
        """The code's objective, and the best lower bound so far."""
        state = self.state
        unproven_zero = not (state.zero_is_optimal or state.point.unknowns.code.any())
        bounds = Bounds(state.point.objective, state.lower_bound, unproven_zero)
        return [Status(bounds)]

    def snapshot(self, which: int) -> Snapshot:
        """The current non-zeros."""
        return self.state.point.snapshot()

    def dual(self, which: int) -> np.ndarray:
        """The current dual."""
        return self.state.dual

    @np.errstate(over="ignore", invalid="ignore")  # the objective reports an overflow
    def advance(self, budget: int) -> None:
        """Renew the working set, descend on it, and scan."""
        problem, state, tuning = self._problem, self.state, self._tuning
        assert state.chosen is not None, "every round follows a scan"
        state.point, state.chosen = state.point.renewed(problem, state.chosen), None
        step = self._descend(min(pacing.round_steps(state.pace, tuning), budget))
        objective, entries = state.point.objective, state.point.entries
        if not math.isfinite(objective + state.dual_error):
            return

        scores, in_use = entries.terms.scores(step.correlation), state.point.in_use
        if state.zero_is_optimal is None and self._zero_may_be_optimal(in_use.any()):
            self._test_zero()
            return
        witness, sigma = self._certifier.admit(state.dual), state.pace.sigma
        if in_use.any() and not self._would_stop(objective):
            totals, excess = self._totals(step.move_cost), objective - state.lower_bound
            state.pace = pacing.adapt(state.pace, totals, state.dual_error, excess, tuning)
            witness = self._best_witness(witness, totals.typical_violation(sigma))
        elif not in_use.any():  # a background or outliers are still settling
            state.pace.sigma = min(sigma * tuning.max_sigma_factor, tuning.max_sigma)
        if max(objective, state.dual_error) > tuning.setback * self._rule.empty_objective:
            state.pace = pacing.after_setback(state.pace, sigma, tuning)
        elif state.pace.rounds > 1 and state.dual_error > _ERROR_SHARE * (
            objective - state.lower_bound
        ):
            state.pace = pacing.after_setback(state.pace, sigma, tuning)
        del step
        kept = in_use | entries.any_of_group(scores > tuning.candidate_score)
        largest = self._scan(witness, kept).largest
        if problem.roughness and not in_use.any():  # its background is better than the first
            state.zero_is_optimal = largest <= 1 + problem.rounding
        self._finish()

    def _sigmas(self) -> Sigmas:
        sigma = self.state.pace.sigma
        return Sigmas(sigma, _OUTLIER_SIGMA * sigma, _BACKGROUND_SIGMA * sigma)

    def _whiten(self, typical_score: float) -> None:
        """Start from the whitened signal, at a size at which few correlations are too large."""
        state, tuning, inverse = self.state, self._tuning, self._inverse
        state.pace.sigma = tuning.cold_sigma * typical_score
        inverse.fit(1.0, None, self._sigmas())
        dual = inverse(state.dual, np.empty_like(state.dual))
        wanted = tuning.cold_correlation * self._problem.penalty.typical_threshold
        dual *= min(
            wanted / inverse.typical_correlation(dual),
            math.sqrt(dot(state.dual, state.dual) / dot(dual, dual)),
        )
        state.dual = dual

    def _descend(self, steps: int) -> ProximalStep:
        """Take steps on the dual, and move the anchor every few."""
        problem, state, tuning, pace = self._problem, self.state, self._tuning, self.state.pace
        entries, anchor = state.point.entries, state.point.unknowns
        step = ProximalStep(problem, entries, anchor, state.dual, self._sigmas())
        precondition = self._preconditioner(step.proposal.outliers)
        for number in range(steps):
            if number and number % pace.steps_per_anchor == 0:
                step.move_anchor(tuning.overshoot, tuning.anchor_memory)
            length = step.ascend(precondition, pace.step_length, _LINE_SEARCH_PRECISION)
            pace.step_length = math.sqrt(pace.step_length * length) or pace.step_length
        state.point = Point.of(problem, entries, step.proposal, step.residual)
        state.dual_error = problem.data.value(step.gradient)
        state.steps, pace.rounds = state.steps + steps, pace.rounds + 1
        return step

    def _preconditioner(self, outliers: np.ndarray | None) -> Precondition:
        problem, tuning = self._problem, self._tuning
        count, samples = len(self.state.point.entries.support.keys), self.state.dual[0].size
        density = min(tuning.density, tuning.density_per_atom * (len(problem.atoms) + 1))
        in_use = density * min(1, count / problem.positions)
        self._inverse.fit(in_use / len(problem.atoms), outliers, self._sigmas())
        crowded = count > tuning.crowded * samples * problem.atoms.shape[1]
        return self._inverse if crowded or problem.roughness else self._inverse.by_sample

    def _totals(self, move_cost: float) -> Totals:
        terms = self.state.point.entries.terms
        norms = terms.norms(self.state.point.unknowns.code)
        return Totals(
            penalty=float((norms * terms.thresholds).sum(dtype=np.float64)),
            l1_norm=float(norms.sum(dtype=np.float64)),
            nonzeros=int(np.count_nonzero(norms)),
            squared_move=2 * self.state.pace.sigma * move_cost,
        )

    def _scan(self, witness: np.ndarray, kept: np.ndarray) -> GroupScores:
        """Take the lower bound and the next working set from an admitted dual."""
        state, tuning = self.state, self._tuning
        seen, (held, _) = (
            self._problem.back_project(witness),
            select(state.point.entries.support, kept),
        )
        scores, state.chosen = self._scanner(
            seen, held, tuning.candidate_score, tuning.candidate_share_of_best
        )
        bound = self._certifier.lower_bound(witness, seen, scores)
        state.lower_bound = max(state.lower_bound, bound)
        return scores

    def _zero_may_be_optimal(self, has_nonzeros: bool) -> bool:
        empty = self._rule.empty_objective
        nothing_to_gain = self.state.lower_bound >= empty * (1 - self._rule.tol)
        return not has_nonzeros or (nothing_to_gain and self.state.point.objective >= empty)

    def _test_zero(self) -> None:
        """Go to the zero code and scan its own dual: nothing else can prove it optimal."""
        problem, state = self._problem, self.state
        operator = state.point.entries.operator
        state.point = Point.start(problem, operator, Coefficients.empty(problem.dtype))
        state.dual, state.dual_error = problem.data.dual_of(state.point.residual).copy(), 0.0
        fast, self._scanner = self._scanner, GroupScanner(problem, operator)
        largest = self._scan(self._certifier.admit(state.dual), state.point.in_use).largest
        self._scanner, state.zero_is_optimal = fast, largest <= 1 + problem.rounding

    def _would_stop(self, objective: float, lower_bound: float | None = None) -> bool:
        lower_bound = self.state.lower_bound if lower_bound is None else lower_bound
        return self._rule.is_met(Bounds(objective, lower_bound))

    @property
    def _hoped_objective(self) -> float:
        """What a refit might reach."""
        return self.state.point.objective - self._tuning.refit_hope * self.state.dual_error

    def _best_witness(self, dual: np.ndarray, violation: float) -> np.ndarray:
        """The dual to scan: a repaired one, if that may be enough to stop."""
        problem, tuning = self._problem, self._tuning
        if problem.penalty.atom_ridges is None and 0 < violation < tuning.repair_below:
            hoped = GroupScores(1 + self.state.repair_hope * violation)
            hoped_bound = self._certifier.lower_bound(dual, problem.back_project(dual), hoped)
            if self._would_stop(self._hoped_objective, hoped_bound):
                self.state.repair_hope *= tuning.repair_disappointment  # in case it fails
                entries, enough = self.state.point.entries, self._rule.tol / 2
                return repair(problem, self._certifier, entries, dual, enough, tuning)
        return dual

    def _finish(self) -> None:
        """Refit if that closes the gap."""
        state, tuning = self.state, self._tuning
        if state.dual_error and self._would_stop(self._hoped_objective):
            refitted = refit(self._problem, state.point, state.dual, tuning)
            if refitted.objective < state.point.objective and self._would_stop(refitted.objective):
                state.point = refitted
