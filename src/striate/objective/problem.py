"""The convolutional lasso in the one form that solvers see: `data(D x) + penalty(x)`."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from striate.objective.data_term import SquaredError
from striate.objective.penalty import L1Penalty
from striate.objective.stopping import StoppingRule
from striate.operators.convolution import Convolution, Selection
from striate.operators.kernels.layout import Triple
from striate.operators.kernels.scan_table import ScanTable
from striate.runtime.threads import Team


class Coefficients(NamedTuple):
    """Non-zeros, at increasing flat indices into `(K, *shape)`."""

    indices: np.ndarray
    values: np.ndarray

    @classmethod
    def empty(cls, dtype: np.dtype) -> "Coefficients":
        """The zero code."""
        return cls(np.empty(0, np.int64), np.empty(0, dtype))


@dataclass(frozen=True)
class Problem:
    """Atoms have norm 1 and the signal a peak near 1, so one set of constants suits any input."""

    data: SquaredError
    penalty: L1Penalty
    atoms: np.ndarray  # (K, channels, d, h, w), of the signal's type
    periodic: bool

    @property
    def shape(self) -> Triple:
        """That of one map: the signal's, without its channels."""
        _, depth, height, width = self.data.signal.shape
        return depth, height, width

    @property
    def positions(self) -> int:
        """The size of one map."""
        return self.penalty.positions

    @property
    def dtype(self) -> np.dtype:
        """The precision to solve in."""
        return self.atoms.dtype

    @property
    def rounding(self) -> float:
        """The relative error of a correlation."""
        return 32 * float(np.finfo(self.dtype).eps)

    def operator(self, team: Team | None = None) -> Convolution:
        """`D`, working on the threads of `team`."""
        return Convolution(self.atoms, self.shape, self.periodic, team)

    def scan_table(
        self, operator: Convolution, fast: bool = False, rounded: bool = False
    ) -> ScanTable:
        """The atoms over their thresholds, so that a scan gives the penalty's scores."""
        return operator.scan_table(1 / self.penalty.atom_thresholds, fast, rounded)

    def largest_score(self, operator: Convolution, dual: np.ndarray) -> float:
        """The largest score of any coefficient: `dual` is feasible if it is at most 1."""
        nothing = Selection(self.penalty.floor, min_score=np.inf, min_share_of_best=1)
        return operator.scan(self.scan_table(operator), self.penalty.weights, dual, nothing).largest

    def in_float64(self) -> "Problem":
        """The same problem, to be solved in double precision."""
        weights = self.penalty.weights
        return Problem(
            data=replace(self.data, signal=np.asarray(self.data.signal, np.float64)),
            penalty=replace(
                self.penalty, weights=None if weights is None else np.asarray(weights, np.float64)
            ),
            atoms=np.asarray(self.atoms, np.float64),
            periodic=self.periodic,
        )

    def stopping_rule(self, tol: float) -> StoppingRule:
        """The test of whether a code solves this problem to within `tol`."""
        objective_rounding = 2 * float(np.finfo(self.dtype).eps)
        return StoppingRule(tol, self.data.value(self.data.signal), objective_rounding)
