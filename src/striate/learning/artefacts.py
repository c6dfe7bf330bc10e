"""Stretches of a recording that are far louder than the rest, and whose shape does not recur.

Under a squared error a few of them outweigh all that does recur, and every atom goes to them. Large
events such as blinks and ectopic beats are told from them by their lookalikes.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from striate.learning.crops import Crop
from striate.learning.pieces import Matcher, cut_pieces, find_peaks, loudness, surroundings

_MIN_LENGTH_IN_ATOMS = 50  # less data does not show what is usual
# In mean squares. A suspect passes both limits, and lasts while it passes the second.
_SUSPECT_OVER_LOUD = 3.0  # times the level that a tenth of the recording exceeds
_SUSPECT_OVER_MEDIAN = 6.0
_LOOKALIKES = 5  # in other episodes, make an event
_MIN_LIKENESS = 0.7  # their correlation
_MIN_LOUDNESS_SHARE = 0.1
_WITNESSES = 192  # the loudest peaks, among which lookalikes are sought


class Artefact(NamedTuple):
    """A stretch that learning set aside.

    Attributes:
        signal: The number of the signal that it lies in, from 0.
        start: Its first sample.
        stop: The sample after its last.
    """

    signal: int
    start: int
    stop: int


def find_artefacts(crops: list[Crop], length: int) -> list[Artefact]:
    """The artefacts in what these 1-D crops cover, for atoms of this `length`."""
    stretches, shape = list(_join(crops)), (1, 1, length)
    levels = [loudness(stretch, shape) for stretch in stretches]
    everywhere = np.concatenate(levels, axis=None)
    heard = everywhere[everywhere > 1e-12 * everywhere.max()]
    if len(heard) < _MIN_LENGTH_IN_ATOMS * length:
        return []
    median, loud = np.quantile(heard, [0.5, 0.9])
    peaks = find_peaks(levels, shape)
    raised = _SUSPECT_OVER_MEDIAN * median
    ranked = np.argsort(-peaks.loudness, kind="stable")
    suspects = ranked[peaks.loudness[ranked] > max(raised, _SUSPECT_OVER_LOUD * loud)]
    if not len(suspects):
        return []

    spans = [_spans(level.ravel() > max(raised, loud), length) for level in levels]
    witnesses = ranked[:_WITNESSES]
    matcher = Matcher(cut_pieces(stretches, peaks, witnesses, surroundings(shape)))
    norms = np.sqrt(np.square(cut_pieces(stretches, peaks, witnesses, shape)).sum((1, 2, 3, 4)))

    def episode(peak: int) -> Artefact:
        """The span around a peak, which for a faint one is the peak alone."""
        stretch, at = stretches[peaks.crop[peak]], int(peaks.centre[peak, -1])
        starts, stops = spans[peaks.crop[peak]]
        place = np.searchsorted(starts, at, side="right") - 1
        start, stop = (starts[place], stops[place]) if place >= 0 else (0, 0)
        if stop <= at:
            start, stop = at, at + 1
        return Artefact(stretch.signal, stretch.start + int(start), stretch.start + int(stop))

    episodes = [episode(peak) for peak in witnesses]
    loudest = {episode(peak): peak for peak in suspects[::-1]}  # of each episode
    artefacts, events_in_a_row = [], 0
    for span, peak in sorted(loudest.items(), key=lambda item: -peaks.loudness[item[1]]):
        (piece,) = cut_pieces(stretches, peaks, np.array([peak]), shape)
        correlations = matcher.correlations(piece / np.sqrt(np.square(piece).sum())).max(axis=1)
        alike = correlations > _MIN_LIKENESS * norms
        alike &= peaks.loudness[witnesses] > _MIN_LOUDNESS_SHARE * peaks.loudness[peak]
        recurs = len({episodes[n] for n in np.flatnonzero(alike)} - {span}) >= _LOOKALIKES
        events_in_a_row = events_in_a_row + 1 if recurs else 0
        if not recurs:
            artefacts.append(span)
        elif events_in_a_row == _WITNESSES // 2:  # what is quieter than so many does no harm
            break
    return sorted(artefacts)


def set_aside(crop: Crop, artefacts: list[Artefact]) -> Crop:
    """The crop with these artefacts masked."""
    size = crop.detail.shape[-1]
    known = np.ones(size, bool)
    for signal, start, stop in artefacts:
        if signal == crop.signal and start < crop.start + size and stop > crop.start:
            known[max(0, start - crop.start) : stop - crop.start] = False
    if known.all():
        return crop
    if crop.background:  # zeros would be a step away from it
        mask = np.ones(crop.detail.shape, bool) if crop.mask is None else crop.mask
        return crop._replace(detail=crop.detail * known, mask=mask & known)
    # Zeros cost a solver less than a mask, and draw no atom either.
    return crop._replace(detail=crop.detail * known)


def _spans(is_raised: np.ndarray, margin: int) -> tuple[np.ndarray, np.ndarray]:
    """The starts and stops of the runs of True, widened by `margin` and merged where they meet."""
    from scipy.ndimage import maximum_filter1d

    widened = maximum_filter1d(is_raised, 2 * margin + 1)
    edges = np.flatnonzero(np.diff(widened, prepend=False, append=False))
    return edges[::2], edges[1::2]


def _join(crops: list[Crop]) -> Iterator[Crop]:
    """The stretches that crops cover, each sample once: an artefact is no lookalike of itself."""
    ordered = sorted(crops, key=lambda crop: (crop.signal, crop.start))
    for signal, same in groupby(ordered, lambda crop: crop.signal):
        parts: list[np.ndarray] = []
        start = stop = -1
        for crop in same:
            if crop.start > stop:
                if parts:
                    yield Crop(np.concatenate(parts, -1), None, False, signal, start)
                parts, start, stop = [], crop.start, crop.start
            parts.append(crop.detail[..., stop - crop.start :])
            stop = max(stop, crop.start + crop.detail.shape[-1])
        yield Crop(np.concatenate(parts, -1), None, False, signal, start)
