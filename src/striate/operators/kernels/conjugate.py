"""Polak and Ribiere's conjugate gradients, on flat arrays or on pieces of them."""

import numpy as np

from striate.operators.kernels.compiler import subroutine


@subroutine
def descent_and_overlap(
    scaled: np.ndarray, gradient: np.ndarray, last_gradient: np.ndarray
) -> tuple[float, float]:
    """The products of the preconditioned gradient `scaled` with this gradient and with the last."""
    descent = overlap = scaled.dtype.type(0)
    for n in range(len(scaled)):
        descent += scaled[n] * gradient[n]
        overlap += scaled[n] * last_gradient[n]
    return descent, overlap


@subroutine
def memory_of(descent: float, overlap: float, last_descent: float) -> float:
    """The share of the last direction to keep. A `last_descent` of 0 forgets it."""
    return max(0.0, (descent - overlap) / last_descent) if last_descent > 0 else 0.0


@subroutine
def turn_by(
    direction: np.ndarray, memory: float, scaled: np.ndarray, gradient: np.ndarray
) -> tuple[float, float]:
    """Turn in place, and give the slope `gradient . direction` and `direction . direction`."""
    share = direction.dtype.type(memory)
    slope = curvature = direction.dtype.type(0)
    for n in range(len(direction)):
        value = share * direction[n] + scaled[n]
        direction[n] = value
        slope += value * gradient[n]
        curvature += value * value
    return slope, curvature
