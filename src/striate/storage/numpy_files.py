"""Arrays that other programs saved with NumPy."""

import zipfile
from pathlib import Path

import numpy as np

from striate.errors import InputError
from striate.storage.atomic import PathLike


def read_numpy_array(path: PathLike, key: str | None = None) -> np.ndarray:
    """The array of an `.npy`, or one of an `.npz`: by default its only one, or SPORCO's `D`."""
    if Path(path).suffix.lower() not in (".npy", ".npz"):
        raise InputError(f"cannot import {path}: it must be an array saved by NumPy, .npy or .npz")
    try:
        with Path(path).open("rb") as stream:
            stored = np.load(stream)
            if isinstance(stored, np.ndarray):
                return stored
            key = key or (stored.files[0] if len(stored.files) == 1 else "D")
            if key not in stored.files:
                raise ValueError(f"it has no array {key!r}, only {', '.join(stored.files)}")
            return stored[key]
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot import {path}: {error}") from None
