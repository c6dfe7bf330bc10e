"""Which candidates are events, and which are clutter.

An atom's events have amplitudes around a typical one. Its clutter follows the noise around it, with
a tail that is measured: on the rejected candidates, and on decoys, which are the peaks of the same
search with the waveforms upside down.
"""

from typing import NamedTuple

import numpy as np
import scipy.special

from striate.events.finding.rhythm import Rhythm, fit_rhythm

THRESHOLD = 3.0  # standard deviations of the noise, which a candidate exceeds

_COMMONEST_PEAK = 1.5  # of noise; a lower one is rarer, but no sign of an event
_DECOYS = 0.7  # their weight in the clutter's fit, beside the rejected candidates
_STEPS = 6
_AMPLITUDE_TAIL = 3.0  # degrees of freedom of the log amplitude
_MIN_SPREAD = 0.1  # of the log amplitude
_TAIL_AT_FULL_SIZE = 8.0
_CLUTTER_TAILS = np.geomspace(1.5, 500, 30)  # the degrees of freedom that are tried


class Candidates(NamedTuple):
    """Peaks of the match with an atom, in the order of time; all `(n,)`."""

    time: np.ndarray  # in samples
    atom: np.ndarray
    amplitude: np.ndarray
    noise: np.ndarray  # the standard deviation that the noise there gives an amplitude

    @classmethod
    def join(cls, parts: list["Candidates"]) -> "Candidates":
        """One after the other."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> "Candidates":
        """Some of them."""
        return Candidates(*(column[rows] for column in self))

    def during(self, start: int, stop: int) -> "Candidates":
        """Those from the sample `start` until before `stop`."""
        return self.take((self.time >= start) & (self.time < stop))


class Verdict(NamedTuple):
    """What a judge makes of candidates."""

    chances: np.ndarray  # that each is an event
    intervals: np.ndarray  # the expected count of each length, up to the rhythm's horizon


class Judge(NamedTuple):
    """The model of events and clutter. All but the rhythm are `(K,)`."""

    share: np.ndarray  # of the events
    centre: np.ndarray  # of their log amplitudes
    spread: np.ndarray  # of those, beyond the noise's doing
    clutter_rate: np.ndarray  # per sample, above the threshold
    clutter_tail: np.ndarray
    rhythm: Rhythm

    def weigh(self, candidates: Candidates, length: int) -> Verdict:
        """Judge the candidates in so many samples."""
        atom = candidates.atom
        blur = candidates.noise / np.exp(self.centre[atom])
        scale = np.hypot(self.spread[atom], blur)
        deviation = (np.log(candidates.amplitude) - self.centre[atom]) / scale
        as_event = np.log(self.share[atom] / scale) + _log_student(deviation)
        z = np.maximum(candidates.amplitude / candidates.noise, _COMMONEST_PEAK)
        # A heavy tail comes from small things that fit the waveform well, such as its own misfit.
        # Carried on to full-sized events, it would explain away all that are rare.
        fullness = np.minimum(candidates.amplitude / np.exp(self.centre[atom]), 1)
        tail = np.maximum(self.clutter_tail[atom], _TAIL_AT_FULL_SIZE * fullness)
        as_clutter = np.log(self.clutter_rate[atom]) + _log_peak_density(z, tail)
        return Verdict(*self.rhythm.weigh(candidates.time, as_event - as_clutter, length))


def settle(
    candidates: Candidates, decoys: Candidates, verdict: Verdict, atoms: int, length: int
) -> tuple[Judge, Verdict]:
    """Fit a judge by expectation-maximisation, from a first verdict on `length` samples."""
    for _ in range(_STEPS):
        judge = _fit(candidates, decoys, verdict, atoms, length)
        verdict = judge.weigh(candidates, length)
    return judge, verdict


def _fit(
    candidates: Candidates, decoys: Candidates, verdict: Verdict, atoms: int, length: int
) -> Judge:
    chances, intervals = verdict
    slabs, clutter = [], []
    for atom in range(atoms):
        own, chance = candidates.take(candidates.atom == atom), chances[candidates.atom == atom]
        slabs.append(_fit_slab(own, chance))
        mirrored = (decoys.amplitude / decoys.noise)[decoys.atom == atom]
        z = np.append(own.amplitude / own.noise, mirrored)
        weights = np.append((1 - _DECOYS) * (1 - chance), np.full(len(mirrored), _DECOYS))
        clutter.append(_fit_clutter(z[z > THRESHOLD], weights[z > THRESHOLD], length))
    counts = np.bincount(candidates.atom, chances, atoms) + 0.1
    rhythm = fit_rhythm(intervals, chances.sum(), length)
    (centre, spread), (rate, tail) = np.transpose(slabs), np.transpose(clutter)
    return Judge(counts / counts.sum(), centre, spread, rate, tail, rhythm)


def _fit_slab(own: Candidates, chances: np.ndarray) -> tuple[float, float]:
    """The centre and the spread of a Student distribution of log amplitudes."""
    if not len(chances):
        return 0.0, 1.0
    chances = chances + 1e-12
    values = np.log(own.amplitude)
    centre = np.average(values, weights=chances)
    variance = np.average((values - centre) ** 2, weights=chances) + _MIN_SPREAD**2
    for _ in range(5):
        weights = (
            chances * (_AMPLITUDE_TAIL + 1) / (_AMPLITUDE_TAIL + (values - centre) ** 2 / variance)
        )
        centre = np.average(values, weights=weights)
        variance = (np.sum(weights * (values - centre) ** 2) + 0.25) / (chances.sum() + 1)
    blur = np.average(own.noise, weights=weights) / np.exp(centre)
    return centre, np.sqrt(max(variance - blur**2, _MIN_SPREAD**2))


def _fit_clutter(z: np.ndarray, weights: np.ndarray, length: int) -> tuple[float, float]:
    """The rate of peaks above the threshold, and the likeliest degrees of freedom."""
    z, weights = np.append(z, THRESHOLD + 0.5), np.append(weights, 1.0)
    scores = [np.sum(weights * _log_peak_density(z, tail)) for tail in _CLUTTER_TAILS]
    return weights.sum() / length, _CLUTTER_TAILS[np.argmax(scores)]


def _log_peak_density(z: np.ndarray, tail: np.ndarray | float) -> np.ndarray:
    """Of the log height of a Student process's peaks, by Rice's formula; 1 above the threshold."""
    survival = -tail / 2 * (np.log1p(z**2 / tail) - np.log1p(THRESHOLD**2 / tail))
    return survival + np.log(z**2 / (1 + z**2 / tail))


def _log_student(deviation: np.ndarray) -> np.ndarray:
    tail = _AMPLITUDE_TAIL
    constant = -np.log(np.sqrt(tail) * scipy.special.beta(0.5, tail / 2))
    return constant - (tail + 1) / 2 * np.log1p(deviation**2 / tail)
