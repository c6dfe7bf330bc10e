"""From an image with named axes to the signals that a dictionary codes, and back."""

from dataclasses import dataclass, replace

import numpy as np

from striate.errors import InputError
from striate.images.colour import as_colour, as_grey
from striate.images.image import ImageData
from striate.model.dictionary import Dictionary


@dataclass(frozen=True)
class Arrangement:
    """Where the samples of an image lie in its signals.

    Attributes:
        shape: The image's, in the dictionary's colours.
        axes: The letters for `shape`.
        order: Those axes as they are coded: the channels, the stack, any depth, Y and X.
    """

    shape: tuple[int, ...]
    axes: str
    order: tuple[int, ...]

    def enlarged(self, steps: tuple[int, ...]) -> "Arrangement":
        """That of a scene with so many times the samples along the last coded axes."""
        factors = dict(zip(reversed(self.order), reversed(steps), strict=False))
        shape = tuple(size * factors.get(axis, 1) for axis, size in enumerate(self.shape))
        return replace(self, shape=shape)

    def split(self, array: np.ndarray, dictionary: Dictionary) -> np.ndarray:
        """An `array` of this shape as `(n, *axes of one atom)`: its planes, or its volumes."""
        moved = array.transpose(self.order)
        dimensions = len(dictionary.atom_shape)
        sides = (1, *moved.shape[-dimensions:])[-3:]
        canonical = moved.reshape(dictionary.channels, -1, *sides).swapaxes(0, 1)
        return dictionary.from_canonical(canonical)

    def join(self, signal: np.ndarray, dictionary: Dictionary) -> np.ndarray:
        """The image again, from the one `signal` that its code reconstructs."""
        moved = dictionary.to_canonical(signal).reshape([self.shape[axis] for axis in self.order])
        return moved.transpose(np.argsort(self.order))


def arrange(image: ImageData, dictionary: Dictionary) -> tuple[np.ndarray, Arrangement]:
    """Cut an image into signals.

    Grey atoms get luma, and each channel alone. Atoms with channels get the colours, or else as
    many unrelated channels. 2-D atoms get each plane, and 3-D atoms each volume.

    Args:
        image: A picture or a stack.
        dictionary: With 2-D or 3-D atoms.

    Returns:
        The signals, `(n, *axes of one atom)` in the image's type, and how they were cut.
    """
    image, channels = _match_channels(image, dictionary)
    axes = image.axes
    sides = [axes.index("Y"), axes.index("X")]
    if len(dictionary.atom_shape) == 3:
        depths = [axis for axis, letter in enumerate(axes) if letter not in "YXSC"]
        if not depths:
            raise InputError(f"its axes are {axes}, with no depth for the atoms of a {dictionary}")
        sides.insert(0, axes.index("Z") if "Z" in axes else depths[-1])
    stack = [axis for axis in range(len(axes)) if axis not in channels + sides]
    arrangement = Arrangement(image.pixels.shape, axes, (*channels, *stack, *sides))
    return arrangement.split(image.pixels, dictionary), arrangement


def with_channels_of(image: ImageData, dictionary: Dictionary) -> Dictionary:
    """A stand-in for grey atoms, with which `arrange` keeps an image's colours or channels last."""
    letter = next((letter for letter in "SC" if letter in image.axes), None)
    channels = image.pixels.shape[image.axes.index(letter)] if letter else 1
    return Dictionary(np.zeros((1, *dictionary.atom_shape, channels)), channel_axis=-1)


def match_colours(image: np.ndarray, dictionary: Dictionary) -> np.ndarray:
    """An `(h, w)` or `(h, w, 3)` image as the one signal that `dictionary` codes."""
    signals, _ = arrange(ImageData(image, "YXS"[: image.ndim]), dictionary)
    return signals[0]


def _match_channels(image: ImageData, dictionary: Dictionary) -> tuple[ImageData, list[int]]:
    """The image in the dictionary's colours, and the axis of the atoms' channels, if any."""
    wanted, axes = dictionary.channels, image.axes
    if len(dictionary.atom_shape) > 1:
        if wanted == 1:
            return as_grey(image), []
        if "S" not in axes and "C" in axes and image.pixels.shape[axes.index("C")] == wanted:
            return image, [axes.index("C")]
        if wanted == 3:
            coloured = as_colour(image)
            return coloured, [coloured.axes.index("S")]
    raise InputError(
        "an image needs 2-D or 3-D atoms that are grey, in colour or have its own channels, "
        f"but this is a {dictionary}"
    )
