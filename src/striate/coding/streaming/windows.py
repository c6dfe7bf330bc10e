"""Overlapping windows of a long signal, each solved alone, and the fades that join them.

Two neighbours share a guard, a fade and another guard. In its guard a window's solution is spoilt
by its own end, and the neighbour's is used. Across the fade, code and dual pass from one to the
other.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

_WINDOW_VALUES = 2**19  # over all channels
_MIN_WINDOW_IN_OVERLAPS = 8
_GUARD_IN_ATOMS = 4  # at least 4, so that a window holds all that measuring its own part needs
_FADE_IN_ATOMS = 8
_MIN_ATOM_LENGTH = 16  # shorter ones get the same margins


class Window(NamedTuple):
    """Places are in the whole signal. A window begins `overlap` before its predecessor ends."""

    start: int
    stop: int
    # The part that it accounts for. Within two atoms of it, no later window changes anything.
    own_start: int
    own_stop: int
    guard: int
    fade: int

    @property
    def length(self) -> int:
        """In samples."""
        return self.stop - self.start

    @property
    def overlap(self) -> int:
        """The samples that it shares with each neighbour."""
        return 2 * self.guard + self.fade

    @property
    def own(self) -> slice:
        """Its own part, within itself."""
        return slice(self.own_start - self.start, self.own_stop - self.start)

    def share(self, places: np.ndarray) -> np.ndarray:
        """Its weight against its predecessor's, at these places within itself."""
        return np.clip((places - self.guard + 0.5) / self.fade, 0, 1)


class Solved(NamedTuple):
    """A window's code and a feasible dual, in the user's units."""

    indices: np.ndarray  # increasing and flat, into `(K, length)`
    values: np.ndarray
    dual: np.ndarray  # (channels, 1, 1, length)


def plan_windows(length: int, channels: int, atom_length: int, widening: int = 1) -> list[Window]:
    """Windows of about equal size, whose guards and fades are `widening` times the usual."""
    unit = widening * max(atom_length, _MIN_ATOM_LENGTH)
    guard, fade = _GUARD_IN_ATOMS * unit, _FADE_IN_ATOMS * unit
    overlap = 2 * guard + fade
    stride = max(_WINDOW_VALUES // channels, _MIN_WINDOW_IN_OVERLAPS * overlap)
    starts = np.linspace(0, length, math.ceil(length / stride) + 1, dtype=np.int64).tolist()
    return [
        Window(
            start=start,
            stop=min(length, following + overlap),
            own_start=start + guard // 2 if start else 0,
            own_stop=min(length, following + guard // 2),
            guard=guard,
            fade=fade,
        )
        for start, following in pairwise(starts)
    ]


def fade_in(earlier: Solved, later: Solved, window: Window) -> Solved:
    """The `later` solution, which is that of `window`, joined to its predecessor's."""
    earlier_length = earlier.dual.shape[-1]
    atom, places = np.divmod(earlier.indices, earlier_length)
    places -= earlier_length - window.overlap
    shared = places >= 0
    indices = np.concatenate([(atom * window.length + places)[shared], later.indices])
    values = np.concatenate(
        [
            earlier.values[shared] * (1 - window.share(places[shared])),
            later.values * window.share(later.indices % window.length),
        ]
    )
    indices, which = np.unique(indices, return_inverse=True)
    values = np.bincount(which, values, len(indices)).astype(later.values.dtype)

    dual = later.dual.copy()
    head = dual[..., : window.overlap]
    earlier_share = 1 - window.share(np.arange(window.overlap))
    head += earlier_share * (earlier.dual[..., -window.overlap :] - head)
    return Solved(indices[values != 0], values[values != 0], dual)
