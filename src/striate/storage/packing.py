"""Compact forms of a code's dense maps and sparse indices."""

import math
from typing import NamedTuple

import numpy as np

_LEVELS = 2**16 - 1


class Quantised(NamedTuple):
    """A smooth map in 16 bits: `low + step * levels`."""

    levels: np.ndarray
    low: float
    step: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Quantised":
        """Round `values`, of any shape, to 16 bits between their least and their greatest."""
        low = float(values.min())
        return cls.on_grid(values, low, (float(values.max()) - low) / _LEVELS)

    @classmethod
    def on_grid(cls, values: np.ndarray, low: float, step: float) -> "Quantised":
        """Round `values` to the nearest of the levels that begin at `low`."""
        scaled = (values - low) / (step or 1)
        np.rint(scaled, out=scaled).clip(0, _LEVELS, out=scaled)
        return cls(scaled.astype(np.uint16), low, step)

    def expand(self, dtype: np.dtype) -> np.ndarray:
        """The map again, as floats of `dtype`."""
        values = np.multiply(self.levels, self.step, dtype=dtype)
        values += self.low
        return values


def to_byte_planes(values: np.ndarray) -> np.ndarray:
    """The differences of consecutive integers, one row for each byte, which deflate well.

    Returns:
        `(bytes, values.size)`, the least significant first, without trailing rows of zeros.
    """
    flat = values.ravel().astype(f"<u{values.itemsize}", copy=False)
    differences = np.diff(flat, prepend=flat.dtype.type(0))
    planes = differences.view(np.uint8).reshape(len(flat), values.itemsize).T
    used_bits = int(differences.max(initial=0)).bit_length()
    return np.ascontiguousarray(planes[: max(1, math.ceil(used_bits / 8))])


def from_byte_planes(planes: np.ndarray, dtype: type[np.integer]) -> np.ndarray:
    """The flat array of `dtype` from which `to_byte_planes` made `planes`."""
    size = np.dtype(dtype).itemsize
    whole = np.zeros((planes.shape[1], size), np.uint8)
    whole[:, : len(planes)] = planes.T
    return np.cumsum(whole.view(f"<u{size}").ravel(), dtype=f"u{size}").view(dtype)
