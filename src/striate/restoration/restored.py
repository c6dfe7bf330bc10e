"""What `denoise`, `inpaint`, `deblur` and `upscale` return."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from striate.errors import InputError, warn_the_caller
from striate.images.files import read_image_data
from striate.images.image import ImageData
from striate.images.writing import describe_losses, holds_any_array
from striate.model.distributions.spike_and_slab import SpikeAndSlab, normal_interval
from striate.restoration.noise import Noise
from striate.restoration.saving import Given, write_mean, write_std
from striate.runtime.notebook import ShownAsPicture
from striate.storage.atomic import PathLike
from striate.validation import divisor


@dataclass(frozen=True, eq=False, repr=False)
class Restored(ShownAsPicture):
    """A restored image, with a Gaussian error bar for every pixel.

    `uint8` and `uint16` images come back divided by 255 and 65535, and all others in their own
    units. `save` undoes that division.

    Attributes:
        mean: The restored image, in the input's shape; from `upscale`, with more rows and columns.
        std: The standard deviation of each pixel's error.
        sigma: The standard deviation of the noise, as given or as found, over the whole image.
        noise: A description of the noise for each channel. A photograph's three colours share one.
        axes: A letter for each axis of `mean`, such as "YX", "YXS" for colour, or "ZCYX".
    """

    mean: np.ndarray
    std: np.ndarray
    sigma: float
    noise: tuple[Noise, ...]
    axes: str
    _find_coefficients: Callable[[], SpikeAndSlab]
    _given: Given

    _drawn_by = "draw_restored"

    def __repr__(self) -> str:
        return f"Restored({self.mean.shape}, axes={self.axes!r}, sigma={self.sigma:.3g})"

    def interval(self, probability: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Give each pixel's central interval.

        Args:
            probability: With which the true pixel lies inside.

        Returns:
            `(lower, upper)`, each in the image's shape.
        """
        return normal_interval(self.mean, self.std, probability)

    def save(
        self, path: PathLike, like: ImageData | PathLike, *, std: PathLike | None = None
    ) -> None:
        """Write the image as the commands do: in the input's type and levels, with its metadata.

        Args:
            path: The file to write or replace. Its suffix chooses the format, and `.npy` keeps
                unrounded floats.
            like: The file whose pixels were restored, or what `read_image_data` gave for it.
            std: A `.tif` or `.npy` file for the standard deviations, in the same levels. By
                default they are not written.

        Warns:
            UserWarning: If the format cannot hold all that the input had.
        """
        if not isinstance(like, ImageData | str | os.PathLike):
            raise InputError(
                "like must be the input's file, or what read_image_data gave; "
                f"got {type(like).__name__}"
            )
        outputs = [Path(path)] if std is None else [Path(path), Path(std)]
        files = outputs if isinstance(like, ImageData) else [*outputs, Path(like)]
        if len({file.resolve() for file in files}) < len(files):
            raise InputError("path, std and like must name different files, or one would be lost")
        if std is not None and not holds_any_array(Path(std)):
            raise InputError(f"cannot write {std}: standard deviations need .tif or .npy")
        image = like if isinstance(like, ImageData) else read_image_data(like)
        self._given.require_pixels_of(image, self.mean.shape)

        levels = divisor(image.pixels.dtype)
        lost = write_mean(Path(path), levels * self.mean, image, self._given)
        if std is not None:
            write_std(Path(std), levels * self.std, image)
        if lost:
            warn_the_caller(describe_losses(path, lost), UserWarning)

    @cached_property
    def coefficients(self) -> SpikeAndSlab:
        """The distribution of the `(K, h / 2, w / 2)` coefficients of the network's `dictionary`.

        Several channels add a first axis, and a stack's axes follow it. The coefficients take about
        150 bytes a pixel, so they are computed on first use.
        """
        return self._find_coefficients()
