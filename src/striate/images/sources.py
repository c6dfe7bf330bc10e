"""What users give as many signals: arrays, files, or a folder."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.images.folders import IMAGES, Sought, find_signals
from striate.storage.atomic import PathLike
from striate.validation import real_array

Signals = Iterable[ArrayLike | PathLike] | PathLike
Masks = Iterable[ArrayLike | None] | None
SampleWeights = Any  # see `with_sample_weights`

_NO_MORE = object()


class Source(NamedTuple):
    """One signal, not yet read if it is a file, with its name for messages and any mask."""

    name: str
    signal: ArrayLike | Path
    mask: ArrayLike | None
    sample_weights: ArrayLike | None = None


def as_sources(
    signals: Signals,
    masks: Masks = None,
    is_lazy: Callable[[Any], bool] | None = None,
    sought: Sought = IMAGES,
) -> Iterator[Source]:
    """Pair signals with their masks, as they are needed.

    Args:
        signals: An iterable of arrays or files, or a folder.
        masks: One mask, or None, for each signal.
        is_lazy: Picks out the signals that read themselves, which are passed on as they are.
        sought: What to take from a folder.

    Yields:
        Arrays as copies, since a generator may refill one buffer while earlier signals wait.
    """
    if isinstance(signals, str | os.PathLike):
        signals = [file.path for file in find_signals(signals, sought)]
    remaining = iter(repeat(None) if masks is None else masks)
    for number, signal in enumerate(signals):
        if (mask := next(remaining, _NO_MORE)) is _NO_MORE:
            raise InputError(
                f"there are more signals than the {number} masks; "
                "give None for a signal without one"
            )
        known = None if mask is None else _copy(mask, f"mask {number}")
        if isinstance(signal, str | os.PathLike):
            yield Source(str(signal), Path(signal).absolute(), known)
        elif is_lazy and is_lazy(signal):
            yield Source(f"signal {number}", signal, known)
        else:
            yield Source(f"signal {number}", _copy(signal, f"signal {number}"), known)
    if masks is not None and next(remaining, _NO_MORE) is not _NO_MORE:
        raise InputError("there are more masks than signals")


def with_sample_weights(
    sources: Iterable[Source], sample_weights: SampleWeights, signal_axes: int
) -> Iterator[Source]:
    """Give each source its weights.

    Args:
        sources: As `as_sources` gives them.
        sample_weights: A number or an array of at most `signal_axes` axes, which serves every
            signal; or else one array, or None, for each.
        signal_axes: How many one signal has.

    Yields:
        The same sources.
    """
    is_shared = not isinstance(sample_weights, Iterable) or (
        getattr(sample_weights, "ndim", math.inf) <= signal_axes
    )
    remaining: Iterator[Any] = repeat(sample_weights) if is_shared else iter(sample_weights)
    for number, source in enumerate(sources):
        weights: Any = next(remaining, _NO_MORE)
        if weights is _NO_MORE:
            raise InputError(f"there are more signals than the {number} arrays of sample_weights")
        if weights is not None and not is_shared:
            weights = _copy(weights, f"sample_weights {number}")
        yield source._replace(sample_weights=weights)
    if not is_shared and next(remaining, _NO_MORE) is not _NO_MORE:
        raise InputError("there are more arrays of sample_weights than signals")


def _copy(values: Any, name: str) -> np.ndarray:
    return real_array(values, name).copy()
