"""The one form that solvers see: `data(A (D x + b)) + penalty(x) + roughness(b)`.

`D` is the dictionary, `A` any blur and `b` any background. `D x + b` is the scene.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from striate.objective.background import Roughness
from striate.objective.data_term import SquaredError
from striate.objective.penalty import L1Penalty
from striate.objective.stopping import StoppingRule
from striate.operators.blur import BlurOperator
from striate.operators.convolution import Convolution, Selection
from striate.operators.grouped import GroupedConvolution
from striate.operators.kernels.layout import Triple
from striate.operators.kernels.scan_table import ScanTable
from striate.runtime.threads import Team


class Coefficients(NamedTuple):
    """Non-zeros, at increasing flat indices into `(K, *shape)`."""

    indices: np.ndarray
    values: np.ndarray  # `(n,)`, or `(layers, n)` if the penalty has several
    background: np.ndarray | None = None  # `(channels, *shape)`, if one goes with them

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
    blur: BlurOperator | None = None
    roughness: Roughness | None = None  # of the background; without it there is none
    empty_background: np.ndarray | None = None  # the best one for the zero code

    @property
    def is_lasso(self) -> bool:
        """Whether it is no more than a lasso with a mask, weights and perhaps a sign constraint."""
        plain = self.data.is_plain and self.penalty.is_plain
        return plain and self.blur is None and self.roughness is None

    @property
    def shape(self) -> Triple:
        """That of one map: the scene's, without its channels."""
        depth, height, width = self.blur.scene_shape if self.blur else self.data.signal.shape[1:]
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

    def grouped_operator(self, team: Team | None = None) -> GroupedConvolution:
        """`D` on the penalty's layers and groups."""
        return GroupedConvolution(self.operator(team), self.penalty.layers, self.penalty.labels)

    def observe(self, scene: np.ndarray) -> np.ndarray:
        """`A scene`, which may be the same array."""
        return self.blur(scene) if self.blur else scene

    def back_project(self, signal: np.ndarray) -> np.ndarray:
        """`A' signal`, which may be the same array."""
        return self.blur.adjoint(signal) if self.blur else signal

    def residual(self, coded: np.ndarray, background: np.ndarray | None) -> np.ndarray:
        """What the scene of `D x` and a background leaves of the known samples."""
        return self.data.residual(self.observe(coded if background is None else coded + background))

    def background_value(self, background: np.ndarray | None) -> float:
        """The charge for a background."""
        return self.roughness.value(background) if self.roughness and background is not None else 0

    @cached_property
    def flat_response(self) -> np.ndarray:
        """The one channel of signal that a scene of ones gives."""
        response = self.observe(np.ones((1, *self.shape), self.dtype))
        return response * (np.abs(response) > self.rounding)  # a PSF may sum to zero

    @cached_property
    def empty_residual(self) -> np.ndarray:
        """That of the zero code."""
        if self.empty_background is None:
            return self.data.signal
        return self.residual(self.empty_background, None)

    def scan_table(
        self, operator: Convolution, fast: bool = False, rounded: bool = False
    ) -> ScanTable:
        """The atoms over their thresholds, so that a scan gives the penalty's scores."""
        return operator.scan_table(1 / self.penalty.atom_thresholds, fast, rounded)

    def largest_score(self, operator: Convolution, dual: np.ndarray, rough: bool = False) -> float:
        """The largest score of any coefficient: `dual` is feasible if it is at most 1.

        A `rough` one is quicker, and may be a little too large.
        """
        nothing = Selection(self.penalty.floor, min_score=np.inf, min_share_of_best=1)
        table = self.scan_table(operator, fast=rough, rounded=rough)
        return operator.scan(table, self.penalty.weights, dual, nothing).largest

    def in_float64(self) -> "Problem":
        """The same problem, to be solved in double precision."""

        def widen(array: np.ndarray | None) -> Any:
            return None if array is None else np.asarray(array, np.float64)

        data = self.data
        return replace(
            self,
            data=replace(data, signal=widen(data.signal), weights=widen(data.weights)),
            penalty=replace(self.penalty, weights=widen(self.penalty.weights)),
            atoms=widen(self.atoms),
            empty_background=widen(self.empty_background),
        )

    def stopping_rule(self, tol: float) -> StoppingRule:
        """The test of whether a code solves this problem to within `tol`."""
        objective_rounding = 2 * float(np.finfo(self.dtype).eps)
        empty = self.data.value(self.empty_residual) + self.background_value(self.empty_background)
        return StoppingRule(tol, empty, objective_rounding)
