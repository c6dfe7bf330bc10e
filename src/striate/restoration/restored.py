"""What `denoise`, `inpaint`, `deblur` and `upscale` return."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from striate.model.distributions.spike_and_slab import SpikeAndSlab, normal_interval
from striate.restoration.noise import Noise
from striate.runtime.notebook import ShownAsPicture


@dataclass(frozen=True, eq=False, repr=False)
class Restored(ShownAsPicture):
    """A Gaussian for every pixel.

    Unsigned 8- and 16-bit images come back as shares of their type's range, and all others in
    their own units.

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

    @cached_property
    def coefficients(self) -> SpikeAndSlab:
        """The distribution of the `(K, h / 2, w / 2)` coefficients of the network's `dictionary`.

        Several channels add a first axis, and a stack's axes follow it. The coefficients take about
        150 bytes a pixel, so they are computed on first use.
        """
        return self._find_coefficients()
