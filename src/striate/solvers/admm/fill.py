"""The signal's side of ADMM for a batch of lassos, wholly on the device.

The squared error is part of the linear step. Unknown samples get a second splitting variable, the
fill: a map for an identity atom, free where the signal is unknown and zero elsewhere. The zero
boundary is a margin of unknown samples.
"""

import numpy as np

from striate.objective.problem import Problem
from striate.operators.grouped import GroupScores
from striate.solvers.admm.grid import SAMPLE_AXES, Grid
from striate.solvers.admm.spectra import SpectralOperator
from striate.solvers.backend import Array


class Fill:
    """A `SignalSide`. `power` is the squared norm of the fill's atom."""

    def __init__(
        self, problems: list[Problem], grid: Grid, operator: SpectralOperator, power: float
    ) -> None:
        self._data, self._power = problems[0].data, power
        self._grid, self._operator = grid, operator
        self._signal = grid.embed([problem.data.signal for problem in problems], margin=0)
        self._signal_spectrum = operator.forward(self._signal)
        self._known = grid.embed_factors([problem.data.mask for problem in problems], margin=0)

    def begin(self, coded: Array, rho: np.ndarray, warm: np.ndarray) -> None:
        """`_z` is the fill itself where the signal is unknown, and its multiplier elsewhere."""
        self._rho, self._device_rho = rho, self._grid.per_row(rho)
        self._dual = self._apply_mask(self._signal - coded)
        if self._known is not None:
            self._z = self._apply_mask(coded) - coded
            self._z += self._power * self._dual * self._grid.per_row(warm / rho)

    def set_rho(self, rho: np.ndarray) -> None:
        """Rescale the fill's multiplier."""
        if self._known is not None:
            self._z += self._grid.per_row(self._rho / rho - 1) * self._apply_mask(self._z)
        self._rho, self._device_rho = rho, self._grid.per_row(rho)

    def equation(self) -> tuple[Array, Array]:
        """The signal less the fill's reflection, and rho with the fill's power."""
        if self._known is None:
            return self._signal_spectrum, self._device_rho
        reflection = self._operator.forward(self._z * (1 - 2 * self._known))
        return self._signal_spectrum - reflection, self._device_rho + self._power

    def update(self, r: Array, relaxation: float, is_last: bool) -> None:
        """Move the fill."""
        if self._known is None and not is_last:
            return
        samples = self._operator.inverse(r)
        if self._known is not None:
            self._z += relaxation * (self._power * samples - self._z * self._known)
        if is_last:
            self._dual = self._apply_mask(samples * self._device_rho)

    def witness(self) -> Array:
        """The dual itself."""
        return self._dual

    def sums(self, coded: Array) -> list[Array]:
        """The residual's energy, and the dual's alignment and energy."""
        residual, dual = self._apply_mask(self._signal - coded), self._dual
        pairs = (residual, residual), (dual, self._signal), (dual, dual)
        return [(a * b).sum(SAMPLE_AXES, dtype=self._grid.backend.xp.float64) for a, b in pairs]

    def bounds(self, which: int, sums: np.ndarray, scores: GroupScores) -> tuple[float, float]:
        """From the sums alone."""
        residual_energy, alignment, dual_energy = sums
        proved = self._data.dual_value_of_sums(alignment, dual_energy, scores.largest)
        return self._data.value_of_energy(residual_energy), proved

    def dual(self, which: int) -> np.ndarray:
        """Fetched from the device."""
        return np.ascontiguousarray(self._grid.backend.fetch(self._dual[which][self._grid.inside]))

    def background(self) -> None:
        """A lasso has none."""

    def _apply_mask(self, signals: Array) -> Array:
        return signals if self._known is None else signals * self._known
