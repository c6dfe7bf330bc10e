"""Groups of coefficients, and the scan that scores them. A lone coefficient is a group of one."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from striate.operators.kernels.compiler import kernel, subroutine
from striate.operators.kernels.crew import Crew, claim, claimed
from striate.operators.kernels.layout import WORD_BITS, Layout
from striate.operators.kernels.scan import (
    INVERSE_FLOOR,
    choose_in_run,
    correlate_band,
    transform_window,
)
from striate.operators.kernels.scan_table import SCAN_ATOMS, ScanTable
from striate.operators.kernels.vectors import lanes, lowest_bit, zero_run
from striate.operators.kernels.windows import fill_window, new_window, scratch


class Grouping(NamedTuple):
    """Which atoms are scored together, and how."""

    labels: np.ndarray  # (K,), from 0 to G - 1
    weights: np.ndarray  # (G or 1, depth, height, width), or empty: what to divide the scores by
    excess_costs: np.ndarray  # (G,), or empty: what a squared score beyond 1 costs at a weight of 1


class GroupScan(NamedTuple):
    """What `scan_groups` writes."""

    chosen: np.ndarray  # (tiles, G, words): a bit for each group; those that are set stay so
    largest: np.ndarray  # (tiles,): the largest score
    excess: np.ndarray  # (tiles,): the cost of all scores beyond 1


@kernel
def sum_by_group(numbers: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """Add each value to the sum of its number."""
    for n in range(len(values)):
        sums[uint64(numbers[n])] += values[n]


@kernel
def number_groups(
    starts: np.ndarray, keys: np.ndarray, labels: np.ndarray, position_bits: int, out: np.ndarray
) -> int:
    """Give each coefficient of a support its group's number, and count the groups."""
    numbers = np.full((labels.max() + 1) << position_bits, -1, np.int32)
    count = 0
    for tile in range(len(starts) - 1):
        first_of_tile = count
        for n in range(starts[tile], starts[tile + 1]):
            key = uint64(_group_key(keys[n], labels, position_bits))
            if numbers[key] < first_of_tile:
                numbers[key] = count
                count += 1
            out[n] = numbers[key]
    return count


