"""The Markov chain's one move, and sweeps of it.

A move lifts one event out of a window, or none. It may nudge a second, and then draws one event or
none anywhere in the window, with new amplitudes for the neighbours. So it adds, removes, shifts,
relabels, splits or merges events, and leaves the posterior as it is.
"""

import math

import numpy as np

from striate.events.kernels import kernel, subroutine
from striate.events.sampling.kernels.cells import (
    are_same,
    copy_event,
    gather,
    has_room,
    insert,
    remove,
)
from striate.events.sampling.kernels.layout import (
    MAX_FREE,
    Cells,
    Scratch,
    Tables,
    Terms,
    Triple,
    Window,
)
from striate.events.sampling.kernels.numbers import below, normal, normal_above, uniform
from striate.events.sampling.kernels.overlaps import add_overlaps, copy_window
from striate.events.sampling.kernels.weights import contains, count_candidates, event_of, weigh

_LIFTED, _UNNUDGED, _NUDGED, _NEW = range(4)  # rows of `Scratch.spare`
_OUT_OF_REACH = 1e9


@kernel
def sweep(
    tables: Tables,
    terms: Terms,
    cells: Cells,
    effort: np.ndarray,
    sweeps: int,
    jobs: np.ndarray,
    scratch: Scratch,
) -> None:
    """Tile each job's box with windows, `sweeps` times at random offsets, and make moves in them.

    A row of `jobs` holds a chain, a seed, and the low and the high corner of a box. `effort` holds
    the mean number of moves in a window, for each chain and cell.
    """
    depth, height, width = cells.size
    for job in jobs:
        scratch.random[0] = job[1]
        for _ in range(sweeps):
            front = job[2] - below(scratch.random, depth)
            top = job[3] - below(scratch.random, height)
            left = job[4] - below(scratch.random, width)
            for z in range(front, job[5], depth):
                for y in range(top, job[6], height):
                    for x in range(left, job[7], width):
                        low = max(z, job[2]), max(y, job[3]), max(x, job[4])
                        high = (
                            min(z + depth, job[5]),
                            min(y + height, job[6]),
                            min(x + width, job[7]),
                        )
                        moves = _effort_in((low, high), cells.size, effort[job[0]])
                        for _ in range(int(moves + uniform(scratch.random))):
                            _move(tables, terms, cells, job[0], (low, high), scratch)


