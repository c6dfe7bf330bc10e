"""All that the working-set solver carries from one round to the next."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from striate.operators.convolution import Support
from striate.operators.kernels.entries import Entries


class Phase(Enum):
    """What the next round is for."""

    DESCENDING = auto()  # closing the gap
    FILLING = auto()  # the gap is closed; bringing in the smallest coefficients
    POLISHING = auto()  # the gap is closed; settling the residual on the non-zeros alone


class Totals(NamedTuple):
    """Sums over a code."""

    penalty: float  # its part of the objective
    l1_norm: float
    nonzeros: float
    squared_move: float  # from the anchor

    @property
    def natural_sigma(self) -> float:
        """The sigma at which the threshold equals the mean non-zero."""
        return (self.l1_norm / self.nonzeros) * (self.l1_norm / self.penalty)

    def typical_violation(self, sigma: float) -> float:
        """The root mean square share by which the non-zeros' correlations miss their thresholds.

        A coefficient moves from its anchor by sigma times that miss.
        """
        if not self.penalty:  # nothing says that the dual has settled
            return math.inf
        return math.sqrt(self.squared_move / self.nonzeros) * self.l1_norm / self.penalty / sigma


@dataclass
class Iterate:
    """A code and a dual, with what is known of them."""

    support: Support  # the working set
    code: np.ndarray  # one value for each of its entries; many are zero
    dual: np.ndarray  # the signal's shape
    objective: float  # the code's
    dual_error: float = (
        0.0  # `|residual - dual|^2 / 2`: the objective's excess from an inexact dual
    )


@dataclass
class Pace:
    """The step sizes, and the history from which they adapt."""

    sigma: float
    steps_per_anchor: int
    step_length: float = 1.0  # a running mean, around which the line search looks
    rounds: int = 0
    best_excess: float = math.inf  # of the objective over the lower bound
    best_round: int = 0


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
    polishing_rounds: int = 0
    steps: int = 0
    counts: list[float] = field(default_factory=list)  # of the non-zeros, after each round
    violation: float = math.inf  # the typical one after the last round
    zero_is_optimal: bool | None = None  # None until the signal itself has been scanned
