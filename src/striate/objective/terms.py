"""The penalty's formulas, on coefficients in any layout: a working set, dense maps or a code."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from striate.operators.kernels.groups import sum_by_group

Array = Any  # of NumPy or of torch; `xp` is then the module

_TINY = 1e-30  # stands in for a norm of zero, in float32 too


def project(values: Array, thresholds: Array, nonnegative: bool, xp: Any = np) -> Array:
    """The nearest correlations that the dual of `sum threshold |x|` allows."""
    capped = xp.minimum(values, thresholds)
    return capped if nonnegative else xp.maximum(capped, -thresholds, out=capped)


def soft_threshold(values: Array, thresholds: Array, nonnegative: bool, xp: Any = np) -> Array:
    """The proximal map of that penalty: by Moreau's identity, what `project` takes away."""
    projected = project(values, thresholds, nonnegative, xp)
    return xp.subtract(values, projected, out=projected)


class Groups:
    """Says which elements of an array belong together. Subclasses know a layout."""

    def sum(self, values: Array) -> Array:
        """One sum for each group."""
        raise NotImplementedError

    def spread(self, per_group: Array) -> Array:
        """Each element's group's value, or what broadcasts to that."""
        return per_group


@dataclass(frozen=True)
class AxisGroups(Groups):
    """The elements along one axis form a group."""

    axis: int

    def sum(self, values: Array) -> Array:
        """The axis stays, with a length of 1."""
        return values.sum(self.axis, keepdims=True)


@dataclass(frozen=True)
class NumberedGroups(Groups):
    """Each element of a flat array has its group's number."""

    numbers: np.ndarray  # int32, from 0
    count: int

    @classmethod
    def of(cls, keys: np.ndarray) -> "NumberedGroups":
        """The groups of elements whose integer keys are equal."""
        distinct, numbers = np.unique(keys, return_inverse=True)
        return cls(numbers.astype(np.int32), len(distinct))

    def sum(self, values: np.ndarray) -> np.ndarray:
        """`(count,)`."""
        sums = np.zeros(self.count, values.dtype)
        sum_by_group(self.numbers, values, sums)
        return sums

    def spread(self, per_group: np.ndarray) -> np.ndarray:
        """One value for each element."""
        return per_group.take(self.numbers)

    def common(self, values: np.ndarray) -> np.ndarray:
        """Undo `spread`."""
        per_group = np.empty(self.count, values.dtype)
        per_group[self.numbers] = values
        return per_group


@dataclass(frozen=True)
class Terms:
    """`sum threshold |x| + ridge |x|^2 / 2` over groups `x`, where `|x|` is the Euclidean norm.

    Without `groups`, each coefficient is one. The thresholds and ridges broadcast against one value
    for each group.
    """

    thresholds: Array
    ridges: Array | None = None
    groups: Groups | None = None
    nonnegative: bool = False
    xp: Any = np

    def times(self, factor: Array) -> "Terms":
        """This penalty, multiplied."""
        ridges = None if self.ridges is None else factor * self.ridges
        return replace(self, thresholds=factor * self.thresholds, ridges=ridges)

    def norms(self, values: Array) -> Array:
        """Of each group."""
        if self.groups is None:
            return abs(values)
        return self.xp.sqrt(self.groups.sum(values * values))

    def spread(self, per_group: Array) -> Array:
        """Each coefficient's group's value, or what broadcasts to that."""
        return per_group if self.groups is None else self.groups.spread(per_group)

    def charges(self, norms: Array) -> Array:
        """Each group's part of the penalty, from its norm."""
        if self.ridges is None:
            return norms * self.thresholds
        return norms * (self.thresholds + 0.5 * self.ridges * norms)

    def proximal(self, values: Array) -> Array:
        """The code that minimises the penalty plus half its squared distance from `values`."""
        if self.groups is None:
            code = soft_threshold(values, self.thresholds, self.nonnegative, self.xp)
            if self.ridges is not None:
                code /= 1 + self.ridges
            return code
        allowed = self._allowed(values)
        return allowed * self.spread(self._shrinkage(self.norms(allowed)))

    def proximal_slopes(self, code: Array) -> tuple[Array, Array]:
        """Where `proximal` gives `code`, its Jacobian is `own + shared shared'`; these two.

        Both have the code's shape, and the product is within each group.
        """
        norms, damping = self.norms(code), 1 if self.ridges is None else 1 + self.ridges
        kept = norms * damping / (norms * damping + self.thresholds)  # of the argument's norm
        shared = self.xp.sqrt((1 - kept) / damping) / (norms + _TINY)
        return (code != 0) * self.spread(kept / damping), code * self.spread(shared)

    def subgradient_part(self, values: Array) -> Array:
        """What `proximal` takes away, which is a subgradient at its result."""
        if self.groups is None and self.ridges is None:
            return project(values, self.thresholds, self.nonnegative, self.xp)
        return values - self.proximal(values)

    def gradient(self, code: Array) -> Array:
        """The least subgradient at a code: zero for its empty groups."""
        norms = self.norms(code)
        slopes = self.thresholds if self.ridges is None else self.thresholds + self.ridges * norms
        return code / self.spread(norms + _TINY) * self.spread(slopes)

    def scores(self, correlations: Array) -> Array:
        """How far each group's correlations with a dual go towards its threshold, which is 1."""
        return self.norms(self._allowed(correlations)) / self.thresholds

    def conjugates(self, scores: Array) -> Array:
        """What a dual pays for each group's score. Without ridges, none may pass 1."""
        excess = (scores - 1).clip(min=0) * self.thresholds
        return 0.5 * excess * excess / self.ridges

    def _allowed(self, values: Array) -> Array:
        return values.clip(min=0) if self.nonnegative else values

    def _shrinkage(self, norms: Array) -> Array:
        factors = (norms - self.thresholds).clip(min=0) / (norms + _TINY)
        return factors if self.ridges is None else factors / (1 + self.ridges)