@subroutine
def _effort_in(window: Window, size: Triple, effort: np.ndarray) -> float:
    low, high = window
    z = (low[0] + high[0] - 1) // (2 * size[0])
    y = (low[1] + high[1] - 1) // (2 * size[1])
    return effort[z, y, (low[2] + high[2] - 1) // (2 * size[2])]


@subroutine
def _move(
    tables: Tables, terms: Terms, cells: Cells, chain: int, window: Window, scratch: Scratch
) -> None:
    atoms = len(tables.gram)
    found = gather(cells, chain, window, tables.extent, scratch)
    near = _lift(window, found, scratch)
    # Free amplitudes are drawn without their bound, and many would seldom all respect it.
    most = below(scratch.random, MAX_FREE // 2 + 1) if terms.nonnegative else MAX_FREE
    free = _choose_free(window, tables.extent, near, most, scratch)

    copy_window(tables.energy, atoms, window, scratch.energy)
    copy_window(tables.correlation, atoms, window, scratch.correlation)
    for fixed in range(free, near):
        factor = -scratch.near_amplitudes[fixed]
        add_overlaps(tables, scratch.near[fixed], factor, window, scratch.correlation)
    _weigh_with_nudge(tables, terms, window, free, near, scratch)

    candidate = _draw_candidate(scratch.weights, count_candidates(window, atoms), scratch.random)
    amplitude = _draw_amplitudes(terms, candidate, free, scratch)
    if candidate >= 0:
        event_of(window, atoms, candidate, scratch.spare[_NEW])
    if not _is_allowed(terms, cells, chain, candidate >= 0, free, scratch):
        return
    if near < found:
        remove(cells, chain, scratch.spare[_LIFTED])
    for row in range(free):
        remove(cells, chain, scratch.near[row] if row else scratch.spare[_UNNUDGED])
        insert(cells, chain, scratch.near[row], scratch.near_amplitudes[row])
    if candidate >= 0:
        insert(cells, chain, scratch.spare[_NEW], amplitude)


@subroutine
def _lift(window: Window, near: int, scratch: Scratch) -> int:
    """Take one of the window's events, or none, off the list, and return the list's length."""
    lifted, choices = -1, 1
    for row in range(near):
        if contains(window, scratch.near[row]):
            choices += 1
            if below(scratch.random, choices) == 0:
                lifted = row
    if lifted < 0:
        return near
    _swap(scratch, lifted, near - 1)
    copy_event(scratch.near[near - 1], scratch.spare[_LIFTED])
    return near - 1


@subroutine
def _choose_free(window: Window, extent: Triple, near: int, most: int, scratch: Scratch) -> int:
    """Put first the window's events, in random order, and then the nearest around it."""
    low, high = window
    for row in range(near):
        rank = uniform(scratch.random)
        for axis in range(3):
            place = scratch.near[row, axis]
            distance = max(low[axis] - place, place - high[axis] + 1, 0)
            rank += distance if 2 * distance <= extent[axis] else _OUT_OF_REACH
        scratch.ranks[row] = rank
    for free in range(min(near, most)):
        nearest = free
        for row in range(free + 1, near):
            if scratch.ranks[row] < scratch.ranks[nearest]:
                nearest = row
        if scratch.ranks[nearest] >= _OUT_OF_REACH:
            return free
        _swap(scratch, free, nearest)
    return min(near, most)


@subroutine
def _swap(scratch: Scratch, first: int, second: int) -> None:
    near, amplitudes, ranks = scratch.near, scratch.near_amplitudes, scratch.ranks
    for field in range(4):
        near[first, field], near[second, field] = near[second, field], near[first, field]
    amplitudes[first], amplitudes[second] = amplitudes[second], amplitudes[first]
    ranks[first], ranks[second] = ranks[second], ranks[first]


@subroutine
def _weigh_with_nudge(
    tables: Tables, terms: Terms, window: Window, free: int, near: int, scratch: Scratch
) -> None:
    """Weigh the candidates, after a Metropolis step for the first free event.

    That step sums over every way to add one more event, so two that overlap can move together
    where neither could alone.
    """
    event, unnudged, nudged = scratch.near[0], scratch.spare[_UNNUDGED], scratch.spare[_NUDGED]
    copy_event(event, unnudged)
    is_nudged = free > 0 and contains(window, event) and _nudge(tables, window, near, scratch)
    log_total_if_nudged = 0.0
    # Weigh the nudged state, the present one, and the nudged one again if it is accepted. One call
    # serves all three, since each is inlined and takes seconds to compile.
    for turn in range(0 if is_nudged else 1, 3):
        copy_event(unnudged if turn == 1 else nudged, event)
        log_total = weigh(tables, terms, window, free, near, scratch)
        if turn == 0:
            log_total_if_nudged = log_total
        elif not is_nudged or log_total_if_nudged - log_total < math.log(uniform(scratch.random)):
            return


@subroutine
def _nudge(tables: Tables, window: Window, near: int, scratch: Scratch) -> bool:
    """Propose another place or atom for the first free event; is it in the window, and vacant?"""
    event, random = scratch.spare[_NUDGED], scratch.random
    copy_event(scratch.near[0], event)
    is_far = below(random, 2) == 0
    for axis in range(3):
        reach = max((window[1][axis] - window[0][axis]) // 3, 1) if is_far else 1
        if tables.is_cut.shape[axis] > 1:
            event[axis] += below(random, 2 * reach + 1) - reach
    if is_far and below(random, 2) == 0:
        event[3] = below(random, len(tables.gram))
    for other in range(near):
        if are_same(event, scratch.near[other]):
            return False
    return contains(window, event)


@subroutine
def _draw_candidate(weights: np.ndarray, candidates: int, random: np.ndarray) -> int:
    """A candidate by its weight, or -1 for none."""
    remaining = uniform(random) - weights[candidates]
    if remaining > 0:
        for candidate in range(candidates):
            remaining -= weights[candidate]
            if remaining <= 0:
                return candidate
    return -1


@subroutine
def _draw_amplitudes(terms: Terms, candidate: int, free: int, scratch: Scratch) -> float:
    """Return the candidate's amplitude, and redraw the free events' given that."""
    amplitude, random = 0.0, scratch.random
    if candidate >= 0:
        deviation = 1 / math.sqrt(scratch.precision[candidate])
        z = scratch.shift[candidate] * deviation
        step = normal_above(random, -z) if terms.nonnegative else normal(random)
        amplitude = (z + step) * deviation
    for row in range(free - 1, -1, -1):
        value = scratch.solved[row] + normal(random)
        if candidate >= 0:
            value -= scratch.coupling[row, candidate] * amplitude
        for later in range(row + 1, free):
            value -= scratch.cholesky[later, row] * scratch.near_amplitudes[later]
        scratch.near_amplitudes[row] = value / scratch.cholesky[row, row]
    return amplitude


@subroutine
def _is_allowed(
    terms: Terms, cells: Cells, chain: int, adds: bool, free: int, scratch: Scratch
) -> bool:
    for row in range(free if terms.nonnegative else 0):
        if scratch.near_amplitudes[row] <= 0:
            return False
    is_nudged = free > 0 and not are_same(scratch.near[0], scratch.spare[_UNNUDGED])
    if is_nudged and not has_room(cells, chain, scratch.near[0]):
        return False
    return not adds or has_room(cells, chain, scratch.spare[_NEW])
