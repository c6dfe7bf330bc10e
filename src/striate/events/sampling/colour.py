"""Fitting the noise's colour for the sampler, before and after any event is known."""

import numpy as np
import scipy.fft
import scipy.ndimage

from striate.events.noise import MAX_REACH, fit_whitening
from striate.events.sampling.likelihood import Likelihood, Observation

_QUIET_SHARE = 0.4  # of the positions, on which the first colour is fitted
_FLOORS = np.geomspace(1e-8, 1e-2, 13)  # of the signal's variance
# A band is lost if, beside an atom, the signal is so many times weaker there than in its own.
_LOST = 100.0
_MAX_SHARE_LOST = 0.05  # of a whitened atom's energy


def first_likelihood(observation: Observation) -> Likelihood:
    """Under the colour of the quiet parts, above the lowest floor of white noise that is safe.

    A filter or resampling empties a band. Whitening would make it decisive, although the events
    have lost it too and the atoms have not, and then no event would be found.
    """
    signal, known, atoms = observation.signal, observation.known, observation.atoms
    quiet, is_lost = _quiet_positions(observation), _lost_bands(observation)
    mean = _channel_means(signal, known & quiet)
    for floor in _FLOORS:
        whitening = fit_whitening(signal - mean, known, quiet, floor)
        spectra = _spectra(whitening.spread(atoms), atoms)
        if (np.sum(spectra * is_lost, axis=1) <= _MAX_SHARE_LOST * spectra.sum(axis=1)).all():
            break
    return Likelihood(observation, whitening, mean, floor)


def refitted(observation: Observation, residual: np.ndarray, floor: float) -> Likelihood:
    """Under the colour and the mean of what a code leaves."""
    mean = _channel_means(residual, observation.known)
    whitening = fit_whitening(residual - mean, observation.known, None, floor)
    return Likelihood(observation, whitening, mean, floor)


def _lost_bands(observation: Observation) -> np.ndarray:
    """For each atom, the frequencies at which it promises far more than the signal holds."""
    signal, known, atoms = observation.signal, observation.known, observation.atoms
    whitening = fit_whitening(signal - _channel_means(signal, known), known, None, _FLOORS[0])
    own = _spectra(atoms, atoms)
    ratios = np.log(_spectra(whitening.spread(atoms), atoms))
    return ratios > np.average(ratios, 1, own, keepdims=True) + np.log(_LOST)


def _spectra(filtered: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """`(K, frequencies)`: the power of filtered `atoms`, on a grid with room for any filter."""
    sizes = [size + MAX_REACH * (size > 1) for size in atoms.shape[2:]]
    power = np.abs(scipy.fft.rfftn(filtered, sizes, axes=(2, 3, 4))) ** 2
    return power.sum(axis=1).reshape(len(atoms), -1) + 1e-100


def _channel_means(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    counts = np.maximum(counted.sum(axis=(1, 2, 3), keepdims=True), 1)
    return (values * counted).sum(axis=(1, 2, 3), keepdims=True) / counts


def _quiet_positions(observation: Observation) -> np.ndarray:
    """Where the signal varies least over an atom's size, and so is likeliest to be noise alone."""
    signal, known, size = observation.signal, observation.known, observation.atoms.shape[2:]
    power = (np.square(signal - _channel_means(signal, known)) * known).sum(axis=0)
    coverage = scipy.ndimage.uniform_filter(known.sum(axis=0, dtype=float), size)
    local = scipy.ndimage.uniform_filter(power, size) / np.maximum(coverage, 1e-9)
    return local <= np.quantile(local[known.any(axis=0)], _QUIET_SHARE)
