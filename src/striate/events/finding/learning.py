"""Learning the waveforms, the noise and the judge together, from one stretch."""

from typing import NamedTuple

import numpy as np
import scipy.ndimage

from striate.errors import InputError
from striate.events.finding.clustering import MIN_MOMENTS_PER_ATOM, cluster
from striate.events.finding.judge import Candidates, Judge, Verdict, settle
from striate.events.finding.matching import Filters, Match
from striate.events.finding.moments import apart_from, level, loud_moments
from striate.events.finding.parts import find_parts
from striate.events.finding.rhythm import count_gaps
from striate.events.finding.stretch import Stretch
from striate.events.finding.waveforms import (
    Occurrences,
    core_length,
    first_waveforms,
    improve,
    residual,
)
from striate.events.noise import Whitening

# The rounds after each clustering. The first only serves to find the noise and most events.
_ROUNDS = (1, 3)
_QUIET_SHARE = 0.5  # of the time, taken as noise before any event is known
_CALM_SHARE = 0.95  # of the time, taken as free of artefacts
_CLEAR = 10.0  # times its noise, beyond which an event counts no more in a waveform's mean
_AROUND = 0.4  # of the duration, to each side


class Model(NamedTuple):
    """All that it takes to find events in any stretch."""

    filters: Filters
    judge: Judge


def learn(stretch: Stretch, length: int, atoms: int, rng: np.random.Generator) -> Model:
    """Cluster loud moments, then in turn refit the waveforms and the noise, match, and judge."""
    whitening = _quiet_noise(stretch, length)
    levelled = level(stretch.whitened(whitening), length)
    moments = loud_moments(levelled, length, MIN_MOMENTS_PER_ATOM * atoms)
    if not len(moments):
        raise InputError(
            "the recording is flat or missing nearly throughout, so it holds no events"
        )
    found = moments[:0]
    for rounds in _ROUNDS:
        times = np.union1d(found, apart_from(moments, found, length))
        groups = cluster(levelled.values, times, core_length(length), atoms, rng)
        filters = Filters(
            first_waveforms(stretch, groups, atoms, length), whitening, length, groups
        )
        candidates = Match(stretch, filters).candidates()
        events = _likely(candidates, _guess(candidates, groups, filters).chances, filters)
        judge = None
        for _ in range(rounds):
            is_part = find_parts(events, filters.norms, length)
            moments = apart_from(moments, events.time[is_part[events.atom]], length)
            filters = _refit(stretch, filters, events, is_part)
            judge, events = _judge(stretch, filters, judge, events)
        found, whitening = events.time, filters.whitening
    assert judge is not None
    return Model(filters, judge)


def _judge(
    stretch: Stretch, filters: Filters, judge: Judge | None, earlier: Occurrences
) -> tuple[Judge, Occurrences]:
    """Match, and fit a judge to the candidates, starting from the last one if there is any."""
    match = Match(stretch, filters)
    if judge is None:
        verdict = _guess(match.candidates(), earlier, filters)
    else:
        verdict = judge.weigh(match.candidates(), stretch.samples)
    match.keep(verdict.chances)
    candidates, atoms = match.candidates(), len(filters.norms)
    judge, verdict = settle(candidates, match.decoys(), verdict, atoms, stretch.samples)
    return judge, _likely(candidates, verdict.chances, filters)


def _quiet_noise(stretch: Stretch, length: int) -> Whitening:
    """The noise between events. Quiet is judged twice, since slow noise may hide them at first."""
    first = stretch.fit_noise(stretch.power(length // 4), _QUIET_SHARE)
    return stretch.fit_noise(stretch.whitened(first).power(length // 4), _QUIET_SHARE)


def _refit(stretch: Stretch, filters: Filters, events: Occurrences, dropped: np.ndarray) -> Filters:
    """Waveforms from these events, without the `dropped` atoms, and the noise that they leave."""
    events = Occurrences(*(column[~dropped[events.atom]] for column in events))
    waveforms = improve(
        stretch, filters.waveforms * ~dropped[:, None, None], events, filters.length
    )
    left = residual(stretch, waveforms, events)
    whitening = left.fit_noise(left.power(4 * filters.length), _CALM_SHARE)
    return Filters(waveforms, whitening, filters.length, events)


def _guess(candidates: Candidates, earlier: Occurrences, filters: Filters) -> Verdict:
    """Without a judge: events are the largest around, and at least half as large as `earlier`."""
    typical = np.full(len(filters.norms), np.inf)
    for atom in np.unique(earlier.atom):
        typical[atom] = np.median(earlier.amplitude[earlier.atom == atom])
    is_event = candidates.amplitude > typical[candidates.atom] / 2
    is_event &= _beside_largest(candidates, filters) == 1
    return Verdict(is_event.astype(float), count_gaps(candidates.time[is_event], filters.length))


def _likely(candidates: Candidates, chances: np.ndarray, filters: Filters) -> Occurrences:
    """The events to learn from. A small one beside a large one may be what its waveform lacks."""
    rows = (chances > 0.5) & (_beside_largest(candidates, filters) > 0.5)
    time, atom, amplitude, noise = candidates.take(rows)
    weight = chances[rows] / np.maximum(noise, amplitude / _CLEAR) ** 2
    return Occurrences(time, atom, amplitude, weight)


def _beside_largest(candidates: Candidates, filters: Filters) -> np.ndarray:
    """Each candidate's whitened size, as a share of the largest around it."""
    sizes = np.zeros(candidates.time.max(initial=0) + 1)
    sizes[candidates.time] = candidates.amplitude * filters.norms[candidates.atom]
    largest = scipy.ndimage.maximum_filter1d(sizes, 2 * int(_AROUND * filters.length) + 1)
    return sizes[candidates.time] / largest[candidates.time]
