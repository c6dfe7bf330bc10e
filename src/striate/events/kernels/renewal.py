"""The forward-backward algorithm for a renewal process that is seen among clutter."""

import math

import numpy as np

from striate.events.kernels import kernel

IMPOSSIBLE = -1e30


@kernel
def forward(
    times: np.ndarray,
    log_ratios: np.ndarray,
    log_density: np.ndarray,
    tail_rate: float,
    before: np.ndarray,
) -> None:
    """For each candidate, sum over the choices among earlier ones, given that it is an event.

    Args:
        times: Ascending. The first stands for the recording's start, and counts as an event.
        log_ratios: How much likelier each candidate is as an event than as clutter.
        log_density: Of an interval, by its length. Beyond its end it falls at `tail_rate`.
        tail_rate: Per sample.
        before: Gets the log of each sum, without the candidate's own ratio.
    """
    horizon = len(log_density) - 1
    before[0] = 0.0
    oldest, distant = 0, IMPOSSIBLE  # all beyond the horizon share one running sum
    for now in range(1, len(times)):
        distant -= tail_rate * (times[now] - times[now - 1])
        while times[now] - times[oldest] > horizon:
            fall = tail_rate * (times[now] - times[oldest] - horizon)
            distant = _log_sum(distant, before[oldest] + log_ratios[oldest] - fall)
            oldest += 1
        total = distant + log_density[horizon]
        for last in range(oldest, now):
            interval = log_density[times[now] - times[last]]
            total = _log_sum(total, before[last] + log_ratios[last] + interval)
        before[now] = total


@kernel
def count_intervals(
    times: np.ndarray,
    until: np.ndarray,
    onward: np.ndarray,
    log_density: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add up the probability that two candidates are consecutive events, by their distance."""
    for now in range(len(times)):
        for last in range(now - 1, -1, -1):
            interval = times[now] - times[last]
            if interval >= len(counts):
                break
            counts[interval] += math.exp(until[last] + log_density[interval] + onward[now])


@kernel
def _log_sum(first: float, second: float) -> float:
    distance = abs(first - second)
    return max(first, second) + (math.log1p(math.exp(-distance)) if distance < 20 else 0.0)