@kernel
def mark_groups(
    starts: np.ndarray,
    keys: np.ndarray,
    labels: np.ndarray,
    position_bits: int,
    words: np.ndarray,
) -> None:
    """Set the bits of the groups of a support's coefficients, in each tile's `words`."""
    for tile in range(len(words)):
        for n in range(starts[tile], starts[tile + 1]):
            key = _group_key(keys[n], labels, position_bits)
            words[tile, uint64(key) // uint64(WORD_BITS)] |= np.int64(1) << key % WORD_BITS


@subroutine
def _group_key(key: int, labels: np.ndarray, position_bits: int) -> int:
    position = key & (1 << position_bits) - 1
    return labels[uint64(key >> position_bits)] << position_bits | position


@subroutine
def _add_squares(
    correlations: np.ndarray, labels: np.ndarray, inverse_floor: float, run: int, sums: np.ndarray
) -> None:
    """Add the squared scores of `(K, run)` correlations to the `(G, run)` sums of their groups."""
    for k in range(len(labels)):
        source, target = uint64(k * run), uint64(labels[k] * run)
        for lane in range(uint64(run)):
            correlation = correlations[source + lane]
            score = max(correlation, correlation * inverse_floor)
            sums[target + lane] += score * score


@subroutine
def _score(
    sums: np.ndarray, grouping: Grouping, count: int, run: int, valid: int, place: tuple[int, ...]
) -> float:
    """Turn `(G, run)` sums of squares into scores, and give the cost of those beyond 1."""
    weights, costs = grouping.weights, grouping.excess_costs
    zero, one = sums.dtype.type(0), sums.dtype.type(1)
    for n in range(uint64(count * run)):
        sums[n] = np.sqrt(sums[n])
    excess = 0.0
    for group in range(count if len(weights) or len(costs) else 0):
        at, total = uint64(group * run), zero
        if len(weights):
            factors = weights[group % len(weights), place[0], place[1], place[2] :]
            for lane in range(uint64(valid)):
                total += max(sums[at + lane] - factors[lane], zero) ** 2
                sums[at + lane] /= factors[lane]
        else:
            for lane in range(uint64(valid)):
                beyond = max(sums[at + lane] - one, zero)
                total += beyond * beyond
        if len(costs):
            excess += total * costs[group]
    return excess


@subroutine
def _zero_chosen(scores: np.ndarray, chosen: np.ndarray, position: int, run: int) -> float:
    """Zero the scores of the groups that are chosen already, and give the largest of them."""
    word, first_bit = divmod(position, WORD_BITS)
    largest = 0.0
    for group in range(len(chosen)):
        bits = chosen[group, word] >> first_bit
        if run < WORD_BITS:
            bits &= (1 << run) - 1
        while bits:
            at = uint64(group * run + lowest_bit(bits))
            largest = max(largest, scores[at])
            scores[at] = 0
            bits &= bits - 1
    return largest


@kernel
def scan_groups(
    crew: Crew,
    layout: Layout,
    table: ScanTable,
    grouping: Grouping,
    signals: np.ndarray,
    selection: np.ndarray,
    out: GroupScan,
) -> None:
    """As an exact `scan`, for each group's norm of correlations with all the `signals`.

    Groups that are chosen already do not compete with the others for being a position's best.
    """
    layers, _, depth, height, width = signals.shape
    tile_depth, tile_height, tile_width = layout.tile
    terms, rows = table.to_rows.shape
    count, pitch, run = out.chosen.shape[1], layout.pitch, lanes(zero_run(selection))
    row_size = -(-len(grouping.labels) // SCAN_ATOMS) * SCAN_ATOMS * run

    window = new_window(layout, selection)
    layer_size = layout.window[0] * layout.window[1] * table.bands * terms * pitch
    transformed = scratch(layers * layer_size, selection)
    products = scratch(terms * SCAN_ATOMS * run, selection)
    correlations = scratch(rows * row_size, selection)
    sums = scratch(rows * count * run, selection)
    inside = scratch(2 * run, selection)  # from `run - n`, it starts with n ones
    for lane in range(run):
        inside[lane] = 1

    while claim(crew, len(out.chosen)):
        for tile in range(*claimed(crew)):
            for layer in range(layers):
                fill_window(layout, tile, signals[layer], window)
                transform_window(layout, table, window, transformed[layer * layer_size :])
            z, y, x = layout.origins[tile, 0], layout.origins[tile, 1], layout.origins[tile, 2]
            for plane in range(min(tile_depth, depth - z)):
                for top in range(0, min(tile_height, height - y), rows):
                    for column in range(0, min(tile_width, width - x), run):
                        at = (plane * table.bands + top // rows) * terms * pitch + column
                        for n in range(len(sums)):
                            sums[n] = 0
                        for layer in range(layers):
                            start = layer * layer_size + at
                            correlate_band(table, transformed, start, pitch, products, correlations)
                            for row in range(rows):
                                _add_squares(
                                    correlations[row * row_size :],
                                    grouping.labels,
                                    selection[INVERSE_FLOOR],
                                    run,
                                    sums[row * count * run :],
                                )
                        valid = min(run, width - x - column)
                        for row in range(top, min(top + rows, height - y)):
                            scores, chosen = sums[(row - top) * count * run :], out.chosen[tile]
                            place = (z + plane, y + row, x + column)
                            out.excess[tile] += _score(scores, grouping, count, run, valid, place)
                            position = (plane * tile_height + row) * tile_width + column
                            held = _zero_chosen(scores, chosen, position, run)
                            new = choose_in_run(
                                scores, inside[run - valid :], selection, position, chosen
                            )
                            out.largest[tile] = max(out.largest[tile], held, new)
