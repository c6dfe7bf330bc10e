"""Write a restoration as the kind of file that its input was."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from striate.errors import InputError
from striate.images.depth import round_to
from striate.images.enlarging import enlarged_shape, with_finer_pixels
from striate.images.formats import is_array_file
from striate.images.image import ImageData
from striate.images.writing import write_array, write_image

_NOTABLE_CLIPPING = 1.2  # a peak over the most that the file holds


@dataclass(frozen=True)
class Given:
    """What a restoration was given, as far as that decides how its result is written.

    Attributes:
        dtype: The image's type.
        has_holes: Some pixels were filled in.
        has_optics: A blur or a resize was undone.
        factor: By which the rows and the columns were multiplied.
    """

    dtype: np.dtype
    has_holes: bool = False
    has_optics: bool = False
    factor: int = 1

    def require_pixels_of(self, image: ImageData, result_shape: tuple[int, ...]) -> None:
        """Refuse an `image` whose pixels cannot be those that were restored."""
        pixels = image.pixels
        if enlarged_shape(pixels.shape, image.axes, self.factor) != result_shape:
            raise InputError(
                f"like has shape {pixels.shape} and axes {image.axes}, so it is not the image "
                f"that gave this result of shape {result_shape}"
            )
        if pixels.dtype != self.dtype:
            raise InputError(
                f"like holds {pixels.dtype}, but {self.dtype} was restored, whose units may "
                "differ; restore the pixels as they were read, without converting them"
            )


def write_mean(path: Path, mean: np.ndarray, image: ImageData, given: Given) -> list[str]:
    """Write `mean`, which is in the levels of `image`. Returns in words what the file lacks."""
    if is_array_file(path):
        write_array(path, mean)
        return []
    # Holes and blur may hide values above all that the input has.
    may_exceed = given.has_holes or given.has_optics
    ceiling = image.metadata.declared_scale if may_exceed else image.scale
    pixels = round_to(mean, image.pixels.dtype, ceiling)
    lost = write_image(path, with_finer_pixels(image, pixels), image.scale)
    peak, kept = float(mean.max()), float(pixels.max())
    if given.has_optics and peak > _NOTABLE_CLIPPING * kept + 1:
        lost.append(f"its peaks, which reach {peak:.0f} but were cut at {kept:g}; .npy keeps them")
    return lost


def write_std(path: Path, std: np.ndarray, image: ImageData) -> None:
    """Write `std`, which is in the levels of `image`, as floats on its axes."""
    write_image(path, with_finer_pixels(replace(image, alpha=None), std).measurement(std))
