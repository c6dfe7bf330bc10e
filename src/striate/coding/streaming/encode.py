"""One code for a long signal, from the codes of its windows.

The certificate owes nothing to the windows' own bounds. Their duals are faded into one for the
whole signal, which is scanned again at each seam. If the seams open the gap beyond `tol`, the
signal is coded again, with wider overlaps.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from striate.coding.driver import solve_all
from striate.coding.pose import Posed, as_weights, pose
from striate.coding.settings import Settings
from striate.coding.streaming.stretches import Stretch, Stretches, is_long
from striate.coding.streaming.tally import DenseMaps, Tally
from striate.coding.streaming.windows import Solved, Window, fade_in, plan_windows
from striate.model.code import Code
from striate.model.dictionary import Dictionary
from striate.model.geometry import Geometry
from striate.model.preprocessing import ContrastNormalisation
from striate.objective.data_term import SquaredError
from striate.objective.problem import Coefficients
from striate.objective.stopping import Bounds, Certificate, StoppingRule
from striate.runtime.threads import Team
from striate.solvers.loop import Callback, Solution
from striate.validation import divisor

_STREAMED_SETTINGS = ("penalty", "tol", "weights", "nonnegative", "solver", "max_iter", "device")
# Each attempt's share of `tol` for a window, and its widening of the overlaps:
_ATTEMPTS = ((0.8, 1), (0.3, 4), (0.1, 16))
_IGNORED = 1e9  # a weight that keeps a position out of a scan


def can_stream(signal: Any, dictionary: Dictionary, settings: Settings) -> bool:
    """Whether a signal is long, and nothing in its problem ties its far parts together."""
    plain, others = vars(Settings()), vars(settings).keys() - _STREAMED_SETTINGS
    return (
        is_long(signal, dictionary)
        and all(np.array_equal(getattr(settings, name), plain[name]) for name in others)
        and (settings.weights is None or np.shape(settings.weights) in ((), (len(dictionary),)))
        and not isinstance(dictionary.preprocessing, ContrastNormalisation)
    )


def encode_streamed(
    signal: Any,
    dictionary: Dictionary,
    settings: Settings,
    mask: ArrayLike | None,
    scale: float | None,
    threads: int,
    callback: Callback | None,
) -> Code:
    """As `encode`, without any warning, for a signal that `can_stream`."""
    penalty = settings.require_penalty(dictionary)
    (weights,) = as_weights(settings.weights, Geometry(dictionary, dictionary.atoms.shape[1:]))
    stretches = Stretches(signal, dictionary, mask, scale)
    if settings.follows_scale(dictionary):
        penalty *= stretches.penalty_unit
    with Team(threads) as team:
        stream = _Stream(stretches, settings, penalty, weights, team, callback)
        for share_of_tol, widening in _ATTEMPTS:
            code, may_improve = stream.encode(share_of_tol, widening)
            if not may_improve:
                break
    return code


@dataclass(frozen=True)
class _Stream:
    signal: Stretches
    settings: Settings
    penalty: float  # absolute
    weights: np.ndarray | None  # (K or 1, 1, 1, 1)
    team: Team
    callback: Callback | None

    @property
    def atoms(self) -> np.ndarray:
        return self.signal.dictionary.to_canonical(self.signal.dictionary.atoms)

    def encode(self, share_of_tol: float, widening: int) -> tuple[Code, bool]:
        """The code, and whether the seams alone keep it from converging."""
        _, channels, _, _, atom_length = self.atoms.shape
        windows = plan_windows(self.signal.length, channels, atom_length, widening)
        maps = DenseMaps.allocate(self.signal, windows)
        tally = Tally(self.atoms, self.signal.length, maps)
        settings = replace(self.settings, tol=share_of_tol * self.settings.tol)
        earlier, largest_score, iterations, all_converged = None, 1.0, 0, True
        for window in windows:
            stretch = self.signal.read(window.start, window.stop)
            solved, solution = self._solve(stretch, settings)
            if earlier:
                solved = fade_in(earlier, solved, window)
                largest_score = max(largest_score, self._score_seam(solved.dual, window))
            tally.add(window, stretch, solved, self.team)
            earlier, iterations = solved, max(iterations, solution.iterations)
            all_converged = all_converged and solution.stop_reason == "converged"
            if self.callback:
                self.callback(iterations, solution.bounds.gap)

        certificate = Certificate(
            dual=tally.lower_bound(largest_score),
            tol=self.settings.tol,
            solver=solution.solver,
            iterations=iterations,
            stop_reason="max_iter",
        )
        code = self._assemble(tally, maps, certificate)
        rounding = 2 * float(np.finfo(solution.dual.dtype).eps)
        rule = StoppingRule(certificate.tol, tally.empty_objective, rounding)
        is_unproven_zero = code.nnz == 0 and not all_converged
        if rule.is_met(Bounds(code.objective, certificate.dual, is_unproven_zero)):
            return replace(code, certificate=replace(certificate, stop_reason="converged")), False
        return code, all_converged

    def _solve(self, stretch: Stretch, settings: Settings) -> tuple[Solved, Solution]:
        data = SquaredError(stretch.detail, stretch.mask)
        posed = pose(data, self.atoms, self.penalty, settings, self.weights)
        problem = posed.problem
        start = Coefficients.empty(problem.dtype)
        (solution,) = solve_all([problem], [start], settings, self.team.size, keep_witness=True)
        witness = solution.dual if solution.witness is None else solution.witness
        indices, dual = solution.code.indices, problem.data.apply_mask(witness)
        values = solution.code.values * posed.coefficient_units(indices)
        feasible = dual * (posed.signal_unit / max(1.0, self._score(posed, dual)))
        return Solved(indices, values.astype(stretch.detail.dtype), feasible), solution

    def _score_seam(self, dual: np.ndarray, window: Window) -> float:
        """The largest score of any atom that the fade touches, none of which the cut truncates."""
        weights = np.ones((1, 1, 1, window.overlap))
        weights[..., : window.guard // 2] = weights[..., -window.guard // 2 :] = _IGNORED
        if self.weights is not None:
            weights = weights * self.weights
        seam = SquaredError(np.ascontiguousarray(dual[..., : window.overlap]), None)
        posed = pose(seam, self.atoms, self.penalty, self.settings, weights)
        return self._score(posed, posed.problem.data.signal)

    def _score(self, posed: Posed, dual: np.ndarray) -> float:
        problem = posed.problem
        dual = np.ascontiguousarray(dual, problem.dtype)
        return problem.largest_score(problem.operator(self.team), dual)

    def _assemble(self, tally: Tally, maps: DenseMaps, certificate: Certificate) -> Code:
        index, values, (misfit, *restored_misfit) = tally.finish()
        weights = self.weights
        if weights is not None:
            weights = weights.ravel()[index // self.signal.length % len(weights)]
        return Code(
            index=index,
            values=values,
            dictionary=self.signal.dictionary,
            signal_shape=self.signal.shape,
            source_dtype=self.signal.source_dtype.name,
            divisor=divisor(self.signal.source_dtype),
            scale=self.signal.scale,
            penalty=self.penalty,
            weights=weights,
            nonnegative=self.settings.nonnegative,
            boundary="zero",
            mask=maps.mask,
            certificate=certificate,
            lowpass=maps.lowpass,
            contrast=None,
            misfit=misfit,
            restored_misfit=restored_misfit[0] if restored_misfit else None,
        )
