"""Group atoms by a label, whether it takes a few designed values or a fitted one for each atom."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from striate.model.orientation import angle_between

DENSITY_ANGLES = np.arange(181.0)

_FEW_VALUES = 6
_ORIENTATION_STEP = 15
_BANDWIDTH_EDGES = (0, 7.5, 12.5, 17.5, 25, 35, np.inf)
_OCTAVE_EDGES = (0, 1 / 16, 1 / 8, 1 / 4, np.inf)  # cycles per pixel
_KERNEL_CONCENTRATION = 12  # of the doubled angle: a standard deviation of about 8 degrees
_CELL_STEP = 0.1  # degrees


class Band(NamedTuple):
    name: str
    centre: float  # the median of its atoms' labels
    atoms: np.ndarray  # a mask, (K,)


def orientation_bands(labels: np.ndarray) -> list[Band]:
    """Evenly spaced bands, empty ones included, that start from horizontal."""
    if _is_designed(labels):
        return _band_for_each_value(labels)
    nearest = np.round(labels / _ORIENTATION_STEP) * _ORIENTATION_STEP % 180
    return [Band(str(angle), angle, nearest == angle) for angle in range(0, 180, _ORIENTATION_STEP)]


def bandwidth_bands(labels: np.ndarray) -> list[Band]:
    return _bands(labels, _BANDWIDTH_EDGES)


def scale_bands(frequencies: np.ndarray) -> list[Band]:
    return _bands(frequencies, _OCTAVE_EDGES)


def orientation_density(orientations: np.ndarray, usage: np.ndarray) -> np.ndarray:
    """The share of non-zeros per degree at `DENSITY_ANGLES`, for each row of `usage`, `(n, K)`.

    An atom stands for all the orientations that are nearer to it than to any other. Spreading its
    use over them before smoothing leaves no ripple at the dictionary's spacing. Atoms whose
    orientation is NaN do not count, and a row without any use is NaN.
    """
    is_labelled = np.isfinite(orientations)
    distinct, group = np.unique(orientations[is_labelled], return_inverse=True)
    fine = np.arange(_CELL_STEP / 2, 180, _CELL_STEP)
    distances = angle_between(fine, distinct[:, None])
    cells = distances < distances.min(axis=0) + 1.01 * _CELL_STEP  # a margin leaves none empty
    cells = cells / cells.sum(axis=0)  # neighbours share what lies in both
    doubled = np.radians(2 * (fine[:, None] - DENSITY_ANGLES))
    kernel = scipy.stats.vonmises.pdf(doubled, _KERNEL_CONCENTRATION) * np.radians(2)
    profiles = (cells / cells.sum(axis=1, keepdims=True)) @ kernel

    counts = usage[:, is_labelled]
    totals = counts.sum(axis=1, keepdims=True)
    return counts @ profiles[group] / np.where(totals > 0, totals, np.nan)


def _bands(labels: np.ndarray, edges: Sequence[float]) -> list[Band]:
    """In increasing order, without empty ones. An atom whose label is NaN is in none."""
    if _is_designed(labels):
        return _band_for_each_value(labels)
    bands = []
    for low, high in itertools.pairwise(edges):
        atoms = (low <= labels) & (labels < high)
        if atoms.any():
            bands.append(Band(_range_name(low, high), float(np.median(labels[atoms])), atoms))
    return bands


def _is_designed(labels: np.ndarray) -> bool:
    """Few values, or mostly shared ones. Fits share only the values at their bounds."""
    _, counts = np.unique(labels[np.isfinite(labels)], return_counts=True)
    return bool(len(counts) <= _FEW_VALUES or np.median(counts) > 1)


def _band_for_each_value(labels: np.ndarray) -> list[Band]:
    values = np.unique(labels[np.isfinite(labels)]).tolist()
    return [Band(f"{value:.3g}", value, labels == value) for value in values]


def _range_name(low: float, high: float) -> str:
    if low == 0:
        return f"under {high:g}"
    return f"over {low:g}" if high == np.inf else f"{low:g} to {high:g}"
