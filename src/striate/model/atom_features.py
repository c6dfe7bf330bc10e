"""What each atom stands for: its centre, scale, orientation, bandwidth and phase."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from striate.model.dictionary import LABELS, Dictionary
from striate.model.gabor_fit import GaborFit, fit_with_centres, has_stale_labels, label_by_fits
from striate.model.orientation import mean_angle, spectral_resultants
from striate.runtime.memo import remembered

_CENTRED = 0.01  # samples
_ORIENTED = 0.5  # the least resultant of a spectrum that has an orientation: a half-width of 56°


class AtomFeatures(NamedTuple):
    """One row for each atom; NaN where it has no such feature. `Code.to_table` defines them."""

    offsets: np.ndarray  # (K, 3): of the centre from the element `size // 2`, along z, y and x
    orientation_deg: np.ndarray
    bandwidth_deg: np.ndarray
    phase_deg: np.ndarray
    scale: np.ndarray
    frequency: np.ndarray


def atom_features(dictionary: Dictionary) -> AtomFeatures:
    """The features of any atoms."""
    atoms = dictionary.to_canonical(dictionary.atoms)
    offsets, labels = energy_centres(atoms), _labels(dictionary)
    if len(dictionary.atom_shape) > 1 and atoms.shape[2] == 1:  # also those of a stack's code
        fits, fitted_centres = remembered(_fit, atoms)
        refitted = label_by_fits(dictionary, fits)
        labels, offsets[:, 1:] = _complete(dictionary, refitted, offsets[:, 1:], fitted_centres)
        resultants = remembered(spectral_resultants, atoms)
        uses_spectrum = np.isnan(labels["orientation_deg"]) & (np.abs(resultants) >= _ORIENTED)
        labels["orientation_deg"][uses_spectrum] = mean_angle(resultants[uses_spectrum])
    return AtomFeatures(offsets, scale=remembered(_wavelengths, atoms), **labels)


def energy_centres(atoms: np.ndarray) -> np.ndarray:
    """`(K, 3)`: the centroid of each canonical atom's squares, from its element `size // 2`."""
    energy = np.square(atoms, dtype=np.float64).sum(axis=1).reshape(len(atoms), -1)
    places = np.indices(atoms.shape[2:]).reshape(3, -1).T - np.array(atoms.shape[2:]) // 2
    total = energy.sum(axis=1, keepdims=True)
    return energy @ places / np.where(total > 0, total, 1)


def _fit(atoms: np.ndarray) -> tuple[list[GaborFit | None], np.ndarray]:
    return fit_with_centres(Dictionary(atoms[:, :, 0], channel_axis=1))


def _labels(dictionary: Dictionary) -> dict[str, np.ndarray]:
    unknown = np.full(len(dictionary), np.nan)
    return {
        name: unknown if (label := getattr(dictionary, name)) is None else label for name in LABELS
    }


def _complete(
    dictionary: Dictionary, refitted: Dictionary, centroids: np.ndarray, fitted_centres: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The labels of 2-D atoms, from their fits where their own do not serve; and the centres."""
    own, fitted = _labels(dictionary), _labels(refitted)
    if has_stale_labels(dictionary, refitted):
        own = fitted
    labels = {name: np.where(np.isnan(own[name]), fitted[name], own[name]) for name in LABELS}

    # A phase means something only at a centre, so the two must come from the same source.
    is_centred = (np.abs(centroids) < _CENTRED).all(axis=1)
    is_as_built = is_centred & np.isfinite(own["phase_deg"])
    uses_fit = np.isfinite(fitted["phase_deg"]) & ~is_as_built
    # Orientations of 1 and 179 degrees are neighbours, but count phase in opposite directions.
    is_reversed = np.abs(labels["orientation_deg"] - fitted["orientation_deg"]) > 90
    fitted_phases = np.where(is_reversed, -fitted["phase_deg"], fitted["phase_deg"])
    labels["phase_deg"] = np.where(uses_fit, fitted_phases, own["phase_deg"]) % 360
    centres = np.where(uses_fit[:, None], fitted_centres, centroids)
    return labels, np.where(is_as_built[:, None], 0, centres)


def _wavelengths(atoms: np.ndarray) -> np.ndarray:
    """One over the mean frequency of each canonical atom, weighted by power."""
    grid = [1 if size == 1 else 2 * size for size in atoms.shape[2:]]
    frequency = np.sqrt(sum(axis**2 for axis in np.ix_(*map(np.fft.fftfreq, grid))))
    wavelengths = np.full(len(atoms), np.nan)
    for number, atom in enumerate(atoms):
        power = np.square(np.abs(scipy.fft.fftn(atom.astype(np.float64), grid))).sum(axis=0)
        if weighted := (power * frequency).sum():
            wavelengths[number] = power.sum() / weighted
    return wavelengths
