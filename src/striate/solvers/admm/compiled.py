"""ADMM for a lasso with a few large atoms and one channel, as in deconvolution.

Here `Admm` would spend most of its time in the interpreter and in SciPy's transforms, so a round
runs in one kernel instead. The fill for unknown samples is one more map, of an identity atom whose
threshold is zero where the signal is unknown and prohibitive elsewhere.
"""

import math
from typing import Any

import numpy as np

from striate.objective.problem import Coefficients, Problem
from striate.objective.stopping import Bounds
from striate.objective.terms import Terms
from striate.operators.flattening import flatten
from striate.operators.fourier import PlaneFilter
from striate.operators.kernels import spectral
from striate.operators.kernels.crew import run_together
from striate.operators.kernels.dense import dot
from striate.operators.kernels.vectors import VECTOR_BYTES
from striate.runtime.threads import Team
from striate.solvers.admm.costs import admm_grid, admm_seconds
from striate.solvers.admm.rho import first_rho, next_rho, power_share
from striate.solvers.protocol import Snapshot, Status
from striate.solvers.tuning import AdmmTuning

_PROHIBITIVE = 1e18


class CompiledAdmm:
    """A `Solver` for one problem that `can_compile`."""

    name = "admm"

    def __init__(
        self, problem: Problem, start: Coefficients, team: Team, tuning: AdmmTuning
    ) -> None:
        self._problem, self._team, self._tuning = problem, team, tuning
        self._grid = admm_grid(problem)
        self._inside: Any = (..., *(slice(size) for size in problem.shape))
        flattening = flatten(self._grid, periodic=True)
        self._plane = PlaneFilter(flattening.grid, problem.dtype).plane(flattening.width)

        atoms, thresholds = list(problem.atoms[:, 0]), self._thresholds()
        floors = [problem.penalty.floor] * len(atoms)
        if len(thresholds) > len(atoms):
            fill_power = power_share(problem, tuning) * tuning.fill_power
            atoms.append(np.full((1, 1, 1), math.sqrt(fill_power), problem.dtype))
            floors.append(-1.0)
        signal = self._on_grid(problem.data.signal)
        planes = np.stack([each.ravel() for each in (signal, *map(flattening.wrap, atoms))])
        spectra = self._spectra(planes)
        self._signal, self._power = spectra[0], self._summed_power(spectra[1:])
        self._maps = spectral.Maps(
            spectra=spectra[1:] / 2,
            floors=np.array(floors, problem.dtype),
            thresholds=thresholds.reshape(len(atoms), -1),
            z=np.zeros_like(planes[1:]),
            work=np.zeros_like(planes[1:]),
        )

        self._rho, self._steps, self._lower_bound = first_rho(problem, start, tuning), 0, 0.0
        places = np.unravel_index(start.indices, (len(problem.atoms), *problem.shape))
        multipliers = np.sign(start.values) * thresholds[places] / self._rho
        self._maps.z.reshape(thresholds.shape)[places] = start.values + multipliers
        self._take_steps(0)

    @property
    def iterations(self) -> int:
        """The steps so far."""
        return self._steps

    def certify(self) -> list[Status]:
        """The code's objective, and the best lower bound so far."""
        return [Status(Bounds(self._objective, self._lower_bound, self._unproven_zero))]

    def snapshot(self, which: int) -> Snapshot:
        """The current non-zeros."""
        code = self._code().flatten()

        def coefficients() -> Coefficients:
            index = np.flatnonzero(code)
            return Coefficients(index, code[index])

        return coefficients

    def dual(self, which: int) -> np.ndarray:
        """The current dual."""
        return self._dual

    def advance(self, budget: int) -> None:
        """Adapt rho, take some steps, and measure."""
        maps, tuning = self._maps, self._tuning
        if self._steps:
            rho = next_rho(self._problem, self._rho, self._natural_rho, self._steps, tuning)
            maps.z[:] = maps.work + (maps.z - maps.work) * float(self._rho / rho)
            self._rho = float(rho)
        self._take_steps(min(tuning.compiled_steps_per_round, budget))

    def _take_steps(self, steps: int) -> None:
        problem, size = self._problem, math.prod(self._grid)
        gain = 1 / size / (self._power + self._rho)
        equation = spectral.Equation(self._signal, gain, np.empty_like(gain))
        signals = np.zeros((2, size), problem.dtype)
        arguments = self._maps, equation, steps, self._rho, self._tuning.relaxation, signals
        seconds = steps * admm_seconds(problem)
        run_together(self._team, seconds, spectral.take_steps, self._plane, *arguments)
        self._steps += steps

        # The fill is zero where the signal is known, so it has no part in this residual.
        r, residual = signals.reshape(2, 1, *self._grid)[self._inside]
        residual = problem.data.apply_mask(residual / size)
        self._dual = problem.data.apply_mask(self._rho * r) if steps else residual
        self._measure(residual)

    def _measure(self, residual: np.ndarray) -> None:
        problem, count = self._problem, len(self._problem.atoms)
        magnitudes = np.abs(self._maps.work[:count])
        penalty = dot(magnitudes, self._maps.thresholds[:count])
        l1_norm, nonzeros = float(magnitudes.sum()), np.count_nonzero(magnitudes > 0)
        self._objective = problem.data.value(residual) + penalty
        self._natural_rho = penalty * nonzeros / l1_norm**2 if l1_norm else self._rho / 4

        largest = self._largest_score()
        self._lower_bound = max(self._lower_bound, problem.data.dual_value(self._dual, largest))
        # Only before the first step is the zero code's dual the signal itself.
        zero_is_optimal = self._steps == 0 and largest <= 1 + problem.rounding
        self._unproven_zero = not (nonzeros or zero_is_optimal)

    def _largest_score(self) -> float:
        count, size = len(self._problem.atoms), math.prod(self._grid)
        spectrum = self._spectra(self._on_grid(self._dual))[0] * (2 / size)
        correlations = np.empty((count, size), spectrum.dtype)
        arguments = self._plane, spectrum, self._maps.spectra, correlations
        run_together(self._team, 0, spectral.correlate, *arguments)
        terms = Terms(self._maps.thresholds[:count], nonnegative=self._problem.penalty.nonnegative)
        return float(terms.scores(correlations).max())

    def _on_grid(self, signal: np.ndarray) -> np.ndarray:
        """As one flat row."""
        whole = np.zeros((1, *self._grid), signal.dtype)
        whole[self._inside] = signal
        return whole.reshape(1, -1)

    def _code(self) -> np.ndarray:
        return self._maps.work.reshape(-1, *self._grid)[: len(self._problem.atoms)][self._inside]

    def _thresholds(self) -> np.ndarray:
        """`(K, *grid)`, and then the fill's if any sample of the grid is unknown."""
        problem, count = self._problem, len(self._problem.atoms)
        mask, weights = problem.data.mask, problem.penalty.weights
        fills = mask is not None or self._grid != problem.shape
        thresholds = np.full((count + fills, *self._grid), _PROHIBITIVE, problem.dtype)
        of_atoms = problem.penalty.atom_thresholds.reshape(-1, 1, 1, 1)
        thresholds[:count][self._inside] = of_atoms * (1 if weights is None else weights)
        if fills:
            thresholds[count] = 0
            thresholds[count:][self._inside] = _PROHIBITIVE * (1 if mask is None else mask)
        return thresholds

    def _spectra(self, planes: np.ndarray) -> np.ndarray:
        size = self._plane.across.size * 2 * VECTOR_BYTES // planes.itemsize
        spectra = np.empty((len(planes), len(self._plane.spectrum), size), planes.dtype)
        run_together(self._team, 0, spectral.transform, self._plane, planes, spectra)
        return spectra / 2

    @staticmethod
    def _summed_power(spectra: np.ndarray) -> np.ndarray:
        """At the place of each real part, and again at its imaginary part's."""
        parts = np.square(spectra).sum(axis=0).reshape(-1, 2, VECTOR_BYTES // spectra.itemsize)
        return (parts + parts[:, ::-1]).reshape(spectra.shape[1:])
