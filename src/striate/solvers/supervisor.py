"""Which solver starts, and when it hands over to another.

A fast solver goes on only while it keeps halving the gap. Otherwise the safeguard, which is sure to
converge, takes over from the best code so far. Either way the gap closes.
"""

import math

from striate.objective.problem import Coefficients, Problem
from striate.operators.kernels.scan_table import scan_seconds
from striate.runtime.threads import Team
from striate.solvers.admm.compiled import CompiledAdmm
from striate.solvers.admm.costs import admm_bytes, admm_seconds, can_compile
from striate.solvers.admm.solver import Admm
from striate.solvers.backend import Backend
from striate.solvers.general.solver import GeneralWorkingSet
from striate.solvers.incumbent import Incumbent
from striate.solvers.protocol import Headway, Solver
from striate.solvers.safeguard.newton import can_factorise, factorisation_seconds
from striate.solvers.safeguard.solver import ProximalPoint
from striate.solvers.tuning import Tuning
from striate.solvers.working_set.solver import WorkingSet

_STEPS_PER_SCAN = 10  # in a typical round of the working set
_OVERHEAD_SECONDS = 5e-5  # the interpreter's, per step
_MAX_ADMM_BYTES = 2**32


class Supervisor:
    """Holds the running `solver`. Only ADMM takes a batch, and then it is never replaced."""

    solver: Solver

    def __init__(
        self,
        problems: list[Problem],
        starts: list[Coefficients],
        best: Incumbent,
        method: str,
        backend: Backend,
        team: Team,
        tuning: Tuning,
        headway: Headway | None = None,
    ) -> None:
        self._problem, self._start, self._best = problems[0], starts[0], best
        self._method, self._backend, self._team, self._tuning = method, backend, team, tuning
        self._earlier_iterations = 0
        self._milestone_excess, self._milestone_iteration = math.inf, 0
        self._working_set: WorkingSet | None = None
        self._safeguarded = False
        overhead = 0 if can_compile(self._problem) else _OVERHEAD_SECONDS
        self._admm_seconds = admm_seconds(self._problem) + overhead

        scan = scan_seconds(self._problem.atoms, self._problem.positions)
        if method == "admm":
            self.solver = Admm(problems, starts, backend, team, tuning.admm)
        elif self._admm_is_cheaper(scan / _STEPS_PER_SCAN):
            self.solver = self._fastest_admm(self._start)
        elif not self._problem.is_lasso:
            self.solver = GeneralWorkingSet(
                self._problem, self._start, best.rule, team, tuning, headway
            )
        else:
            self.solver = self._working_set = WorkingSet(
                self._problem, self._start, best.rule, team, tuning.working_set, headway
            )

    @property
    def iterations(self) -> int:
        """The steps of all solvers so far."""
        return self._earlier_iterations + self.solver.iterations

    @property
    def headway(self) -> Headway | None:
        """That of the running solver, if it is a working set."""
        if not isinstance(self.solver, WorkingSet | GeneralWorkingSet):
            return None
        pace = self.solver.state.pace
        return Headway(self.solver.dual(0), pace.sigma, pace.rounds)

    def hand_over(self) -> bool:
        """Replace the solver if another should go on, and say whether that happened."""
        if self._method == "admm" or self._safeguarded:
            return False
        problem, team, tuning = self._problem, self._team, self._tuning
        if self._is_failing():
            self._retire()
            self.solver = ProximalPoint(problem, self._best.snapshot(), team, tuning.safeguard)
            self._safeguarded = True
            return True
        rough = self.iterations < tuning.handover.rough_iterations
        if rough and len(self._start.indices):  # a start's first working sets are far too large
            return False
        if self._working_set and self._admm_is_cheaper(self._working_set.seconds_per_step):
            start = self._start if rough else self._best.snapshot()
            self._retire()
            self.solver = self._fastest_admm(start)
            return True
        return False

    def _fastest_admm(self, start: Coefficients) -> Solver:
        problem, team, tuning = self._problem, self._team, self._tuning.admm
        if can_compile(problem):
            return CompiledAdmm(problem, start, team, tuning)
        return Admm([problem], [start], self._backend, team, tuning)

    def _retire(self) -> None:
        self._earlier_iterations = self._milestone_iteration = self.iterations
        self._working_set = None
        del self.solver

    def _is_failing(self) -> bool:
        """Whether the solver has blown up, or has gone too long without halving the gap."""
        best, limits = self._best, self._tuning.handover
        (status,) = self.solver.certify()
        if not status.bounds.primal <= limits.blow_up * best.rule.empty_objective:
            return True
        excess = best.bounds.primal - best.bounds.dual
        if excess < self._milestone_excess / 2:
            self._milestone_excess, self._milestone_iteration = excess, self.iterations
        stalled = self.iterations - self._milestone_iteration > limits.patience
        return stalled or self._newton_is_due()

    def _newton_is_due(self) -> bool:
        """Whether the fast solvers have cost as much as the safeguard would with exact steps."""
        problem, tuning, limits = self._problem, self._tuning, self._tuning.handover
        if self.iterations <= limits.min_steps_before_newton or not can_factorise(problem):
            return False
        fast = self._working_set.seconds_per_step if self._working_set else self._admm_seconds
        newton = factorisation_seconds(problem) / tuning.safeguard.steps_per_factorisation
        break_even = limits.newton_steps * newton / (fast + _OVERHEAD_SECONDS)
        return self.iterations > min(break_even, limits.max_steps_before_newton)

    def _admm_is_cheaper(self, seconds_per_step: float) -> bool:
        problem, limits = self._problem, self._tuning.handover
        handicap = limits.admm_handicap
        if len(problem.atoms) == 1:
            handicap = (
                limits.periodic_one_atom_handicap if problem.periodic else limits.one_atom_handicap
            )
        return (
            self._method == "auto"
            and problem.is_lasso
            and seconds_per_step > handicap * self._admm_seconds
            and admm_bytes(problem) < _MAX_ADMM_BYTES
        )
