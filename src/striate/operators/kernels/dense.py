"""Passes over whole signals, without temporaries. BLAS would start threads of its own."""

import numpy as np

from striate.operators.kernels.compiler import kernel


def dot(left: np.ndarray, right: np.ndarray) -> float:
    """The inner product of two arrays, summed in float64."""
    return _dot(left.ravel(), right.ravel())


def blend(target: np.ndarray, keep: float, other: np.ndarray, weight: float) -> None:
    """`target = keep * target + weight * other`, for a contiguous target."""
    _blend(target.reshape(-1), float(keep), other.ravel(), float(weight))


@kernel
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for n in range(len(left)):
        total += np.float64(left[n]) * right[n]
    return total


@kernel
def _blend(target: np.ndarray, keep: float, other: np.ndarray, weight: float) -> None:
    keep, weight = target.dtype.type(keep), target.dtype.type(weight)
    for n in range(len(target)):
        target[n] = keep * target[n] + weight * other[n]
