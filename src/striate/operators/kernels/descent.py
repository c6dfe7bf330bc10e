"""A round of the working-set solver: conjugate-gradient steps on the dual, in one kernel.

Sums are kept for each tile and each block of positions, and added in order, so results do not
depend on the number of threads.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from striate.operators.kernels.compiler import kernel, subroutine
from striate.operators.kernels.conjugate import descent_and_overlap, memory_of, turn_by
from striate.operators.kernels.crew import Crew, block_size, claim, claimed
from striate.operators.kernels.entries import SUMS, Entries, Proximal, probe, shrink
from striate.operators.kernels.fft import new_buffers
from striate.operators.kernels.layout import Layout, Stencil
from striate.operators.kernels.sparse import analyse_tile, new_workspace, synthesise_tile
from striate.operators.kernels.whitening import (
    Whitening,
    filter_components,
    from_components,
    to_components,
)
from striate.operators.kernels.windows import add_windows

# Places in `Shared.numbers`. The last `SUMS` are the lengths that the line search tries.
MEAN_LENGTH, _LENGTH, _DESCENT, _MEMORY, _SLOPE, _CURVATURE, _TRIALS = range(7)
NUMBERS = _TRIALS + SUMS


class Schedule(NamedTuple):
    """The steps of a round."""

    steps: int
    steps_per_anchor: int
    overshoot: float  # the anchor goes this share of the way to the code
    anchor_memory: float  # the share of the direction that outlives such a move
    trial_lengths: np.ndarray  # (SUMS,), in mean lengths
    whitens: bool


class Signals(NamedTuple):
    """Arrays of `(channels, positions)`."""

    signal: np.ndarray
    mask: np.ndarray  # or empty
    dual: np.ndarray
    direction: np.ndarray  # zero at first
    gradients: np.ndarray  # two, for even and for odd steps; zero at first
    scaled: np.ndarray  # the preconditioned gradient


class Shared(NamedTuple):
    """What the phases of a step hand on."""

    windows: np.ndarray  # (tiles, window)
    tile_sums: np.ndarray  # (tiles, SUMS)
    block_sums: np.ndarray  # (blocks, 2)
    numbers: np.ndarray  # (NUMBERS,)


@kernel
def descend(
    crew: Crew,
    shape: tuple[int, int, int, int],
    layout: Layout,
    stencils: tuple[Stencil, Stencil],
    entries: Entries,
    proximal: Proximal,
    whitening: Whitening,
    schedule: Schedule,
    signals: Signals,
    shared: Shared,
) -> None:
    """Take the steps, on the dual and the entries in place.

    `stencils` are for synthesis and for analysis. The round leaves the code in the entries' `work`,
    its sums in `tile_sums`, and its residual less the dual in the gradient of step `steps`.
    """
    writing, reading = stencils
    starts, keys, work = entries.starts, entries.keys, entries.work
    windows, tile_sums, block_sums, numbers = shared
    positions, direction = signals.dual.shape[1], signals.direction.reshape(shape)
    size, tiles, one = block_size(positions), len(windows), np.int64(1)
    blocks = -(-positions // size)
    workspace, buffers = new_workspace(layout, starts, work), new_buffers(whitening.plane)

    for step in range(schedule.steps + 1):
        is_last = step == schedule.steps
        moves_anchor = step % schedule.steps_per_anchor == 0 and 0 < step < schedule.steps
        overshoot = schedule.overshoot if moves_anchor else 0.0
        while claim(crew, tiles):
            for tile in range(*claimed(crew)):
                own = slice(starts[tile], starts[tile + 1])
                shrink(entries, tile, proximal, numbers[_LENGTH], overshoot, tile_sums[tile])
                synthesise_tile(layout, writing, keys[own], work[own], workspace, windows[tile])

        gradient, last_gradient = signals.gradients[step % 2], signals.gradients[1 - step % 2]
        scaled = signals.scaled if schedule.whitens else gradient
        while claim(crew, blocks):
            for block in range(*claimed(crew)):
                low, high = block * size, min((block + 1) * size, positions)
                _move_dual(signals, numbers[_LENGTH], gradient, low, high)
                add_windows(layout, starts, windows, gradient.reshape(shape), low, high)
                _negate_known(gradient, signals.mask, low, high)
                if schedule.whitens and not is_last:
                    to_components(whitening, gradient, scaled, low, high)
        if is_last:
            return

        if schedule.whitens:
            filter_components(crew, whitening, scaled, buffers)
        while claim(crew, blocks):
            for block in range(*claimed(crew)):
                low, high = block * size, min((block + 1) * size, positions)
                if schedule.whitens:
                    from_components(whitening, gradient, scaled, low, high)
                _measure_block(scaled, gradient, last_gradient, low, high, block_sums[block])
        while claim(crew, one):
            descent, overlap = _total(block_sums[:, 0]), _total(block_sums[:, 1])
            memory = memory_of(descent, overlap, numbers[_DESCENT])
            numbers[_DESCENT] = descent
            numbers[_MEMORY] = schedule.anchor_memory if moves_anchor else memory

        while claim(crew, blocks):
            for block in range(*claimed(crew)):
                low, high = block * size, min((block + 1) * size, positions)
                sums = block_sums[block]
                _turn_block(signals.direction, numbers[_MEMORY], scaled, gradient, low, high, sums)
        while claim(crew, one):
            numbers[_SLOPE], numbers[_CURVATURE] = (
                _total(block_sums[:, 0]),
                _total(block_sums[:, 1]),
            )
            typical = np.copysign(numbers[MEAN_LENGTH], numbers[_SLOPE])
            for trial in range(SUMS):
                numbers[_TRIALS + trial] = typical * schedule.trial_lengths[trial]

        while claim(crew, tiles):
            for tile in range(*claimed(crew)):
                own = slice(starts[tile], starts[tile + 1])
                analyse_tile(layout, reading, tile, keys[own], direction, workspace, work[own])
                probe(entries, tile, proximal, numbers[_TRIALS:], tile_sums[tile])
        while claim(crew, one):
            _choose_length(numbers, tile_sums)


@subroutine
def _move_dual(signals: Signals, length: float, out: np.ndarray, low: int, high: int) -> None:
    """Complete the last step on the dual, and set `out` to the dual less the signal."""
    dual, direction, signal = signals.dual, signals.direction, signals.signal
    step = dual.dtype.type(length)
    for channel in range(len(dual)):
        for n in range(uint64(low), uint64(high)):
            moved = dual[channel, n] + step * direction[channel, n]
            dual[channel, n], out[channel, n] = moved, moved - signal[channel, n]


@subroutine
def _negate_known(samples: np.ndarray, mask: np.ndarray, low: int, high: int) -> None:
    """Negate the known samples, and zero the others."""
    for channel in range(len(samples)):
        for n in range(uint64(low), uint64(high)):
            known = mask[channel, n] if len(mask) else True
            samples[channel, n] = -samples[channel, n] if known else samples.dtype.type(0)


@subroutine
def _measure_block(
    scaled: np.ndarray,
    gradient: np.ndarray,
    last_gradient: np.ndarray,
    low: int,
    high: int,
    sums: np.ndarray,
) -> None:
    sums[0] = sums[1] = 0
    for n in range(len(scaled)):
        pieces = scaled[n][low:high], gradient[n][low:high], last_gradient[n][low:high]
        descent, overlap = descent_and_overlap(*pieces)
        sums[0] += descent
        sums[1] += overlap


@subroutine
def _turn_block(
    direction: np.ndarray,
    memory: float,
    scaled: np.ndarray,
    gradient: np.ndarray,
    low: int,
    high: int,
    sums: np.ndarray,
) -> None:
    sums[0] = sums[1] = 0
    for n in range(len(scaled)):
        way = direction[n][low:high]
        slope, curvature = turn_by(way, memory, scaled[n][low:high], gradient[n][low:high])
        sums[0] += slope
        sums[1] += curvature


@subroutine
def _total(sums: np.ndarray) -> float:
    total = 0.0
    for row in range(len(sums)):
        total += sums[row]
    return total


@subroutine
def _choose_length(numbers: np.ndarray, tile_sums: np.ndarray) -> None:
    """The slope falls along the direction. Interpolate between the trials to where it is zero."""
    slope, length, fall = abs(numbers[_SLOPE]), 0.0, 0.0
    for trial in range(SUMS if slope else 0):
        next_length = numbers[_TRIALS + trial]
        next_fall = abs(_total(tile_sums[:, trial]) + next_length * numbers[_CURVATURE])
        if next_fall >= slope:
            length += (next_length - length) * (slope - fall) / (next_fall - fall)
            break
        length, fall = next_length, next_fall
    numbers[_LENGTH] = length
    numbers[MEAN_LENGTH] = np.sqrt(numbers[MEAN_LENGTH] * abs(length)) or numbers[MEAN_LENGTH]
