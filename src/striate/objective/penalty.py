"""How coefficients are charged."""

import math
from dataclasses import dataclass

import numpy as np

from striate.objective.terms import AxisGroups, Groups, NumberedGroups, Terms


@dataclass(frozen=True)
class L1Penalty:
    """`sum threshold |x|`, and infinite for a negative `x` if the code must be non-negative.

    Its dual allows each correlation of the dual with an atom to lie between `floor` and 1, in
    units of that coefficient's threshold. Kernels are told that interval and nothing else.
    Ridges and groups generalise it; `Terms` has the formulas. The members of a group share their
    threshold and their ridge.
    """

    atom_thresholds: np.ndarray  # (K,)
    weights: np.ndarray | None  # (K or 1, depth, height, width): further factors, at least 1
    nonnegative: bool
    positions: int  # of one map
    atom_ridges: np.ndarray | None = None  # (K,)
    labels: np.ndarray | None = None  # (K,), from 0: atoms of one label and position form a group
    layers: int = 1  # if more, values are `(layers, n)`, and each column is a group

    @property
    def is_plain(self) -> bool:
        """Whether it has neither ridges nor groups."""
        return self.atom_ridges is None and self.labels is None and self.layers == 1

    @property
    def floor(self) -> float:
        """The lowest correlation that the dual allows, in thresholds."""
        return -math.inf if self.nonnegative else -1.0

    @property
    def typical_threshold(self) -> float:
        """That of the cheapest atoms, which the code will mostly use."""
        factor = 1 if self.weights is None else np.median(self.weights)
        return float(self.atom_thresholds.min() * factor)

    def thresholds_at(self, index: np.ndarray) -> np.ndarray:
        """The thresholds of the coefficients at these flat indices into `(K, *shape)`."""
        thresholds = self.atom_thresholds[index // self.positions]
        if self.weights is not None:
            thresholds *= self.weights.ravel()[index % self.weights.size]
        return thresholds

    def value(self, index: np.ndarray, values: np.ndarray) -> float:
        """The charge for the non-zeros at these flat indices."""
        terms = self.terms_at(index)
        return float(terms.charges(terms.norms(values)).sum())

    def terms_at(self, index: np.ndarray) -> Terms:
        """The formulas for the coefficients at these flat indices."""
        if self.is_plain:
            return Terms(self.thresholds_at(index), nonnegative=self.nonnegative)
        atom_of, position = np.divmod(index, self.positions)
        groups = None
        if self.labels is not None:
            groups = NumberedGroups.of(self.labels[atom_of] * self.positions + position)
        return self.terms(self.thresholds_at(index), atom_of, groups)

    def terms(
        self, thresholds: np.ndarray, atom_of: np.ndarray, by_label: NumberedGroups | None
    ) -> Terms:
        """The formulas for a list of coefficients, in the precision of their thresholds."""
        ridges = None
        if self.atom_ridges is not None:
            ridges = self.atom_ridges.astype(thresholds.dtype).take(atom_of)
        groups: Groups | None = AxisGroups(0) if self.layers > 1 else by_label
        if by_label is not None:
            thresholds = by_label.common(thresholds)
            ridges = None if ridges is None else by_label.common(ridges)
        return Terms(thresholds, ridges, groups, self.nonnegative)

    def allows(self, values: np.ndarray) -> np.ndarray:
        """True for the values whose charge is finite."""
        return values >= 0 if self.nonnegative else np.ones(values.shape, bool)
