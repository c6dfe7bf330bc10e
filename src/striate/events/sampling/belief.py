"""What `posterior` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from striate.errors import InputError
from striate.events.sampling.grouping import CodeEvents, group_events
from striate.events.sampling.likelihood import Draw, synthesise
from striate.events.sampling.run import MAX_DISAGREEMENT
from striate.model.dictionary import Dictionary
from striate.validation import positive_number, whole_number

_BLOCK_VALUES = 2**21  # of all draws together


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior:
    """Draws of a code, and what follows from them, in the units that `encode` uses.

    The clean signal is the code's, plus any baseline of the noise, with the dictionary's
    preprocessing undone.

    Attributes:
        noise: The noise's standard deviation, after any preprocessing and over all channels.
        is_coloured: Whether neighbouring samples of the noise were found to be correlated.
        rate: `(K,)`: the prior probability that a coefficient is not zero.
        slab_mean: `(K,)`: the prior mean of one that is not, before any cut at zero.
        slab_deviation: `(K,)`: its standard deviation, likewise.
        disagreement: Of the events that one chain thinks likely, the share that another all but
            rules out.
        sweeps: How many each chain made.
    """

    noise: float
    is_coloured: bool
    rate: np.ndarray
    slab_mean: np.ndarray
    slab_deviation: np.ndarray
    disagreement: float
    sweeps: int
    _dictionary: Dictionary
    _draws: list[Draw]
    # The clean signal is `_offset + _gain * synthesis`; both have its canonical shape.
    _offset: np.ndarray
    _gain: np.ndarray

    def __repr__(self) -> str:
        events = np.mean([len(draw.events) for draw in self._draws])
        noise = f"{'coloured' if self.is_coloured else 'white'} noise of {self.noise:.3g}"
        return f"Posterior(about {events:,.0f} events, {noise}, converged={self.converged})"

    @property
    def converged(self) -> bool:
        """Whether the chains agree: `disagreement` is at most 0.05."""
        return self.disagreement <= MAX_DISAGREEMENT

    @property
    def draws(self) -> int:
        """The number of codes that were drawn."""
        return len(self._draws)

    @cached_property
    def mean(self) -> np.ndarray:
        """The clean signal's mean, in the signal's shape."""
        return self._signal_of(self._mean_draw)

    @cached_property
    def mean_code(self) -> np.ndarray:
        """The code's mean, as dense maps `(K, *shape)`, where `shape` leaves out the channels."""
        return self._maps_of(self._mean_draw)

    @cached_property
    def std(self) -> np.ndarray:
        """The clean signal's standard deviation, in the signal's shape."""
        result = np.empty(self._offset.shape)
        for where, values in self._blocks():
            result[where] = values.std(axis=-1, ddof=1, dtype=float)
        return self._dictionary.from_canonical(result * self._gain)

    def interval(self, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Say between which values the clean signal lies, at each sample.

        Args:
            level: The probability of that, with equal tails. The draws resolve up to 0.99.

        Returns:
            The lower and the upper ends, each in the signal's shape.
        """
        if positive_number(level, "level") >= 1:
            raise InputError(f"level is a probability, so it must be under 1, got {level}")
        # A further draw falls under the r-th smallest of n with probability r / (n + 1).
        rank, fraction = divmod(max((1 - level) / 2 * (self.draws + 1) - 1, 0), 1)
        ends = np.empty((2, *self._offset.shape))
        for where, values in self._blocks():
            values.sort(axis=-1)
            for end, ordered in zip(ends, (values, values[..., ::-1]), strict=True):
                outer, inner = ordered[..., int(rank)], ordered[..., int(rank) + 1]
                end[where] = outer + fraction * (inner - outer)
        low, high = self._dictionary.from_canonical(self._offset + self._gain * ends)
        return low, high

    def events(self, tolerance: int = 5, min_probability: float = 0.05) -> CodeEvents:
        """List the events. Smooth atoms share an event among nearby positions, hence a tolerance.

        Args:
            tolerance: In samples, along every axis.
            min_probability: Less likely events are left out.

        Returns:
            Each event once, with its `atom`, `position`, `amplitude` and `probability`.
        """
        tolerance = whole_number(tolerance, "tolerance", minimum=0)
        least = positive_number(min_probability, "min_probability", or_zero=True)
        return group_events(self._draws, tolerance, least, len(self._dictionary.atom_shape))

    def sample(self, count: int = 1) -> np.ndarray:
        """Give clean signals drawn from the posterior.

        Args:
            count: How many, up to `draws`. They are taken from all chains, far apart.

        Returns:
            `(count, *signal.shape)`.
        """
        return np.stack([self._signal_of(draw) for draw in self._spread(count)])

    def sample_codes(self, count: int = 1) -> np.ndarray:
        """Give the codes of the signals that `sample` gives.

        Args:
            count: How many, up to `draws`.

        Returns:
            Dense maps, `(count, K, *shape)`, where `shape` leaves out the channels.
        """
        return np.stack([self._maps_of(draw) for draw in self._spread(count)])

    @property
    def _mean_draw(self) -> Draw:
        events, amplitudes = map(np.concatenate, zip(*self._draws, strict=True))
        return Draw(events, amplitudes / self.draws)

    def _maps_of(self, draw: Draw) -> np.ndarray:
        maps = np.zeros((len(self._dictionary), *self._offset.shape[1:]))
        z, y, x, atom = draw.events.T
        np.add.at(maps, (atom, z, y, x), draw.amplitudes)
        return maps.reshape(len(maps), *maps.shape[-len(self._dictionary.atom_shape) :])

    @cached_property
    def _atoms(self) -> np.ndarray:
        return np.array(self._dictionary.to_canonical(self._dictionary.atoms), float, order="C")

    def _signal_of(self, draw: Draw) -> np.ndarray:
        synthesis = synthesise(self._atoms, draw, self._offset.shape[1:])
        return self._dictionary.from_canonical(self._offset + self._gain * synthesis)

    def _spread(self, count: int) -> list[Draw]:
        if whole_number(count, "count") > self.draws:
            raise InputError(f"there are {self.draws} draws, but count={count} were asked for")
        stride = (self.draws // count - 1) | 1  # odd, so that the chains take turns
        return self._draws[::stride][:count]

    def _blocks(self) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
        """Slabs across the longest axis, each with the syntheses of all draws on a last axis."""
        shape = list(self._offset.shape[1:])
        axis = int(np.argmax(shape))
        length, margin = shape[axis], self._atoms.shape[2 + axis]
        step = max(_BLOCK_VALUES * length // (self.draws * self._offset.size), 2 * margin)
        draws = [draw.sorted_along(axis) for draw in self._draws]
        before = (slice(None),) * (axis + 1)
        for start in range(0, length, step):
            stop = min(start + step, length)
            shape[axis] = stop - start + 2 * margin
            inner = (*before, slice(margin, -margin))
            where = (*before, slice(start, stop))
            values = np.empty((*self._offset[where].shape, self.draws), np.float32)
            for index, (events, amplitudes) in enumerate(draws):
                rows = slice(*np.searchsorted(events[:, axis], (start - margin, stop + margin)))
                moved = Draw(events[rows].copy(), amplitudes[rows])
                moved.events[:, axis] -= start - margin
                values[..., index] = synthesise(self._atoms, moved, tuple(shape))[inner]
            yield where, values
