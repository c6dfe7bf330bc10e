"""Find the penalty at which a code has a given error or number of non-zeros.

Each solve goes on from the last, and is only as exact as its distance from the target deserves.
All together therefore cost about twice one solve at the right penalty.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from striate.coding.penalty_search import Search, Target, Trial
from striate.coding.pose import Posed
from striate.coding.prepare import Prepared
from striate.coding.settings import SHARE_OF_TOL, Settings
from striate.errors import InputError
from striate.objective.duality import GroupScanner
from striate.objective.problem import Coefficients, Problem
from striate.runtime.threads import Team
from striate.solvers.general.point import Point
from striate.solvers.loop import Solution

SolveAll = Callable[..., list[Solution]]  # `driver.solve_all`, on its threads

_FIRST_TOL = 0.08
_TOL_PER_MISS = 0.1  # of the relative distance from the target
_MIN_TOL_FALL, _MAX_TOL_FALL = 3.0, 10.0  # from one solve to the next
# A code with a few non-zeros too many is still certified without its smallest, so aim at that.
_NONZEROS_AIM, _MOST_TRIMMED = 1.04, 1.1
_MAX_SOLVES = 40
_MAX_ROUNDS = 10  # that a solve remembers; rounds grow long, and the last solves need few steps


def penalty_guess(signal: Prepared) -> float:
    """A penalty of about the largest one's size, which keeps a scan's scores in range."""
    peak = float(np.abs(signal.detail).max()) * float(np.abs(signal.dictionary.atoms).max())
    gain = signal.geometry.blur.gain if signal.geometry.blur else 1
    return signal.typical_weight * gain * peak or 1.0


def largest_penalty(parts: Sequence[Posed], threads: int, rough: bool = False) -> float:
    """The smallest penalty at which the code of every part is zero; if `rough`, a little more."""
    with Team(threads) as team:
        return max(part.penalty * _largest_score(part.problem, team, rough) for part in parts)


def solve_to_target(
    parts: list[Posed], settings: Settings, solve: SolveAll, threads: int
) -> tuple[list[Posed], list[Solution]]:
    """The parts of one signal at the penalty that meets the settings' target, and their solutions.

    Raises:
        InputError: If no penalty brings the error down to its target.
    """
    target, largest = _target(settings), largest_penalty(parts, threads, rough=True)
    penalty = _first_penalty(parts, settings, largest)
    if not 0 < penalty < largest:  # the zero code is the answer
        parts = [part.at_penalty(1.01 * largest or part.penalty) for part in parts]
        return parts, _go_on(parts, None, settings, solve)

    search = Search(target, largest)
    tol, spent, last = max(_FIRST_TOL, settings.tol), 0, None
    for _ in range(_MAX_SOLVES):
        parts = [part.at_penalty(penalty) for part in parts]
        stage = replace(settings, tol=tol, max_iter=settings.max_iter - spent)
        solutions = _go_on(parts, last, stage, solve)
        spent += max(solution.iterations for solution in solutions)
        last = Trial(parts, solutions, target.measure(parts, solutions))
        if spent >= settings.max_iter:
            break
        is_final = tol <= settings.tol
        is_just_above = 1 < last.figure / target.most <= _MOST_TRIMMED
        may_trim = is_final and settings.target_nonzeros and is_just_above
        if may_trim and (trimmed := _trim(last, int(target.most), settings.tol, threads)):
            search.answer = trimmed
            break
        penalty = search.next_penalty(last, is_final)
        if search.answer:
            break
        wanted = _TOL_PER_MISS * abs(math.log(penalty / last.penalty))
        wanted = min(max(wanted, tol / _MAX_TOL_FALL), tol / _MIN_TOL_FALL)
        tol = max(wanted, settings.tol)

    found = search.answer or last
    assert found, "there was a solve"
    if search.answer and found.figure > target.most:
        raise InputError(
            f"target_error={settings.target_error:g} is out of reach: even at a penalty of "
            f"{found.penalty:.3g} the error is {found.figure:.3g}"
        )
    solutions = [each._replace(iterations=spent) for each in found.solutions]
    if not search.answer:
        solutions = [each._replace(stop_reason="max_iter") for each in solutions]
    return found.parts, solutions


def _go_on(
    parts: list[Posed], last: Trial | None, settings: Settings, solve: SolveAll
) -> list[Solution]:
    """Solve each part, from where the last trial left it."""
    solutions = []
    for number, part in enumerate(parts):
        start, headway = Coefficients.empty(part.problem.dtype), None
        if last and len(last.solutions[number].code.indices):
            earlier = last.solutions[number]
            start = earlier.code
            if earlier.headway and earlier.dual.dtype == part.problem.dtype:
                headway = earlier.headway.scaled(part.penalty / last.penalty)
                headway = headway._replace(rounds=min(headway.rounds, _MAX_ROUNDS))
        solutions += solve([part.problem], [start], settings, headway=headway)
    return solutions


def _trim(trial: Trial, most: int, tol: float, threads: int) -> Trial | None:
    """The trial without its smallest groups, if it then has `most` non-zeros and is certified."""
    sizes = []  # the norm of each non-zero's group
    for part, (code, *_) in zip(trial.parts, trial.solutions, strict=True):
        terms = part.problem.penalty.terms_at(code.indices)
        norms = part.signal_unit * terms.spread(terms.norms(code.values))
        sizes.append(np.where(code.values != 0, norms, 0))
    cutoff = np.sort(np.concatenate(sizes, axis=None))[-most - 1]
    solutions = []
    for part, solution, size in zip(trial.parts, trial.solutions, sizes, strict=True):
        problem, keep = part.problem, np.atleast_2d(size > cutoff).any(axis=0)
        index, values, background = solution.code
        code = Coefficients(index[keep], values[..., keep], background)
        with Team(threads) as team:
            objective = Point.start(problem, problem.grouped_operator(team), code).objective
        bounds = solution.bounds._replace(primal=objective)
        if not problem.stopping_rule(SHARE_OF_TOL * tol).is_met(bounds):
            return None
        solutions.append(solution._replace(code=code, bounds=bounds))
    return Trial(trial.parts, solutions, _count_nonzeros(trial.parts, solutions))


def _target(settings: Settings) -> Target:
    if settings.target_nonzeros is not None:
        most = settings.target_nonzeros
        return Target(math.ceil(0.98 * most), most, _NONZEROS_AIM * most, -1.2, _count_nonzeros)
    assert settings.target_error is not None
    # A little under, because the code's own error is measured again with other rounding.
    error = settings.target_error
    return Target(0.9905 * error, 0.9995 * error, 0.995 * error, 0.7, _error)


def _first_penalty(parts: list[Posed], settings: Settings, largest: float) -> float:
    """From how large the correlations of such a residual would be; infinite if the code is zero."""
    empty = [(part, part.problem.data.value(part.problem.empty_residual)) for part in parts]
    error = _root_mean_square(empty)
    if settings.target_error is not None:
        if error <= settings.target_error:
            return math.inf
        error, deviations = settings.target_error, 2.5
    else:
        assert settings.target_nonzeros is not None
        samples = sum(part.problem.data.signal.size for part in parts)
        deviations = 0.5 * (samples / settings.target_nonzeros) ** 0.6
    first = parts[0]
    norm = float(np.median(first.atom_norms)) * first.blur_gain
    return min(deviations * error * math.sqrt(first.sample_weight_unit) * norm, 0.7 * largest)


def _count_nonzeros(parts: list[Posed], solutions: list[Solution]) -> float:
    return sum(int(np.count_nonzero(solution.code.values)) for solution in solutions)


def _error(parts: list[Posed], solutions: list[Solution]) -> float:
    misfits = []
    for part, solution in zip(parts, solutions, strict=True):
        problem, (index, values, background) = part.problem, solution.code
        charges = problem.penalty.value(index, values) + problem.background_value(background)
        misfits.append((part, max(solution.bounds.primal - charges, 0)))
    return _root_mean_square(misfits)


def _root_mean_square(misfits: list[tuple[Posed, float]]) -> float:
    """Over the known samples, from each part's data term in its own units."""
    data = [part.problem.data for part, _ in misfits]
    known = sum(each.signal.size if each.mask is None else each.mask.sum() for each in data)
    return math.sqrt(2 * sum(part.objective_unit * value for part, value in misfits) / (known or 1))


def _largest_score(problem: Problem, team: Team, rough: bool) -> float:
    if problem.is_lasso:
        return problem.largest_score(problem.operator(team), problem.data.signal, rough)
    dual = problem.back_project(problem.data.dual_of(problem.empty_residual))
    return GroupScanner(problem, problem.grouped_operator(team), rough)(dual)[0].largest
