"""The dictionary and its adjoint on a sparse set of coefficients.

Tile `t` owns `keys[starts[t] : starts[t + 1]]`.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from striate.operators.kernels.compiler import kernel, subroutine
from striate.operators.kernels.crew import Crew, block_size, claim, claimed
from striate.operators.kernels.layout import Layout, Stencil, Triple
from striate.operators.kernels.rounding import round_samples
from striate.operators.kernels.vectors import (
    accumulate,
    broadcast,
    fma,
    lanes,
    load,
    store_sums,
    to_floats,
    zero,
)
from striate.operators.kernels.windows import (
    add_windows,
    cut_strips,
    fill_window,
    join_strips,
    new_strips,
    new_window,
)

_GROUP = 4  # so many correlations are summed together, which hides a multiply-add's latency


class Workspace(NamedTuple):
    """One thread's scratch for a tile."""

    window: np.ndarray
    strips: np.ndarray  # of the window
    sums: np.ndarray  # strips that are all zero between tiles
    places: np.ndarray  # of coefficients, in the window or the strips
    atoms: np.ndarray  # their places in the table
    values: np.ndarray


@kernel
def locate(
    layout: Layout, shape: Triple, index: np.ndarray, tiles: np.ndarray, keys: np.ndarray
) -> None:
    """Find the tile and the key of each of these increasing flat indices into `(K, *shape)`."""
    depth, height, width = shape
    tile_depth, tile_height, tile_width = layout.tile
    tiles_down, tiles_across = -(-height // tile_height), -(-width // tile_width)
    row_start, row_tile, row_key = -width, 0, 0
    for n in range(len(index)):
        if index[n] >= row_start + width:
            row = index[n] // width
            plane, y = divmod(row, height)
            atom, z = divmod(plane, depth)
            row_start = row * width
            row_tile = (z // tile_depth * tiles_down + y // tile_height) * tiles_across
            row_in_tile = z % tile_depth * tile_height + y % tile_height
            row_key = (atom << layout.position_bits) + row_in_tile * tile_width
        block, x = divmod(index[n] - row_start, tile_width)
        tiles[n] = row_tile + block
        keys[n] = row_key + x


@subroutine
def new_workspace(layout: Layout, starts: np.ndarray, like: np.ndarray) -> Workspace:
    """Scratch for any tile of a support."""
    most = 0
    for tile in range(len(starts) - 1):
        most = max(most, starts[tile + 1] - starts[tile])
    return Workspace(
        new_window(layout, like),
        new_strips(layout, like),
        new_strips(layout, like),
        np.zeros(most + _GROUP, np.int32),
        np.zeros(most + _GROUP, np.int32),
        np.empty(most + _GROUP, like.dtype),
    )


@subroutine
def _offsets(stencil: Stencil, key: int, position_bits: int) -> tuple[int, int]:
    """Where a coefficient's samples start, and where its atom does in the table."""
    atom, position = key >> position_bits, key & (1 << position_bits) - 1
    spot = uint64(position)
    return stencil.spots[spot, 0], stencil.spots[spot, 1] + atom * stencil.per_atom


@subroutine
def analyse_tile(
    layout: Layout,
    stencil: Stencil,
    tile: int,
    keys: np.ndarray,
    signal: np.ndarray,
    workspace: Workspace,
    out: np.ndarray,
) -> None:
    """Set `out` to the correlations of one tile's coefficients with the signal."""
    if not len(keys):
        return
    steps, table, bits = stencil.steps, stencil.table, layout.position_bits
    samples, sums, unit = workspace.window, workspace.values, stencil.unit
    fill_window(layout, tile, signal, samples)
    if stencil.partner:
        unit *= round_samples(samples, stencil.partner)
    if stencil.in_strips:
        cut_strips(layout, samples, workspace.strips)
        samples = workspace.strips

    width, places, atoms = lanes(zero(table)), workspace.places, workspace.atoms
    for n in range(len(keys)):
        places[n], atoms[n] = _offsets(stencil, keys[n], bits)
    for n in range(len(keys), len(keys) + _GROUP):
        places[n] = atoms[n] = 0
    for n in range(0, len(keys), _GROUP):
        at0, atom0 = places[uint64(n)], atoms[uint64(n)]
        at1, atom1 = places[uint64(n + 1)], atoms[uint64(n + 1)]
        at2, atom2 = places[uint64(n + 2)], atoms[uint64(n + 2)]
        at3, atom3 = places[uint64(n + 3)], atoms[uint64(n + 3)]
        sum0 = sum1 = sum2 = sum3 = zero(table)
        for i in range(len(steps)):
            step, row = steps[i], i * width
            sum0 = fma(load(samples, at0 + step), load(table, atom0 + row), sum0)
            sum1 = fma(load(samples, at1 + step), load(table, atom1 + row), sum1)
            sum2 = fma(load(samples, at2 + step), load(table, atom2 + row), sum2)
            sum3 = fma(load(samples, at3 + step), load(table, atom3 + row), sum3)
        store_sums(sums, n, (to_floats(sum0), to_floats(sum1), to_floats(sum2), to_floats(sum3)))
    factor = out.dtype.type(unit)
    for n in range(len(keys)):
        out[n] = factor * sums[n]


@subroutine
def _add_runs(
    places: np.ndarray,
    atoms: np.ndarray,
    values: np.ndarray,
    run_length: int,
    sums: np.ndarray,
    table: np.ndarray,
) -> None:
    """Looking up an address among the stores would stall them, so this loop looks up no more."""
    width = lanes(zero(table))
    for n in range(len(values)):
        at, atom, value = places[n], atoms[n], broadcast(values, n)
        for i in range(run_length):
            accumulate(sums, at + i * width, value, load(table, atom + i * width))


@subroutine
def synthesise_tile(
    layout: Layout,
    stencil: Stencil,
    keys: np.ndarray,
    values: np.ndarray,
    workspace: Workspace,
    window: np.ndarray,
) -> None:
    """Set a tile's window to the sum of its atoms, scaled by `values`, if it has any."""
    if not len(keys):
        return
    steps, table, width = stencil.steps, stencil.table, lanes(zero(stencil.table))
    places, atoms, live, sums = workspace.places, workspace.atoms, workspace.values, workspace.sums
    count = uint64(0)
    for n in range(len(keys)):  # gather the non-zeros without a branch: zeros come at random
        places[count], atoms[count] = _offsets(stencil, keys[n], layout.position_bits)
        live[count] = values[n]
        count += uint64(values[n] != 0)
    for run in range(0, len(steps), stencil.run_length):
        from_run = sums[steps[run] :], table[run * width :]
        _add_runs(places, atoms, live[:count], stencil.run_length, *from_run)
    join_strips(layout, sums, window)


@kernel
def analyse(
    crew: Crew,
    layout: Layout,
    stencil: Stencil,
    starts: np.ndarray,
    keys: np.ndarray,
    signal: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set `out` to each coefficient's correlation of its atom with the signal."""
    workspace = new_workspace(layout, starts, out)
    while claim(crew, len(starts) - 1):
        for tile in range(*claimed(crew)):
            own = slice(starts[tile], starts[tile + 1])
            analyse_tile(layout, stencil, tile, keys[own], signal, workspace, out[own])


@kernel
def synthesise(
    crew: Crew,
    layout: Layout,
    stencil: Stencil,
    starts: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    windows: np.ndarray,
    signal: np.ndarray,
) -> None:
    """Add the atoms, scaled by `values`, to the signal. `windows` is scratch, a row a tile."""
    workspace = new_workspace(layout, starts, values)
    while claim(crew, len(windows)):
        for tile in range(*claimed(crew)):
            own = slice(starts[tile], starts[tile + 1])
            synthesise_tile(layout, stencil, keys[own], values[own], workspace, windows[tile])
    positions = signal.size // len(signal)
    size = block_size(positions)
    while claim(crew, -(-positions // size)):
        first, last = claimed(crew)
        add_windows(layout, starts, windows, signal, first * size, min(last * size, positions))


@kernel
def accumulate_patches(
    layout: Layout,
    stencil: Stencil,
    starts: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    signal: np.ndarray,
    table: np.ndarray,
) -> None:
    """Add the samples under each coefficient, times its value, to its atom's place in `table`."""
    steps, width = stencil.steps, lanes(zero(table))
    window = new_window(layout, table)
    for tile in range(len(starts) - 1):
        fill_window(layout, tile, signal, window)
        for n in range(starts[tile], starts[tile + 1]):
            at, atom = _offsets(stencil, keys[n], layout.position_bits)
            value = broadcast(values, n)
            for i in range(len(steps)):
                accumulate(table, atom + i * width, value, load(window, at + steps[i]))
