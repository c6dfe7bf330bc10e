"""From one of many inputs, which may still be a file or a whole stack, to prepared signals."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from striate.coding.prepare import Prepared, check_geometry, prepare
from striate.coding.settings import Settings
from striate.coding.streaming.encode import can_stream
from striate.coding.streaming.stretches import Stretches, read_whole, shape_for
from striate.errors import InputError
from striate.images.axes import fit_mask
from striate.images.colour import without_equal_colours
from striate.images.files import read_array, read_image_data
from striate.images.folders import IMAGES, Sought
from striate.images.formats import is_array_file
from striate.images.image import ImageData
from striate.images.signals import Arrangement, arrange, with_channels_of
from striate.images.sources import Source
from striate.model.dictionary import Dictionary
from striate.model.scale import image_scale
from striate.recordings.read import (
    COMPANION_SUFFIXES,
    LISTED_SUFFIXES,
    is_recording,
    read_recording,
)
from striate.recordings.recording import Channels, Recording
from striate.validation import mask_array, real_array

DEFAULT_GREY, DEFAULT_COLOUR = "natural", "natural-colour"
RECORDINGS = Sought("recordings", LISTED_SUFFIXES, COMPANION_SUFFIXES)
_PLAIN = Settings()


@dataclass(frozen=True, eq=False)
class Loaded:
    """An input, cut into the signals that its dictionary codes.

    Attributes:
        name: For messages.
        dictionary: To code it with.
        signals: `(n, *axes of one atom)`. Only a stack has more than one.
        masks: One mask, or None, for each signal.
        sample_weights: Likewise.
        settings: To prepare it with; an image's `channel_axis` is its last.
        image: The file's image, unless the input is a plain array.
        arrangement: How the image was cut.
        streamed: The long recording or array, if it is to be coded a window at a time. For a
            recording, `signals` then has only its shape.
        units: Those that a recording's file names for its channels, each once.
    """

    name: str
    dictionary: Dictionary
    signals: np.ndarray
    masks: list[ArrayLike | None]
    sample_weights: list[ArrayLike | None]
    settings: Settings
    image: ImageData | None = None
    arrangement: Arrangement | None = None
    streamed: Recording | np.ndarray | None = None
    units: tuple[str, ...] = ()

    @property
    def declared_scale(self) -> int | None:
        """The scale of the depth that the file declares, if any."""
        return self.image.metadata.declared_scale if self.image else None

    @property
    def axes(self) -> Dictionary:
        """The atoms with the signals' axes, for `to_canonical`."""
        return check_geometry(self.signals.shape[1:], self.dictionary, self.settings).axes

    @property
    def is_blank(self) -> bool:
        """Whether all its samples are equal, so that it has no scale."""
        return self.streamed is None and bool(self.signals.min() == self.signals.max())

    @property
    def whole(self) -> np.ndarray:
        """The signal, or the stack of them, as the input's one code has it."""
        if isinstance(self.streamed, Recording):
            return read_whole(self.streamed, self.dictionary, None, self.settings)[0]
        return self.signals if len(self.signals) > 1 else self.signals[0]

    def own_scale(self) -> float:
        """The scale of this input alone. The planes of a stack share it."""
        if self.declared_scale:
            return self.declared_scale
        if self.streamed is not None:
            with named(self.name):
                return Stretches(self.streamed, self.dictionary, self.masks[0]).scale
        if len(self.signals) == 1:
            return next(self.prepare()).scale
        counted = np.isfinite(self.signals)
        if self.masks[0] is not None:
            counted &= np.array(self.masks)
        return image_scale(self.signals, counted)

    def prepare(self, scale: float | None = None) -> Iterator[Prepared]:
        """Check and preprocess each signal, at this `scale` or else the input's own."""
        if scale is None and (self.declared_scale or len(self.signals) > 1):
            scale = self.own_scale()
        parts = zip(self.signals, self.masks, self.sample_weights, strict=True)
        for number, (signal, mask, weights) in enumerate(parts, 1):
            with named(f"{self.name}, part {number}" if len(self.signals) > 1 else self.name):
                prepared = prepare(signal, self.dictionary, mask, scale, self.settings, weights)
            yield prepared


