"""Which atoms a code uses, and how it trades accuracy for sparseness."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from striate.coding.driver import encode_prepared
from striate.coding.encode import warn_if_doubtful
from striate.coding.prepare import prepare
from striate.coding.settings import Settings
from striate.model.code import Code
from striate.model.dictionary import DictionaryLike, as_dictionary
from striate.runtime.threads import count_cores

CUTOFFS: tuple[float, ...] = tuple(np.linspace(0.001, 0.5, 8).round(3).tolist())
"""The paper's pruning thresholds, which suit the coefficients of contrast-normalised images."""


class PruningCurve(NamedTuple):
    """A code's figures after pruning, one value for each cut-off.

    Attributes:
        psnr: Of the preprocessed signal, in dB.
        sparseness: The fraction of zeros.
    """

    psnr: np.ndarray
    sparseness: np.ndarray


def atom_usage(code: Code) -> np.ndarray:
    """Count how often each atom is used.

    Args:
        code: Any code, of `K` atoms.

    Returns:
        The number of non-zeros of each atom, `(K,)`.
    """
    positions = math.prod(code.dense_shape[1:])
    return np.bincount(code.index // positions, minlength=len(code.dictionary))


def band_sparseness(usage: ArrayLike, labels: ArrayLike, positions: int) -> dict[float, float]:
    """Measure the sparseness of each group of atoms that share a label.

    Args:
        usage: The number of non-zeros of each atom, `(K,)`, as from `atom_usage`.
        labels: Such as `bandwidth_deg`, `(K,)`. Round those of learned atoms, which all differ.
            Atoms whose label is NaN are left out.
        positions: The number of coefficients of one atom: the signal's pixels.

    Returns:
        For each value of the label, the fraction of its atoms' coefficients that are zero.
    """
    usage, labels = np.asarray(usage, float), np.asarray(labels)
    is_labelled = ~np.isnan(labels) if labels.dtype.kind == "f" else np.ones(len(labels), bool)
    values, band = np.unique(labels[is_labelled], return_inverse=True)
    sparseness = 1 - np.bincount(band, usage[is_labelled]) / (np.bincount(band) * positions)
    return dict(zip(values.tolist(), sparseness.tolist(), strict=True))


def pruning_curve(code: Code, cutoffs: Iterable[float] = CUTOFFS) -> PruningCurve:
    """Prune a code at several thresholds.

    Args:
        code: Any code.
        cutoffs: Coefficients of smaller magnitude are dropped.

    Returns:
        The PSNR and the sparseness at each cut-off.
    """
    features = code.without_maps()
    psnr, sparseness = [], []
    for cutoff in cutoffs:
        pruned = features.prune(cutoff)
        psnr.append(pruned.psnr)
        sparseness.append(pruned.sparseness)
    return PruningCurve(np.array(psnr), np.array(sparseness))


def penalty_path(
    signal: ArrayLike, dictionary: DictionaryLike, penalties: Iterable[float], **options: Any
) -> Iterator[Code]:
    """Code one signal at several penalties, starting each code from the last.

    Args:
        signal: As in `encode`.
        dictionary: As in `encode`.
        penalties: Absolute, in any order.
        **options: Those of `encode`, but for `start`.

    Yields:
        A code for each penalty, from the largest down.
    """
    mask = options.pop("mask", None)
    scale = options.pop("scale", None)
    threads = count_cores(options.pop("threads", None))
    callback = options.pop("callback", None)
    sample_weights = options.pop("sample_weights", None)
    bank = as_dictionary(dictionary)
    prepared = prepare(signal, bank, mask, scale, Settings(**options), sample_weights)
    code = None
    for penalty in sorted(penalties, reverse=True):
        settings = Settings(penalty=penalty, **options)
        (code,) = encode_prepared([prepared], settings, threads, code, callback)
        yield code if code.converged else warn_if_doubtful(code)  # a path may begin empty
