"""From a code's non-zeros to a fixed number of features."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from striate.model.code import Code, geometry_of

STATISTICS = ("rms", "mean", "max")


@dataclass(frozen=True)
class Pooling:
    """One feature for each channel that is coded apart, atom, sign and cell, in that order.

    Cells overlap: a coefficient counts fully at a cell's centre, and less in proportion up to the
    next cell's. A small shift of the signal then changes the features little.
    """

    channels: int
    atoms: int
    splits_signs: bool
    grid: tuple[int, ...]
    statistic: str

    @property
    def size(self) -> int:
        """The number of features."""
        return self.channels * self.atoms * (1 + self.splits_signs) * math.prod(self.grid)

    def names(self) -> list[str]:
        """Such as "atom3_positive_cell0_2", without the parts of which there is only one."""
        parts = [
            [f"channel{n}" for n in range(self.channels)] if self.channels > 1 else [""],
            [f"atom{n}" for n in range(self.atoms)],
            ["positive", "negative"] if self.splits_signs else [""],
            ["cell" + "_".join(map(str, cell)) for cell in np.ndindex(self.grid)]
            if math.prod(self.grid) > 1
            else [""],
        ]
        return ["_".join(filter(None, choice)) for choice in itertools.product(*parts)]

    def __call__(self, code: Code) -> np.ndarray:
        """A code's features, `(size,)`, in the units of its values."""
        geometry = geometry_of(code)
        shape = geometry.map_shape[-len(self.grid) :]
        channel, index = geometry.split_index(code.index)
        atom, *position = np.unravel_index(index, (self.atoms, *shape))
        row = channel * self.atoms + atom
        if self.splits_signs:
            row = 2 * row + (code.values < 0)
        magnitudes = np.abs(code.values, dtype=np.float64)

        cells = math.prod(self.grid)
        features = np.zeros((self.size // cells, cells))
        for cell, share in self._neighbours(position, shape):
            if self.statistic == "max":
                np.maximum.at(features, (row, cell), share * magnitudes)
            else:
                power = 2 if self.statistic == "rms" else 1
                np.add.at(features, (row, cell), share * magnitudes**power)
        if self.statistic != "max":
            features /= math.prod(shape) / cells
        return (np.sqrt(features) if self.statistic == "rms" else features).ravel()

    def _neighbours(
        self, position: list[np.ndarray], shape: tuple[int, ...]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """In turn, each of the nearest cells of every coefficient, and its share in that cell."""
        by_axis = []
        for place, length, count in zip(position, shape, self.grid, strict=True):
            in_cells = ((place + 0.5) * count / length - 0.5).clip(0, count - 1)
            before, beyond = np.floor(in_cells).astype(int), in_cells % 1
            by_axis.append([(before, 1 - beyond), (np.minimum(before + 1, count - 1), beyond)])
        for corner in itertools.product(*by_axis):
            cells, shares = zip(*corner, strict=True)
            yield np.ravel_multi_index(cells, self.grid), np.prod(shares, axis=0)
