"""Closing a gap that is nearly closed, at less cost than another round.

A refit lowers the objective. An exact scan, or one of a repaired dual, raises the lower bound. Each
is tried only if what it gained before would be enough to stop.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from striate.objective.problem import Problem
from striate.objective.stopping import StoppingRule
from striate.objective.terms import Terms
from striate.operators.grouped import GroupedConvolution
from striate.solvers.finishing import refit, repair
from striate.solvers.tuning import WorkingSetTuning
from striate.solvers.working_set.renewal import Crowding, renewed_entries
from striate.solvers.working_set.scanner import Outlook, Scanner
from striate.solvers.working_set.state import Candidates, Iterate, State


@dataclass(frozen=True)
class Closer:
    """Changes only the state that it is given, and the scanner's bounds."""

    problem: Problem
    operator: GroupedConvolution
    scanner: Scanner
    crowding: Crowding
    rule: StoppingRule
    tuning: WorkingSetTuning

    def is_closed(self, objective: float) -> bool:
        """Whether this objective is near enough to the bound that has been proved."""
        return self.rule.is_met_by(objective, self.scanner.lower_bound)

    def try_to_close(self, state: State, outlook: Outlook) -> None:
        """Refit the code, and sharpen or repair the bound. `outlook` is the current dual's."""
        iterate, repaired_bound = state.iterate, 0.0
        if 0 < state.violation < self.tuning.repair_below:
            hoped_score = 1 + state.repair_hope * state.violation
            repaired_bound = self.problem.data.dual_value(iterate.dual, hoped_score)
        hoped_bound = max(self.scanner.lower_bound, outlook.bound, repaired_bound)
        if not self.rule.is_met_by(state.hoped_objective, hoped_bound):
            return

        refitted = self._refitted(iterate)
        objective = min(refitted.objective, iterate.objective)
        if refitted is not iterate:
            state.refit_hope = (iterate.objective - objective) / iterate.dual_error
        if not self.is_closed(objective):
            if self.rule.is_met_by(objective, outlook.bound):
                self.scanner.sharpen(outlook)
            elif self.rule.is_met_by(objective, repaired_bound):
                self._repair(state, objective)
        if objective < iterate.objective and self.is_closed(objective):
            state.iterate = refitted

    def _refitted(self, iterate: Iterate) -> Iterate:
        found = refit(
            self.problem,
            self.operator,
            iterate.support,
            iterate.code,
            iterate.dual,
            iterate.dual_error,
            self.tuning,
        )
        if found is None:
            return iterate
        return replace(
            iterate, code=found.code, objective=found.objective, dual_error=found.dual_error
        )

    def _repair(self, state: State, objective: float) -> None:
        """Scan a repaired dual, unless the working set already shows that it would not do."""
        problem, crowding = self.problem, self.crowding

        def is_enough(dual: np.ndarray, largest_score: float) -> bool:
            return self.rule.is_met_by(objective, problem.data.dual_value(dual, largest_score))

        crowding.fit_preconditioner(state, self.tuning.repair_weight)
        entries = renewed_entries(problem, self.operator.convolution, state)
        witness, largest = repair(
            problem,
            self.operator,
            state.iterate.support,
            Terms(entries.threshold, nonnegative=problem.penalty.nonnegative),
            state.iterate.dual,
            entries.correlation,
            precondition=crowding.preconditioner if crowding.is_crowded(state) else None,
            is_enough=is_enough,
            tuning=self.tuning,
        )
        if is_enough(witness, largest):
            scores = self.scanner.scan(witness)
            state.candidates = Candidates(scores.chosen, np.ones(len(state.iterate.code), bool))
        if self.is_closed(objective):
            state.witness = witness
        else:
            achieved = (largest - 1) / state.violation
            least = self.tuning.repair_disappointment * state.repair_hope
            state.repair_hope = max(least, math.sqrt(state.repair_hope * max(achieved, 0)))
