"""The letters that name an image's axes, as in tifffile.

Y and X are the picture. S is a photograph's red, green and blue. C holds unrelated channels. Any
other letter, such as Z or T, is a stack of planes.
"""

import math
from itertools import combinations

import numpy as np

from striate.errors import InputError
from striate.validation import require_stack_size


def checked_axes(axes: str, shape: tuple[int, ...]) -> str:
    """The letters that a user gave for an array of this `shape`, in upper case."""
    letters = axes.upper()
    has_picture = letters.count("Y") == letters.count("X") == 1
    is_ambiguous = letters.count("S") > 1 or letters.count("C") > 1
    if len(letters) != len(shape) or not letters.isalpha() or not has_picture or is_ambiguous:
        raise InputError(
            f"axes must have one letter for each axis of shape {shape}, with Y and X once, "
            f"such as ZYX or YXC; got {axes!r}"
        )
    return letters


def plain_axes(shape: tuple[int, ...]) -> str:
    """The axes of an array that names none, which are never guessed beyond grey and colour."""
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise InputError(
            f"an array of shape {shape} is neither (h, w) nor (h, w, 3), so name its axes, "
            "such as --axes ZYX"
        )
    return "YXS"[: len(shape)]


def with_colour_settled(axes: str, shape: tuple[int, ...], may_be_colour: bool = True) -> str:
    """`axes`, in which S is left only if it is the three colours of a photograph."""
    if "S" not in axes or (may_be_colour and shape[axes.index("S")] == 3):
        return axes
    return axes.replace("S", "Q" if "C" in axes else "C")


def require_image_size(shape: tuple[int, ...], axes: str) -> None:
    """Refuse an image that is above the limits, before any memory is taken for it."""
    plane = (shape[axes.index("Y")], shape[axes.index("X")])
    require_stack_size(plane, math.prod(shape), "it")


def fit_mask(mask: np.ndarray, shape: tuple[int, ...], axes: str, name: str = "mask") -> np.ndarray:
    """Line a mask up with an image.

    Args:
        mask: Has the image's Y and X, and any of its other axes, in the image's order.
        shape: The image's.
        axes: The image's.
        name: What to call it in a message.

    Returns:
        The mask with as many axes as the image, so that it broadcasts to it.
    """
    picture = {axes.index("Y"), axes.index("X")}
    sizes = [size for size in mask.shape if size > 1]
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    fits = [
        tuple(size if axis in chosen else 1 for axis, size in enumerate(shape))
        for chosen in combinations(long_axes, len(sizes))
        if [shape[axis] for axis in chosen] == sizes and picture & set(long_axes) <= set(chosen)
    ]
    if mask.shape in fits:
        return mask
    if len(fits) == 1:
        return mask.reshape(fits[0])
    advice = "give it the image's whole shape, or as an array, length 1 where it does not vary"
    raise InputError(
        f"the {name} has shape {mask.shape}, but the image has shape {shape} with axes {axes}; "
        + (advice if fits else "it needs the image's height and width")
    )
