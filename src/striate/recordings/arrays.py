"""Recordings from arrays, which may be mapped from a file."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.recordings.recording import Recording
from striate.storage.mapped import release_pages
from striate.validation import real_array


def from_array(
    values: ArrayLike,
    rate: float,
    name: str = "the array",
    channel_names: Sequence[str] | None = None,
    units: Sequence[str] | None = None,
) -> Recording:
    """A recording of `(samples,)` or `(channels, samples)`, which are not copied."""
    array = np.atleast_2d(real_array(values, name))
    if array.ndim > 2:
        raise InputError(f"{name} has shape {array.shape}, but a recording has at most two axes")
    return Recording(
        name=name,
        rate=rate,
        samples=array.shape[1],
        channel_names=tuple(channel_names or map(str, range(len(array)))),
        units=tuple(units or [""] * len(array)),
        _store=_ArrayStore(array),
        _rows=tuple(range(len(array))),
    )


@dataclass(frozen=True)
class _ArrayStore:
    array: np.ndarray

    def read(self, rows: list[int], start: int, stop: int) -> np.ndarray:
        values = self.array[rows, start:stop].astype(np.float64, order="C", copy=False)
        values[np.isinf(values)] = np.nan
        release_pages(self.array)
        return values
