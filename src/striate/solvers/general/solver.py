"""The working-set method for any problem.

Its rounds, scans and pace are those of the lasso's solver. Its steps are `ProximalStep`'s, whose
proximal maps are the objective's own, where the lasso's are fused into kernels.
"""

import math
from dataclasses import dataclass

import numpy as np

from striate.objective.duality import GroupScanner, admit, lower_bound
from striate.objective.problem import Coefficients, Problem
from striate.objective.stopping import StoppingRule
from striate.operators.grouped import GroupScores
from striate.runtime.threads import Team
from striate.solvers import pacing
from striate.solvers.finishing import refit, repair
from striate.solvers.general.beginning import begin
from striate.solvers.general.point import Point
from striate.solvers.general.preconditioner import FourierInverse
from striate.solvers.general.step import ProximalStep, Sigmas
from striate.solvers.pacing import Pace, Totals
from striate.solvers.protocol import Headway, Precondition, Snapshot, Status
from striate.solvers.tuning import Tuning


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
    polishing: bool = False  # the gap is closed, and the next round only settles the residual


class GeneralWorkingSet:
    """A `Solver` for one problem."""

    name = "working-set"

    def __init__(
        self,
        problem: Problem,
        start: Coefficients,
        rule: StoppingRule,
        team: Team,
        tuning: Tuning,
        headway: Headway | None = None,
    ) -> None:
        self._problem, self._rule = problem, rule
        self._tuning, self._own_tuning = tuning.working_set, tuning.general
        self._operator = operator = problem.grouped_operator(team)
        fast = rule.tol > self._tuning.fast_scan_margin * problem.rounding
        self._scanner = GroupScanner(problem, operator, fast)
        self._inverse = FourierInverse(problem, team.size)

        point = Point.start(problem, operator, start)
        dual, sigma, nearly_empty = begin(problem, point, self._inverse, tuning)
        pace = Pace(sigma, self._tuning.steps_per_anchor)
        if headway:
            dual, pace.sigma, pace.rounds = headway
        self.state = State(point, dual, pace, self._tuning.repair_hope)
        if nearly_empty:
            self._test_zero()
            return
        largest = self._scan(admit(problem, dual), point.in_use)
        # On an empty working set the dual would run to the signal, and the next round blow up.
        if 0 < largest < self._own_tuning.cold_score and not len(start.indices):
            dual *= self._own_tuning.cold_score / largest
            self._scan(admit(problem, dual), point.in_use)

    @property
    def iterations(self) -> int:
        """The steps so far."""
        return self.state.steps

    def certify(self) -> list[Status]:
        """The code's objective, and the best lower bound so far."""
        state = self.state
        bounds = state.point.bounds(state.lower_bound, bool(state.zero_is_optimal))
        return [Status(bounds, state.polishing)]

    def snapshot(self, which: int) -> Snapshot:
        """The current non-zeros."""
        return self.state.point.snapshot()

    def dual(self, which: int) -> np.ndarray:
        """The current dual."""
        return self.state.dual

    @np.errstate(over="ignore", invalid="ignore")  # the objective reports an overflow
    def advance(self, budget: int) -> None:
        """Renew the working set, descend on it, scan, and try to close the gap."""
        problem, state = self._problem, self.state
        sigma = state.pace.sigma
        steps = pacing.round_steps(state.pace, self._tuning, state.polishing)
        near, squared_move = self._descend(min(steps, budget))
        objective = state.point.objective
        if not math.isfinite(objective + state.dual_error):
            return
        totals = state.point.totals(squared_move)
        favours_zero = self._rule.favours_zero(totals.nonzeros, objective, state.lower_bound)
        if favours_zero and state.zero_is_optimal is None:
            self._test_zero()
            return

        self._adapt_pace(totals)
        largest = self._scan(self._witness(totals.typical_violation(sigma)), near)
        if problem.roughness and not totals.nonzeros:  # its background is better than the first
            state.zero_is_optimal = largest <= 1 + problem.rounding
        self._refit()
        self._consider_polishing(sigma)

    def _adapt_pace(self, totals: Totals) -> None:
        state, tuning = self.state, self._tuning
        sigma, objective = state.pace.sigma, state.point.objective
        excess = objective - state.lower_bound
        if not totals.nonzeros:  # a background or outliers are still settling
            state.pace.sigma = min(sigma * tuning.max_sigma_factor, tuning.max_sigma)
        elif not self._would_stop(objective):
            state.pace = pacing.adapt(state.pace, totals, state.dual_error, excess, tuning)
        is_mostly_error = (
            state.pace.rounds > 1 and state.dual_error > self._own_tuning.max_error_share * excess
        )
        if is_mostly_error or pacing.is_setback(objective, state.dual_error, self._rule, tuning):
            state.pace = pacing.after_setback(state.pace, sigma, tuning)

    def _descend(self, steps: int) -> tuple[np.ndarray, float]:
        """Take a round's steps. Gives the entries near their thresholds, and the squared move."""
        problem, state, tuning, pace = self._problem, self.state, self._tuning, self.state.pace
        if state.chosen is not None:
            state.point, state.chosen = state.point.renewed(problem, state.chosen), None
        entries, sigmas = state.point.entries, Sigmas.of(pace.sigma, self._own_tuning)
        step = ProximalStep(problem, entries, state.point.unknowns, state.dual, sigmas)
        precondition = self._preconditioner(step.proposal.outliers, 1.0)
        precision = self._own_tuning.line_search_precision
        for number in range(steps):
            if number and number % pace.steps_per_anchor == 0:
                step.move_anchor(tuning.overshoot, tuning.anchor_memory)
            length = step.ascend(precondition, pace.step_length, precision)
            pace.step_length = math.sqrt(pace.step_length * length) or pace.step_length
        state.point = Point.of(problem, entries, step.proposal, step.residual)
        state.dual_error = problem.data.value(step.gradient)
        state.steps += steps
        pace.rounds += 1
        state.polishing = False
        near = entries.any_of_group(entries.terms.scores(step.correlation) > tuning.candidate_score)
        return near, 2 * pace.sigma * step.move_cost

    def _preconditioner(self, outliers: np.ndarray | None, share: float) -> Precondition:
        """For this share of the current sigma."""
        problem, state, tuning = self._problem, self.state, self._tuning
        count, atoms = len(state.point.entries.support.keys), len(problem.atoms)
        in_use = pacing.atoms_in_use(count / problem.positions, atoms, tuning)
        sigmas = Sigmas.of(share * state.pace.sigma, self._own_tuning)
        self._inverse.fit(in_use / atoms, outliers, sigmas)
        is_crowded = count * problem.penalty.layers > tuning.crowded * state.dual.size
        return self._inverse if is_crowded or problem.roughness else self._inverse.by_sample

    def _scan(
        self, witness: np.ndarray, kept: np.ndarray, scanner: GroupScanner | None = None
    ) -> float:
        """Take the bound and the next working set from an admitted dual; give its largest score."""
        problem, state, tuning = self._problem, self.state, self._tuning
        share = tuning.candidate_share_of_best
        if problem.penalty.atom_ridges is not None:
            share = self._own_tuning.ridge_share_of_best
        seen, held = problem.back_project(witness), state.point.held(kept)
        scores, state.chosen = (scanner or self._scanner)(seen, held, tuning.candidate_score, share)
        state.lower_bound = max(state.lower_bound, lower_bound(problem, witness, seen, scores))
        return scores.largest

    def _test_zero(self) -> None:
        """Go to the zero code and scan its own dual: nothing else can prove it optimal."""
        problem, state = self._problem, self.state
        state.point = Point.start(problem, self._operator, Coefficients.empty(problem.dtype))
        state.dual, state.dual_error = problem.data.dual_of(state.point.residual).copy(), 0.0
        least_rounding = GroupScanner(problem, self._operator)
        largest = self._scan(admit(problem, state.dual), state.point.in_use, least_rounding)
        state.zero_is_optimal = largest <= 1 + problem.rounding

    def _would_stop(self, objective: float, bound: float | None = None) -> bool:
        return self._rule.is_met_by(objective, bound or self.state.lower_bound)

    @property
    def _hoped_objective(self) -> float:
        """What a refit might reach."""
        return self.state.point.objective - self._tuning.refit_hope * self.state.dual_error

    def _witness(self, violation: float) -> np.ndarray:
        """The dual to scan: a repaired one, if that may be enough to stop. A ridge needs none."""
        problem, state, tuning = self._problem, self.state, self._tuning
        dual, (operator, support, terms) = admit(problem, state.dual), state.point.entries
        if terms.ridges is not None or not 0 < violation < tuning.repair_below:
            return dual
        seen = problem.back_project(dual)

        def is_enough(_: np.ndarray, largest: float) -> bool:
            bound = lower_bound(problem, dual, seen, GroupScores(largest))
            return self._would_stop(self._hoped_objective, bound)

        if not is_enough(dual, 1 + state.repair_hope * violation):
            return dual
        state.repair_hope *= tuning.repair_disappointment  # in case it fails
        precondition = self._preconditioner(state.point.unknowns.outliers, tuning.repair_weight)
        return repair(
            problem,
            operator,
            support,
            terms,
            dual,
            operator.analyse(support, seen),
            precondition=precondition,
            is_enough=is_enough,
            tuning=tuning,
        )[0]

    def _refit(self) -> None:
        """Take the refitted code if that closes the gap."""
        state, point = self.state, self.state.point
        if not self._would_stop(self._hoped_objective):
            return
        refitted = refit(
            self._problem,
            point.entries.operator,
            point.entries.support,
            point.unknowns.code,
            state.dual,
            state.dual_error,
            self._tuning,
            outliers=point.unknowns.outliers,
            background=point.unknowns.background,
        )
        if refitted is None or not refitted.objective < point.objective:
            return
        if self._would_stop(refitted.objective):
            unknowns = point.unknowns._replace(code=refitted.code)
            state.point = Point(point.entries, unknowns, refitted.residual, refitted.objective)
            state.dual_error = refitted.dual_error

    def _consider_polishing(self, sigma: float) -> None:
        """Ask for a round at a smaller sigma if the gap is closed but the PSNR is unsettled."""
        state, tuning, tol = self.state, self._tuning, self._rule.tol
        may_polish = pacing.may_polish(state.pace, tol, tuning)
        if not (may_polish and self._would_stop(state.point.objective)):
            return
        dual_energy = self._problem.data.dual_energy(state.dual)
        if pacing.is_unsettled(state.dual_error, dual_energy, tol, tuning):
            state.polishing = True
            state.pace = pacing.for_polishing(state.pace, tuning.polish_sigma_factor * sigma)
            state.chosen = None  # new candidates would fit the dual's error with tiny coefficients
