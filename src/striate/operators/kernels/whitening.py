"""The preconditioner's arithmetic: `W B' F B W + edge_gain`; see `solvers.preconditioning`."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from striate.operators.kernels.compiler import kernel, subroutine
from striate.operators.kernels.crew import Crew, block_size, claim, claimed
from striate.operators.kernels.fft import Plane, filter_with, new_buffers

_PIECE = 512  # positions whose channels are mixed together, within the first-level cache


class Whitening(NamedTuple):
    """All that kernels know of the preconditioner."""

    plane: Plane
    slices: int  # of a channel, that are filtered one by one
    basis: np.ndarray  # B, (channels, channels)
    gains: np.ndarray  # F, (channels, bands, frequencies)
    fade: np.ndarray  # W, (positions,); or empty, and then `edge_gain` is 0
    edge_gain: float


@subroutine
def to_components(
    whitening: Whitening, signal: np.ndarray, out: np.ndarray, low: int, high: int
) -> None:
    """`out = B W signal` at the positions `low` to `high`. Both are `(channels, positions)`."""
    basis, fade = whitening.basis, whitening.fade
    for start in range(low, high, _PIECE):
        first, last = uint64(start), uint64(min(start + _PIECE, high))
        for target in range(len(basis)):
            for source in range(len(basis)):
                weight = basis[target, source]
                for n in range(first, last):
                    term = weight * signal[source, n]
                    term = term * fade[n] if len(fade) else term
                    out[target, n] = out[target, n] + term if source else term


@subroutine
def filter_components(
    crew: Crew, whitening: Whitening, components: np.ndarray, buffers: np.ndarray
) -> None:
    """Apply `F` in place."""
    size = components.shape[1] // whitening.slices
    for n in range(len(components)):
        for start in range(0, components.shape[1], size):
            samples = components[n][start : start + size]
            filter_with(crew, whitening.plane, whitening.gains[n], samples, samples, buffers)


@subroutine
def from_components(
    whitening: Whitening, signal: np.ndarray, out: np.ndarray, low: int, high: int
) -> None:
    """`out = W B' out + edge_gain signal` at the positions `low` to `high`."""
    basis, fade = whitening.basis, whitening.fade
    edge_gain, piece = out.dtype.type(whitening.edge_gain), np.empty((len(out), _PIECE), out.dtype)
    for start in range(low, high, _PIECE):
        first, size = uint64(start), uint64(min(_PIECE, high - start))
        for source in range(len(basis)):
            for n in range(size):
                sample = out[source, first + n]
                piece[source, n] = sample * fade[first + n] if len(fade) else sample
        for target in range(len(basis)):
            for source in range(len(basis)):
                weight = basis[source, target]
                for n in range(size):
                    so_far = (
                        out[target, first + n] if source else edge_gain * signal[target, first + n]
                    )
                    out[target, first + n] = so_far + weight * piece[source, n]


@kernel
def whiten(crew: Crew, whitening: Whitening, signal: np.ndarray, out: np.ndarray) -> None:
    """Set `out`, which is another array, to the preconditioned `(channels, positions)` signal."""
    positions = signal.shape[1]
    size = block_size(positions)
    while claim(crew, -(-positions // size)):
        first, last = claimed(crew)
        to_components(whitening, signal, out, first * size, min(last * size, positions))
    filter_components(crew, whitening, out, new_buffers(whitening.plane))
    while claim(crew, -(-positions // size)):
        first, last = claimed(crew)
        from_components(whitening, signal, out, first * size, min(last * size, positions))
