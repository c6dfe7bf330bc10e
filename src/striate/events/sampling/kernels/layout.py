"""What the sampler's kernels read and write.

An event is a row `(z, y, x, atom)`. A window is a box of positions, `(low, high)`. Its candidates
are all atoms at all of its positions, with the atom varying fastest.
"""

import math
from typing import NamedTuple

import numpy as np

Triple = tuple[int, int, int]
Window = tuple[Triple, Triple]

CELL_CAPACITY = 24  # events; the prior forbids more
MAX_FREE = 6  # events whose amplitudes one move integrates out
_CACHE_LINE = 64  # bytes


class Tables(NamedTuple):
    """All that the likelihood needs of the whitened signal and atoms. Chains share it.

    An event at `p` covers the samples from `p` to `p + extent` of the padded signal.
    """

    correlation: np.ndarray  # (d, h, w * K): of the signal with each candidate
    energy: np.ndarray  # (d, h, w * K): of each candidate, over the samples that count
    gram: np.ndarray  # (K, 2 d' - 1, 2 h' - 1, (2 w' - 1) * K): between atoms, at each shift
    influence: np.ndarray  # (channels, d', h', w' * K): the atoms, reversed
    dropped: np.ndarray  # (channels, *padded): the samples that do not count
    is_cut: np.ndarray  # (d, h, w): whether an event there covers any of those
    extent: Triple  # (d', h', w')


class Terms(NamedTuple):
    """The prior in natural parameters, repeated for each candidate of a window, and the noise."""

    log_weight: np.ndarray  # the log odds, and the slab's normalising constant
    precision: np.ndarray  # 1 / variance
    shift: np.ndarray  # mean / variance
    noise_precision: float  # of the whitened samples
    nonnegative: bool


class Cells(NamedTuple):
    """The state of all chains: their events, filed in a grid of cells of a window's size."""

    counts: np.ndarray  # (chains, *grid)
    events: np.ndarray  # (chains, *grid, CELL_CAPACITY, 4)
    amplitudes: np.ndarray  # (chains, *grid, CELL_CAPACITY)
    size: Triple


class Scratch(NamedTuple):
    """One thread's working memory."""

    random: np.ndarray  # its first element is the generator's state
    near: np.ndarray  # (n, 4): the events around the window; the free ones are put first
    near_amplitudes: np.ndarray  # (n,)
    ranks: np.ndarray  # (n,): the events with the lowest are freed
    spare: np.ndarray  # (4, 4): the lifted event, one before and after a nudge, and the new one
    cholesky: np.ndarray  # (MAX_FREE, MAX_FREE): of the free amplitudes' precision
    solved: np.ndarray  # (MAX_FREE,): their shifts, through the inverse of that factor
    coupling: np.ndarray  # (MAX_FREE, candidates): their overlaps with each candidate, likewise
    correlation: np.ndarray  # (candidates,): with what the fixed events leave of the signal
    energy: np.ndarray  # (candidates,)
    precision: np.ndarray  # (candidates,): of its amplitude, with the free ones integrated out
    shift: np.ndarray  # (candidates,): likewise, its mean times its precision
    weights: np.ndarray  # (candidates + 1,): the last is that of adding no event

    @classmethod
    def allocate(cls, window: Triple, extent: Triple, atoms: int) -> "Scratch":
        """Enough for any window of this size, and all events that can lie around it."""
        candidates = math.prod(window) * atoms
        cells = math.prod(
            4 * (span - 1) // size + 3 for span, size in zip(extent, window, strict=True)
        )
        near = cells * CELL_CAPACITY
        return cls(
            random=_apart(1, np.uint64),
            near=_apart((near, 4), np.int32),
            near_amplitudes=_apart(near),
            ranks=_apart(near),
            spare=_apart((4, 4), np.int32),
            cholesky=_apart((MAX_FREE, MAX_FREE)),
            solved=_apart(MAX_FREE),
            coupling=_apart((MAX_FREE, candidates)),
            correlation=_apart(candidates),
            energy=_apart(candidates),
            precision=_apart(candidates),
            shift=_apart(candidates),
            weights=_apart(candidates + 1),
        )


def _apart(shape: int | tuple[int, int], dtype: type = np.float64) -> np.ndarray:
    """An array on cache lines of its own, which no other thread writes and no vector straddles."""
    size = np.dtype(dtype).itemsize * (shape if isinstance(shape, int) else math.prod(shape))
    memory = np.empty(size + 2 * _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)
