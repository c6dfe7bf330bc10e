"""Independent chains, advanced together on any number of threads with the same result."""

import math
from functools import partial
from itertools import pairwise

import numpy as np
import scipy.ndimage

from striate.events.sampling.kernels.layout import CELL_CAPACITY, Cells, Scratch, Tables
from striate.events.sampling.kernels.moves import sweep
from striate.events.sampling.likelihood import Draw
from striate.events.sampling.prior import Prior
from striate.runtime.threads import Team

CHAINS = 4
# A window is about half an atom wide, within these bounds, which depend on the number of axes.
_WINDOW_BOUNDS = {1: (8, 32), 2: (4, 8), 3: (3, 5)}
_STRIPES = 16
_MIN_CANDIDATES_PER_THREAD = 20_000
# Moves in a window at each sweep: where no chain has an event, for each event that the other
# chains share, and for each that they do not.
_QUIET_EFFORT, _SHARED_EFFORT, _DISPUTED_EFFORT = 0.4, 0.2, 0.45
_MAX_EFFORT = 8.0
_EFFORT_MEMORY = 0.7


class Chains:
    """Codes of one shape, which start empty.

    Args:
        shape: The signal's, `(d, h, w)`.
        atom_shape: One atom's, likewise.
        rng: The source of every move's randomness.
        team: The threads.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        atom_shape: tuple[int, ...],
        rng: np.random.Generator,
        team: Team,
    ) -> None:
        self._shape, self._rng, self._team = shape, rng, team
        least, most = _WINDOW_BOUNDS[sum(size > 1 for size in shape) or 1]
        window = np.clip(np.array(atom_shape) // 2, least, most)
        depth, height, width = np.minimum(window, shape).tolist()
        grid = tuple(-(-np.array(shape) // (depth, height, width)))
        self._cells = Cells(
            counts=np.zeros((CHAINS, *grid), np.int32),
            events=np.zeros((CHAINS, *grid, CELL_CAPACITY, 4), np.int32),
            amplitudes=np.zeros((CHAINS, *grid, CELL_CAPACITY)),
            size=(depth, height, width),
        )
        self._effort = np.ones((CHAINS, *grid))
        self._scratches: list[Scratch] = []
        self._scratch_for: tuple = ()

    @property
    def window(self) -> tuple[int, ...]:
        """The size of the box in which one move acts."""
        return self._cells.size

    def advance(self, tables: Tables, prior: Prior, noise_precision: float, sweeps: int) -> None:
        """Sweep every chain. Stripes far enough apart do not interact, so they run at once."""
        size, atoms = self._cells.size, len(prior.rate)
        terms = prior.terms(math.prod(size), noise_precision)
        work = CHAINS * tables.correlation.size // _MIN_CANDIDATES_PER_THREAD
        stripes = self._stripes(tables.extent)
        threads = max(min(self._team.size, CHAINS * (len(stripes) + 1) // 2, work), 1)
        if self._scratch_for != (tables.extent, threads):
            self._scratches = [Scratch.allocate(size, tables.extent, atoms) for _ in range(threads)]
            self._scratch_for = tables.extent, threads
        ordered = stripes[::2] + stripes[1::2]
        jobs = np.array([(chain, 0, *box) for box in ordered for chain in range(CHAINS)])
        jobs[:, 1] = self._rng.integers(2**63, size=len(jobs))
        # The odd stripes wait for the even ones, unless each chain has one thread anyway.
        phases = np.split(jobs, [CHAINS * len(stripes[::2])]) if CHAINS % threads else [jobs]
        run = partial(sweep, tables, terms, self._cells, self._effort, sweeps)
        for phase in phases:
            shares = [phase[thread::threads].copy() for thread in range(threads)]
            self._team.run(
                [partial(run, *own) for own in zip(shares, self._scratches, strict=True)]
            )

    def draws(self) -> list[Draw]:
        """A copy of each chain's code."""
        counts = self._cells.counts.ravel()
        used = np.flatnonzero(counts)
        ends = np.cumsum(counts[used])
        slots = np.repeat(used * CELL_CAPACITY - ends + counts[used], counts[used])
        slots += np.arange(len(slots))
        cuts = np.cumsum(counts.reshape(CHAINS, -1).sum(axis=1))[:-1]
        events = np.split(self._cells.events.reshape(-1, 4).take(slots, axis=0), cuts)
        amplitudes = np.split(self._cells.amplitudes.take(slots), cuts)
        return [Draw(*draw) for draw in zip(events, amplitudes, strict=True)]

    def focus(self, draws: list[Draw]) -> None:
        """Give each chain more moves where the others have events, and most where they differ.

        Its own events must not count: more moves there would remove them sooner than they come.
        """
        events, chain = pooled(draws)
        keys = np.ravel_multi_index(events.T, (*self._shape, events[:, 3].max(initial=0) + 1))
        _, first, place = np.unique(keys, return_index=True, return_inverse=True)
        holds = np.zeros((CHAINS, len(first)), int)
        holds[chain, place] = 1
        others = holds.sum(axis=0) - holds
        need = np.where(others == CHAINS - 1, _SHARED_EFFORT, _DISPUTED_EFFORT) * (others > 0)

        grid = self._effort.shape[1:]
        cell = np.ravel_multi_index((events[first, :3] // self._cells.size).T, grid)
        wanted = np.array([np.bincount(cell, each, math.prod(grid)) for each in need], float)
        wanted = wanted.reshape(self._effort.shape)
        for axis in 1 + np.flatnonzero(np.array(grid) > 1):  # windows straddle cells
            wanted = scipy.ndimage.correlate1d(wanted, [0.25, 1, 0.25], axis, mode="constant")
        wanted = np.minimum(_QUIET_EFFORT + wanted, _MAX_EFFORT)
        self._effort += (1 - _EFFORT_MEMORY) * (wanted - self._effort)

    def _stripes(self, extent: tuple[int, ...]) -> list[tuple[int, ...]]:
        """Boxes across the longest axis, cut anew each time so that no seam stays."""
        axis = int(np.argmax(self._shape))
        length = self._shape[axis]
        # A move reads up to two atoms and a cell beyond its window, and writes in whole cells.
        thickness = max(3 * (extent[axis] + self._cells.size[axis]), length // _STRIPES)
        cuts = range(self._rng.integers(1, thickness + 1), length, thickness)
        boxes = []
        for start, stop in pairwise([0, *cuts, length]):
            low, high = [0, 0, 0], list(self._shape)
            low[axis], high[axis] = start, stop
            boxes.append((*low, *high))
        return boxes


def pooled(draws: list[Draw]) -> tuple[np.ndarray, np.ndarray]:
    """The events of draws in which the chains take turns, and the chain of each."""
    chain = np.repeat(np.arange(len(draws)) % CHAINS, [len(draw.events) for draw in draws])
    return np.concatenate([draw.events for draw in draws]), chain
