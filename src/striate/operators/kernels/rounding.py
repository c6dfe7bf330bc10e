"""Samples and taps as pairs of 16-bit integers, for work that tolerates errors of 1e-4.

Steps towards the optimum, and the search for candidates, do. A code's objective and its lower bound
never rest on them, but for a bound that allows for the worst error.
"""

import numpy as np

from striate.operators.kernels.compiler import subroutine
from striate.operators.kernels.vectors import (
    HAS_PAIRS,
    broadcast,
    lanes,
    load,
    max_lanes,
    maximum,
    multiply,
    store,
    subtract,
    to_pairs,
    zero,
)

MAX_SAMPLE = 2**14
_MAX_TAP = 2**15 - 1
_MAX_TAP_SUM = 2**31 // MAX_SAMPLE - 1  # so that no sum of products overflows
_SMALLEST_PEAK = 1e-30  # its inverse, times MAX_SAMPLE, is still a float32


def can_round(dtype: np.dtype) -> bool:
    """Whether pairs serve for this precision, and are fast on this processor."""
    return HAS_PAIRS and dtype == np.float32


def round_taps(taps: np.ndarray, largest_sum: float) -> tuple[np.ndarray, float]:
    """`(..., 2)` taps as `(...)` pairs, and their unit.

    `largest_sum` bounds the summed magnitudes of any taps whose products are added together.
    """
    # Rounding at most doubles a tap, and in a sum of few taps adds far less.
    room = max(_MAX_TAP_SUM - taps[0].size // 2, _MAX_TAP_SUM // 2)
    unit = float(max(largest_sum / room, np.abs(taps).max() / _MAX_TAP)) or 1.0
    rounded = np.rint(taps / unit).astype(np.int16, order="C")
    return rounded.view(np.int32)[..., 0], unit


@subroutine
def round_samples(samples: np.ndarray, partner: int) -> float:
    """Pair each sample with the one `partner` further on, in place, and give their unit.

    The samples must end in enough zeros for whole vectors of partners. Those stay as they are.
    """
    width, peaks = lanes(zero(samples)), zero(samples)
    for at in range(0, len(samples), width):
        values = load(samples, at)
        peaks = maximum(peaks, maximum(values, subtract(zero(samples), values)))
    unit = max(max_lanes(peaks), _SMALLEST_PEAK) / MAX_SAMPLE
    samples[-1] = 1 / unit
    factor = broadcast(samples, len(samples) - 1)
    samples[-1] = 0
    for at in range(0, len(samples) - partner, width):
        first, second = load(samples, at), load(samples, at + partner)
        store(samples, at, to_pairs(multiply(first, factor), multiply(second, factor)))
    return unit
