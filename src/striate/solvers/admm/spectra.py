"""A dictionary as a linear operator on dense maps, in the Fourier domain.

Every array has a first axis of problems. Atoms are treated in blocks that fit the cache.
"""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from striate.operators.blur import wrap_centred
from striate.operators.kernels.layout import Triple
from striate.runtime.threads import Team
from striate.solvers.backend import Array, Backend

_GROUPS = 16  # partial sums of a fixed number, so that results do not depend on the threads


class SpectralOperator:
    """`D`, `D'` and the inverse of `D D' + shift`, on a periodic grid."""

    def __init__(
        self,
        atoms: np.ndarray,
        grid: Triple,
        batch: int,
        backend: Backend,
        team: Team,
        labels: np.ndarray | None = None,
    ) -> None:
        self._backend, self._team = backend, team
        self.axes = tuple(axis for axis in (-3, -2, -1) if grid[axis] > 1) or (-1,)
        self.sizes = [grid[axis] for axis in self.axes]
        per_block = max(1, backend.block_bytes // (batch * math.prod(grid) * atoms.itemsize))
        self.blocks = _blocks(np.arange(len(atoms)) if labels is None else labels, per_block)
        self._spectra = {
            block.start: self.forward(backend.send(wrap_centred(atoms[block], grid)))
            for block in self.blocks
        }

        # `D D'` is one small matrix per frequency. Diagonalised, it lets the shift change for free.
        gram = self.gather(self._gram)
        self._power, self._basis = gram[0].real, None
        if len(gram) > 1:
            power, basis = np.linalg.eigh(np.moveaxis(backend.fetch(gram), (0, 1), (-2, -1)))
            power = np.moveaxis(power.clip(0), -1, 0)
            self._power = backend.send(np.ascontiguousarray(power, atoms.dtype))
            self._basis = backend.send(np.ascontiguousarray(np.moveaxis(basis, (-2, -1), (0, 1))))

    def forward(self, array: Array) -> Array:
        """The spectrum of signals or maps."""
        return self._backend.rfftn(array, self.sizes, self.axes)

    def inverse(self, spectrum: Array) -> Array:
        """The signals or maps of a spectrum."""
        return self._backend.irfftn(spectrum, self.sizes, self.axes)

    def convolve(self, block: slice, maps: Array) -> Array:
        """The spectrum of the signals that one block of maps makes."""
        return (self._spectra[block.start] * self.forward(maps)[:, :, None]).sum(1)

    def correlate(self, block: slice, spectrum: Array) -> Array:
        """The maps of one block's correlations with the signals of this spectrum."""
        atoms = self._spectra[block.start].conj()
        total = atoms[:, 0] * spectrum[:, :1]
        for channel in range(1, spectrum.shape[1]):
            total += atoms[:, channel] * spectrum[:, channel, None]
        return self.inverse(total)

    def solve(self, spectrum: Array, shift: Array) -> Array:
        """Apply the inverse of `D D' + shift` to a spectrum."""
        if self._basis is None:
            return spectrum / (self._power + shift)
        components = (self._basis.conj() * spectrum[:, :, None]).sum(1) / (self._power + shift)
        return (self._basis * components[:, None]).sum(2)

    def gather(
        self, work: Callable[[slice], Array], join: Callable[[Array, Array], Array] = operator.add
    ) -> Array:
        """Do `work` on each block, on every thread, and join the results in a fixed order."""
        groups = [self.blocks[first::_GROUPS] for first in range(min(_GROUPS, len(self.blocks)))]
        threads = min(self._team.size, len(groups))
        results: list[Array] = [None] * threads

        def serve(thread: int, group: list[slice]) -> None:
            results[thread] = reduce(join, map(work, group))

        total = None
        for first in range(0, len(groups), threads):  # in waves, so that few results are held
            wave = groups[first : first + threads]
            self._team.run([partial(serve, thread, group) for thread, group in enumerate(wave)])
            for result in results[: len(wave)]:
                total = result if total is None else join(total, result)
        return total

    def _gram(self, block: slice) -> Array:
        atoms = self._spectra[block.start]
        return (atoms[:, :, None] * atoms[:, None].conj()).sum(0)


def _blocks(labels: np.ndarray, size: int) -> list[slice]:
    """Runs of about `size` atoms, or as many more as keep the atoms of each label together."""
    last_of_label = np.zeros(labels.max() + 1, int)
    np.maximum.at(last_of_label, labels, np.arange(len(labels)))
    reach = np.maximum.accumulate(last_of_label[labels])
    blocks, first = [], 0
    for end in (np.flatnonzero(reach == np.arange(len(labels))) + 1).tolist():
        if end - first >= size or end == len(labels):
            blocks.append(slice(first, end))
            first = end
    return blocks
