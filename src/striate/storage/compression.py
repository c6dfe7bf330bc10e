"""Lossless compression of arrays of numbers, as Zstandard frames of their byte planes.

A plane holds one byte of every number. The high bytes of similar numbers are nearly all alike and
the low ones are noise, so they compress far better apart than interleaved.
"""

import math
from collections.abc import Mapping
from typing import Any

import imagecodecs
import numpy as np

from striate.errors import InputError
from striate.storage.archive import COMPRESSED_SUFFIX, MAX_ARRAY_BYTES

_LEVEL = 1  # higher levels search for repeats, of which measured numbers have few


def compress(arrays: Mapping[str, np.ndarray]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Compress named arrays.

    Returns:
        Each one's type and shape, as JSON values; and its bytes, under the name of its entry.
    """
    layouts, entries = {}, {}
    for name, array in arrays.items():
        stored = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        numbers = _fold(stored) if stored.dtype.kind == "i" else stored
        planes = numbers.reshape(-1).view(np.uint8).reshape(-1, stored.itemsize).T
        frames = [imagecodecs.zstd_encode(row.tobytes(), _LEVEL) for row in planes if row.size]
        layouts[name] = {"dtype": stored.dtype.str, "shape": array.shape}
        entries[name + COMPRESSED_SUFFIX] = np.frombuffer(b"".join(frames), np.uint8)
    return layouts, entries


def decompress(
    layouts: Mapping[str, Any], entries: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Undo `compress`."""
    arrays = {}
    for name, layout in layouts.items():
        dtype, shape = np.dtype(layout["dtype"]), layout["shape"]
        size = math.prod(shape) * dtype.itemsize
        if size > MAX_ARRAY_BYTES:
            raise InputError(f"{name} claims {size:,} bytes, more than the 8 GiB limit allows")
        planes = _expand(entries[name + COMPRESSED_SUFFIX], size).reshape(dtype.itemsize, -1)
        numbers = np.stack(list(planes), axis=-1).view(dtype).reshape(shape)
        arrays[name] = _unfold(numbers) if dtype.kind == "i" else numbers
    return arrays


def _expand(frames: np.ndarray, size: int) -> np.ndarray:
    try:
        data = imagecodecs.zstd_decode(frames.tobytes(), out=size) if size else b""
    except imagecodecs.ZstdError as error:
        raise ValueError(str(error)) from None
    return np.frombuffer(data, np.uint8).reshape(size)


def _fold(signed: np.ndarray) -> np.ndarray:
    """0, -1, 1, -2 ... as 0, 1, 2, 3 ..., so that small numbers of either sign end in zeros."""
    return (signed << 1) ^ (signed >> (8 * signed.itemsize - 1))


def _unfold(folded: np.ndarray) -> np.ndarray:
    halves = folded.view(f"<u{folded.itemsize}") >> 1
    return halves.view(folded.dtype) ^ -(folded & 1)
