"""Secant steps on the logarithm of the penalty, of which a code's figures are nearly powers."""

import math
from collections.abc import Callable
from typing import NamedTuple

from striate.coding.pose import Posed
from striate.solvers.loop import Solution

_MAX_FACTOR = 4.0  # of the penalty, from one trial to the next
_MIN_SECANT = 0.25  # a shorter step of its logarithm shows less than the solves' errors do
_SHARE_OF_CHORD = 0.5  # the slope of a count, over that of its line to the largest penalty
_MIN_PENALTY = 1e-6  # of the largest
_MIN_BRACKET = 1e-3  # between penalties on either side of a target that none meets


class Target(NamedTuple):
    """A figure of the code must lie from `least` to `most`."""

    least: float
    most: float
    aim: float
    exponent: float  # a first guess at the power of the penalty that the figure follows
    measure: Callable[[list[Posed], list[Solution]], float]

    def miss(self, figure: float) -> float:
        """The logarithm of the figure over the aim."""
        return math.log(max(figure / self.aim, 1e-3))


class Trial(NamedTuple):
    """A signal's parts at one penalty, their solutions, and the target's figure for those."""

    parts: list[Posed]
    solutions: list[Solution]
    figure: float

    @property
    def penalty(self) -> float:
        """The user's."""
        return self.parts[0].penalty


class Search:
    """Chooses each penalty. Only solves at the final tolerance can bracket or meet the target."""

    def __init__(self, target: Target, largest_penalty: float) -> None:
        self._target, self._exponent = target, target.exponent
        self._floor, self._largest = _MIN_PENALTY * largest_penalty, largest_penalty
        self._low, self._high = self._floor, self._largest  # the bracket
        self._last: tuple[float, float] | None = None  # a penalty, and its miss
        self._under: Trial | None = None  # the nearest final one whose figure is too small
        self.answer: Trial | None = None

    def next_penalty(self, trial: Trial, is_final: bool) -> float:
        """The penalty to try after this one, unless that sets `answer`."""
        target, penalty = self._target, trial.penalty
        miss = target.miss(trial.figure)
        is_too_large = trial.figure > target.most if is_final else miss > 0
        must_fall = is_too_large == (target.exponent > 0)
        if is_final:
            self._narrow(trial, must_fall)
        if must_fall and penalty <= self._floor and (is_final or trial.figure > 1.1 * target.most):
            self.answer = trial

        self._learn_exponent(trial, miss)
        limit = math.log(_MAX_FACTOR)
        factor = math.exp(min(max(-miss / self._exponent, -limit), limit))
        wanted = max(penalty * factor, self._floor)
        if self._low < wanted < self._high or wanted == self._low == self._floor:
            return wanted
        return math.sqrt(penalty * (self._low if must_fall else self._high))

    def _narrow(self, trial: Trial, must_fall: bool) -> None:
        target, penalty = self._target, trial.penalty
        self._low, self._high = (self._low, penalty) if must_fall else (penalty, self._high)
        if trial.figure <= target.most:
            self._under = trial
        is_closed = self._high <= self._low * (1 + _MIN_BRACKET)
        if target.least <= trial.figure <= target.most or (is_closed and self._under):
            self.answer = self._under
        elif is_closed:  # on a limit of the first bracket, which a rough background has set
            self._low, self._high = self._floor, 2 * self._high

    def _learn_exponent(self, trial: Trial, miss: float) -> None:
        if self._last and abs(moved := math.log(trial.penalty / self._last[0])) > _MIN_SECANT:
            ratio = (miss - self._last[1]) / moved / self._exponent
            self._exponent *= min(max(ratio, 0.5), 2)
        elif not self._last and self._exponent < 0:
            # A count falls ever more steeply, to 1 at the largest penalty.
            chord = math.log(max(trial.figure, 1)) / math.log(trial.penalty / self._largest)
            self._exponent = min(self._exponent, _SHARE_OF_CHORD * chord)
        self._last = trial.penalty, miss
