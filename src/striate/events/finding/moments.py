"""Where events may be, before their waveforms are known."""

import numpy as np
import scipy.ndimage

from striate.events.finding.stretch import Stretch

_LEVEL_SPAN = 4  # durations
_LEAST_POWER = 0.5  # where the noise has 1
# Power stands out if it is so many robust deviations above the median, or so many times it.
_LOUD_DEVIATIONS, _LOUD_RATIO = 3.0, 3.0
# What lies within so many durations of so many times its power may be part of that event.
_SHADOW_REACH, _SHADOW_RATIO = 1.25, 16.0


def level(whitened: Stretch, length: int) -> Stretch:
    """Weigh each time by the inverse of its background power, if that is above the usual."""
    power = whitened.power(length // 8).clip(min=_LEAST_POWER * len(whitened.values))
    # A geometric mean, since the events themselves would rule an ordinary one.
    background = scipy.ndimage.uniform_filter1d(np.log(power), _LEVEL_SPAN * length)
    excess = np.maximum(background - np.median(background[::7]), 0)
    return whitened._replace(values=whitened.values * np.exp(-excess))


def loud_moments(whitened: Stretch, length: int, at_least: int) -> np.ndarray:
    """The peaks of power that stand out, and are the highest within half a duration."""
    power = scipy.ndimage.uniform_filter1d(whitened.power(length // 8), length // 8 | 1)
    is_live = whitened.values.any(axis=0) & (power > 0)
    is_peak = is_live & (power == scipy.ndimage.maximum_filter1d(power, length | 1))
    if not is_peak.any():
        return np.flatnonzero(is_peak)
    shadow = scipy.ndimage.maximum_filter1d(power, int(2 * _SHADOW_REACH * length))
    peaks = np.flatnonzero(is_peak & (_SHADOW_RATIO * power > shadow))
    low, median = np.quantile(power[is_live][::7], [0.16, 0.5])
    bar = median * min((median / low) ** _LOUD_DEVIATIONS, _LOUD_RATIO)
    count = max(np.count_nonzero(power[peaks] > bar), at_least)
    return np.sort(peaks[np.argsort(-power[peaks], kind="stable")[:count]])


def apart_from(moments: np.ndarray, times: np.ndarray, length: int) -> np.ndarray:
    """Those `moments` that none of the ascending `times` accounts for."""
    before, after = np.searchsorted(times, [moments - length // 3, moments + length // 3])
    return moments[before == after]
