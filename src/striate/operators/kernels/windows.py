"""Copies between a signal, its tiles' windows and their strips. Only they know the boundary."""

import numpy as np
from numba import uint64

from striate.operators.kernels.compiler import subroutine
from striate.operators.kernels.layout import Layout
from striate.operators.kernels.vectors import add, lanes, load, store, zero


@subroutine
def scratch(size: int, like: np.ndarray) -> np.ndarray:
    """Zeros that start on a cache line."""
    raw = np.empty(size + 16, like.dtype)
    for n in range(len(raw)):
        raw[n] = 0
    start = -np.int64(raw.ctypes.data) % 64 // raw.itemsize
    return raw[start : start + size]


@subroutine
def window_size(layout: Layout) -> int:
    """The elements of one window, with the padding of its rows."""
    return layout.window[0] * layout.window[1] * layout.window[2] * layout.pitch


@subroutine
def new_window(layout: Layout, like: np.ndarray) -> np.ndarray:
    """Scratch for a window, with a spare row for the partners of its last samples."""
    return scratch(window_size(layout) + layout.pitch, like)


@subroutine
def new_strips(layout: Layout, like: np.ndarray) -> np.ndarray:
    """Scratch for all the strips of one window."""
    rows = layout.window[0] * layout.window[1] * layout.window[2]
    return scratch(layout.strips * rows * layout.strip_width, like)


@subroutine
def fill_window(layout: Layout, tile: int, signal: np.ndarray, window: np.ndarray) -> None:
    """Copy a tile's samples into its window."""
    for n in range(len(window)):
        window[n] = 0
    _exchange(layout, tile, signal, window, np.int64(0), signal.size, np.bool_(False))


@subroutine
def add_windows(
    layout: Layout, starts: np.ndarray, windows: np.ndarray, signal: np.ndarray, low: int, high: int
) -> None:
    """Add the windows of the tiles that have coefficients to the flat positions `low` to `high`.

    Each sample takes its windows in the tiles' order, however the positions are shared out.
    """
    _, depth, height, width = signal.shape
    _, planes, rows, columns = layout.window
    # Along the first axis that has a length, most windows can be seen to lie elsewhere.
    axis, size, reach = (0, depth, planes) if depth > 1 else (1, height, rows)
    if depth * height == 1:
        axis, size, reach = 2, width, columns
    slab = depth * height * width // size
    first, last = low // slab, (high - 1) // slab
    for tile in range(len(windows)):
        begin = layout.origins[tile, axis] - layout.lead[axis]
        wraps = layout.periodic and (begin < 0 or begin + reach > size)
        if starts[tile] < starts[tile + 1] and (wraps or first - reach < begin <= last):
            _exchange(layout, tile, signal, windows[tile], low, high, np.bool_(True))


@subroutine
def _exchange(
    layout: Layout,
    tile: int,
    signal: np.ndarray,
    window: np.ndarray,
    low: int,
    high: int,
    add_to_signal: bool,
) -> None:
    """Copy the flat positions `low` to `high` into a tile's window, or add the window to them."""
    channels, planes, rows, columns = layout.window
    _, depth, height, width = signal.shape
    origins, lead, samples = layout.origins, layout.lead, signal.reshape(-1)
    front, top = origins[tile, 0] - lead[0], origins[tile, 1] - lead[1]
    left, skipped = origins[tile, 2] - lead[2], 0
    if layout.periodic:
        front, top, left = front % depth, top % height, left % width
    elif left < 0:
        left, skipped = 0, -left
    for plane in range(planes):
        z, y = (front + plane) % depth if layout.periodic else front + plane, top - 1
        for row in range(rows if 0 <= z < depth else 0):
            y = 0 if layout.periodic and y == height - 1 else y + 1
            x, column = left, skipped
            while column < columns and 0 <= y < height:
                run, start = min(columns - column, width - x), (z * height + y) * width + x
                begin, end = max(start, low), min(start + run, high)
                for channel in range(channels if begin < end else 0):
                    # Unsigned indices spare Numba's test for negative ones, which stops vectors.
                    there = uint64(channel * depth * height * width + begin)
                    window_row = (channel * planes + plane) * rows + row
                    here = uint64(window_row * layout.pitch + column + begin - start)
                    if add_to_signal:
                        for i in range(uint64(end - begin)):
                            samples[there + i] += window[here + i]
                    else:
                        for i in range(uint64(end - begin)):
                            window[here + i] = samples[there + i]
                x, column = 0, column + run if layout.periodic else columns


@subroutine
def cut_strips(layout: Layout, window: np.ndarray, strips: np.ndarray) -> None:
    """Copy a window into its overlapping strips."""
    channels, width = layout.window[0], layout.strip_width
    rows = layout.window[1] * layout.window[2]
    for strip in range(layout.strips):
        for channel in range(channels):
            for column in range(0, width, lanes(zero(window))):
                here, there = _first_rows(layout, strip, channel, column)
                for row in range(rows):
                    samples = load(window, here + row * layout.pitch)
                    store(strips, there + row * channels * width, samples)


@subroutine
def join_strips(layout: Layout, strips: np.ndarray, window: np.ndarray) -> None:
    """Set the window to the sum of the strips, and clear them for the next tile."""
    for n in range(len(window)):
        window[n] = 0
    channels, width = layout.window[0], layout.strip_width
    rows = layout.window[1] * layout.window[2]
    for strip in range(layout.strips):
        for channel in range(channels):
            for column in range(0, width, lanes(zero(window))):
                here, there = _first_rows(layout, strip, channel, column)
                for _ in range(rows):
                    store(window, here, add(load(window, here), load(strips, there)))
                    store(strips, there, zero(strips))
                    here, there = here + layout.pitch, there + channels * width


@subroutine
def _first_rows(layout: Layout, strip: int, channel: int, column: int) -> tuple[int, int]:
    """The places of a strip's first row of a channel, in the window and in the strips."""
    rows = layout.window[1] * layout.window[2]
    in_window = channel * rows * layout.pitch + strip * layout.shifts
    in_strips = (strip * rows * layout.window[0] + channel) * layout.strip_width
    return in_window + column, in_strips + column
