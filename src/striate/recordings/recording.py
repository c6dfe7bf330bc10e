"""A recording: channels of samples at a rate, which are read only when they are needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from striate.errors import InputError
from striate.recordings.filters import Filter
from striate.validation import whole_number

Channels = str | int | Sequence[str | int]


class Store(Protocol):
    """Where a recording's samples are."""

    def read(self, rows: list[int], start: int, stop: int) -> np.ndarray:
        """These channels from `start` to `stop`, in a new float64 array. NaN is missing."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recording:
    """What `read_recording` returns. It holds no samples until they are asked for.

    Attributes:
        name: The file's path, or a description, for messages.
        rate: Samples a second.
        samples: The length of each channel.
        channel_names: One for each channel.
        units: One for each channel, such as "V" or "mV"; "" where the file does not say.
        left_out: The names of what the file holds besides, and that was not asked for by name:
            triggers, channels marked as bad, and columns of text.
    """

    name: str
    rate: float
    samples: int
    channel_names: tuple[str, ...]
    units: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    _store: Store
    _rows: tuple[int, ...]  # each channel's place in the store

    def __repr__(self) -> str:
        channels = f"{self.channels} channel{'s' * (self.channels > 1)}"
        return f"Recording({channels}, {self.duration:g} s at {self.rate:g} Hz)"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    @property
    def channels(self) -> int:
        """The number of channels."""
        return len(self.channel_names)

    @property
    def duration(self) -> float:
        """The length in seconds."""
        return self.samples / self.rate

    @cached_property
    def values(self) -> np.ndarray:
        """All of it, `(channels, samples)`, read on first use and then kept. NaN is missing."""
        values = self.read()
        values.flags.writeable = False
        return values

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Read one stretch, in memory that does not depend on the recording's length.

        Args:
            start: The first sample.
            stop: The sample after the last. By default, and at most, the end.

        Returns:
            A new float64 array, `(channels, stop - start)`, in `units`. NaN is missing.
        """
        start = whole_number(start, "start", minimum=0)
        stop = self.samples if stop is None else whole_number(stop, "stop", minimum=start)
        stop = min(stop, self.samples)
        if start >= stop:
            return np.empty((self.channels, 0))
        return self._store.read(list(self._rows), start, stop)

    def pick(self, channels: Channels) -> "Recording":
        """Keep some of the channels.

        Args:
            channels: One name or index, or several in the order wanted.

        Returns:
            A new recording. Nothing is read.
        """
        places = find_channels(channels, self.channel_names, self.name)
        return replace(
            self,
            channel_names=tuple(self.channel_names[place] for place in places),
            units=tuple(self.units[place] for place in places),
            _rows=tuple(self._rows[place] for place in places),
        )

    def filter(
        self,
        highpass: float | None = None,
        lowpass: float | None = None,
        notch: float | None = None,
    ) -> "Recording":
        """Filter without shifting anything in time. Missing samples stay missing.

        Args:
            highpass: In hertz. Slower drift is removed; at this frequency, half is left.
            lowpass: In hertz. Faster noise is removed; at this frequency, half is left.
            notch: The mains frequency, 50 or 60. It is removed with its harmonics.

        Returns:
            A new recording, which filters each stretch as it is read.
        """
        if highpass is None and lowpass is None and notch is None:
            return self
        store = _Filtered(self, Filter.design(self.rate, highpass, lowpass, notch))
        return replace(self, _store=store, _rows=tuple(range(self.channels)))


def channel_list(channels: Channels) -> list[str | int]:
    """One name or index, or several, as a list of plain values."""
    listed = [channels] if isinstance(channels, str | int | np.integer) else channels
    return [each.item() if isinstance(each, np.generic) else each for each in listed]


def find_channels(channels: Channels, names: Sequence[str], owner: str) -> list[int]:
    """The places among `names` of channels given by name or index. `owner` is for messages."""
    places = []
    for channel in channel_list(channels):
        if isinstance(channel, str) and channel in names:
            places.append(names.index(channel))
        elif isinstance(channel, int) and -len(names) <= channel < len(names):
            places.append(channel % len(names))
        else:
            raise InputError(f"{owner} has no channel {channel!r}; it has {', '.join(names)}")
    if not places or len(set(places)) < len(places):
        raise InputError(f"channels must name at least one channel, and each once; got {channels}")
    return places


@dataclass(frozen=True)
class _Filtered:
    """Reads so far beyond each stretch that its values do not depend on where it was cut."""

    recording: Recording
    filter: Filter

    def read(self, rows: list[int], start: int, stop: int) -> np.ndarray:
        first = max(0, start - self.filter.reach)
        values = self.recording.pick(rows).read(first, stop + self.filter.reach)
        for samples in values:
            self.filter.apply(samples)
        return values[:, start - first : stop - first]
