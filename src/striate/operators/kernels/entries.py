"""What a step of the working-set solver does to each coefficient of one tile.

With anchor `x` and correlations `c = D'u`, the current code is what is left of `x + sigma c` when
it is projected on `sigma` times the interval that the penalty allows a correlation. That interval
runs from `floor * threshold` to `threshold`.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from striate.operators.kernels.compiler import subroutine

SUMS = 4  # that `shrink` and `probe` each write


class Entries(NamedTuple):
    """The working set: a support, and four values for each of its coefficients."""

    starts: np.ndarray
    keys: np.ndarray
    threshold: np.ndarray
    anchor: np.ndarray
    correlation: np.ndarray
    work: np.ndarray  # the current code after `shrink`, and `D' direction` before it


class Proximal(NamedTuple):
    """The numbers that set the code, in the entries' precision."""

    floor: np.floating
    sigma: np.floating


@subroutine
def project(value: float, low: float, high: float) -> float:
    """The nearest number in an interval."""
    return min(max(value, low), high)


@subroutine
def shrink(
    entries: Entries,
    tile: int,
    proximal: Proximal,
    length: float,
    overshoot: float,
    sums: np.ndarray,
) -> None:
    """Finish a step of this length, move the anchor by `overshoot`, and put the code in `work`.

    `sums` gets the code's penalty, l1 norm, count of non-zeros and squared move from the anchor.
    """
    threshold, work = entries.threshold, entries.work
    anchor, correlation = entries.anchor, entries.correlation
    number, sigma = work.dtype.type, proximal.sigma
    step, share = number(length), number(overshoot)
    penalty = l1_norm = nonzeros = squared_move = number(0)
    for n in range(uint64(entries.starts[tile]), uint64(entries.starts[tile + 1])):
        high = sigma * threshold[n]
        low = proximal.floor * high
        c = correlation[n] + step * work[n]
        x = anchor[n]
        x += share * (sigma * c - project(x + sigma * c, low, high))
        shifted = x + sigma * c
        code = shifted - project(shifted, low, high)
        correlation[n], anchor[n], work[n] = c, x, code
        penalty += threshold[n] * abs(code)
        l1_norm += abs(code)
        nonzeros += number(1) if code != 0 else number(0)
        squared_move += (code - x) * (code - x)
    sums[0], sums[1], sums[2], sums[3] = penalty, l1_norm, nonzeros, squared_move


@subroutine
def probe(
    entries: Entries, tile: int, proximal: Proximal, lengths: np.ndarray, sums: np.ndarray
) -> None:
    """Measure how the code's share of the slope grows along a direction, for the line search.

    With `a = D' direction` in `work`, `sums` gets `a . (code(u + t direction) - code(u))` for each
    `t` of the `lengths`.
    """
    threshold, work = entries.threshold, entries.work
    anchor, correlation = entries.anchor, entries.correlation
    number, sigma = work.dtype.type, proximal.sigma
    t0, t1 = number(sigma * lengths[0]), number(sigma * lengths[1])
    t2, t3 = number(sigma * lengths[2]), number(sigma * lengths[3])
    sum0 = sum1 = sum2 = sum3 = number(0)
    for n in range(uint64(entries.starts[tile]), uint64(entries.starts[tile + 1])):
        high = sigma * threshold[n]
        low = proximal.floor * high
        a, shifted = work[n], anchor[n] + sigma * correlation[n]
        projected = project(shifted, low, high)
        sum0 += a * (t0 * a - (project(shifted + t0 * a, low, high) - projected))
        sum1 += a * (t1 * a - (project(shifted + t1 * a, low, high) - projected))
        sum2 += a * (t2 * a - (project(shifted + t2 * a, low, high) - projected))
        sum3 += a * (t3 * a - (project(shifted + t3 * a, low, high) - projected))
    sums[0], sums[1], sums[2], sums[3] = sum0, sum1, sum2, sum3
