"""From one of many inputs, which may still be a file or a whole stack, to prepared signals."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from striate.coding.prepare import Prepared, prepare
from striate.errors import InputError
from striate.images.axes import fit_mask
from striate.images.colour import without_equal_colours
from striate.images.files import read_array, read_image_data
from striate.images.formats import is_array_file
from striate.images.image import ImageData
from striate.images.signals import Arrangement, arrange
from striate.images.sources import Source
from striate.model.dictionary import Dictionary
from striate.model.scale import image_scale
from striate.validation import mask_array, real_array

DEFAULT_GREY, DEFAULT_COLOUR = "natural", "natural-colour"


@dataclass(frozen=True, eq=False)
class Loaded:
    """An input, cut into the signals that its dictionary codes.

    Attributes:
        name: For messages.
        dictionary: To code it with.
        signals: `(n, *axes of one atom)`. Only a stack has more than one.
        masks: One mask, or None, for each signal.
        image: The file's image, unless the input is a plain array.
        arrangement: How the image was cut.
    """

    name: str
    dictionary: Dictionary
    signals: np.ndarray
    masks: list[ArrayLike | None]
    image: ImageData | None = None
    arrangement: Arrangement | None = None

    @property
    def declared_scale(self) -> int | None:
        """The scale of the depth that the file declares, if any."""
        return self.image.metadata.declared_scale if self.image else None

    @property
    def is_blank(self) -> bool:
        """Whether all its samples are equal, so that it has no scale."""
        return bool(self.signals.min() == self.signals.max())

    @property
    def whole(self) -> np.ndarray:
        """The signal, or the stack of them, as the input's one code has it."""
        return self.signals if len(self.signals) > 1 else self.signals[0]

    def own_scale(self) -> float:
        """The scale of this input alone. The planes of a stack share it."""
        if self.declared_scale:
            return self.declared_scale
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
        for number, (signal, mask) in enumerate(zip(self.signals, self.masks, strict=True), 1):
            with named(f"{self.name}, part {number}" if len(self.signals) > 1 else self.name):
                prepared = prepare(signal, self.dictionary, mask, scale)
            yield prepared


def load_source(source: Source, dictionary: Dictionary | None, axes: str | None = None) -> Loaded:
    """Read an input. An error names it.

    Args:
        source: An array, or a file.
        dictionary: By default, the preset for an image's colour.
        axes: Letters for a file's axes, in place of its own. They make a `.npy` array an image.

    Returns:
        Its signals.
    """
    file = source.signal
    if isinstance(file, Path) and (axes or not is_array_file(file)):
        image = without_equal_colours(read_image_data(file, axes))
        with named(source.name):
            return _cut(source, image, dictionary)
    if dictionary is None:
        raise InputError(
            f"{source.name}: an array's axes are never guessed, so choose a dictionary for it"
        )
    array = read_array(file) if isinstance(file, Path) else real_array(file, source.name)
    return Loaded(source.name, dictionary, array[None], [source.mask])


def _cut(source: Source, image: ImageData, dictionary: Dictionary | None) -> Loaded:
    if dictionary is None:
        dictionary = Dictionary.load(DEFAULT_COLOUR if "S" in image.axes else DEFAULT_GREY)
    signals, arrangement = arrange(image, dictionary)
    masks = [source.mask] * len(signals)
    if source.mask is not None and image.is_stack:
        fitted = fit_mask(mask_array(source.mask), arrangement.shape, arrangement.axes)
        masks = list(arrangement.split(np.broadcast_to(fitted, arrangement.shape), dictionary))
    return Loaded(source.name, dictionary, signals, masks, image, arrangement)


@contextmanager
def named(name: str) -> Iterator[None]:
    """Put this `name` of an input before any `InputError` from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
