"""Inner products between events, over the samples that count.

A table gives them where nothing is missing. Near an edge or a mask, each dropped sample's part is
taken off again, so both are exact.
"""

import numpy as np

from striate.events.kernels import subroutine
from striate.events.sampling.kernels.layout import Tables, Triple, Window


@subroutine
def overlap(tables: Tables, first: np.ndarray, second: np.ndarray) -> float:
    """The inner product of two events of amplitude 1."""
    atoms, (depth, height, width) = len(tables.gram), tables.extent
    dz, dy, dx = second[0] - first[0], second[1] - first[1], second[2] - first[2]
    if abs(dz) >= depth or abs(dy) >= height or abs(dx) >= width:
        return 0.0
    column = (dx + width - 1) * atoms + second[3]
    total = tables.gram[first[3], dz + depth - 1, dy + height - 1, column]
    if not tables.is_cut[first[0], first[1], first[2]]:
        return total
    for channel in range(len(tables.dropped)):
        for z in range(max(dz, 0), depth + min(dz, 0)):
            for y in range(max(dy, 0), height + min(dy, 0)):
                for x in range(max(dx, 0), width + min(dx, 0)):
                    if tables.dropped[channel, first[0] + z, first[1] + y, first[2] + x]:
                        of_first = _element(tables, first[3], channel, (z, y, x))
                        of_second = _element(tables, second[3], channel, (z - dz, y - dy, x - dx))
                        total -= of_first * of_second
    return total


@subroutine
def add_overlaps(
    tables: Tables, event: np.ndarray, factor: float, window: Window, out: np.ndarray
) -> None:
    """Add to `out` the event's inner product with each candidate of a window, times `factor`."""
    atoms, (depth, height, width) = len(tables.gram), tables.extent
    corner = event[0] - depth + 1, event[1] - height + 1, event[2] - width + 1
    _add_box(tables.gram[event[3]], corner, atoms, factor, window, out)
    if not tables.is_cut[event[0], event[1], event[2]]:
        return
    for channel in range(len(tables.dropped)):
        for z in range(depth):
            for y in range(height):
                for x in range(width):
                    if tables.dropped[channel, event[0] + z, event[1] + y, event[2] + x]:
                        part = -factor * _element(tables, event[3], channel, (z, y, x))
                        shifted = corner[0] + z, corner[1] + y, corner[2] + x
                        _add_box(tables.influence[channel], shifted, atoms, part, window, out)


@subroutine
def copy_window(table: np.ndarray, atoms: int, window: Window, out: np.ndarray) -> None:
    """Copy a window's candidates from a table of the whole signal's."""
    (low, high), start = window, 0
    for z in range(low[0], high[0]):
        for y in range(low[1], high[1]):
            source, target = table[z, y, low[2] * atoms : high[2] * atoms], out[start:]
            for i in range(len(source)):
                target[i] = source[i]
            start += len(source)


@subroutine
def _element(tables: Tables, atom: int, channel: int, place: Triple) -> float:
    depth, height, width = tables.extent
    column = (width - 1 - place[2]) * len(tables.gram) + atom
    return tables.influence[channel, depth - 1 - place[0], height - 1 - place[1], column]


@subroutine
def _add_box(
    box: np.ndarray, corner: Triple, atoms: int, factor: float, window: Window, out: np.ndarray
) -> None:
    """Add the part of `box`, placed at `corner`, that lies in the window."""
    low, high = window
    first = max(low[2], corner[2])
    count = min((high[2] - first) * atoms, box.shape[2] - (first - corner[2]) * atoms)
    if count <= 0:
        return
    for z in range(max(low[0], corner[0]), min(high[0], corner[0] + box.shape[0])):
        for y in range(max(low[1], corner[1]), min(high[1], corner[1] + box.shape[1])):
            row = (z - low[0]) * (high[1] - low[1]) + y - low[1]
            source = box[z - corner[0], y - corner[1], (first - corner[2]) * atoms :]
            target = out[(row * (high[2] - low[2]) + first - low[2]) * atoms :]
            for i in range(count):
                target[i] += factor * source[i]
