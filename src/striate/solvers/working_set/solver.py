"""The fast solver: an augmented Lagrangian on the dual, restricted to a working set.

A round takes preconditioned conjugate-gradient steps on the signal-sized dual `u`, whose direction
of ascent is `signal - u - D code(u)` with

    code(u) = soft(anchor + sigma D'u, sigma threshold).

It then scans the other coefficients, which certifies the code and renews the set. The anchor moves
to the code every few steps, long before `u` is exact. That is the source of the speed, and it can
diverge; `solvers.safeguard` takes over if it does.
"""

import math
from dataclasses import replace

import numpy as np

from striate.objective.problem import Coefficients, Problem
from striate.objective.stopping import Bounds, StoppingRule
from striate.objective.terms import Terms
from striate.operators.kernels.dense import dot
from striate.operators.kernels.entries import Entries
from striate.runtime.threads import Team
from striate.solvers.finishing import is_worth_refitting, refit, repair
from striate.solvers.preconditioner import SECONDS_PER_SAMPLE, Preconditioner
from striate.solvers.protocol import Headway, Snapshot, Status
from striate.solvers.support import snapshot_of, thresholds_of
from striate.solvers.tuning import WorkingSetTuning
from striate.solvers.working_set import pacing
from striate.solvers.working_set.beginning import begin_cold, begin_warm
from striate.solvers.working_set.descent import descend
from striate.solvers.working_set.scanner import Outlook, Scanner
from striate.solvers.working_set.state import Candidates, Iterate, Pace, Phase, State, Totals

_PASSES_PER_STEP = 3  # a step's cost, in analyses of the working set