def sought_by(dictionary: Dictionary | None) -> Sought:
    """What this dictionary codes of a folder's files. The default ones code images."""
    return RECORDINGS if dictionary and len(dictionary.atom_shape) == 1 else IMAGES


def file_signal(path: Path, rate: float | None, channels: Channels | None) -> Path | Recording:
    """A file as a source's signal: the path, or with either option the recording in it."""
    if rate is None and channels is None:
        return path
    return read_recording(path, rate=rate, channels=channels)


def load_source(
    source: Source,
    dictionary: Dictionary | None,
    axes: str | None = None,
    settings: Settings = _PLAIN,
) -> Loaded:
    """Read an input. An error names it.

    Args:
        source: An array, a recording or a file.
        dictionary: By default, the preset for an image's colour.
        axes: Letters for a file's axes, in place of its own. They make a `.npy` array an image.
        settings: Those that it is to be coded with.

    Returns:
        Its signals.
    """
    file = source.signal
    if dictionary and sought_by(dictionary) is RECORDINGS and is_recording(file):
        return _load_recording(source, dictionary, settings)
    if isinstance(file, Path) and (axes or not is_array_file(file)):
        image = without_equal_colours(read_image_data(file, axes))
        with named(source.name):
            return _cut(source, image, dictionary, settings)
    if dictionary is None:
        raise InputError(
            f"{source.name}: an array's axes are never guessed, so choose a dictionary for it"
        )
    array = read_array(file) if isinstance(file, Path) else real_array(file, source.name)
    streams = source.sample_weights is None and can_stream(array, dictionary, settings)
    loaded = _as_one_signal(source, array, dictionary, settings)
    return replace(loaded, streamed=array) if streams else loaded


def _load_recording(source: Source, dictionary: Dictionary, settings: Settings) -> Loaded:
    recording = read_recording(source.signal)
    units = tuple(sorted(set(recording.units) - {""}))
    with named(source.name):
        if source.sample_weights is None and can_stream(recording, dictionary, settings):
            unread = np.broadcast_to(np.nan, shape_for(recording, dictionary))
            loaded = _as_one_signal(source, unread, dictionary, settings)
            return replace(loaded, streamed=recording, units=units)
        values, mask, settings = read_whole(recording, dictionary, source.mask, settings)
    loaded = _as_one_signal(source._replace(mask=mask), values, dictionary, settings)
    return replace(loaded, units=units)


def _as_one_signal(
    source: Source, array: np.ndarray, dictionary: Dictionary, settings: Settings
) -> Loaded:
    return Loaded(
        source.name, dictionary, array[None], [source.mask], [source.sample_weights], settings
    )


def _cut(
    source: Source, image: ImageData, dictionary: Dictionary | None, settings: Settings
) -> Loaded:
    if dictionary is None:
        in_colour = "S" in image.axes and not settings.keeps_channels
        dictionary = Dictionary.load(DEFAULT_COLOUR if in_colour else DEFAULT_GREY)
    layout = dictionary
    if settings.keeps_channels and dictionary.channel_axis is None:
        layout, settings = with_channels_of(image, dictionary), replace(settings, channel_axis=-1)
    signals, arrangement = arrange(image, layout)

    def for_each_signal(given: ArrayLike | None, name: str) -> list[ArrayLike | None]:
        if given is None or not image.is_stack or np.ndim(given) == 0:
            return [given] * len(signals)
        fitted = fit_mask(real_array(given, name), arrangement.shape, arrangement.axes, name)
        return list(arrangement.split(np.broadcast_to(fitted, arrangement.shape), layout))

    masks = for_each_signal(None if source.mask is None else mask_array(source.mask), "mask")
    weights = for_each_signal(source.sample_weights, "array of sample_weights")
    return Loaded(source.name, dictionary, signals, masks, weights, settings, image, arrangement)


@contextmanager
def named(name: str) -> Iterator[None]:
    """Put this `name` of an input before any `InputError` from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
