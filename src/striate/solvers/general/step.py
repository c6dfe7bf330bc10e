"""One proximal step on a working set, solved through its signal-sized dual.

From an anchor `a`, the step minimises `P(x) + |x - a|^2 / (2 sigma)`, where `P` is the objective.
The unknowns are the code, any background, and any outliers `o`: Huber's charge for an error `e` is
the least `(e - o)^2 / 2 + huber |o|`. A dual `u` proposes each as

    prox(a + sigma K'u)

where `K` takes that unknown to the signal, and `prox` is the proximal map of `sigma` times its
charge. The dual's direction of ascent is the residual of those proposals, less `o + u / w`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from striate.objective.background import Roughness
from striate.objective.problem import Problem
from striate.objective.terms import NumberedGroups, Terms
from striate.operators.convolution import Support
from striate.operators.grouped import GroupedConvolution
from striate.operators.kernels.dense import blend, dot
from striate.solvers.protocol import Precondition
from striate.solvers.support import thresholds_of
from striate.solvers.tuning import GeneralTuning

_MAX_TRIALS = 60  # of a line search, which mostly takes one or two


class Unknowns(NamedTuple):
    """A point of the primal problem."""

    code: np.ndarray  # on a working set
    outliers: np.ndarray | None
    background: np.ndarray | None


class Sigmas(NamedTuple):
    """The length of the proximal step in each of the `Unknowns`."""

    code: float
    outliers: float
    background: float

    @classmethod
    def of(cls, sigma: float, tuning: GeneralTuning) -> "Sigmas":
        """Those that go with the code's."""
        return cls(sigma, tuning.outlier_sigma * sigma, tuning.background_sigma * sigma)


class Entries(NamedTuple):
    """A working set, and the penalty on it."""

    operator: GroupedConvolution
    support: Support
    terms: Terms

    @classmethod
    def of(cls, problem: Problem, operator: GroupedConvolution, support: Support) -> "Entries":
        """Look up the penalty of a support's coefficients."""
        penalty, convolution, by_label = problem.penalty, operator.convolution, None
        if penalty.labels is not None:
            by_label = NumberedGroups(*operator.number_groups(support))
        thresholds = thresholds_of(problem, convolution, support)
        return cls(
            operator, support, penalty.terms(thresholds, convolution.atom_of(support), by_label)
        )

    def synthesise(self, code: np.ndarray) -> np.ndarray:
        """`D code`."""
        return self.operator.synthesise(self.support, code)

    def analyse(self, scene: np.ndarray) -> np.ndarray:
        """`D' scene`."""
        return self.operator.analyse(self.support, scene)

    def charge(self, code: np.ndarray) -> float:
        """The penalty's value."""
        return float(self.terms.charges(self.terms.norms(code)).sum(dtype=np.float64))

    def any_of_group(self, flags: np.ndarray) -> np.ndarray:
        """`(n,)`: one flag for each group, given to each of its entries."""
        return self.terms.spread(flags).reshape(-1)


class _Thresholded:
    """The code or the outliers: `value` is the proximal map of `shifted`."""

    def __init__(
        self, terms: Terms, sigma: float, anchor: np.ndarray, correlation: np.ndarray
    ) -> None:
        self._proximal, self.sigma = terms.times(sigma).proximal, sigma
        self.anchor, self.shifted = anchor.copy(), anchor + sigma * correlation
        self.value = self._proximal(self.shifted)

    def aim(self, change: np.ndarray) -> None:
        """Begin a line search along a direction with these correlations."""
        self._change, self._base = change, dot(change, self.value)

    def fall(self, length: float) -> float:
        """Try a step, and give this unknown's share of the slope's fall."""
        shifted = self._change * (self.sigma * length)
        shifted += self.shifted
        self._trial = shifted, self._proximal(shifted)
        return dot(self._change, self._trial[1]) - self._base

    def settle(self, length: float) -> None:
        """Take the step that was tried last."""
        self.shifted, self.value = self._trial

    def move_anchor(self, share: float) -> None:
        """Move the anchor this share of the way to the value."""
        move = self.value - self.anchor
        blend(self.anchor, 1.0, move, share)
        blend(self.shifted, 1.0, move, share)
        self.value = self._proximal(self.shifted)


class _Smooth:
    """The background, with the methods of `_Thresholded`. Its proximal map is a filter."""

    def __init__(
        self, roughness: Roughness, sigma: float, anchor: np.ndarray, correlation: np.ndarray
    ) -> None:
        self._proximal = roughness.proximal(sigma, anchor.dtype)
        self.anchor, self.sigma = anchor.copy(), sigma
        self.value = self._proximal(anchor + sigma * correlation)

    def aim(self, change: np.ndarray) -> None:
        self._response = self._proximal(change)
        self._curvature = self.sigma * dot(change, self._response)

    def fall(self, length: float) -> float:
        return length * self._curvature

    def settle(self, length: float) -> None:
        blend(self.value, 1.0, self._response, self.sigma * length)

    def move_anchor(self, share: float) -> None:
        move = self.value - self.anchor
        blend(self.anchor, 1.0, move, share)
        blend(self.value, 1.0, self._proximal(move), share)


