"""The log-Gabor function nearest to any atom, and the labels that it gives a dictionary.

Learning ends by fitting all of its atoms, so they are fitted side by side, by Levenberg and
Marquardt's method on stacked arrays. SciPy's solver takes one problem at a time, and several times
as long.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.model.dictionary import LABELS, Dictionary, DictionaryLike, as_dictionary
from striate.model.gabor import Envelope, cut_out, spectrum
from striate.model.orientation import angle_between, stripe_angles
from striate.validation import real_array, require_finite

GOOD_FIT = 0.5  # the share of an atom's energy that a fit must explain for its figures to count

_STALE_DEG = 10.0  # an orientation label this far from the atom's fit no longer describes it
_MOST_STALE_SHARE = 0.1
_SMALLEST_SIDE = 3
_SMALLEST_GRID = 48
_GRID_POINTS_AT_ONCE = 2**16
_MOST_STEPS = 40
_FIRST_DAMPING = 0.1
_SMALLEST_GAIN = 1e-4  # relative to the remaining error
_FINITE_DIFFERENCE = 2e-3  # well above single precision's rounding


class GaborFit(NamedTuple):
    """The arguments of `log_gabor` that come nearest to an atom.

    Attributes:
        orientation_deg: Of the stripes, in [0, 180).
        bandwidth_deg: The half-width in orientation.
        frequency: In cycles per pixel.
        frequency_spread: The width in log frequency.
        explained: The share of the atom's energy, from 0 to 1. The rest means little under 0.5.
        phase_deg: In [0, 360), at the fitted centre.
    """

    orientation_deg: float
    bandwidth_deg: float
    frequency: float
    frequency_spread: float
    explained: float
    phase_deg: float


class _Parameters(NamedTuple):
    """What the search moves, in the order of a parameter vector's last axis."""

    angle: ArrayLike  # radians
    log_bandwidth: ArrayLike
    log_frequency: ArrayLike
    log_spread: ArrayLike
    down: ArrayLike  # the centre's offset from the middle, in pixels
    right: ArrayLike


class _Projection(NamedTuple):
    """The best mixture of a filter's even and odd parts."""

    residual: np.ndarray  # (..., pixels)
    phase: np.ndarray  # (...,), in radians


def fit_log_gabor(atom: ArrayLike) -> GaborFit | None:
    """Fit the model of `log_gabor`, window included, by least squares at any phase and position.

    Args:
        atom: One grey atom, `(h, w)`.

    Returns:
        The fit, or None if the atom is flat or has a side under 3.
    """
    plane = real_array(atom, "the atom").astype(np.float64)
    require_finite(plane, "the atom")
    if plane.ndim != 2:
        raise InputError(f"a log-Gabor fit needs one grey 2-D atom, got shape {plane.shape}")
    return fit_atoms(Dictionary(plane[None]))[0]


def refit_labels(dictionary: DictionaryLike) -> Dictionary:
    """Label each atom by its log-Gabor fit, as `learn_dictionary` does with its result.

    Args:
        dictionary: One of 2-D atoms, grey or with channels; or a preset's name, or a file.

    Returns:
        The same atoms with new labels. All four are NaN for an atom of which the fit explains less
        than half the energy.
    """
    dictionary = as_dictionary(dictionary)
    return label_by_fits(dictionary, fit_atoms(dictionary))


def label_by_fits(dictionary: Dictionary, fits: list[GaborFit | None]) -> Dictionary:
    labels = {name: np.full(len(fits), np.nan) for name in LABELS}
    for atom, fit in enumerate(fits):
        if fit and fit.explained >= GOOD_FIT:
            for name in LABELS:
                labels[name][atom] = getattr(fit, name)
    return dictionary.replace(**labels)


def has_stale_labels(dictionary: Dictionary, refitted: Dictionary) -> bool:
    """Whether its orientations disagree with the fits, as those that learning outdated do."""
    if dictionary.orientation_deg is None or refitted.orientation_deg is None:
        return False
    errors = angle_between(dictionary.orientation_deg, refitted.orientation_deg)
    return bool(np.sum(errors > _STALE_DEG) > _MOST_STALE_SHARE * np.isfinite(errors).sum())


