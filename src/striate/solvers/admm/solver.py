"""ADMM with its linear step in the Fourier domain (Ladret & Perrinet, equations 3 to 7).

With `y` the sparse code and `u` the scaled multiplier, `z = y + u` is the only dense state. One
step, relaxed by `a`, is

    r = (D D' + rho)^-1 (s - D (y - u))
    z += a (D'r - u),    y = soft(z, threshold / rho),    u = z - y

and `rho r` is a dual point. Any other penalty only changes `soft`. The data term, a blur and a
background only change `s` and the `rho` in the inverse, which a `SignalSide` supplies. Lassos that
share their atoms and shape are solved side by side, along a first axis.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from striate.objective.problem import Coefficients, Problem
from striate.objective.stopping import Bounds
from striate.objective.terms import Terms
from striate.operators.grouped import GroupScores
from striate.runtime.threads import Team
from striate.solvers.admm.fill import Fill
from striate.solvers.admm.grid import SAMPLE_AXES, Grid
from striate.solvers.admm.maps import MapPenalty
from striate.solvers.admm.rho import first_rho, next_rho, power_share
from striate.solvers.admm.spectra import SpectralOperator
from striate.solvers.admm.splits import Splits
from striate.solvers.backend import Array, Backend
from striate.solvers.protocol import Snapshot, Status
from striate.solvers.tuning import AdmmTuning


class SignalSide(Protocol):
    """All of the problem but the code and its penalty. `coded` is `D y` on the grid."""

    def begin(self, coded: Array, rho: np.ndarray, warm: np.ndarray) -> None:
        """Start from a code, which is `warm` if it is not zero."""

    def set_rho(self, rho: np.ndarray) -> None:
        """Rescale the multipliers, which are in units of rho."""

    def equation(self) -> tuple[Array, Array]:
        """The spectrum that stands for `s` in the next step, and what is added to `D D'`."""

    def update(self, r: Array, relaxation: float, is_last: bool) -> None:
        """Finish a step, given the spectrum of `r`. The last of a round leaves the dual."""

    def witness(self) -> Array:
        """What to correlate with the atoms for a lower bound."""

    def sums(self, coded: Array) -> list[Array]:
        """What `bounds` needs from the device, with one number for each problem."""

    def bounds(self, which: int, sums: np.ndarray, scores: GroupScores) -> tuple[float, float]:
        """One problem's objective but for the penalty, and the witness's lower bound."""

    def dual(self, which: int) -> np.ndarray:
        """One problem's dual, in the signal's shape."""

    def background(self) -> np.ndarray | None:
        """The current one."""


@dataclass
class State:
    """All that changes but the signal's side. Every array has a first axis of the grid's rows."""

    z: Array
    code_spectrum: Array  # of D y
    z_spectrum: Array  # of D z
    rho: np.ndarray  # for each problem
    proximal_step: Array  # 1 / rho, ready to broadcast against maps
    steps: int = 0


class Measurement(NamedTuple):
    """Of the current state, with one element for each problem. The first four are its `Bounds`."""

    objective: np.ndarray
    lower_bound: np.ndarray  # the best so far
    unproven_zero: np.ndarray
    only_background: np.ndarray
    natural_rho: np.ndarray


class Admm:
    """A `Solver` for a batch of lassos, or for any one problem."""

    name = "admm"

    def __init__(
        self,
        problems: list[Problem],
        starts: list[Coefficients],
        backend: Backend,
        team: Team,
        tuning: AdmmTuning,
    ) -> None:
        self._problems, self._backend, self._tuning = problems, backend, tuning
        first = problems[0]
        self._grid = grid = Grid(first, backend)
        self._rows = len(problems) * first.penalty.layers
        self._operator = SpectralOperator(
            first.atoms, grid.shape, self._rows, backend, team, first.penalty.labels
        )
        self._terms = MapPenalty(problems, grid)

        power, background = power_share(first, tuning) * tuning.fill_power, starts[0].background
        self._side: SignalSide
        if first.is_lasso:
            self._side = Fill(problems, grid, self._operator, power)
        else:
            background = first.empty_background if background is None else background
            self._side = Splits(first, background, grid, self._operator, power)
        self._begin(starts)
        self._measurement = self._measure(np.zeros(len(problems)))

    @property
    def iterations(self) -> int:
        """The steps so far."""
        return self.state.steps

    def certify(self) -> list[Status]:
        """Each code's objective, and the best lower bound so far."""
        rows = zip(*(column.tolist() for column in self._measurement[:4]), strict=True)
        return [Status(Bounds(*row)) for row in rows]

    def snapshot(self, which: int) -> Snapshot:
        """The current non-zeros of one problem."""
        penalty, fetch = self._problems[0].penalty, self._backend.fetch
        rows = slice(which, which + penalty.layers)
        indices, values = [], []
        for block in self._operator.blocks:
            terms = self._step_terms(block)
            if len(self._problems) > 1:
                terms = replace(terms, thresholds=terms.thresholds[rows])
            maps = terms.proximal(self.state.z[rows, block])
            code = maps[self._grid.inside].reshape(penalty.layers, -1)
            (index,) = self._backend.xp.where((code != 0).any(0))
            indices.append(fetch(index) + block.start * penalty.positions)
            values.append(fetch(code[:, index] if penalty.layers > 1 else code[0, index]))
        joined = np.concatenate(indices), np.concatenate(values, axis=-1)
        coefficients = Coefficients(*joined, self._side.background())
        return lambda: coefficients

    def dual(self, which: int) -> np.ndarray:
        """The current dual of one problem."""
        return self._side.dual(which)

    def advance(self, budget: int) -> None:
        """Adapt rho, take some steps, and measure."""
        state, tuning = self.state, self._tuning
        if state.steps:
            natural_rho, first = self._measurement.natural_rho, self._problems[0]
            self._set_rho(next_rho(first, state.rho, natural_rho, state.steps, tuning))
        for left in reversed(range(min(tuning.steps_per_round, budget))):
            self._step(is_last=not left)
        self._measurement = self._measure(self._measurement.lower_bound)

    def _step(self, is_last: bool) -> None:
        """One step. `D z` follows by linearity, at no cost."""
        state, operator, relaxation = self.state, self._operator, self._tuning.relaxation
        target, shift = self._side.equation()
        residual = target - 2 * state.code_spectrum + state.z_spectrum
        del target
        r = operator.solve(residual, shift)
        self._side.update(r, relaxation, is_last)
        state.z_spectrum += relaxation * (
            residual - shift * r - state.z_spectrum + state.code_spectrum
        )
        r *= relaxation

        def update(block: slice) -> Array:
            z, terms = state.z[:, block], self._step_terms(block)
            multiplier = terms.subgradient_part(z)
            multiplier *= relaxation
            z -= multiplier
            z += operator.correlate(block, r)
            return operator.convolve(block, terms.proximal(z))

        state.code_spectrum = operator.gather(update)
        state.steps += 1

    def _measure(self, lower_bound: np.ndarray) -> Measurement:
        state, operator, xp = self.state, self._operator, self._backend.xp
        dual_spectrum = operator.forward(self._side.witness())

        def total(array: Array) -> Array:
            return array.sum(SAMPLE_AXES, dtype=xp.float64)

        def measure(block: slice) -> Array:
            terms = self._terms(block)
            norms = terms.norms(self._code(block))
            scores = terms.scores(operator.correlate(block, dual_spectrum))
            largest = xp.asarray(xp.amax(scores, SAMPLE_AXES), dtype=xp.float64)
            penalty = l1_penalty = total(terms.charges(norms))
            excess = xp.zeros_like(largest)
            if terms.ridges is not None:
                l1_penalty = total(norms * terms.thresholds)
                excess = total(terms.conjugates(scores))
            return xp.stack([penalty, l1_penalty, total(norms), total(norms != 0), excess, largest])

        by_block = operator.gather(
            lambda block: measure(block)[None], lambda left, right: xp.concatenate([left, right])
        )
        of_code = [*by_block[:, :5].sum(0), xp.amax(by_block[:, 5], 0)]
        of_signal = self._side.sums(operator.inverse(state.code_spectrum))
        sums = self._backend.fetch(xp.stack(of_code + of_signal))  # a lasso's one wait in a round
        penalty, l1_penalty, l1_norm, nonzeros, excess, largest = sums[:6]
        misfit, proved = np.transpose(
            [
                self._side.bounds(which, of_problem, GroupScores(largest[which], excess[which]))
                for which, of_problem in enumerate(sums[6:].T)
            ]
        )

        # Only before the first step is the dual the zero code's own, unless a background settles.
        first = self._problems[0]
        is_its_dual = state.steps == 0 or first.roughness is not None
        zero_is_optimal = is_its_dual & (largest <= 1 + first.rounding)
        return Measurement(
            objective=misfit + penalty,
            lower_bound=np.maximum(lower_bound, proved),
            unproven_zero=(nonzeros == 0) & ~zero_is_optimal,
            only_background=(nonzeros == 0) & zero_is_optimal & (first.roughness is not None),
            natural_rho=np.divide(
                l1_penalty * nonzeros, l1_norm**2, out=state.rho / 4, where=l1_norm > 0
            ),
        )

    def _begin(self, starts: list[Coefficients]) -> None:
        operator, grid, first, xp = self._operator, self._grid, self._problems[0], self._backend.xp
        pairs = zip(self._problems, starts, strict=True)
        rho = np.array([first_rho(problem, start, self._tuning) for problem, start in pairs])
        step = grid.per_row(1 / rho)

        def zeros(maps: int) -> Array:
            return xp.zeros((self._rows, maps, *grid.shape), dtype=step.dtype, device=step.device)

        blank = operator.forward(zeros(first.atoms.shape[1]))
        self.state = state = State(zeros(len(first.atoms)), blank, xp.zeros_like(blank), rho, step)
        warm = np.array([len(start.indices) > 0 for start in starts])
        for which in np.flatnonzero(warm).tolist():
            index, values, _ = starts[which]
            places = np.unravel_index(index, (len(first.atoms), *first.shape))
            z = values + self._problems[which].penalty.terms_at(index).gradient(values) / rho[which]
            for row, of_layer in enumerate(np.atleast_2d(z), which):
                state.z[row][tuple(map(self._backend.send, places))] = grid.send(of_layer)
        if warm.any():
            state.code_spectrum = operator.gather(lambda b: operator.convolve(b, self._code(b)))
        self._side.begin(operator.inverse(state.code_spectrum), rho, warm)
        if warm.any():
            self._guess_multipliers(self._side.witness() * grid.per_row(warm / rho))

    def _guess_multipliers(self, scaled_dual: Array) -> None:
        """Give the zeros of a start the multipliers that they would have if it were optimal."""
        state, operator = self.state, self._operator
        spectrum = operator.forward(scaled_dual)

        def complete(block: slice) -> Array:
            z, terms = state.z[:, block], replace(self._step_terms(block), ridges=None)
            multipliers = terms.subgradient_part(operator.correlate(block, spectrum))
            z += terms.spread(terms.norms(z) == 0) * multipliers
            return operator.convolve(block, z)

        state.z_spectrum = operator.gather(complete)

    def _set_rho(self, rho: np.ndarray) -> None:
        """Rescale the multipliers, which are in units of rho."""
        state = self.state
        change = self._grid.per_row(state.rho / rho - 1)
        for block in self._operator.blocks:
            z = state.z[:, block]
            z += change * self._step_terms(block).subgradient_part(z)
        state.z_spectrum += change * (state.z_spectrum - state.code_spectrum)
        state.rho, state.proximal_step = rho, self._grid.per_row(1 / rho)
        self._side.set_rho(rho)

    def _step_terms(self, block: slice) -> Terms:
        return self._terms(block).times(self.state.proximal_step)

    def _code(self, block: slice) -> Array:
        return self._step_terms(block).proximal(self.state.z[:, block])
