"""What the solvers of any problem hold between rounds, and how they come by it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from striate.objective.problem import Coefficients, Problem
from striate.objective.stopping import Bounds
from striate.operators.convolution import Support, select
from striate.operators.grouped import GroupedConvolution
from striate.solvers.general.step import Entries, Unknowns
from striate.solvers.pacing import Totals
from striate.solvers.protocol import Snapshot
from striate.solvers.support import snapshot_of


@dataclass(frozen=True)
class Point:
    """A code on a working set, with its background and outliers. None of its arrays changes."""

    entries: Entries
    unknowns: Unknowns
    residual: np.ndarray
    objective: float

    @classmethod
    def of(
        cls,
        problem: Problem,
        entries: Entries,
        unknowns: Unknowns,
        residual: np.ndarray | None = None,
    ) -> "Point":
        """Measure some unknowns, whose `residual` may be known."""
        code, _, background = unknowns
        if residual is None:
            residual = problem.residual(entries.synthesise(code), background)
        charges = entries.charge(code) + problem.background_value(background)
        return cls(entries, unknowns, residual, problem.data.value(residual) + charges)

    @classmethod
    def start(cls, problem: Problem, operator: GroupedConvolution, start: Coefficients) -> "Point":
        """A start, which may be empty, with the outliers that suit it."""
        support, order = operator.convolution.locate(start.indices)
        shape = (operator.layers, -1) if operator.layers > 1 else (-1,)
        code = np.zeros((*shape[:-1], 0), problem.dtype)
        if len(order):
            code = start.values[..., order].astype(problem.dtype, order="C")
        background = problem.empty_background if start.background is None else start.background
        if background is not None:
            background = background.astype(problem.dtype)
        entries = Entries.of(problem, operator, support)
        return cls.of(problem, entries, Unknowns(code, None, background)).with_outliers(problem)

    def with_outliers(self, problem: Problem) -> "Point":
        """With the outliers that are best for its residual, if the problem has any."""
        if problem.data.huber is None:
            return self
        outliers = self.residual - problem.data.inliers(self.residual)
        unknowns = self.unknowns._replace(outliers=outliers)
        return Point(self.entries, unknowns, self.residual, self.objective)

    @cached_property
    def in_use(self) -> np.ndarray:
        """`(n,)`: True for the entries of the groups that are not zero."""
        return self.entries.any_of_group(self.entries.terms.norms(self.unknowns.code) > 0)

    def bounds(self, lower_bound: float, zero_is_optimal: bool) -> Bounds:
        """What is known of it."""
        is_zero = not self.in_use.any()
        only_background = is_zero and zero_is_optimal and self.unknowns.background is not None
        return Bounds(self.objective, lower_bound, is_zero and not zero_is_optimal, only_background)

    def totals(self, squared_move: float = 0.0) -> Totals:
        """The sums by which sigma adapts, over the groups."""
        terms = self.entries.terms
        norms = terms.norms(self.unknowns.code)
        return Totals(
            penalty=float((norms * terms.thresholds).sum(dtype=np.float64)),
            l1_norm=float(norms.sum(dtype=np.float64)),
            nonzeros=int(np.count_nonzero(norms)),
            squared_move=squared_move,
        )

    def held(self, kept: np.ndarray) -> Support:
        """The entries that stay in the working set: those in use, and those to be `kept`."""
        return select(self.entries.support, self.in_use | kept)[0]

    def renewed(self, problem: Problem, chosen: np.ndarray) -> "Point":
        """The same point, on the working set that a scan chose."""
        operator, support, _ = self.entries
        support, code = operator.merge(chosen, support, self.unknowns.code)
        entries = Entries.of(problem, operator, support)
        return Point(entries, self.unknowns._replace(code=code), self.residual, self.objective)

    def snapshot(self) -> Snapshot:
        """Its non-zeros, which are sorted only if they are ever wanted."""
        code, _, background = self.unknowns
        return snapshot_of(self.entries.operator, self.entries.support, code, background)