class ProximalStep:
    """Conjugate gradients on the dual, which they change in place."""

    def __init__(
        self, problem: Problem, entries: Entries, anchor: Unknowns, dual: np.ndarray, sigmas: Sigmas
    ) -> None:
        self._problem, self.entries, self.dual = problem, entries, dual
        seen = problem.back_project(dual)
        self._code = _Thresholded(entries.terms, sigmas.code, anchor.code, entries.analyse(seen))
        self._outliers = self._background = None
        if anchor.outliers is not None:
            limits = Terms(problem.data.limits)
            self._outliers = _Thresholded(limits, sigmas.outliers, anchor.outliers, dual)
        if problem.roughness and anchor.background is not None:
            self._background = _Smooth(
                problem.roughness, sigmas.background, anchor.background, seen
            )
        self._parts = [part for part in (self._code, self._outliers, self._background) if part]
        self._direction, self._scaled = np.zeros_like(dual), np.empty_like(dual)
        self._last_gradient, self._last_descent = self._direction, math.inf
        self._memory: float | None = 0.0  # of the last direction, if that is not to be found
        self._measured: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def proposal(self) -> Unknowns:
        """What the dual proposes. Later steps change its background."""
        outliers, background = self._outliers, self._background
        return Unknowns(
            self._code.value,
            outliers.value if outliers else None,
            background.value if background else None,
        )

    @property
    def correlation(self) -> np.ndarray:
        """`D'A' dual` on the working set."""
        return (self._code.shifted - self._code.anchor) / self._code.sigma

    @property
    def residual(self) -> np.ndarray:
        """That of the proposed code and background."""
        return self._measure()[0]

    @property
    def gradient(self) -> np.ndarray:
        """The direction of steepest ascent."""
        return self._measure()[1]

    @property
    def move_cost(self) -> float:
        """`|proposal - anchor|^2 / (2 sigma)`."""
        moves = [(part.value - part.anchor, part.sigma) for part in self._parts]
        return sum(dot(move, move) / (2 * sigma) for move, sigma in moves)

    def move_anchor(self, share: float, memory: float) -> None:
        """Begin the next proximal step, from this share of the way to the proposal.

        Its first direction keeps the share `memory` of the last.
        """
        for part in self._parts:
            part.move_anchor(share)
        self._measured, self._memory = None, memory

    def forget_direction(self) -> None:
        """Start the conjugate gradients afresh."""
        self._memory = 0.0

    def ascend(self, precondition: Precondition | None, guess: float, precision: float) -> float:
        """Take one step, to where the slope has fallen to `precision` of itself.

        Returns:
            The step's length, near which `guess` should be.
        """
        problem, gradient, direction = self._problem, self.gradient, self._direction
        scaled = precondition(gradient, self._scaled) if precondition else gradient
        descent = dot(scaled, gradient)
        memory, self._memory = self._memory, None
        if memory is None:  # Polak and Ribiere's
            memory = max(0.0, descent - dot(scaled, self._last_gradient)) / self._last_descent
        blend(direction, memory, scaled, 1.0)
        self._last_gradient, self._last_descent = gradient, descent or math.inf
        slope, curvature = dot(direction, gradient), problem.data.dual_energy(direction)
        if not (slope and curvature and math.isfinite(slope + curvature)):
            return 0.0

        seen = problem.back_project(direction)
        self._code.aim(self.entries.analyse(seen))
        if self._outliers:
            self._outliers.aim(direction)
        if self._background:
            self._background.aim(seen)

        def share_fallen(length: float) -> float:
            signed = math.copysign(length, slope)
            return (signed * curvature + sum(part.fall(signed) for part in self._parts)) / slope

        longest = abs(slope) / curvature
        length = math.copysign(_search(share_fallen, guess, longest, precision), slope)
        for part in self._parts:
            part.settle(length)
        blend(self.dual, 1.0, direction, length)
        self._measured = None
        return abs(length)

    def _measure(self) -> tuple[np.ndarray, np.ndarray]:
        if self._measured is None:
            problem, (code, outliers, background) = self._problem, self.proposal
            residual = problem.residual(self.entries.synthesise(code), background)
            gradient = residual - problem.data.unweighted(self.dual)
            if outliers is not None:
                gradient -= outliers
            self._measured = residual, gradient
        return self._measured


def _search(
    rising: Callable[[float], float], guess: float, longest: float, precision: float
) -> float:
    """Where a function that is 0 at 0 and at least 1 at `longest` is 1. That is tried last."""
    low, at_low, high, at_high = 0.0, 0.0, longest, math.inf
    length = min(guess, longest)
    for trial in range(_MAX_TRIALS):
        value = rising(tried := length)
        if not abs(value - 1) > precision or high - low <= precision * low:
            break
        if value < 1:
            low, at_low = length, value
        else:
            high, at_high = length, value
        if at_high == math.inf:
            length = min(length / value, longest) if value > 0 else longest
        elif trial % 3 == 2:  # a sharp bend would stall the secant
            length = math.sqrt(low * high) if low else high / 2
        else:
            length = low + (high - low) * (1 - at_low) / (at_high - at_low)
    return tried
