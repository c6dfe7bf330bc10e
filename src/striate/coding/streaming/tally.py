"""What each window adds to the whole signal's code, its figures and its certificate."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from striate.coding.streaming.stretches import Stretch, Stretches
from striate.coding.streaming.windows import Solved, Window
from striate.model.misfit import Misfit
from striate.objective.data_term import SquaredError
from striate.operators.convolution import Convolution, Synthesis
from striate.operators.kernels.dense import dot
from striate.runtime.threads import Team
from striate.storage.mapped import release_pages, temporary_array
from striate.storage.packing import Quantised


class DenseMaps(NamedTuple):
    """What a code keeps for every sample. They are in temporary files."""

    mask: np.ndarray | None
    lowpass: Quantised | None

    @classmethod
    def allocate(cls, signal: Stretches, windows: list[Window]) -> "DenseMaps":
        """Read the signal once for its range, which holds that of its low-pass, and its gaps."""
        low, high, has_gaps = math.inf, -math.inf, False
        for window in windows:
            samples, known = signal.read_samples(window.own_start, window.own_stop)
            where = True if known is None else known
            low = float(samples.min(where=where, initial=low))
            high = float(samples.max(where=where, initial=high))
            has_gaps = has_gaps or known is not None
        shape, lowpass = (signal.dictionary.channels, 1, 1, signal.length), None
        if signal.dictionary.preprocessing:
            limits = Quantised.of(np.array([low, high] if low <= high else [0.0]))
            lowpass = limits._replace(levels=temporary_array(shape, np.uint16))
        return cls(temporary_array(shape, bool) if has_gaps else None, lowpass)

    def store(self, window: Window, stretch: Stretch) -> np.ndarray | None:
        """Write a window's maps, and give back its low-pass as it is now stored."""
        place = np.s_[..., window.start : window.stop]
        if self.mask is not None:
            self.mask[place] = True if stretch.mask is None else stretch.mask
            release_pages(self.mask)
        if self.lowpass is None or stretch.lowpass is None:
            return None
        rounded = Quantised.on_grid(stretch.lowpass, self.lowpass.low, self.lowpass.step)
        self.lowpass.levels[place] = rounded.levels
        release_pages(self.lowpass.levels)
        return rounded.expand(stretch.lowpass.dtype)


class Tally:
    """Sums over the windows' own parts, which together are the signal, each sample once."""

    def __init__(self, atoms: np.ndarray, length: int, maps: DenseMaps) -> None:
        self._atoms, self._length, self._maps = atoms, length, maps
        self._indices: list[np.ndarray] = []
        self._values: list[np.ndarray] = []
        self._misfits: list[list[Misfit]] = []  # of the detail, and of any restored signal
        self._alignment = self._dual_energy = self._signal_energy = 0.0

    def add(self, window: Window, stretch: Stretch, solved: Solved, team: Team) -> None:
        """Account for a window's own part, once the window is joined to its predecessor."""
        own, detail, mask = np.s_[..., window.own], stretch.detail, stretch.mask
        dual = solved.dual[own].astype(detail.dtype)
        self._alignment += dot(dual, detail[own])
        self._dual_energy += dot(dual, dual)
        self._signal_energy += dot(detail[own], detail[own])

        atom, places = np.divmod(solved.indices, window.length)
        is_own = (places >= window.own.start) & (places < window.own.stop)
        self._indices.append((atom * self._length + window.start + places)[is_own])
        self._values.append(solved.values[is_own].astype(detail.dtype))

        atoms = self._atoms.astype(detail.dtype, order="C")
        operator = Convolution(atoms, (1, 1, window.length), False, team)
        synthesis = Synthesis(operator, solved.indices)
        coded = synthesis(solved.values)

        def misfit(signal: np.ndarray, estimate: np.ndarray) -> Misfit:
            error = SquaredError(signal, mask).residual(estimate)
            peak = float(signal[own].max(initial=0))
            return Misfit(dot(error[own], error[own]), synthesis.adjoint(error)[is_own], peak)

        self._misfits.append([misfit(detail, coded)])
        if (lowpass := self._maps.store(window, stretch)) is not None:
            self._misfits[-1].append(misfit(stretch.samples, coded + lowpass))

    @property
    def empty_objective(self) -> float:
        """That of the zero code."""
        return SquaredError.value_of_energy(self._signal_energy)

    def lower_bound(self, largest_score: float) -> float:
        """What the joined dual proves, given its largest score anywhere."""
        return SquaredError.dual_value_of_sums(self._alignment, self._dual_energy, largest_score)

    def finish(self) -> tuple[np.ndarray, np.ndarray, list[Misfit]]:
        """The whole code's increasing indices, its values and its misfits."""
        # Each window's part is in order already, and sorting would take several copies of all.
        firsts = np.arange(len(self._atoms) + 1) * self._length
        bounds = [np.searchsorted(indices, firsts) for indices in self._indices]

        def by_atom(parts: list[np.ndarray]) -> np.ndarray:
            split = [np.split(part, at[1:-1]) for part, at in zip(parts, bounds, strict=True)]
            return np.concatenate(list(chain.from_iterable(zip(*split, strict=True))))

        misfits = [
            Misfit(
                energy=sum(part.energy for part in parts),
                correlation=by_atom([part.correlation for part in parts]),
                peak=max(part.peak for part in parts),
            )
            for parts in zip(*self._misfits, strict=True)
        ]
        return by_atom(self._indices), by_atom(self._values), misfits
