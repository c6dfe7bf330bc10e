"""The signal's side of ADMM for any one problem. Its few maps stay in NumPy.

The error `e`, the scene `y` and its smooth part `f` are splitting variables, tied by

    D x + f = y,    A y + e = signal

where `A` is a convolution on the whole grid. `e` is charged where the signal is known, and free
elsewhere, as between the samples that a step keeps. `y` is zero in the margin, so `f` is free
there; within the frame it is the background, or zero. Without a blur, `y` is `signal - e`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.fft

from striate.objective.duality import admit, lower_bound
from striate.objective.problem import Problem
from striate.operators.blur import wrap_centred
from striate.operators.grouped import GroupScores
from striate.solvers.admm.grid import Grid
from striate.solvers.admm.spectra import SpectralOperator
from striate.solvers.backend import Array

_FREE_POWER = 1e3  # times the usual: that of a scene which no margin constrains


@dataclass
class _Variable:
    """As with the code, `z` is the variable plus its scaled multiplier."""

    power: float  # its squared norm as an atom, to which the error's adds rho
    z: Any = None
    value: Any = None

    def reflection(self) -> np.ndarray:
        return 2 * self.value - self.z

    def move(
        self,
        multiplier: np.ndarray,
        relaxation: float,
        rho: float,
        proximal: Callable[[np.ndarray, float], np.ndarray],
    ) -> None:
        """One step. `proximal` is the variable's own map, of `z` and of the step's length."""
        self.z += relaxation * (self.value - self.z + self.power * multiplier)
        self.value = proximal(self.z, self.power / rho)


class Splits:
    """A `SignalSide`. `power` is the squared norm of the variables' atoms."""

    def __init__(
        self,
        problem: Problem,
        background: np.ndarray | None,
        grid: Grid,
        operator: SpectralOperator,
        power: float,
    ) -> None:
        self._problem, self._grid, self._operator = problem, grid, operator
        self._first_background = background
        blur, data = problem.blur, problem.data
        self._observed = blur.kept if blur else grid.inside
        self._signal = self._forward(self._embed(data.signal, self._observed))

        is_whole = data.mask is None and data.signal.shape[1:] == grid.shape
        self._error_power = 0.0 if is_whole and data.is_plain else power
        self._error = _Variable(self._error_power)
        self._smooth = self._scene = None
        if blur:
            power *= float(np.square(problem.atoms).sum()) / len(problem.atoms)
            self._transfer = self._forward(wrap_centred(blur.psf, grid.shape).astype(problem.dtype))
            self._scene = _Variable(power * (_FREE_POWER if problem.periodic else 1))
        if problem.roughness or (blur and not problem.periodic):
            self._smooth = _Variable(power)
        self._variables = [each for each in (self._error, self._smooth, self._scene) if each]

    def begin(self, coded: Array, rho: np.ndarray, warm: np.ndarray) -> None:
        """Satisfy both constraints, with the multipliers that an optimal start would have."""
        problem, inside, whole = self._problem, self._grid.inside, self._fetch(coded)
        self._rho, background = float(rho[0]), self._first_background
        self._error.power = self._error_power + self._rho
        scene = self._embed(whole[inside] + (0 if background is None else background), inside)
        self._dual = problem.data.dual_of(problem.residual(scene[inside], None))
        u = self._embed(self._dual, self._observed) * (float(warm[0]) / self._rho)
        v = self._embed(problem.back_project(u[self._observed]), inside)

        smooth = scene - whole if self._scene else self._crop(scene - whole)
        estimate = self._forward(whole + smooth) * (self._transfer if self._scene else 1)
        error = self._inverse(self._signal - estimate)
        starts = (self._error, error, u), (self._smooth, smooth, v), (self._scene, scene, 0)
        for variable, value, multiplier in starts:
            if variable:
                variable.value, variable.z = value, value + variable.power * multiplier

    def set_rho(self, rho: np.ndarray) -> None:
        """Rescale the multipliers."""
        steps = [variable.power / self._rho for variable in self._variables]
        self._rho = float(rho[0])
        self._error.power = self._error_power + self._rho
        for variable, step in zip(self._variables, steps, strict=True):
            change = variable.power / self._rho / step
            variable.z = variable.value + change * (variable.z - variable.value)

    def equation(self) -> tuple[Array, Array]:
        """What is left for the first constraint's multiplier, once the second's is eliminated."""
        error, scene = self._error, self._scene
        target, shift = self._signal - self._forward(error.reflection()), np.array(error.power)
        if scene:
            reflection, transfer = self._forward(scene.reflection()), self._transfer
            self._rest = target - transfer * reflection
            self._gain = 1 / (scene.power * np.abs(transfer) ** 2 + error.power)
            target = reflection + scene.power * transfer.conj() * self._gain * self._rest
            shift = scene.power * error.power * self._gain
        if self._smooth:
            target = target - self._forward(self._smooth.reflection())
            shift = shift + self._smooth.power
        return self._send(target), self._grid.send(shift)

    def update(self, r: Array, relaxation: float, is_last: bool) -> None:
        """Move each variable by its constraints' multipliers."""
        spectrum = self._fetch(r)
        u = v = self._inverse(spectrum)
        if self._smooth:
            self._smooth.move(v, relaxation, self._rho, self._charge_background)
        if self._scene:
            u_spectrum = self._gain * (self._rest + self._scene.power * self._transfer * spectrum)
            u = self._inverse(u_spectrum)
            multiplier = self._inverse(self._transfer.conj() * u_spectrum) - v
            self._scene.move(multiplier, relaxation, self._rho, self._crop)
        self._error.move(u, relaxation, self._rho, self._charge_error)
        self._dual = self._problem.data.apply_mask(self._rho * u[self._observed])

    def witness(self) -> Array:
        """`A'` of the nearest dual that the problem admits."""
        self._witness = admit(self._problem, self._dual)
        self._seen = self._problem.back_project(self._witness)
        return self._send(self._embed(self._seen, self._grid.inside))

    def sums(self, coded: Array) -> list[Array]:
        """None, since it fetches the reconstruction."""
        self._coded = self._fetch(coded)[self._grid.inside]
        return []

    def bounds(self, which: int, sums: np.ndarray, scores: GroupScores) -> tuple[float, float]:
        """By the objective's own formulas."""
        problem, background = self._problem, self.background()
        misfit = problem.data.value(problem.residual(self._coded, background))
        proved = lower_bound(self._problem, self._witness, self._seen, scores)
        return misfit + problem.background_value(background), proved

    def dual(self, which: int) -> np.ndarray:
        """The last step's."""
        return self._dual

    def background(self) -> np.ndarray | None:
        """A copy of the current one, if the problem has any."""
        if self._smooth is None or self._problem.roughness is None:
            return None
        return self._smooth.value[self._grid.inside].copy()

    def _charge_error(self, z: np.ndarray, step: float) -> np.ndarray:
        error = z.copy()
        error[self._observed] = self._problem.data.proximal(z[self._observed], step)
        return error

    def _charge_background(self, z: np.ndarray, step: float) -> np.ndarray:
        roughness, inside = self._problem.roughness, self._grid.inside
        smooth = z.copy() if self._scene else np.zeros_like(z)
        smooth[inside] = roughness.proximal(step, z.dtype)(z[inside]) if roughness else 0
        return smooth

    def _crop(self, z: np.ndarray, step: float = 0.0) -> np.ndarray:
        return self._embed(z[self._grid.inside], self._grid.inside)

    def _embed(self, array: np.ndarray, places: Any) -> np.ndarray:
        whole = np.zeros((len(array), *self._grid.shape), self._problem.dtype)
        whole[places] = array
        return whole

    def _forward(self, array: np.ndarray) -> np.ndarray:
        return scipy.fft.rfftn(array, self._operator.sizes, self._operator.axes)

    def _inverse(self, spectrum: np.ndarray) -> np.ndarray:
        return scipy.fft.irfftn(spectrum, self._operator.sizes, self._operator.axes)

    def _fetch(self, rows: Array) -> np.ndarray:
        """From the device, with the layers as channels."""
        return self._grid.backend.fetch(rows).reshape(-1, *rows.shape[2:])

    def _send(self, channels: np.ndarray) -> Array:
        rows = channels.reshape(self._problem.penalty.layers, -1, *channels.shape[1:])
        return self._grid.backend.send(rows)
