"""The authors' solver: SPORCO's `ConvBPDN` with its defaults, stopped after 100 iterations.

Our own ADMM adapts `rho` otherwise, and returns the best code that it saw. What an unfinished code
looks like depends on both, so this follows Wohlberg (2016, 2017) step by step.
"""

import math
from collections.abc import Sequence

import numpy as np
import scipy.fft

from striate.comparison.measurements import distribution_figures, plain
from striate.comparison.photos import Photo
from striate.model.dictionary import Dictionary
from striate.model.misfit import Misfit
from striate.storage.records import Row

_RELAXATION = 1.8
_TOLERATED_IMBALANCE = 1.2
_LARGEST_RHO_FACTOR = 1000.0


def early_code_figures(
    bank: Dictionary, iterations: int, cutoffs: Sequence[float], photo: Photo, _threads: int
) -> Row:
    """The figures on which claims are judged, as `Coder.figures` names them."""
    assert bank.penalty is not None
    signal = np.squeeze(photo.prepare(bank).detail)
    maps = iterate(signal, bank.atoms, bank.penalty, iterations)
    spectra = scipy.fft.rfft2(bank.atoms, signal.shape)

    def psnr(cutoff: float) -> float:
        kept = scipy.fft.rfft2(np.where(np.abs(maps) >= cutoff, maps, 0))
        error = signal - scipy.fft.irfft2((spectra * kept).sum(axis=0), signal.shape)
        misfit = Misfit(float(np.square(error).sum()), np.empty(0), float(signal.max()))
        return misfit.psnr(signal.size)

    row = {
        "image": photo.name,
        "psnr": psnr(0),
        "sparseness": np.mean(maps == 0),
        "usage": np.count_nonzero(maps, axis=(1, 2)),
        "pruned_psnr": [psnr(cutoff) for cutoff in cutoffs],
    }
    return plain(row | distribution_figures(maps[maps != 0]))


def iterate(signal: np.ndarray, atoms: np.ndarray, penalty: float, iterations: int) -> np.ndarray:
    """The paper's equations 5 to 7. The maps, `(K, h, w)`, place each atom's first element."""
    spectra = scipy.fft.rfft2(atoms, signal.shape)
    conjugates, power = spectra.conj(), np.square(np.abs(spectra)).sum(axis=0)
    signal_spectrum = scipy.fft.rfft2(signal)
    rho = 50 * penalty + 1
    wanted_ratio = 1 + 18.3 ** (math.log10(penalty) + 1)  # of the primal to the dual residual
    sparse = np.zeros((len(atoms), *signal.shape), signal.dtype)  # the paper's y
    multiplier = np.zeros_like(sparse)  # its u
    for iteration in range(iterations):
        dense = sparse - multiplier  # its x, once corrected
        residual = signal_spectrum - (spectra * scipy.fft.rfft2(dense)).sum(axis=0)
        dense += scipy.fft.irfft2(conjugates * (residual / (power + rho)), signal.shape)

        previous = sparse
        relaxed = previous + _RELAXATION * (dense - previous) + multiplier
        multiplier = relaxed.clip(-penalty / rho, penalty / rho)
        sparse = relaxed - multiplier

        primal = _norm(dense - sparse) / (max(_norm(dense), _norm(sparse)) or 1)
        dual = _norm(sparse - previous) / (_norm(multiplier) or 1)
        if iteration:
            factor = _rho_factor(primal, wanted_ratio * dual)
            rho *= factor
            multiplier /= factor
    return sparse


def _rho_factor(primal: float, dual: float) -> float:
    """What brings two residuals into balance."""
    larger, smaller = max(primal, dual), min(primal, dual)
    if larger <= _TOLERATED_IMBALANCE * smaller:
        return 1.0
    factor = min(math.sqrt(larger / smaller) if smaller else math.inf, _LARGEST_RHO_FACTOR)
    return factor if primal > dual else 1 / factor


def _norm(array: np.ndarray) -> float:
    return float(np.linalg.norm(array))
