"""Arrays that live in files, so that their length costs no memory."""

import mmap
import tempfile

import numpy as np
from numpy.typing import DTypeLike


def temporary_array(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros in a file without a name, which goes when the array does."""
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def release_pages(array: np.ndarray) -> None:
    """Give back what was touched of a mapped file, or in the end all of it counts as our memory."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    # The pages of a copy-on-write map may hold changes that the file lacks.
    if isinstance(array, np.memmap) and array.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        mapping: object = array.base
        if isinstance(mapping, mmap.mmap):
            mapping.madvise(mmap.MADV_DONTNEED)
