"""Atoms that are only a part of another's waveform, and would give each occurrence two rows."""

import numpy as np

from striate.events.finding.waveforms import FEWEST_EVENTS, Occurrences

_REACH = 0.75  # of the duration, within which two parts fit into one waveform
_JITTER = 0.08  # of the duration, by which their distance may vary
_NEARLY_ALWAYS = 0.75


def find_parts(events: Occurrences, norms: np.ndarray, length: int) -> np.ndarray:
    """Whether each atom comes only at one distance from stronger ones, which always bring it.

    Args:
        events: In the order of time.
        norms: `(K,)`: of the whitened waveforms.
        length: The duration, in samples.
    """
    atoms = len(norms)
    counts = np.bincount(events.atom, minlength=atoms)
    strengths = np.bincount(events.atom, events.amplitude, atoms) * norms / np.maximum(counts, 1)
    is_part = np.zeros(atoms, bool)
    for atom in np.flatnonzero(counts >= FEWEST_EVENTS):
        own = events.time[events.atom == atom]
        accompanied = 0
        for other in np.flatnonzero((strengths > strengths[atom]) & (counts >= FEWEST_EVENTS)):
            pairs = _count_at_one_distance(events.time[events.atom == other], own, length)
            accompanied += pairs * (pairs >= _NEARLY_ALWAYS * counts[other])
        is_part[atom] = accompanied >= _NEARLY_ALWAYS * counts[atom]
    return is_part


def _count_at_one_distance(times: np.ndarray, others: np.ndarray, length: int) -> int:
    """How many of `times` have one of `others` just before, or just after, at the same distance."""
    after = np.searchsorted(others, times)
    neighbours = np.concatenate(
        [others[(after - 1).clip(min=0)], others[after.clip(max=len(others) - 1)]]
    )
    distances = neighbours - np.tile(times, 2)
    is_distinct = np.concatenate([after > 0, after < len(others)])
    distances = np.sort(distances[is_distinct & (np.abs(distances) <= _REACH * length)])
    ends = np.searchsorted(distances, distances + 2 * _JITTER * length, side="right")
    return int((ends - np.arange(len(ends))).max(initial=0))
