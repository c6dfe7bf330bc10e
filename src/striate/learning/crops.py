"""Random crops of a stream of signals, drawn in one pass and in fixed memory."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from striate.errors import InputError
from striate.model.preprocessing import HighPass
from striate.operators.blur import Blur

_HELD_OUT_EVERY = 8
# The least side of a crop, by the signal's dimensions:
_MIN_SIDE_IN_SAMPLES = {1: 8192, 2: 64, 3: 16}
_MIN_SIDE_IN_ATOMS = {1: 32, 2: 5, 3: 3}
_MAX_RECORDING_VALUES = 2**16  # many channels say as much in fewer samples


class Crop(NamedTuple):
    """A preprocessed signal or a part of one, as `(channels, depth, height, width)`."""

    detail: np.ndarray
    mask: np.ndarray | None
    whole: bool = True
    # Where it comes from:
    signal: int = 0
    start: int = 0  # along the last axis
    # What the problem's other options need:
    sample_weights: np.ndarray | None = None  # over `weight_unit`
    background: float | None = None  # the weight of its roughness, over `weight_unit`
    unit: float = 1.0  # the signal over `detail`
    weight_unit: float = 1.0
    share: float = 1.0  # of its signal's samples

    def cut(self, places: tuple[slice, ...]) -> "Crop":
        """A view of the part at `places`, one slice for each spatial axis."""
        detail = self.detail[:, *places]
        mask = None if self.mask is None else self.mask[:, *places]
        whole = self.whole and detail.shape == self.detail.shape
        start, _, _ = places[-1].indices(self.detail.shape[-1])
        return self._replace(
            detail=detail,
            mask=mask,
            whole=whole,
            start=self.start + start,
            sample_weights=None if self.sample_weights is None else self.sample_weights[:, *places],
            share=self.share * detail.size / self.detail.size,
        )

    def channels(self) -> list["Crop"]:
        """A view of each channel alone."""

        def only(array: np.ndarray | None, channel: int) -> Any:
            return None if array is None else array[channel : channel + 1]

        return [
            self._replace(
                detail=only(self.detail, channel),
                mask=only(self.mask, channel),
                sample_weights=only(self.sample_weights, channel),
                share=self.share / len(self.detail),
            )
            for channel in range(len(self.detail))
        ]

    def without_background(self) -> "Crop":
        """Roughly what is left for the atoms, if it is to be coded with a background."""
        if not self.background:
            return self
        mean_weight = 1 if self.sample_weights is None else self.sample_weights.mean()
        detail = HighPass(self.background / mean_weight).split(self.detail, self.mask).detail
        return self._replace(detail=detail if self.mask is None else detail * self.mask)

    def copy(self) -> "Crop":
        """The same, holding no more memory than its own."""
        mask = None if self.mask is None or self.mask.all() else self.mask.copy()
        weights = None if self.sample_weights is None else self.sample_weights.copy()
        return self._replace(detail=self.detail.copy(), mask=mask, sample_weights=weights)


def crop_shape(
    atom_shape: tuple[int, ...], channels: int, blur: Blur | None = None
) -> tuple[int, ...]:
    """The `(depth, height, width)` of the crops from which to learn atoms of this shape."""
    dims = len(atom_shape)
    least = _MIN_SIDE_IN_SAMPLES[dims]
    if dims == 1:
        least = min(least, _MAX_RECORDING_VALUES // channels)
    sides = [max(least, _MIN_SIDE_IN_ATOMS[dims] * side) for side in atom_shape]
    if blur:  # that much of the scene, and a margin that saw beyond the crop
        sides = (-(-np.add(sides, blur.psf.shape) // blur.step)).tolist()
    return (1, 1, *sides)[-3:]


class Reservoir:
    """Each slot holds an independent crop, of a signal chosen in proportion to its size."""

    def __init__(self, slots: int, shape: tuple[int, ...], rng: np.random.Generator) -> None:
        self._slots, self._shape, self._rng, self._seen = slots, shape, rng, 0
        self._crops: dict[int, Crop] = {}

    def offer(self, signal: Crop) -> None:
        """Let a signal replace its share of the crops."""
        sizes = signal.detail.shape[1:]
        self._seen += math.prod(sizes)
        replaced = self._rng.random(self._slots) * self._seen < math.prod(sizes)
        for slot in np.flatnonzero(replaced).tolist():
            spans = tuple(map(self._draw_span, sizes, self._shape))
            self._crops[slot] = signal.cut(spans).copy()

    def crops(self) -> list[Crop]:
        """One for each slot, once any signal has been offered."""
        return [self._crops[slot] for slot in sorted(self._crops)]

    def _draw_span(self, size: int, side: int) -> slice:
        # A span may fall outside and is pushed back in, or the edges would hardly ever be seen.
        first = int(self._rng.integers(-(side // 2), size - side // 2))
        first = max(0, min(first, size - side))
        return slice(first, first + side)


def hold_out(signals: Iterable[Crop], atom_shape: tuple[int, ...]) -> Iterator[tuple[Crop, bool]]:
    """Each signal, and whether it is held out, as every eighth is.

    Of fewer than eight, the last eighth of each is held out, if an atom fits in it.
    """
    stream = iter(signals)
    head = list(islice(stream, _HELD_OUT_EVERY))
    if not head:
        raise InputError("there are no signals to learn from")
    if len(head) == _HELD_OUT_EVERY:
        stream = chain(iter(head), stream)
        del head  # so that its signals are freed as they pass
        for number, signal in enumerate(stream, 1):
            yield signal, number % _HELD_OUT_EVERY == 0
        return
    for signal in head:
        axis = int(np.argmax(signal.detail.shape[1:]))
        length = signal.detail.shape[1 + axis] // _HELD_OUT_EVERY
        if length < (1, 1, *atom_shape)[axis - 3]:
            yield signal, False
        else:
            for span, is_held_out in ((slice(-length), False), (slice(-length, None), True)):
                places = tuple(span if other == axis else slice(None) for other in range(3))
                yield signal.cut(places), is_held_out