class WorkingSet:
    """A `Solver` for one problem. All that changes is in `state`, and in its scanner's bounds."""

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
        self._grouped = problem.grouped_operator(team)
        self._operator = operator = self._grouped.convolution
        self._preconditioner = Preconditioner(problem, team)
        self._scanner = Scanner(problem, operator, rule.tol, tuning)

        if len(start.indices):
            beginning = begin_warm(problem, operator, self._preconditioner, start, tuning)
        else:
            beginning = begin_cold(problem, operator, self._preconditioner, tuning)
        self._expected_crowding = beginning.crowding
        pace = Pace(beginning.sigma, tuning.steps_per_anchor)
        if headway:
            beginning.iterate.dual, pace.sigma, pace.rounds = headway
        self.state = State(beginning.iterate, pace, tuning.refit_hope, tuning.repair_hope)
        everything = np.ones(len(start.indices), bool)
        if beginning.nearly_empty:
            self._test_zero(everything)
        else:
            self._scout(everything)

    @property
    def iterations(self) -> int:
        """The steps so far."""
        return self.state.steps

    @property
    def seconds_per_step(self) -> float:
        """A rough cost without the scans, for the choice between this solver and ADMM."""
        iterate = self.state.iterate
        seconds = _PASSES_PER_STEP * self._operator.seconds(iterate.support)
        return seconds + SECONDS_PER_SAMPLE * iterate.dual.size * self._is_crowded

    def certify(self) -> list[Status]:
        """The code's objective, and the best lower bound so far."""
        state = self.state
        unproven_zero = not (state.zero_is_optimal or state.iterate.code.any())
        bounds = Bounds(state.iterate.objective, self._scanner.lower_bound, unproven_zero)
        return [Status(bounds, polishing=state.phase is not Phase.DESCENDING)]

    def snapshot(self, which: int) -> Snapshot:
        """The current non-zeros."""
        return snapshot_of(self._operator, self.state.iterate.support, self.state.iterate.code)

    def dual(self, which: int) -> np.ndarray:
        """The dual that closed the gap, or else the current one."""
        return self.state.iterate.dual if self.state.witness is None else self.state.witness

    @np.errstate(over="ignore", invalid="ignore")  # the objective reports an overflow
    def advance(self, budget: int) -> None:
        """Renew the working set, descend on it, scan, and try to close the gap."""
        state, tuning = self.state, self._tuning
        was_polishing, sigma = state.phase is Phase.POLISHING, state.pace.sigma
        steps = pacing.round_steps(state.pace, tuning, was_polishing)
        totals, kept = self._descend(min(steps, budget))
        state.counts.append(totals.nonzeros)
        state.violation = totals.typical_violation(sigma)
        objective, dual_error = state.iterate.objective, state.iterate.dual_error
        if not math.isfinite(objective + dual_error):
            return
        if state.zero_is_optimal is None and self._zero_may_be_optimal(totals.nonzeros):
            self._test_zero(kept)
            return

        if totals.nonzeros and not self._would_stop(objective):
            excess = objective - self._scanner.likely_bound
            state.pace = pacing.adapt(state.pace, totals, dual_error, excess, tuning)
        if max(objective, dual_error) > tuning.setback * self._rule.empty_objective:
            state.pace = pacing.after_setback(state.pace, sigma, tuning)
        if was_polishing and self._would_stop(self._hoped_objective):
            state.candidates = Candidates(self._operator.no_choice(), kept)
            self._close_gap(Outlook())
        else:
            self._close_gap(self._scout(kept))
        self._consider_polishing(sigma)

    def _descend(self, steps: int) -> tuple[Totals, np.ndarray]:
        """Take a round's steps. Gives the code's totals, and which entries deserve to stay."""
        state, tuning, entries = self.state, self._tuning, self._renewed()
        state.entries = None
        self._weigh_preconditioner(1.0)
        state.iterate, totals, step_length = descend(
            self._problem,
            self._operator,
            entries,
            state.iterate.dual,
            steps=steps,
            pace=state.pace,
            preconditioner=self._preconditioner,
            whitens=self._is_crowded,
            tuning=tuning,
        )
        state.pace = replace(state.pace, step_length=step_length, rounds=state.pace.rounds + 1)
        state.steps += steps
        state.phase = Phase.DESCENDING
        kept = np.abs(entries.correlation) > tuning.candidate_score * entries.threshold
        kept |= state.iterate.code != 0
        return totals, kept

    def _renewed(self) -> Entries:
        """The entries of the next round, anchored at the current code."""
        state, operator, iterate = self.state, self._operator, self.state.iterate
        if state.candidates:
            (chosen, kept), state.candidates = state.candidates, None
            merged = operator.merge(chosen, iterate.support, iterate.code, kept)
            iterate.support, iterate.code = merged
            del chosen, kept, merged  # on a large signal, the bits outweigh the entries
            state.entries = Entries(
                starts=iterate.support.starts,
                keys=iterate.support.keys,
                threshold=thresholds_of(self._problem, operator, iterate.support),
                anchor=iterate.code,
                correlation=operator.analyse(iterate.support, iterate.dual),
                work=np.zeros_like(iterate.code),
            )
        assert state.entries, "every round follows a scan"
        return state.entries

    @property
    def _is_crowded(self) -> bool:
        return self._crowding > self._tuning.crowded * len(self.state.iterate.dual)

    @property
    def _crowding(self) -> float:
        """The entries for each position; at first, at least those that are expected."""
        state = self.state
        expected = self._expected_crowding if state.pace.rounds < self._tuning.first_rounds else 0
        return max(len(state.iterate.code) / self._problem.positions, expected)

    def _weigh_preconditioner(self, share: float) -> None:
        problem, tuning = self._problem, self._tuning
        if self._is_crowded:
            in_use = share * pacing.atoms_in_use(self._crowding, len(problem.atoms), tuning)
            self._preconditioner.set_weight(self.state.pace.sigma * in_use / len(problem.atoms))

    def _scout(self, kept: np.ndarray) -> Outlook:
        round_seconds = self.seconds_per_step * pacing.round_steps(self.state.pace, self._tuning)
        dual, violation = self.state.iterate.dual, self.state.violation
        chosen, outlook = self._scanner.scout(dual, violation, round_seconds)
        self.state.candidates = Candidates(chosen, kept)
        return outlook

    def _zero_may_be_optimal(self, nonzeros: float) -> bool:
        objective, bound = self.state.iterate.objective, self._scanner.likely_bound
        return not nonzeros or self._rule.favours_zero(objective, bound)

    def _test_zero(self, kept: np.ndarray) -> None:
        """Scan the zero code's dual, the signal, for nothing else can prove that code optimal.

        Go on from there, unless the signal is so far from feasible that the present dual is better.
        """
        problem, state = self._problem, self.state
        signal = problem.data.signal.copy()
        scores = self._scanner.scan_signal(signal)
        state.zero_is_optimal = scores.largest <= 1 + problem.rounding
        if state.steps and scores.likely_largest > self._tuning.far_from_zero:
            self._scout(kept)
            return
        code, objective = np.zeros_like(state.iterate.code), self._rule.empty_objective
        state.iterate = Iterate(state.iterate.support, code, signal, objective)
        state.candidates = Candidates(scores.chosen, kept)

    def _would_stop(self, objective: float, lower_bound: float | None = None) -> bool:
        lower_bound = self._scanner.lower_bound if lower_bound is None else lower_bound
        return self._rule.is_met(Bounds(objective, lower_bound))

    @property
    def _hoped_objective(self) -> float:
        """What a refit might reach."""
        iterate = self.state.iterate
        return iterate.objective - self.state.refit_hope * iterate.dual_error

    def _close_gap(self, outlook: Outlook) -> None:
        """Refit the code, and sharpen or repair the bound, if that may be enough to stop."""
        state, scanner, dual = self.state, self._scanner, self.state.iterate.dual
        repaired_bound = 0.0
        if 0 < state.violation < self._tuning.repair_below:
            repaired_bound = self._problem.data.dual_value(
                dual, 1 + state.repair_hope * state.violation
            )
        hoped_bound = max(scanner.lower_bound, outlook.bound, repaired_bound)
        if not self._would_stop(self._hoped_objective, hoped_bound):
            return

        iterate, refitted = state.iterate, self._refitted()
        objective = min(refitted.objective, iterate.objective)
        if refitted is not iterate:
            state.refit_hope = (iterate.objective - objective) / iterate.dual_error
        if not self._would_stop(objective):
            if self._would_stop(objective, outlook.bound):
                scanner.sharpen(dual, outlook)
            elif self._would_stop(objective, repaired_bound):
                self._repair(objective)
        if objective < iterate.objective and self._would_stop(objective):
            state.iterate = refitted

    def _refitted(self) -> Iterate:
        problem, tuning, iterate = self._problem, self._tuning, self.state.iterate
        if not is_worth_refitting(problem, iterate.dual, iterate.dual_error, tuning):
            return iterate
        code, objective, _, dual_error = refit(
            problem, self._grouped, iterate.support, iterate.code, iterate.dual, tuning
        )
        return replace(iterate, code=code, objective=objective, dual_error=dual_error)

    def _repair(self, objective: float) -> None:
        """Scan a repaired dual, unless the working set already shows that it would not do."""
        state, data, dual = self.state, self._problem.data, self.state.iterate.dual
        self._weigh_preconditioner(self._tuning.repair_weight)
        entries = self._renewed()
        witness, largest = repair(
            self._problem,
            self._grouped,
            state.iterate.support,
            Terms(entries.threshold, nonnegative=self._problem.penalty.nonnegative),
            dual,
            entries.correlation,
            precondition=self._preconditioner if self._is_crowded else None,
            is_enough=lambda repaired, largest: self._would_stop(
                objective, data.dual_value(repaired, largest)
            ),
            tuning=self._tuning,
        )
        if self._would_stop(objective, data.dual_value(witness, largest)):
            scores = self._scanner.scan(witness)
            state.candidates = Candidates(scores.chosen, np.ones(len(state.iterate.code), bool))
        if self._would_stop(objective):
            state.witness = witness
        else:
            achieved = (largest - 1) / state.violation
            least = self._tuning.repair_disappointment * state.repair_hope
            state.repair_hope = max(least, math.sqrt(state.repair_hope * max(achieved, 0)))

    def _consider_polishing(self, sigma: float) -> None:
        """If the gap is closed, ask for a round at a smaller sigma where it says too little.

        At a small penalty the residual is a tiny part of the objective, so the PSNR may be
        unsettled. So may the count of non-zeros, whose smallest arrive last at a large sigma.
        """
        state, tuning, tol, iterate = self.state, self._tuning, self._rule.tol, self.state.iterate
        may_polish = pacing.may_polish(state.polishing_rounds, tol, tuning)
        if not (may_polish and self._would_stop(iterate.objective)):
            return
        if not state.polishing_rounds and pacing.is_still_filling(state.counts, tol, tuning):
            state.phase, factor = Phase.FILLING, tuning.filling_sigma_factor
        elif iterate.dual_error > tuning.polish_error * tol * dot(iterate.dual, iterate.dual):
            state.phase, factor = Phase.POLISHING, tuning.polish_sigma_factor
        else:
            return
        state.polishing_rounds += 1
        state.pace = replace(state.pace, sigma=factor * sigma)
        if state.phase is Phase.POLISHING:
            # New candidates would fit the dual's error with tiny coefficients.
            state.candidates = Candidates(self._operator.no_choice(), iterate.code != 0)
        else:
            self._scout(np.ones(len(iterate.code), bool))