def fit_atoms(dictionary: Dictionary) -> list[GaborFit | None]:
    """Each atom's fit. One with channels is fitted as a single pattern in a single colour."""
    return fit_with_centres(dictionary)[0]


def fit_with_centres(dictionary: Dictionary) -> tuple[list[GaborFit | None], np.ndarray]:
    """`fit_atoms`, and how far below and right of the element `size // 2` each fit's centre is."""
    if len(dictionary.atom_shape) != 2:
        raise InputError(f"a log-Gabor fit needs 2-D atoms, got shape {dictionary.atom_shape}")
    fits: list[GaborFit | None] = [None] * len(dictionary)
    centres = np.full((len(dictionary), 2), np.nan)
    if min(dictionary.atom_shape) < _SMALLEST_SIDE:
        return fits, centres
    planes = _main_patterns(dictionary)
    samples = max(_SMALLEST_GRID, 3 * max(dictionary.atom_shape))
    varying = np.flatnonzero(np.ptp(planes, axis=(1, 2)) > 1e-6)
    at_once = max(1, _GRID_POINTS_AT_ONCE // samples**2)
    for first in range(0, len(varying), at_once):
        atoms = varying[first : first + at_once]
        vectors = _search(planes[atoms], samples)
        centres[atoms] = vectors[:, -2:]
        for atom, fit in zip(atoms, _describe(planes[atoms], vectors, samples), strict=True):
            fits[atom] = fit
    return fits, centres


def _main_patterns(dictionary: Dictionary) -> np.ndarray:
    """Each atom's first principal component over channels, `(K, h, w)`, over the atom's norm."""
    atoms = dictionary.to_canonical(dictionary.atoms).astype(np.float64)
    atoms = atoms.reshape(len(atoms), dictionary.channels, -1)
    colours, sizes, patterns = np.linalg.svd(atoms, full_matrices=False)
    signs = np.where(colours[:, :, 0].sum(axis=1) < 0, -1, 1)
    norms = np.linalg.norm(sizes, axis=1)
    shares = signs * sizes[:, 0] / np.where(norms > 0, norms, 1)
    planes = shares[:, None] * patterns[:, 0]
    return planes.reshape(-1, *dictionary.atom_shape).astype(np.float32)


def _describe(planes: np.ndarray, vectors: np.ndarray, samples: int) -> list[GaborFit]:
    found = _Parameters(*vectors.T)
    # Half a turn only negates the odd part, so the phase is measured after undoing any.
    found = found._replace(angle=np.mod(found.angle, np.pi))
    envelope = _envelope(found)
    filters = cut_out(spectrum(envelope, samples), planes.shape[1:], vectors[:, -2:])
    residual, phase = _project(planes, filters)
    explained = np.square(planes).sum(axis=(1, 2)) - np.square(residual).sum(axis=1)
    columns = GaborFit(
        orientation_deg=envelope.orientation_deg % 180,
        bandwidth_deg=envelope.bandwidth_deg,
        frequency=envelope.frequency,
        frequency_spread=envelope.frequency_spread,
        explained=explained.clip(0, 1),
        phase_deg=np.degrees(phase) % 360,
    )
    return [GaborFit(*row) for row in np.transpose(columns).tolist()]


def _search(planes: np.ndarray, samples: int) -> np.ndarray:
    """The parameter vectors, `(K, 6)`, that leave the least residual."""
    lowest, highest = _bounds(planes.shape[1:])
    best = _first_guess(planes).clip(lowest, highest)
    residual, jacobian = _linearise(planes, best, samples)
    damping = np.full(len(planes), _FIRST_DAMPING)
    active = np.arange(len(planes))
    for _ in range(_MOST_STEPS):
        gradient = np.einsum("kpn,kn->kp", jacobian[active], residual[active])
        is_blocked = np.where(gradient > 0, best[active] <= lowest, best[active] >= highest)
        free = jacobian[active] * ~is_blocked[..., None]
        curvature = free @ free.mT + damping[active, None, None] * np.eye(best.shape[1])
        step = np.linalg.solve(curvature, -(gradient * ~is_blocked)[..., None])[..., 0]
        trial = (best[active] + step).clip(lowest, highest)

        trial_residual, trial_jacobian = _linearise(planes[active], trial, samples)
        error = np.square(residual[active]).sum(axis=1)
        gain = error - np.square(trial_residual).sum(axis=1)
        is_better = gain > 0
        improved = active[is_better]
        best[improved] = trial[is_better]
        residual[improved] = trial_residual[is_better]
        jacobian[improved] = trial_jacobian[is_better]
        damping[active] *= np.where(is_better, 0.25, 8)
        active = active[np.abs(gain) > _SMALLEST_GAIN * error + 1e-9]
        if not len(active):
            break
    return best


def _linearise(
    planes: np.ndarray, vectors: np.ndarray, samples: int
) -> tuple[np.ndarray, np.ndarray]:
    """The residuals, `(K, pixels)`, and their derivatives, `(K, 6, pixels)`."""
    count = vectors.shape[1]
    nudged = vectors[:, None] + _FINITE_DIFFERENCE * np.eye(1 + count, count, -1)
    spectra = spectrum(_envelope(_Parameters(*np.moveaxis(nudged, -1, 0))), samples, np.float32)
    filters = cut_out(spectra, planes.shape[1:], nudged[..., -2:])
    residuals = _project(planes[:, None], filters).residual
    return residuals[:, 0], (residuals[:, 1:] - residuals[:, :1]) / _FINITE_DIFFERENCE


def _project(planes: np.ndarray, filters: np.ndarray) -> _Projection:
    targets = planes.reshape(*planes.shape[:-2], -1, 1)
    parts = np.stack([filters.real, filters.imag], axis=-1).astype(np.float64)
    parts = parts.reshape(*filters.shape[:-2], -1, 2)
    gram = parts.mT @ parts + 1e-30 * np.eye(2)  # a window may lie wholly outside the atom
    amounts = np.linalg.solve(gram, parts.mT @ targets)
    residual = (targets - parts @ amounts)[..., 0]
    return _Projection(residual, np.arctan2(amounts[..., 1, 0], amounts[..., 0, 0]))


def _envelope(parameters: _Parameters) -> Envelope:
    return Envelope(
        frequency=np.exp(parameters.log_frequency),
        orientation_deg=np.degrees(parameters.angle),
        bandwidth_deg=np.exp(parameters.log_bandwidth),
        frequency_spread=np.exp(parameters.log_spread),
    )


def _bounds(shape: tuple[int, ...]) -> np.ndarray:
    """The lowest and the highest parameter vector."""
    height, width = shape
    bounds = _Parameters(
        angle=[-np.inf, np.inf],
        log_bandwidth=np.log([2, 120]),
        log_frequency=np.log([0.02, 0.7]),
        log_spread=np.log([0.1, 1.5]),
        down=[-height / 2 - 1, height / 2],
        right=[-width / 2 - 1, width / 2],
    )
    return np.array(bounds).T


def _first_guess(planes: np.ndarray) -> np.ndarray:
    """The orientation and frequency of each spectrum's peak, and the centre of the energy."""
    _, height, width = planes.shape
    samples = max(64, 4 * height, 4 * width)
    centred = planes - planes.mean(axis=(1, 2), keepdims=True)
    amplitudes = np.abs(scipy.fft.rfft2(centred, (samples, samples)))
    peaks = amplitudes.reshape(len(planes), -1).argmax(axis=1)
    row, column = np.unravel_index(peaks, amplitudes.shape[1:])
    down, right = np.fft.fftfreq(samples)[row], np.fft.rfftfreq(samples)[column]
    energy = planes**2 / np.square(planes).sum(axis=(1, 2), keepdims=True)
    guess = _Parameters(
        angle=np.radians(stripe_angles(down, right)),
        log_bandwidth=np.log(20),
        # The envelope peaks below its nominal frequency.
        log_frequency=np.log(np.clip(1.17 * np.hypot(down, right), 0.03, 0.6)),
        log_spread=np.log(0.4),
        down=energy.sum(axis=2) @ np.arange(height) - height // 2,
        right=energy.sum(axis=1) @ np.arange(width) - width // 2,
    )
    return np.stack(np.broadcast_arrays(*guess), axis=-1)
