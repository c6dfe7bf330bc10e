"""What coding one crop says about the atoms."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from striate.coding.driver import solve_all
from striate.coding.pose import Posed, pose
from striate.coding.samples import without_edges
from striate.coding.settings import Settings
from striate.learning.crops import Crop
from striate.learning.pieces import cut_piece
from striate.model.dictionary import factorise
from striate.objective.data_term import SquaredError
from striate.objective.problem import Coefficients, Problem
from striate.objective.stopping import Bounds
from striate.solvers.loop import Solution

_EVENTS_PER_ATOM = 32  # coefficients nearer than this part of an atom are one event


class Feedback(NamedTuple):
    """Of one crop, in its own units."""

    objective: float
    # Minus the optimal objective's gradient in the atoms: the dual's correlation with each map.
    # It covers `margins` more samples on every side, to show what an atom's window cuts off.
    descent: np.ndarray
    usage: np.ndarray  # (K,): each map's sum of squared amplitudes
    missed: np.ndarray  # the atom-sized patch around the largest residual


def margins(atoms: np.ndarray) -> list[int]:
    """How far `Feedback.descent` reaches beyond these canonical atoms, along each spatial axis."""
    return [0 if side == 1 else max(1, side // 6) for side in atoms.shape[2:]]


def code_crops(
    atoms: np.ndarray,
    penalty: float,
    settings: Settings,
    rank1: bool,
    crops: list[Crop],
    threads: int,
) -> list[Feedback]:
    """Code each crop with these canonical atoms of norm 1, which may be known to have rank 1."""
    posed = [pose_crop(crop, atoms, penalty, settings) for crop in crops]
    problems = [each.problem for each in posed]
    is_narrow = rank1 and len(atoms) < atoms.shape[1] and all(crop.mask is None for crop in crops)
    is_narrow = is_narrow and all(problem.is_lasso for problem in problems)
    solve = partial(_solve_in_span, factorise(atoms)[0]) if is_narrow else _solve
    return list(map(_feedback, posed, solve(problems, settings, threads)))


def pose_crop(crop: Crop, atoms: np.ndarray, penalty: float, settings: Settings) -> Posed:
    """A crop's problem. The `penalty` is in the crop's units, and the `settings` in the user's."""
    detail, mask = crop.detail, crop.mask
    if not crop.whole:  # only a whole signal can wrap around, or hold all that was blurred into it
        settings = replace(settings, boundary="zero")
        if settings.operator:
            mask = without_edges(mask, settings.operator, detail.shape)
            detail = detail * mask
    if settings.huber or settings.ridge:
        huber = settings.huber and settings.huber / crop.unit
        settings = replace(settings, huber=huber, ridge=settings.ridge / crop.weight_unit)
    data = SquaredError(detail, mask, crop.sample_weights)
    return pose(data, atoms, penalty, settings, background=crop.background)


def _solve(problems: list[Problem], settings: Settings, threads: int) -> list[Solution]:
    starts = [Coefficients.empty(problem.dtype) for problem in problems]
    return solve_all(problems, starts, settings, threads)


def _solve_in_span(
    spatial: np.ndarray, problems: list[Problem], settings: Settings, threads: int
) -> list[Solution]:
    """As `_solve`, for atoms of rank 1, in as many channels as there are `spatial` factors.

    What lies outside their span is beyond any code, and so passes whole into the residual.
    """
    basis = np.linalg.qr(spatial.T)[0]

    def mix(weights: np.ndarray, channels: np.ndarray) -> np.ndarray:
        return np.einsum("ab,...bdhw->...adhw", weights.astype(channels.dtype), channels)

    narrow = [
        replace(
            problem,
            data=replace(problem.data, signal=mix(basis.T, problem.data.signal)),
            atoms=mix(basis.T, problem.atoms),
        )
        for problem in problems
    ]
    solutions = []
    for whole, part, solution in zip(
        problems, narrow, _solve(narrow, settings, threads), strict=True
    ):
        signal, within = whole.data.signal, part.data.signal
        beyond = whole.data.value(signal) - part.data.value(within)
        primal, dual, *_ = solution.bounds
        solutions.append(
            solution._replace(
                dual=signal + mix(basis, solution.dual - within),
                bounds=Bounds(primal + beyond, dual + beyond),
            )
        )
    return solutions


def _feedback(posed: Posed, solution: Solution) -> Feedback:
    problem, (index, values, _) = posed.problem, solution.code
    padding = [(margin, margin) for margin in (0, 0, *margins(problem.atoms))]
    widened = replace(problem, atoms=np.pad(problem.atoms, padding)).operator()
    support, order = widened.locate(index)
    rows, seen = np.atleast_2d(values), problem.back_project(solution.dual)
    layers = np.split(seen, len(rows))
    descent = sum(map(partial(widened.correlate_maps, support), rows.take(order, axis=1), layers))
    usage = sum(_usage(problem, index, row) for row in rows)
    # The problem's atoms are the given ones over their norms after any blur.
    unit, norms = np.float64(posed.objective_unit), posed.atom_norms
    loudest = max(layers, key=lambda layer: np.abs(layer).max()) if len(layers) > 1 else seen
    return Feedback(
        objective=solution.bounds.primal * unit,
        descent=descent * (unit / norms.reshape(-1, 1, 1, 1, 1)),
        usage=usage * (unit / norms**2),
        missed=_largest_patch(loudest, problem.atoms.shape[2:]) * np.sqrt(unit),
    )


def _usage(problem: Problem, index: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A smooth atom of a recording shares an event among close coefficients, which add up."""
    reach = problem.atoms.shape[-1] // _EVENTS_PER_ATOM if problem.shape[:2] == (1, 1) else 0
    begins_event = np.diff(index, prepend=-1 - reach) > reach
    amplitudes = np.bincount(np.cumsum(begins_event) - 1, values)
    return np.bincount(index[begins_event] // problem.positions, amplitudes**2, len(problem.atoms))


def _largest_patch(residual: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Zeros stand in for what lies beyond the signal's ends."""
    _, *centre = np.unravel_index(np.abs(residual).argmax(), residual.shape)
    return cut_piece(residual, list(map(int, centre)), shape)
