"""A dictionary as a linear operator on groups of coefficients."""

import math
from typing import NamedTuple

import numpy as np

from striate.operators.convolution import Convolution, Selection, Support
from striate.operators.kernels import groups
from striate.operators.kernels.layout import WORD_BITS
from striate.operators.kernels.scan_table import ScanTable, scan_seconds


class GroupScores(NamedTuple):
    """What a scan learns of a dual."""

    largest: float
    excess: float = 0.0  # the cost of all scores beyond 1, if a ridge allows any


class GroupedConvolution:
    """`D` and `D'`, where grey atoms may serve each of several `layers`: a signal's channels.

    The layers share one support, and their values are `(layers, n)`. With one they are `(n,)`.
    Atoms of one label at one position form a group, over all the layers.
    """

    def __init__(self, convolution: Convolution, layers: int, labels: np.ndarray | None) -> None:
        self.convolution, self.layers = convolution, layers
        self._labels = np.arange(len(convolution.atoms)) if labels is None else labels

    def synthesise(self, support: Support, values: np.ndarray) -> np.ndarray:
        """`D x`."""
        if self.layers == 1:
            return self.convolution.synthesise(support, values)
        return np.concatenate([self.convolution.synthesise(support, row) for row in values])

    def analyse(self, support: Support, signal: np.ndarray) -> np.ndarray:
        """`D' signal` on a support."""
        if self.layers == 1:
            return self.convolution.analyse(support, signal)
        return np.stack([self.convolution.analyse(support, layer[None]) for layer in signal])

    def in_use(self, values: np.ndarray) -> np.ndarray:
        """`(n,)`: True for the entries that are not zero in every layer."""
        return values != 0 if self.layers == 1 else np.asarray(values.any(axis=0))

    def number_groups(self, support: Support) -> tuple[np.ndarray, int]:
        """The number of each coefficient's group, and the count of groups."""
        numbers = np.empty(len(support.keys), np.int32)
        bits = self.convolution.layout.position_bits
        return numbers, groups.number_groups(*support, self._labels, bits, numbers)

    def scan(
        self,
        table: ScanTable,
        grouping: groups.Grouping,
        signal: np.ndarray,
        selection: Selection,
        held: Support,
    ) -> tuple[GroupScores, np.ndarray]:
        """Score every group by the norm of its correlations, as `Convolution.scan` does one.

        Args:
            table: The atoms to correlate with.
            grouping: The groups' weights, and the costs of their excess.
            signal: `(channels, *shape)`.
            selection: How to score the correlations, and which groups to choose.
            held: Its groups are chosen too, and do not compete with the others.

        Returns:
            The scores, and the members of the chosen groups as bits for `merge`.
        """
        operator = self.convolution
        tiles, bits = operator.tiles, operator.layout.position_bits
        shape = tiles, self._labels.max() + 1, (1 << bits) // WORD_BITS
        out = groups.GroupScan(np.zeros(shape, np.int64), np.zeros(tiles), np.zeros(tiles))
        groups.mark_groups(*held, self._labels, bits, out.chosen.reshape(tiles, -1))
        numbers = selection.as_array(signal.dtype)
        seconds = self.layers * scan_seconds(operator.atoms, math.prod(operator.shape))
        layers = signal.reshape(self.layers, -1, *operator.shape)
        arguments = operator.layout, table, grouping, layers, numbers, out
        operator.run(seconds, groups.scan_groups, *arguments)
        scores = GroupScores(float(out.largest.max()), float(out.excess.sum()))
        return scores, out.chosen.take(self._labels, axis=1)

    def merge(
        self, chosen: np.ndarray, support: Support, values: np.ndarray
    ) -> tuple[Support, np.ndarray]:
        """The support of a scan's choice, which holds every non-zero, and the values on it."""
        return self.convolution.merge(chosen, support, values, self.in_use(values))
