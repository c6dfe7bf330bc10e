"""Compact forms of a code's dense maps, indices and correlations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_LEVELS = 2**16 - 1
_HIGHEST_ORDER = 2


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


def differences(values: np.ndarray, orders: Sequence[int]) -> np.ndarray:
    """Integers less their predecessors, so many times along each axis: signed, with wrap-around."""
    changes = values.view(f"i{values.itemsize}")
    for axis, order in enumerate(orders):
        for _ in range(order if values.shape[axis] > 1 else 0):
            before = np.moveaxis(changes, axis, 0)
            changes = np.empty_like(changes)
            after = np.moveaxis(changes, axis, 0)
            after[0] = before[0]
            np.subtract(before[1:], before[:-1], out=after[1:])
    return changes


def sums(changes: np.ndarray, orders: Sequence[int]) -> np.ndarray:
    """Undo `differences`, in place. The result is signed too."""
    for axis, order in enumerate(orders):
        if order not in range(_HIGHEST_ORDER + 1):
            raise ValueError(f"differences of order {order}")
        for _ in range(order if changes.shape[axis] > 1 else 0):
            np.cumsum(changes, axis, changes.dtype, out=changes)
    return changes


def bits_from(values: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """The bits of floats less those of a guess at them, as integers: small if it is good."""
    integers = f"i{values.itemsize}"
    return values.view(integers) - guess.astype(values.dtype).view(integers)


def add_bits(bits: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Undo `bits_from`."""
    floats = f"f{bits.itemsize}"
    return (bits + guess.astype(floats).view(bits.dtype)).view(floats)


def from_byte_planes(planes: np.ndarray, dtype: type[np.integer]) -> np.ndarray:
    """The flat integers of a code of version 1 to 3, from the bytes of their differences."""
    size = np.dtype(dtype).itemsize
    whole = np.zeros((planes.shape[1], size), np.uint8)
    whole[:, : len(planes)] = planes.T
    return np.cumsum(whole.view(f"<u{size}").ravel(), dtype=f"u{size}").view(dtype)
