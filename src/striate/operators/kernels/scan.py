"""The adjoint at every position, reduced at once to one bit per coefficient and never stored."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from striate.operators.kernels.compiler import kernel, subroutine
from striate.operators.kernels.crew import Crew, claim, claimed
from striate.operators.kernels.layout import WORD_BITS, Layout, Stencil
from striate.operators.kernels.rounding import MAX_SAMPLE, round_samples
from striate.operators.kernels.scan_table import FAST_ROWS, SCAN_ATOMS, ScanTable
from striate.operators.kernels.sparse import analyse_tile, new_workspace
from striate.operators.kernels.vectors import (
    broadcast,
    broadcast_run,
    count_bits,
    fma,
    lanes,
    lanes_above,
    load,
    load_run,
    lowest_bit,
    max_lanes,
    maximum,
    multiply,
    store,
    to_floats,
    zero,
    zero_run,
)
from striate.operators.kernels.windows import fill_window, new_window, scratch

# Places in a scan's `selection`, which is an array so that vectors can be loaded from it.
INVERSE_FLOOR, MIN_SCORE, MIN_SHARE_OF_BEST = range(3)


class ScanOutput(NamedTuple):
    """What a scan writes."""

    chosen: np.ndarray  # (tiles, K, words): a bit for each coefficient
    largest: np.ndarray  # (tiles,): the largest score
    error: np.ndarray  # (tiles,): the most by which rounding to pairs has changed any score


class Listed(NamedTuple):
    """A support with its values."""

    starts: np.ndarray
    keys: np.ndarray
    values: np.ndarray


@subroutine
def transform_window(layout: Layout, table: ScanTable, window: np.ndarray, out: np.ndarray) -> None:
    """Turn each band of the window's rows into its terms."""
    to_terms, height, pitch = table.to_terms, layout.window[2], layout.pitch
    terms, rows = table.to_rows.shape
    at = 0
    for plane in range(layout.window[0] * layout.window[1]):
        for top in range(0, table.bands * rows, rows):
            for term in range(terms):
                for column in range(0, pitch, lanes(zero(window))):
                    total = zero(window)
                    for row in range(min(terms, height - top)):
                        samples = load(window, (plane * height + top + row) * pitch + column)
                        total = fma(samples, broadcast(to_terms, term * terms + row), total)
                    store(out, at + column, total)
                at += pitch


@subroutine
def correlate_band(
    table: ScanTable, window: np.ndarray, at: int, pitch: int, products: np.ndarray, out: np.ndarray
) -> None:
    """Set `out`, `(rows, atoms, run)`, to every atom's correlations in one band of positions."""
    offsets, taps, to_rows = table.offsets, table.taps, table.to_rows
    terms, rows = to_rows.shape
    run, row_size = lanes(zero_run(taps)), len(out) // rows
    tap = 0
    for block in range(0, row_size, SCAN_ATOMS * run):
        for term in range(terms):
            sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = zero_run(taps)
            for i in range(len(offsets)):
                samples = load_run(window, at + term * pitch + offsets[i])
                sum0 = fma(samples, broadcast_run(taps, tap), sum0)
                sum1 = fma(samples, broadcast_run(taps, tap + 1), sum1)
                sum2 = fma(samples, broadcast_run(taps, tap + 2), sum2)
                sum3 = fma(samples, broadcast_run(taps, tap + 3), sum3)
                sum4 = fma(samples, broadcast_run(taps, tap + 4), sum4)
                sum5 = fma(samples, broadcast_run(taps, tap + 5), sum5)
                tap += SCAN_ATOMS
            place = term * SCAN_ATOMS * run
            store(products, place, to_floats(sum0))
            store(products, place + run, to_floats(sum1))
            store(products, place + 2 * run, to_floats(sum2))
            store(products, place + 3 * run, to_floats(sum3))
            store(products, place + 4 * run, to_floats(sum4))
            store(products, place + 5 * run, to_floats(sum5))
        for atom in range(0, SCAN_ATOMS * run, run):
            if rows == 1:
                store(
                    out, block + atom, multiply(load_run(products, atom), broadcast_run(to_rows, 0))
                )
                continue
            row0 = row1 = row2 = row3 = zero_run(out)
            for term in range(2 * FAST_ROWS - 1):
                product = load_run(products, term * SCAN_ATOMS * run + atom)
                row0 = fma(product, broadcast_run(to_rows, term * FAST_ROWS), row0)
                row1 = fma(product, broadcast_run(to_rows, term * FAST_ROWS + 1), row1)
                row2 = fma(product, broadcast_run(to_rows, term * FAST_ROWS + 2), row2)
                row3 = fma(product, broadcast_run(to_rows, term * FAST_ROWS + 3), row3)
            store(out, block + atom, row0)
            store(out, row_size + block + atom, row1)
            store(out, 2 * row_size + block + atom, row2)
            store(out, 3 * row_size + block + atom, row3)


