"""Waveforms as means of their occurrences.

They are `(K, channels, span)`, and an event's time is that of the middle sample. The span is longer
than the duration asked for, so that each waveform can keep the part that holds most of it.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from striate.events.finding.stretch import Stretch
from striate.events.kernels.sums import add_events

FEWEST_EVENTS = 3  # show that a waveform recurs; among many peaks of noise, some two are alike

_MAX_SHIFT = 0.35  # of the duration, by which the part that is kept may lie off the middle
_TAPER = 0.1  # of the duration, at each end; a step would ring in the whitened signal
_CORE_TAPER = 0.3
# A slow wave may be the tallest part of a waveform, but is a poor mark of its time. A peak this
# near the sharpest part, as a share of the duration, and this high beside the tallest, comes first.
_NEAR, _HIGH_ENOUGH = 0.2, 2 / 3


class Occurrences(NamedTuple):
    """Events that are taken as real; all `(n,)`."""

    time: np.ndarray
    atom: np.ndarray
    amplitude: np.ndarray
    weight: np.ndarray  # in a waveform's mean


def first_waveforms(stretch: Stretch, events: Occurrences, atoms: int, length: int) -> np.ndarray:
    """The means of the events' cores. More would take in their neighbours, which are not known."""
    span, core = length + 2 * int(_MAX_SHIFT * length), core_length(length)
    waveforms = np.zeros((atoms, len(stretch.values), span))
    start = span // 2 - core // 2
    window = _taper(core, _CORE_TAPER)
    waveforms[..., start : start + core] = _means(stretch.values, events, atoms, core) * window
    return waveforms


def core_length(length: int) -> int:
    """The samples around a waveform's sharpest part that tell it from others."""
    return max(length // 2, 3)


def cut(values: np.ndarray, times: np.ndarray, span: int) -> np.ndarray:
    """`(n, channels, span)` around these times, from `(channels, samples)` padded with zeros."""
    padded = np.pad(values, ((0, 0), (span, span)))
    return sliding_window_view(padded, span, axis=1).swapaxes(0, 1)[times + span - span // 2]


def residual(stretch: Stretch, waveforms: np.ndarray, events: Occurrences) -> Stretch:
    """What these events leave."""
    left = stretch.values - _synthesise(waveforms, events, stretch.samples)
    return Stretch(left.astype(np.float32) * stretch.known, stretch.known)


def improve(
    stretch: Stretch, waveforms: np.ndarray, events: Occurrences, length: int
) -> np.ndarray:
    """Add to each waveform the mean of what its events leave, and trim it to `length` samples."""
    left = residual(stretch, waveforms, events).values
    change = _means(left, events, len(waveforms), waveforms.shape[2])
    # Events that overlap each correct the same error, and together would overshoot.
    apart = np.sum(np.square(change).sum(axis=(1, 2))[events.atom] * events.amplitude**2)
    together = np.square(_synthesise(change, events, stretch.samples)).sum()
    step = apart / together if together > apart else 1.0
    return np.array([_trimmed(waveform, length) for waveform in waveforms + step * change])


def kept_part(waveform: np.ndarray, length: int) -> slice:
    """The `length` samples that hold most of a waveform."""
    energy = np.convolve(np.square(waveform).sum(axis=0), _taper(length) ** 2, "valid")
    start = int(energy.argmax())
    return slice(start, start + length)


def peak_of(waveform: np.ndarray, whitened: np.ndarray, length: int) -> int:
    """The sample at which a waveform's largest channel is furthest from zero."""
    height = np.abs(waveform).max(axis=0)
    power = np.convolve(np.square(whitened).sum(axis=0), np.hanning(length // 4 + 3), "same")
    is_near = np.abs(np.arange(len(height)) - power.argmax()) <= _NEAR * length
    is_summit = (height >= np.roll(height, 1)) & (height >= np.roll(height, -1))
    near = height * (is_near & is_summit)
    return int((near if near.max() > _HIGH_ENOUGH * height.max() else height).argmax())


def _means(values: np.ndarray, events: Occurrences, atoms: int, span: int) -> np.ndarray:
    """For each atom, the waveform that best fits the samples around its events."""
    means = np.zeros((atoms, len(values), span))
    for atom in np.unique(events.atom):
        time, _, amplitude, weight = (column[events.atom == atom] for column in events)
        total = np.einsum("n,ncl->cl", weight * amplitude, cut(values, time, span))
        means[atom] = total / max(np.sum(weight * amplitude**2), np.finfo(float).tiny)
    return means


def _trimmed(waveform: np.ndarray, length: int) -> np.ndarray:
    result, part = np.zeros_like(waveform), kept_part(waveform, length)
    result[:, part] = waveform[:, part] * _taper(length)
    return result


def _taper(length: int, share: float = _TAPER) -> np.ndarray:
    inward = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5
    return np.sin(np.pi / 2 * np.minimum(inward / (share * length), 1)) ** 2


def _synthesise(waveforms: np.ndarray, events: Occurrences, samples: int) -> np.ndarray:
    _, channels, span = waveforms.shape
    rows = np.zeros((len(events.time), 4), np.int32)
    rows[:, 2], rows[:, 3] = events.time, events.atom
    padded = np.zeros((channels, 1, 1, samples + span))
    add_events(waveforms[:, :, None, None], rows, events.amplitude.astype(float), padded)
    return padded[:, 0, 0, span // 2 : span // 2 + samples]
