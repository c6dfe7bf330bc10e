"""Dictionaries to start learning from."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from striate.errors import InputError
from striate.model.dictionary import Dictionary
from striate.model.gabor import log_gabor
from striate.model.preprocessing import HighPass
from striate.recordings.recording import Recording
from striate.validation import positive_number, whole_number

Size = int | Sequence[int]


def default_start() -> Dictionary:
    """96 grey log-Gabor atoms of 12x12, at four scales."""
    return log_gabor(12, [20], 12, frequencies=[0.08, 0.14, 0.24, 0.38])


def random_dictionary(shape: tuple[int, ...], *, seed: int = 0, **settings: Any) -> Dictionary:
    """Gaussian atoms of norm 1, to start learning from.

    Args:
        shape: That of the atoms, `(K, ...)`.
        seed: The same seed gives the same atoms.
        **settings: Further arguments of `Dictionary`, such as `channel_axis` and `preprocessing`.

    Returns:
        A dictionary of float32 atoms.
    """
    sides = [whole_number(side, "each side") for side in shape]
    atoms = np.random.default_rng(seed).standard_normal(sides)
    norms = np.sqrt(np.square(atoms).sum(axis=tuple(range(1, atoms.ndim)), keepdims=True))
    return Dictionary((atoms / norms).astype(np.float32), **settings)


def outline(first: Any, count: int, size: Size | None, duration: float | None) -> Dictionary:
    """Blank atoms that fit the `first` signal, to be filled with pieces of the data.

    Args:
        first: A `Recording`, an array, or None for an image's file, which gets grey atoms.
        count: Of atoms.
        size: As in `learn_dictionary`.
        duration: As in `learn_dictionary`.
    """
    if (size is None) == (duration is None):
        raise InputError("with `atoms`, give either their duration in seconds or their size")
    if duration is None:
        sides = [whole_number(side, "size") for side in np.ravel(size or 0).tolist()]
    elif isinstance(first, Recording):
        sides = [round(positive_number(duration, "duration") * first.rate)]
        if not 2 <= sides[0] <= first.samples:
            raise InputError(
                f"duration is in seconds, and {duration:g} makes atoms of {sides[0]:,} samples "
                f"for a {first}"
            )
    else:
        raise InputError(
            "a duration needs a rate: wrap each array as read_recording(array, rate=...), "
            "or give the size in samples"
        )

    shape, channel_axis = sides, None
    if isinstance(first, Recording):
        if len(units := sorted(set(first.units) - {""})) > 1:
            raise InputError(
                f"{first.name} has channels in {' and in '.join(units)}, so its units would decide "
                "which of them count; choose channels of one kind"
            )
        shape, channel_axis = [first.channels, *sides], 1
    elif np.ndim(first) == len(sides) + 1:
        is_channels_first = len(sides) == 1 and first.shape[0] <= first.shape[1]
        shape = [first.shape[0], *sides] if is_channels_first else [*sides, first.shape[-1]]
        channel_axis = 1 if is_channels_first else -1
    # A recording's filter halves a wave of twice an atom's length, and removes slower drift.
    high_pass = HighPass((sides[0] / math.pi) ** 2) if len(sides) == 1 else HighPass()
    blank = np.zeros((whole_number(count, "atoms"), *shape), np.float32)
    return Dictionary(blank, channel_axis=channel_axis, preprocessing=high_pass)