@subroutine
def choose_in_run(
    correlations: np.ndarray,
    inside: np.ndarray,
    selection: np.ndarray,
    position: int,
    chosen: np.ndarray,
) -> float:
    """Set the bits of one run of positions, and return its largest score.

    `correlations` is `(atoms, run)`, and `inside` is 1 in the lanes that lie within the signal.
    """
    best = zero_run(selection)
    run, inverse_floor = lanes(best), broadcast_run(selection, INVERSE_FLOOR)
    for k in range(len(chosen)):
        correlation = load_run(correlations, k * run)
        best = maximum(best, maximum(correlation, multiply(correlation, inverse_floor)))
    best = multiply(best, load_run(inside, 0))
    share_of_best = multiply(best, broadcast_run(selection, MIN_SHARE_OF_BEST))
    needed = maximum(broadcast_run(selection, MIN_SCORE), share_of_best)
    hopeful = lanes_above(best, needed)
    if hopeful:
        word, bit = divmod(position, WORD_BITS)
        for k in range(len(chosen)):
            correlation = load_run(correlations, k * run)
            score = maximum(correlation, multiply(correlation, inverse_floor))
            chosen[k, uint64(word)] |= (lanes_above(score, needed) & hopeful) << bit
    return max_lanes(best)


@kernel
def scan(
    crew: Crew,
    tiles: np.ndarray,
    layout: Layout,
    table: ScanTable,
    weights: np.ndarray,
    signal: np.ndarray,
    selection: np.ndarray,
    out: ScanOutput,
) -> None:
    """Score every coefficient of these tiles; see `Convolution.scan`.

    `weights` is `(K or 1, depth, height, width)`, or empty.
    """
    _, depth, height, width = signal.shape
    tile_depth, tile_height, tile_width = layout.tile
    terms, rows = table.to_rows.shape
    count, pitch, run = out.chosen.shape[1], layout.pitch, lanes(zero_run(selection))
    row_size = -(-count // SCAN_ATOMS) * SCAN_ATOMS * run

    window = new_window(layout, selection)
    window_planes = layout.window[0] * layout.window[1]
    transformed = scratch((window_planes * table.bands * terms + 1) * pitch, selection)
    products = scratch(terms * SCAN_ATOMS * run, selection)
    correlations = scratch(rows * row_size, selection)
    inside = scratch(2 * run, selection)  # from `run - n`, it starts with n ones
    for lane in range(run):
        inside[lane] = 1
    to_rows = table.to_rows.copy()
    in_units = ScanTable(table.bands, table.to_terms, to_rows, table.offsets, table.taps, 0.0)

    while claim(crew, len(tiles)):
        for tile in tiles[slice(*claimed(crew))]:
            fill_window(layout, tile, signal, window)
            transform_window(layout, table, window, transformed)
            unit = round_samples(transformed, np.int64(1)) if table.error else 1.0
            for term in range(terms):
                for row in range(rows):
                    to_rows[term, row] = unit * table.to_rows[term, row]
            z, y, x = layout.origins[tile, 0], layout.origins[tile, 1], layout.origins[tile, 2]
            largest, chosen = 0.0, out.chosen[tile]
            for plane in range(min(tile_depth, depth - z)):
                for top in range(0, min(tile_height, height - y), rows):
                    for column in range(0, min(tile_width, width - x), run):
                        at = (plane * table.bands + top // rows) * terms * pitch + column
                        correlate_band(in_units, transformed, at, pitch, products, correlations)
                        valid = min(run, width - x - column)
                        for row in range(top, min(top + rows, height - y)):
                            of_row = correlations[(row - top) * row_size :]
                            for k in range(count if len(weights) else 0):
                                factors = weights[k % len(weights), z + plane, y + row]
                                for lane in range(valid):
                                    of_row[uint64(k * run + lane)] /= factors[x + column + lane]
                            position = (plane * tile_height + row) * tile_width + column
                            in_signal = inside[run - valid :]
                            score = choose_in_run(of_row, in_signal, selection, position, chosen)
                            largest = max(largest, score)
            out.largest[tile], out.error[tile] = largest, table.error * unit * MAX_SAMPLE


@kernel
def choose_among(
    crew: Crew,
    layout: Layout,
    stencil: Stencil,
    starts: np.ndarray,
    listed: np.ndarray,
    thresholds: np.ndarray,
    signal: np.ndarray,
    selection: np.ndarray,
    out: ScanOutput,
) -> None:
    """As `scan`, for the `listed` keys alone, with one threshold for each atom."""
    workspace = new_workspace(layout, starts, signal)
    scores, best = workspace.values.copy(), np.empty(1 << layout.position_bits, signal.dtype)
    words = out.chosen.reshape(len(out.chosen), -1)
    while claim(crew, len(words)):
        for tile in range(*claimed(crew)):
            keys = listed[starts[tile] : starts[tile + 1]]
            analyse_tile(layout, stencil, tile, keys, signal, workspace, scores)
            best[:] = 0
            for n in range(len(keys)):
                score = max(scores[n], scores[n] * selection[INVERSE_FLOOR])
                score /= thresholds[uint64(keys[n] >> layout.position_bits)]
                position = uint64(keys[n] & len(best) - 1)
                scores[n], best[position] = score, max(best[position], score)
            for n in range(len(keys)):
                share_of_best = selection[MIN_SHARE_OF_BEST] * best[uint64(keys[n] & len(best) - 1)]
                is_chosen = scores[n] > max(selection[MIN_SCORE], share_of_best)
                word, bit = _word_and_bit(keys[n])
                words[tile, word] |= np.int64(is_chosen) << bit
            out.largest[tile] = best.max()


@kernel
def choose_also(
    crew: Crew, old: Listed, keep: np.ndarray, words: np.ndarray, counts: np.ndarray
) -> None:
    """Set the bits of the coefficients to `keep`, and count the bits in each tile's `words`."""
    while claim(crew, len(words)):
        for tile in range(*claimed(crew)):
            bits = words[tile]
            for n in range(uint64(old.starts[tile]), uint64(old.starts[tile + 1])):
                word, bit = _word_and_bit(old.keys[n])
                bits[word] |= np.int64(keep[n]) << bit
            total = 0
            for place in range(len(bits)):
                total += count_bits(bits[place])
            counts[tile] = total


@kernel
def list_chosen(crew: Crew, words: np.ndarray, old: Listed, new: Listed) -> None:
    """Write a key of `new` for each set bit, and add the values of `old` to its zeros."""
    ranks = np.empty(words.shape[1], np.int64)  # the place of each word's first coefficient
    while claim(crew, len(words)):
        for tile in range(*claimed(crew)):
            end = new.starts[tile]
            for place in range(words.shape[1]):
                ranks[place] = end
                bits = words[tile, place]
                while bits:
                    new.keys[uint64(end)] = place * WORD_BITS + lowest_bit(bits)
                    bits &= bits - 1
                    end += 1
            for n in range(uint64(old.starts[tile]), uint64(old.starts[tile + 1])):
                word, bit = _word_and_bit(old.keys[n])
                earlier = count_bits(words[tile, word] & (1 << bit) - 1)
                # A dropped coefficient is zero, so adding it to a neighbour only saves a branch.
                target = min(ranks[word] + earlier, end - 1)
                if target >= new.starts[tile]:
                    new.values[uint64(target)] += old.values[n]


@subroutine
def _word_and_bit(key: int) -> tuple[np.uint64, int]:
    return uint64(key) // uint64(WORD_BITS), key & WORD_BITS - 1
