"""Run the network over an image of any size, in bounded memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from striate.restoration.observation import Observation

TILE = 512  # larger tensors come fresh from the system every time, which is slow
MARGIN = 48  # the network reaches further, but too faintly to matter


class Span(NamedTuple):
    """Along one axis: the pixels that a tile answers for, and those that it sees."""

    own: range
    seen: range

    def in_image(self, scale: float) -> slice:
        """Its own part of a result that has `scale` samples to a pixel."""
        return slice(int(self.own.start * scale), math.ceil(self.own.stop * scale))

    def in_tile(self, scale: float) -> slice:
        """The same part of the tile's result."""
        whole, offset = self.in_image(scale), int(self.seen.start * scale)
        return slice(whole.start - offset, whole.stop - offset)


@dataclass(frozen=True)
class Tiling:
    """How a picture is cut into overlapping tiles.

    Attributes:
        shape: The picture's height and width.
        alignment: Tiles start at multiples of this.
        side: About the most that a tile answers for.
        margins: How many more rows and columns it sees on each side.
        periodic: Past an edge of the picture, a tile sees the opposite one.
    """

    shape: tuple[int, ...]
    alignment: int
    side: int = TILE
    margins: tuple[int, int] = (MARGIN, MARGIN)
    periodic: bool = False

    def __iter__(self) -> Iterator[tuple[Span, Span]]:
        return product(self._spans(0), self._spans(1))

    def __len__(self) -> int:
        return len(self._spans(0)) * len(self._spans(1))

    @torch.no_grad()
    def run(
        self,
        infer: Callable[[Observation], Sequence[Tensor]],
        seen: Observation,
        outputs: Sequence[np.ndarray],
        scale: float,
        on_tile: Callable[[], None] = lambda: None,
    ) -> None:
        """Write what `infer` gives for each tile to `outputs`, of `scale` samples to a pixel."""
        for rows, columns in self:
            parts = infer(seen.window(rows.seen, columns.seen))
            for output, part in zip(outputs, parts, strict=True):
                own = part[0, :, rows.in_tile(scale), columns.in_tile(scale)]
                output[:, rows.in_image(scale), columns.in_image(scale)] = own.cpu().numpy()
            on_tile()

    def _spans(self, axis: int) -> list[Span]:
        size, margin = self.shape[axis], self._aligned(self.margins[axis])
        step = self._aligned(size / math.ceil(size / self.side))
        low, high = (-margin, size + margin) if self.periodic else (0, size)
        return [
            Span(range(first, last), range(max(first - margin, low), min(last + margin, high)))
            for first, last in pairwise([*range(0, size, step), size])
        ]

    def _aligned(self, length: float) -> int:
        return self.alignment * math.ceil(length / self.alignment)
