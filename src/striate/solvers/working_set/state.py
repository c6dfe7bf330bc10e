"""All that the working-set solver carries from one round to the next."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from striate.operators.convolution import Support
from striate.operators.kernels.entries import Entries
from striate.solvers.pacing import Pace


class Phase(Enum):
    """What the next round is for."""

    DESCENDING = auto()  # closing the gap
    FILLING = auto()  # the gap is closed; bringing in the smallest coefficients
    POLISHING = auto()  # the gap is closed; settling the residual on the non-zeros alone


@dataclass
class Iterate:
    """A code and a dual, with what is known of them."""

    support: Support  # the working set
    code: np.ndarray  # one value for each of its entries; many are zero
    dual: np.ndarray  # the signal's shape
    objective: float  # the code's
    dual_error: float = 0.0  # `|residual - dual|^2 / 2`: what an inexact dual adds to that


class Candidates(NamedTuple):
    """The next working set."""

    chosen: np.ndarray  # the last scan's choice, as bits
    kept: np.ndarray  # True for the present entries that stay


@dataclass
class State:
    """The solver's whole state."""

    iterate: Iterate
    pace: Pace
    refit_hope: float  # the share of the dual's error that a refit should remove
    repair_hope: float  # the worst violation that a repair should leave, in typical ones
    candidates: Candidates | None = None  # set by each scan, and used up to make...
    entries: Entries | None = None  # ...these, which the next round uses up
    witness: np.ndarray | None = None  # a repaired dual that closed the gap
    phase: Phase = Phase.DESCENDING
    steps: int = 0
    nonzero_counts: list[float] = field(default_factory=list)  # after each round
    violation: float = math.inf  # the typical one after the last round
    zero_is_optimal: bool | None = None  # None until the signal itself has been scanned

    @property
    def hoped_objective(self) -> float:
        """What a refit might reach."""
        return self.iterate.objective - self.refit_hope * self.iterate.dual_error
