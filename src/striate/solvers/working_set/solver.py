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
from striate.runtime.threads import Team
from striate.solvers import pacing
from striate.solvers.pacing import Pace, Totals
from striate.solvers.protocol import Headway, Snapshot, Status
from striate.solvers.support import snapshot_of
from striate.solvers.tuning import WorkingSetTuning
from striate.solvers.working_set.beginning import begin_cold, begin_warm
from striate.solvers.working_set.closing import Closer
from striate.solvers.working_set.descent import descend
from striate.solvers.working_set.preconditioner import SECONDS_PER_SAMPLE, Preconditioner
from striate.solvers.working_set.renewal import Crowding, renewed_entries
from striate.solvers.working_set.scanner import Outlook, Scanner
from striate.solvers.working_set.state import Candidates, Iterate, Phase, State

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
        self._scanner = Scanner(problem, operator, rule.tol, tuning)

        preconditioner = Preconditioner(problem, team)
        if len(start.indices):
            beginning = begin_warm(problem, operator, preconditioner, start, tuning)
        else:
            beginning = begin_cold(problem, operator, preconditioner, tuning)
        self._crowding = Crowding(problem, preconditioner, beginning.crowding, tuning)
        self._closer = Closer(problem, self._grouped, self._scanner, self._crowding, rule, tuning)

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
        if self._crowding.is_crowded(self.state):
            seconds += SECONDS_PER_SAMPLE * iterate.dual.size
        return seconds

    def certify(self) -> list[Status]:
        """The code's objective, and the best lower bound so far."""
        state = self.state
        unproven_zero = not (state.zero_is_optimal or state.iterate.code.any())
        bounds = Bounds(state.iterate.objective, self._scanner.lower_bound, unproven_zero)
        return [Status(bounds, polishing=state.phase is not Phase.DESCENDING)]

    def snapshot(self, which: int) -> Snapshot:
        """The current non-zeros."""
        return snapshot_of(self._grouped, self.state.iterate.support, self.state.iterate.code)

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
        state.nonzero_counts.append(totals.nonzeros)
        state.violation = totals.typical_violation(sigma)
        objective, likely_bound = state.iterate.objective, self._scanner.likely_bound
        if not math.isfinite(objective + state.iterate.dual_error):
            return
        favours_zero = self._rule.favours_zero(totals.nonzeros, objective, likely_bound)
        if favours_zero and state.zero_is_optimal is None:
            self._test_zero(kept)
            return

        self._adapt_pace(totals)
        if was_polishing and self._closer.is_closed(state.hoped_objective):
            state.candidates = Candidates(self._operator.no_choice(), kept)
            outlook = Outlook(state.iterate.dual)  # a refit should do, so this dual is not scanned
        else:
            outlook = self._scout(kept)
        self._closer.try_to_close(state, outlook)
        self._consider_polishing(sigma)

    def _descend(self, steps: int) -> tuple[Totals, np.ndarray]:
        """Take a round's steps. Gives the code's totals, and which entries deserve to stay."""
        state, tuning = self.state, self._tuning
        entries = renewed_entries(self._problem, self._operator, state)
        state.entries = None
        self._crowding.fit_preconditioner(state)
        state.iterate, totals, step_length = descend(
            self._problem,
            self._operator,
            entries,
            state.iterate.dual,
            steps=steps,
            pace=state.pace,
            preconditioner=self._crowding.preconditioner,
            whitens=self._crowding.is_crowded(state),
            tuning=tuning,
        )
        state.pace = replace(state.pace, step_length=step_length, rounds=state.pace.rounds + 1)
        state.steps += steps
        state.phase = Phase.DESCENDING
        kept = np.abs(entries.correlation) > tuning.candidate_score * entries.threshold
        kept |= state.iterate.code != 0
        if pacing.has_stalled(state.pace, tuning):
            # Entries that leave, and then come back with large violations, can cycle for ever.
            kept[:] = True
        return totals, kept

    def _adapt_pace(self, totals: Totals) -> None:
        state, tuning = self.state, self._tuning
        sigma = state.pace.sigma
        objective, dual_error = state.iterate.objective, state.iterate.dual_error
        if totals.nonzeros and not self._closer.is_closed(objective):
            excess = objective - self._scanner.likely_bound
            state.pace = pacing.adapt(state.pace, totals, dual_error, excess, tuning)
        if pacing.is_setback(objective, dual_error, self._rule, tuning):
            state.pace = pacing.after_setback(state.pace, sigma, tuning)

    def _scout(self, kept: np.ndarray) -> Outlook:
        round_seconds = self.seconds_per_step * pacing.round_steps(self.state.pace, self._tuning)
        dual, violation = self.state.iterate.dual, self.state.violation
        chosen, outlook = self._scanner.scout(dual, violation, round_seconds)
        self.state.candidates = Candidates(chosen, kept)
        return outlook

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

    def _consider_polishing(self, sigma: float) -> None:
        """If the gap is closed, ask for a round at a smaller sigma where it says too little.

        The PSNR may be unsettled. So may the count of non-zeros, whose smallest arrive last at a
        large sigma.
        """
        state, tuning, tol, iterate = self.state, self._tuning, self._rule.tol, self.state.iterate
        may_polish = pacing.may_polish(state.pace, tol, tuning)
        if not (may_polish and self._closer.is_closed(iterate.objective)):
            return
        is_first = not state.pace.polishing_rounds
        dual_energy = self._problem.data.dual_energy(iterate.dual)
        if is_first and pacing.is_still_filling(state.nonzero_counts, tol, tuning):
            state.phase = Phase.FILLING
            state.pace = pacing.for_polishing(state.pace, tuning.filling_sigma_factor * sigma)
            self._scout(np.ones(len(iterate.code), bool))
        elif pacing.is_unsettled(iterate.dual_error, dual_energy, tol, tuning):
            state.phase = Phase.POLISHING
            state.pace = pacing.for_polishing(state.pace, tuning.polish_sigma_factor * sigma)
            # New candidates would fit the dual's error with tiny coefficients.
            state.candidates = Candidates(self._operator.no_choice(), iterate.code != 0)
