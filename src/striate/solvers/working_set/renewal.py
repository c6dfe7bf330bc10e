"""The working set of the next round: its entries, and a preconditioner that suits their number."""

import numpy as np

from striate.objective.problem import Problem
from striate.operators.convolution import Convolution
from striate.operators.kernels.entries import Entries
from striate.solvers import pacing
from striate.solvers.support import thresholds_of
from striate.solvers.tuning import WorkingSetTuning
from striate.solvers.working_set.preconditioner import Preconditioner
from striate.solvers.working_set.state import State


def renewed_entries(problem: Problem, operator: Convolution, state: State) -> Entries:
    """Take any candidates into the state's working set, and anchor it at the current code."""
    iterate = state.iterate
    if state.candidates:
        chosen, kept = state.candidates
        state.candidates = None
        iterate.support, iterate.code = operator.merge(chosen, iterate.support, iterate.code, kept)
        del chosen, kept  # on a large signal, the bits outweigh the entries
        state.entries = Entries(
            starts=iterate.support.starts,
            keys=iterate.support.keys,
            threshold=thresholds_of(problem, operator, iterate.support),
            anchor=iterate.code,
            correlation=operator.analyse(iterate.support, iterate.dual),
            work=np.zeros_like(iterate.code),
        )
    assert state.entries, "every round follows a scan"
    return state.entries


class Crowding:
    """Whether the entries are so many that the preconditioner pays, and its weight if so.

    Args:
        problem: The solver's.
        preconditioner: Its weight is set here.
        expected: The entries for each position that the first rounds are to assume, at least.
        tuning: The solver's.
    """

    def __init__(
        self,
        problem: Problem,
        preconditioner: Preconditioner,
        expected: float,
        tuning: WorkingSetTuning,
    ) -> None:
        self._problem, self.preconditioner = problem, preconditioner
        self._expected, self._tuning = expected, tuning

    def is_crowded(self, state: State) -> bool:
        """Whether the preconditioner pays."""
        channels = len(state.iterate.dual)
        return self._entries_per_position(state) > self._tuning.crowded * channels

    def fit_preconditioner(self, state: State, share: float = 1.0) -> None:
        """Set its weight for this share of the current sigma, if it pays."""
        if self.is_crowded(state):
            atoms = len(self._problem.atoms)
            in_use = pacing.atoms_in_use(self._entries_per_position(state), atoms, self._tuning)
            self.preconditioner.set_weight(state.pace.sigma * (share * in_use) / atoms)

    def _entries_per_position(self, state: State) -> float:
        expected = self._expected if state.pace.rounds < self._tuning.first_rounds else 0
        return max(len(state.iterate.code) / self._problem.positions, expected)
