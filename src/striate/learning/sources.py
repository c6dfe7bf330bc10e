"""What users give to learn from, among which recordings stay unread."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from striate.coding.sources import RECORDINGS, sought_by
from striate.errors import InputError
from striate.images.files import read_array
from striate.images.folders import Sought
from striate.images.formats import is_array_file
from striate.images.sources import Masks, Signals, Source, as_sources
from striate.learning.starts import Size
from striate.model.dictionary import Dictionary
from striate.recordings.read import is_lazy, is_recording, read_recording
from striate.recordings.recording import Recording

LearningSignals = Signals | Recording


def sought_for(start: Dictionary | None, size: Size | None, duration: float | None) -> Sought:
    """What learning takes from a folder: recordings if the atoms will be 1-D, or else images."""
    is_1d = duration is not None or (size is not None and np.size(size) == 1)
    return RECORDINGS if is_1d else sought_by(start)


def learning_sources(
    signals: LearningSignals, masks: Masks = None, *, sought: Sought
) -> Iterator[Source]:
    """As `as_sources`, but one recording needs no list, and none is copied."""
    is_one = is_recording(Path(signals) if isinstance(signals, str) else signals)
    listed: Any = [signals] if is_one else signals
    return as_sources(listed, masks, is_lazy, sought)


def peek(sources: Iterator[Source]) -> tuple[Any, Iterator[Source]]:
    """What `open_lazily` makes of the first source that opens, and all the sources again."""
    seen, first = [], None
    for source in sources:
        seen.append(source)
        with suppress(InputError):  # it is met again, and reported, when the source is read
            first = open_lazily(source)
            if isinstance(first, Recording):
                seen[-1] = source._replace(signal=first)
            break
    return first, chain(seen, sources)


def open_lazily(source: Source) -> Any:
    """A source's `Recording`, or its array, mapped if it is a file; None for an image's file."""
    signal = source.signal
    if is_recording(signal):
        return read_recording(signal)
    if not isinstance(signal, Path):
        return signal
    return read_array(signal) if is_array_file(signal) else None
