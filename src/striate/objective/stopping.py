"""The one stopping rule, and the certificate that it leaves."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

StopReason = Literal["converged", "max_iter"]
_BACKGROUND_GAIN = 0.01  # of the objective


class Bounds(NamedTuple):
    """What is known of a code: the optimum lies between `dual` and `primal`."""

    primal: float  # the code's objective
    dual: float
    unproven_zero: bool = False  # the code is zero, and no scan of the signal has shown it optimal
    only_background: bool = False  # the code is zero and shown optimal, beside a background

    @property
    def gap(self) -> float:
        """The most by which the objective can exceed the optimum, as a share of itself."""
        return max(0.0, (self.primal - self.dual) / self.primal) if self.primal else 0.0


class StoppingRule(NamedTuple):
    """Decides, for every solver and for the finished code, whether a code is good enough."""

    tol: float
    empty_objective: float  # that of the zero code
    rounding: float  # the relative error of an objective

    def is_met(self, bounds: Bounds) -> bool:
        """Whether the gap is under `tol`, both of the objective and of all that a code can gain.

        Without the second, a signal that is mostly noise would pass with a code that misses its
        few events. The zero code passes only if it is the optimum.
        """
        gain = max(self.empty_objective - bounds.dual, self.rounding * bounds.primal / self.tol)
        if bounds.only_background:  # no code gains anything, and a background is never exact
            gain = max(gain, _BACKGROUND_GAIN * bounds.primal)
        closed = bounds.primal - bounds.dual <= self.tol * min(bounds.primal, gain)
        return closed and not bounds.unproven_zero

    def is_met_by(self, objective: float, lower_bound: float) -> bool:
        """`is_met`, for a code that is not zero."""
        return self.is_met(Bounds(objective, lower_bound))

    def favours_zero(self, nonzeros: float, objective: float, lower_bound: float) -> bool:
        """Whether a code is zero, or no better than the zero code where there is little to gain."""
        empty = self.empty_objective
        return not nonzeros or (lower_bound >= empty * (1 - self.tol) and objective >= empty)


@dataclass(frozen=True)
class Certificate:
    """How a code was solved, and the proof of its accuracy.

    Attributes:
        dual: No code has a smaller objective than this.
        tol: The gap that was asked for.
        solver: "working-set", "admm" or "proximal-point", whichever ran last.
        iterations: The steps that all solvers took together.
        stop_reason: "converged" if the stopping rule was met, or "max_iter" if the budget ran out.
            None if the code's file did not record it.
    """

    dual: float
    tol: float
    solver: str
    iterations: int
    stop_reason: StopReason | None
