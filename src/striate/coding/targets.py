"""Find the penalty at which a code has a given error or number of non-zeros.

Either is nearly a power of the penalty, so the search takes secant steps between logarithms. Each
solve goes on from the last, and is only as exact as its distance from the target deserves. All
together therefore cost little more than one solve at the right penalty.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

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
_MAX_FACTOR = 4.0  # of the penalty, likewise
_MIN_SECANT = 0.25  # a shorter step of its logarithm shows less than the solves' errors do
_SHARE_OF_CHORD = 0.6
_MIN_PENALTY = 1e-6  # of the largest
_MIN_BRACKET = 1e-3  # between penalties on either side of a target that none meets
# A code with a few non-zeros too many is still certified without its smallest, so aim at that.
_NONZEROS_AIM, _MOST_TRIMMED = 1.04, 1.1
_MAX_SOLVES = 40
_MAX_ROUNDS = 10  # that a solve remembers; rounds grow long, and the last solves need few steps


class _Target(NamedTuple):
    """A figure of the code must lie from `least` to `most`."""

    least: float
    most: float
    aim: float
    exponent: float  # a first guess at the power of the penalty that the figure follows
    measure: Callable[[list[Posed], list[Solution]], float]

    def miss(self, figure: float) -> float:
        """The logarithm of the figure over the aim."""
        return math.log(max(figure / self.aim, 1e-3))


class _Trial(NamedTuple):
    parts: list[Posed]
    solutions: list[Solution]
    figure: float

    @property
    def penalty(self) -> float:
        return self.parts[0].penalty


def penalty_guess(signal: Prepared) -> float:
    """A penalty of about the largest one's size, which keeps a scan's scores in range."""
    peak = float(np.abs(signal.detail).max()) * float(np.abs(signal.dictionary.atoms).max())
    gain = signal.geometry.blur.gain if signal.geometry.blur else 1
    return signal.typical_weight * gain * peak or 1.0


def largest_penalty(parts: Sequence[Posed], threads: int) -> float:
    """The smallest penalty at which the code of every part is zero."""
    with Team(threads) as team:
        return max(part.penalty * _largest_score(part.problem, team) for part in parts)


def solve_to_target(
    parts: list[Posed], settings: Settings, solve: SolveAll, threads: int
) -> tuple[list[Posed], list[Solution]]:
    """The parts of one signal at the penalty that meets the settings' target, and their solutions.

    Raises:
        InputError: If no penalty brings the error down to its target.
    """
    target, largest = _target(settings), largest_penalty(parts, threads)
    penalty = _first_penalty(parts, settings, largest)
    if not 0 < penalty < largest:  # the zero code is the answer
        parts = [part.at_penalty(1.01 * largest or part.penalty) for part in parts]
        return parts, _go_on(parts, None, settings, solve)

    search = _Search(target, _MIN_PENALTY * largest, largest)
    tol, spent, last = max(_FIRST_TOL, settings.tol), 0, None
    for _ in range(_MAX_SOLVES):
        parts = [part.at_penalty(penalty) for part in parts]
        stage = replace(settings, tol=tol, max_iter=settings.max_iter - spent)
        solutions = _go_on(parts, last, stage, solve)
        spent += max(solution.iterations for solution in solutions)
        last = _Trial(parts, solutions, target.measure(parts, solutions))
        if spent >= settings.max_iter:
            break
        is_final = tol <= settings.tol
        may_trim = (
            is_final and settings.target_nonzeros and 1 < last.figure / target.most <= _MOST_TRIMMED
        )
        if may_trim and (trimmed := _trim(last, int(target.most), settings.tol, threads)):
            search.answer = trimmed
            break
        penalty = search.next_penalty(last, is_final)
        if search.answer:
            break
        wanted = _TOL_PER_MISS * abs(math.log(penalty / last.penalty))
        tol = max(min(max(wanted, tol / _MAX_TOL_FALL), tol / _MIN_TOL_FALL), settings.tol)

    found = search.answer or last
    assert found, "there was a solve"
    if search.answer and found.figure > target.most:
        raise InputError(
            f"target_error={settings.target_error:g} is out of reach: even at a penalty of "
            f"{found.penalty:.3g} the error is {found.figure:.3g}"
        )
    reason = {} if search.answer else {"stop_reason": "max_iter"}
    return found.parts, [each._replace(iterations=spent, **reason) for each in found.solutions]


def _go_on(
    parts: list[Posed], last: _Trial | None, settings: Settings, solve: SolveAll
) -> list[Solution]:
    """Solve each part, from where the last trial left it."""
    solutions = []
    for number, part in enumerate(parts):
        start, headway = Coefficients.empty(part.problem.dtype), None
        if last and len((earlier := last.solutions[number]).code.indices):
            start = earlier.code
            if earlier.headway and earlier.dual.dtype == part.problem.dtype:
                headway = earlier.headway.scaled(part.penalty / last.penalty)
                headway = headway._replace(rounds=min(headway.rounds, _MAX_ROUNDS))
        solutions += solve([part.problem], [start], settings, headway=headway)
    return solutions


def _trim(trial: _Trial, most: int, tol: float, threads: int) -> _Trial | None:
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
    return _Trial(trial.parts, solutions, _count_nonzeros(trial.parts, solutions))


class _Search:
    """Chooses each penalty. Only solves at the final tolerance can bracket or meet the target."""

    def __init__(self, target: _Target, least_penalty: float, largest_penalty: float) -> None:
        self._target, self._exponent = target, target.exponent
        self._low, self._high = least_penalty, largest_penalty
        self._floor, self._largest = least_penalty, largest_penalty
        self._last: tuple[float, float] | None = None  # a penalty, and its miss
        self._under: _Trial | None = None  # the nearest final one whose figure is too small
        self.answer: _Trial | None = None

    def next_penalty(self, trial: _Trial, is_final: bool) -> float:
        """The penalty to try after this one, unless that sets `answer`."""
        target, penalty = self._target, trial.penalty
        miss = target.miss(trial.figure)
        must_fall = (trial.figure > target.most) == (target.exponent > 0)
        if not is_final:
            must_fall = miss * target.exponent > 0
        if is_final:
            self._low, self._high = (self._low, penalty) if must_fall else (penalty, self._high)
            if trial.figure <= target.most:
                self._under = trial
            is_closed = self._high <= self._low * (1 + _MIN_BRACKET)
            if target.least <= trial.figure <= target.most or (is_closed and self._under):
                self.answer = self._under
            elif is_closed:  # keep going the way that lowers the figure
                self._low, self._high = self._floor, 2 * self._high
        if must_fall and penalty <= self._floor and (is_final or trial.figure > 1.1 * target.most):
            self.answer = trial

        if self._last and abs(moved := math.log(penalty / self._last[0])) > _MIN_SECANT:
            ratio = (miss - self._last[1]) / moved / self._exponent
            self._exponent *= min(max(ratio, 0.5), 2)
        elif not self._last and target.exponent < 0:
            # A count falls ever more steeply, to 1 at the largest penalty.
            chord = math.log(max(trial.figure, 1)) / math.log(penalty / self._largest)
            self._exponent = min(target.exponent, _SHARE_OF_CHORD * chord)
        self._last = penalty, miss
        limit = math.log(_MAX_FACTOR)
        wanted = max(
            penalty * math.exp(min(max(-miss / self._exponent, -limit), limit)), self._floor
        )
        if self._low < wanted < self._high or wanted == self._low == self._floor:
            return wanted
        return math.sqrt(penalty * (self._low if must_fall else self._high))


def _target(settings: Settings) -> _Target:
    if settings.target_nonzeros is not None:
        most = settings.target_nonzeros
        return _Target(math.ceil(0.98 * most), most, _NONZEROS_AIM * most, -1.2, _count_nonzeros)
    assert settings.target_error is not None
    error = (
        settings.target_error
    )  # met from a little under: it is measured again, with other rounding
    return _Target(0.9905 * error, 0.9995 * error, 0.995 * error, 0.7, _error)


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
        deviations = 0.55 * math.sqrt(samples / settings.target_nonzeros)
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


def _largest_score(problem: Problem, team: Team) -> float:
    if problem.is_lasso:
        return problem.largest_score(problem.operator(team), problem.data.signal)
    dual = problem.back_project(problem.data.dual_of(problem.empty_residual))
    return GroupScanner(problem, problem.grouped_operator(team))(dual)[0].largest
