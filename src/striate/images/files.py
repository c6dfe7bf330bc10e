"""Read users' files: images, stacks, masks and `.npy` arrays."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from striate.errors import InputError
from striate.images import formats
from striate.images.axes import (
    checked_axes,
    plain_axes,
    require_image_size,
    with_colour_settled,
)
from striate.images.colour import without_equal_colours
from striate.images.depth import opaque_value
from striate.images.formats import is_array_file
from striate.images.image import ImageData
from striate.storage.atomic import PathLike
from striate.validation import mask_array, real_array

_MOST_GREY = 0.2  # the share of a mask that its soft edges may take
_PNG_DEPTH_OFFSET = 24


def read_image(path: PathLike) -> np.ndarray:
    """Read an image as it is displayed, in its stored type. Alpha is left out.

    Args:
        path: A PNG, JPEG, TIFF, BMP, WebP, GIF, JPEG 2000 or Netpbm file.

    Returns:
        `(h, w)` if it has no colour, else `(h, w, 3)`. A stack comes whole, with the file's axes
        in the file's order; `read_image_data` names them.

    Raises:
        InputError: If the file cannot be read whole. The message names the cause.
    """
    return np.ascontiguousarray(without_equal_colours(_read_picture(Path(path), None)).pixels)


def read_image_data(path: PathLike, axes: str | None = None) -> ImageData:
    """Read an image, a stack or a `.npy` array, with its axes, alpha and metadata.

    Args:
        path: The file.
        axes: Letters such as "ZCYX", in place of the file's own. An array needs them unless it is
            `(h, w)` or `(h, w, 3)`.

    Returns:
        Its `pixels`, their `axes`, its `alpha`, its `scale` and its `metadata`.
    """
    file = Path(path)
    if not is_array_file(file):
        return _read_picture(file, axes)
    array = read_array(file)
    try:
        named = checked_axes(axes, array.shape) if axes else plain_axes(array.shape)
        require_image_size(array.shape, named)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    return ImageData(array, with_colour_settled(named, array.shape))


def read_array(path: PathLike) -> np.ndarray:
    """A `.npy` file, mapped so that its shape can be checked before memory is taken."""
    try:
        array = real_array(np.lib.format.open_memmap(Path(path), mode="r"), str(path))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, EOFError, SyntaxError) as error:
        raise InputError(
            f"{path} is empty, truncated or not a .npy array of numbers ({error})"
        ) from None
    return array.astype(array.dtype.name, copy=False)  # in this machine's byte order


def read_values(path: Path) -> np.ndarray:
    """The numbers in an array's or an image's file; a grey picture may be stored as colour."""
    if is_array_file(path):
        return read_array(path)
    return without_equal_colours(read_image_data(path)).pixels


def read_mask(path: Path) -> np.ndarray:
    """Read which samples are known.

    Args:
        path: A picture or a stack that is white there, or an array that is True, 1 or 255 there.

    Returns:
        Booleans with the file's axes, less its colours.
    """
    if is_array_file(path):
        stored = np.array(read_array(path))
        return mask_array(stored / 255 if stored.max() == 255 else stored)
    image = _read_picture(path, None)
    if image.alpha is not None and image.alpha.min() < opaque_value(image.alpha.dtype):
        raise InputError(
            f"{path} has transparent parts, which could mean either; "
            "save the mask in black and white"
        )
    darkest = image.pixels.min(axis=-1) if "S" in image.axes else image.pixels
    whiteness = darkest / (image.pixels.max() or 1)
    if np.mean(np.abs(whiteness - 0.5) < 0.3) > _MOST_GREY:
        raise InputError(
            f"{path} is too grey for a mask; "
            "it must be white where the input is known, and black elsewhere"
        )
    return whiteness > 0.5


def may_be_deep(path: Path) -> bool:
    """Whether a file's first bytes leave open that it has more than 8 bits."""
    if is_array_file(path):
        return True
    kind = formats.identify(path)
    if kind is formats.PNG:
        with path.open("rb") as stream:
            return stream.read(_PNG_DEPTH_OFFSET + 1).endswith(b"\x10")
    return kind in (formats.TIFF, formats.JPEG_2000, formats.NETPBM)


def _read_picture(path: Path, axes: str | None) -> ImageData:
    try:
        kind = formats.identify(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    try:
        image = _decode(path, kind, axes)
        real_array(image.pixels, "it")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # each decoder has errors of its own, and damage trips any of them
        raise InputError(f"{path} is {kind.name} that is truncated or damaged ({error})") from None
    return image


def _decode(path: Path, kind: formats.Format, axes: str | None) -> ImageData:
    # Each decoder takes a while to load, so only the one that is needed does.
    if kind is formats.TIFF:
        from striate.images.tiff.read import read_tiff

        return read_tiff(path, axes)
    from striate.images.decoding import decode_image

    image = decode_image(path, kind)
    if axes is None:
        return image
    named = checked_axes(axes, image.pixels.shape)
    return replace(image, axes=with_colour_settled(named, image.pixels.shape))
