"""How long the intervals between events are, and what that says of each candidate.

Events form a renewal process whose intervals are learned. For events that ignore each other these
are exponential, and change nothing. A source that must recover, or keeps time, makes a candidate
just after an event less likely, and one that fills a gap more so.
"""

from typing import NamedTuple

import numpy as np
import scipy.ndimage

from striate.events.kernels.renewal import count_intervals, forward

HORIZON = 6  # durations, up to which intervals are learned in detail

_BINS_PER_E_FOLD = 40
_MIN_BANDWIDTH = 0.08  # of the smoothing, in log intervals
# So many intervals, and this share of all, are taken as exponential whatever was seen.
_PRIOR_INTERVALS, _PRIOR_SHARE = 20.0, 0.01


class Rhythm(NamedTuple):
    """The density of an interval, per sample."""

    log_density: np.ndarray  # by its length, up to a horizon
    tail_rate: float  # at which it falls beyond that

    def weigh(
        self, times: np.ndarray, log_ratios: np.ndarray, length: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's probability, and the expected count of each interval up to the horizon.

        Args:
            times: Ascending, from 0 to `length`.
            log_ratios: How much likelier each candidate is as an event than as clutter.
            length: The recording's.
        """
        # The two ends stand a horizon away, where they favour no candidate.
        horizon = len(self.log_density)
        times = np.concatenate([[-horizon], times, [length + horizon]])
        log_ratios = np.pad(log_ratios, 1)
        before, after = np.empty(len(times)), np.empty(len(times))
        forward(times, log_ratios, *self, before)
        forward(-times[::-1], log_ratios[::-1].copy(), *self, after)
        until, after = before + log_ratios - before[-1], after[::-1]
        counts = np.zeros(horizon)
        count_intervals(times, until, after + log_ratios, self.log_density, counts)
        return np.exp(np.minimum(until + after, 0))[1:-1], counts


def count_gaps(times: np.ndarray, length: int) -> np.ndarray:
    """The count of each interval up to the horizon, for a duration of `length` samples."""
    gaps = np.diff(times)
    return np.bincount(gaps[gaps < HORIZON * length], minlength=HORIZON * length).astype(float)


def fit_rhythm(counts: np.ndarray, events: float, length: int) -> Rhythm:
    """Smooth the `counts` of intervals up to a horizon, among so many `events` in all."""
    horizon, lengths = len(counts), np.arange(len(counts)) + 0.5
    rate = (events + 1) / length
    bins = (_BINS_PER_E_FOLD * np.log(2 * lengths)).astype(int)
    bandwidth = _BINS_PER_E_FOLD * max((counts.sum() + 1) ** -0.33, _MIN_BANDWIDTH)
    seen, possible = (
        scipy.ndimage.gaussian_filter1d(np.bincount(bins, each), bandwidth, mode="constant")
        for each in (counts, np.exp(-rate * lengths).clip(min=1e-3))
    )
    density = (seen[bins] / possible[bins]) * np.exp(-rate * lengths).clip(min=1e-3)
    # A waveform that fits badly is matched twice, and such echoes would vouch for each other. So
    # within half a duration, a shorter interval is never likelier than a longer one.
    close = density[: horizon // (2 * HORIZON)]
    close[::-1] = np.minimum.accumulate(close[::-1])
    prior = _PRIOR_INTERVALS + _PRIOR_SHARE * events
    density = (density + prior * rate * np.exp(-rate * lengths)) / (events + 1 + prior)

    long_ones = max(events + 1 - counts.sum(), 0) + prior * np.exp(-rate * horizon) + 0.1
    excess = max(length - counts @ lengths - long_ones * horizon, 0)
    excess += prior * np.exp(-rate * horizon) / rate + horizon
    tail_rate = long_ones / excess
    log_density = np.log(np.maximum(density, 1e-300))
    log_density[-1] = np.log(tail_rate * long_ones / (events + 1 + prior))
    return Rhythm(log_density, tail_rate)
