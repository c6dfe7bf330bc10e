"""Sums in a fixed order, which BLAS does not promise on several threads."""

import numpy as np

from striate.events.kernels import kernel


@kernel
def add_events(
    atoms: np.ndarray, events: np.ndarray, amplitudes: np.ndarray, padded: np.ndarray
) -> None:
    """Add `(K, channels, d, h, w)` atoms to a signal, each with its corner on its event."""
    _, channels, depth, height, width = atoms.shape
    for row in range(len(events)):
        event, amplitude = events[row], amplitudes[row]
        for channel in range(channels):
            for z in range(depth):
                for y in range(height):
                    source = atoms[event[3], channel, z, y]
                    target = padded[channel, event[0] + z, event[1] + y, event[2] :]
                    for x in range(width):
                        target[x] += amplitude * source[x]


@kernel
def add_products(rows: np.ndarray, products: np.ndarray) -> None:
    """Add `rows @ rows.T` to the lower triangle of `products`."""
    for start in range(0, rows.shape[1], 512):  # so that the rows stay in the cache
        for i in range(len(rows)):
            for j in range(i + 1):
                first, second = rows[i, start : start + 512], rows[j, start : start + 512]
                total = 0.0
                for n in range(len(first)):
                    total += first[n] * second[n]
                products[i, j] += total


@kernel
def add_filtered(taps: np.ndarray, delays: np.ndarray, signal: np.ndarray, out: np.ndarray) -> None:
    """Add `taps[i] @ signal`, later by `delays[i]`, to `out`; both are `(channels, n)`."""
    for start in range(0, signal.shape[1], 1024):
        for index, delay in enumerate(delays):
            for row in range(len(out)):
                target = out[row, start + delay : start + delay + 1024]
                for column in range(len(signal)):
                    tap, source = taps[index, row, column], signal[column, start:]
                    for n in range(len(target)):
                        target[n] += tap * source[n]
