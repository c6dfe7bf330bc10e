"""Finding, adding and removing a chain's events."""

import numpy as np

from striate.events.kernels import subroutine
from striate.events.sampling.kernels.layout import CELL_CAPACITY, Cells, Scratch, Triple, Window


@subroutine
def gather(cells: Cells, chain: int, window: Window, extent: Triple, scratch: Scratch) -> int:
    """List in `scratch.near` the events that overlap the window's, or overlap those; count them."""
    count = 0
    for z in _cells_around(cells, window, extent, 0):
        for y in _cells_around(cells, window, extent, 1):
            for x in _cells_around(cells, window, extent, 2):
                for slot in range(cells.counts[chain, z, y, x]):
                    copy_event(cells.events[chain, z, y, x, slot], scratch.near[count])
                    scratch.near_amplitudes[count] = cells.amplitudes[chain, z, y, x, slot]
                    count += 1
    return count


@subroutine
def has_room(cells: Cells, chain: int, event: np.ndarray) -> bool:
    """Whether this event's cell can take the two events that one move may bring."""
    return cells.counts[_cell_of(cells, chain, event)] + 2 <= CELL_CAPACITY


@subroutine
def insert(cells: Cells, chain: int, event: np.ndarray, amplitude: float) -> None:
    """Add an event, for which there is room."""
    cell = _cell_of(cells, chain, event)
    copy_event(event, cells.events[cell][cells.counts[cell]])
    cells.amplitudes[cell][cells.counts[cell]] = amplitude
    cells.counts[cell] += 1


@subroutine
def remove(cells: Cells, chain: int, event: np.ndarray) -> None:
    """Remove an event that is there."""
    cell = _cell_of(cells, chain, event)
    cells.counts[cell] -= 1
    events, amplitudes, last = cells.events[cell], cells.amplitudes[cell], cells.counts[cell]
    for slot in range(last):
        if are_same(events[slot], event):
            copy_event(events[last], events[slot])
            amplitudes[slot] = amplitudes[last]


@subroutine
def are_same(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two events have one position and one atom."""
    same_row = first[0] == second[0] and first[1] == second[1]
    return same_row and first[2] == second[2] and first[3] == second[3]


@subroutine
def copy_event(source: np.ndarray, target: np.ndarray) -> None:
    """Assigning a slice would check for overlap, and allocate."""
    for field in range(4):
        target[field] = source[field]


@subroutine
def _cell_of(cells: Cells, chain: int, event: np.ndarray) -> tuple[int, int, int, int]:
    return chain, event[0] // cells.size[0], event[1] // cells.size[1], event[2] // cells.size[2]


@subroutine
def _cells_around(cells: Cells, window: Window, extent: Triple, axis: int) -> range:
    grid, size, reach = cells.counts.shape[axis + 1], cells.size[axis], 2 * (extent[axis] - 1)
    if grid == 1:
        return range(1)
    first, last = max(window[0][axis] - reach, 0), window[1][axis] - 1 + reach
    return range(first // size, min(last // size + 1, grid))
