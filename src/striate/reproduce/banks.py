"""The dictionaries of Ladret and Perrinet's paper, with atoms scaled as in the authors' code."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from striate.errors import InputError
from striate.model.dictionary import Dictionary
from striate.model.gabor_fit import refit_labels
from striate.storage.atomic import PathLike
from striate.storage.numpy_files import read_numpy_array

FIXED = "fixed"
HETEROGENEOUS = "heterogeneous"
FIXED_LEARNED = "fixed-learned"
HETEROGENEOUS_LEARNED = "heterogeneous-learned"
SCRATCH = "scratch"
UNLEARNED = (FIXED, HETEROGENEOUS)
LEARNED = (FIXED_LEARNED, HETEROGENEOUS_LEARNED, SCRATCH)

PUBLISHED_BOUNDARY = "periodic"

LearnedFiles = Mapping[str, PathLike]  # a learned bank's name -> the authors' file of it


def papers_terms() -> dict[str, Any]:
    """The preprocessing and the penalty, as arguments of `Dictionary`."""
    preset = Dictionary.load(FIXED)
    names = ("preprocessing", "penalty", "relative_penalty")
    return {name: getattr(preset, name) for name in names}


def published_banks(learned_files: LearnedFiles) -> dict[str, Dictionary]:
    """The log-Gabor banks with a peak of 1, and those learned ones of which there are files."""
    banks = {name: _with_unit_peaks(Dictionary.load(name)) for name in UNLEARNED}
    return banks | {name: _read_learned(path) for name, path in learned_files.items()}


def _with_unit_peaks(bank: Dictionary) -> Dictionary:
    return bank.replace(atoms=bank.atoms / np.abs(bank.atoms).max(axis=(1, 2), keepdims=True))


def _read_learned(path: PathLike) -> Dictionary:
    stored, expected = read_numpy_array(path), Dictionary.load(FIXED).atoms
    bank = Dictionary.from_sporco(stored, **papers_terms())
    if bank.atoms.shape != expected.shape:
        raise InputError(
            f"{path} holds an array of shape {stored.shape}, "
            "but the paper's dictionaries have shape (12, 12, 144)"
        )
    return refit_labels(bank.replace(atoms=bank.atoms.astype(expected.dtype)))
