"""What the loop asks of a solver."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from striate.objective.problem import Coefficients
from striate.objective.stopping import Bounds

Snapshot = Callable[[], Coefficients]
"""Gives a code as it once was. Most are never called, so sorting the code can wait until then."""

Precondition = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Applies an approximate inverse of the dual's curvature to a signal, writing into the second."""


class Status(NamedTuple):
    """Where a solver stands on one problem."""

    bounds: Bounds  # the current code's objective, and the best lower bound that it has proved
    polishing: bool = False  # the gap is closed, but one more round would be worth its cost


class Headway(NamedTuple):
    """Besides its code, what a working set needs to go on at a slightly different penalty."""

    dual: np.ndarray
    sigma: float
    rounds: int

    def scaled(self, factor: float) -> "Headway":
        """For a penalty `factor` times as large."""
        return Headway(self.dual * factor, self.sigma / factor, self.rounds)


class Solver(Protocol):
    """Works on one problem, or on a batch; `which` is a problem's place in it.

    Only `advance` changes a solver. Its constructor measures the start, so that it can be certified
    before any step. A solver may get worse, even overflow: the loop keeps the best code.
    """

    name: str

    @property
    def iterations(self) -> int:
        """The steps that it has taken."""

    def advance(self, budget: int) -> None:
        """Take one round of at least one and at most `budget` steps, and measure the result."""

    def certify(self) -> list[Status]:
        """The last measurement, for each problem."""

    def snapshot(self, which: int) -> Snapshot:
        """The current code, safe from later rounds."""

    def dual(self, which: int) -> np.ndarray:
        """The optimum's residual, as far as it is known, in the signal's shape."""
