"""The linear half of deblurring: move an estimate of the scene toward what was recorded."""

import scipy.fft
import torch
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn.functional import pad

from striate.operators.blur import wrap_centred
from striate.restoration.optics import Optics
from striate.restoration.profile import band_weights, from_opponent, to_opponent

_BORDER_ITERATIONS = 5
_TINY = 1e-30


class Camera:
    """The operator `A` of some `Optics`, on a periodic grid that holds a frame and its margin.

    The margin is the part of the scene beyond the frame that was blurred into it. Scenes are
    `(batch, channels, *scene_grid)` and images `(batch, channels, *grid)`.

    Args:
        optics: The blur.
        shape: The height and the width of the frame, in the image's pixels.
        like: Gives the type and the device.
    """

    def __init__(self, optics: Optics, shape: tuple[int, int], like: Tensor) -> None:
        self.step, self.shape = optics.step, shape
        self.start, self.grid = (0, 0), shape
        if not optics.periodic:
            self.start = optics.reach
            height, width = (
                scipy.fft.next_fast_len(side + 2 * margin + 1, real=True)
                for side, margin in zip(shape, self.start, strict=True)
            )
            self.grid = height, width
        self.scene_grid = self.step * self.grid[0], self.step * self.grid[1]
        self.transfer = transfer_function(optics, self.scene_grid, like)
        self.bands = band_weights(self.scene_grid, like)

    def __call__(self, scene: Tensor) -> Tensor:
        """The image that a scene gives."""
        return self._sample(rfft2(scene) * self.transfer)

    def spread(self, image: Tensor, gain: Tensor | float = 1.0) -> Tensor:
        """The adjoint `A'`, with each of the scene's frequencies multiplied by `gain`."""
        if self.step > 1:
            samples, image = image, image.new_zeros(*image.shape[:2], *self.scene_grid)
            image[..., :: self.step, :: self.step] = samples
        return irfft2(rfft2(image) * (self.transfer.conj() * gain), self.scene_grid)

    def image_power(self, scene_power: Tensor) -> Tensor:
        """The power spectrum of the image of a scene that has this one."""
        power = scene_power * (self.transfer * self.transfer.conj()).real
        return power if self.step == 1 else rfft2(self._sample(power)).real.clamp(min=0)

    def filter(self, image: Tensor, gain: Tensor) -> Tensor:
        """The image, with each of its frequencies multiplied by `gain`."""
        return irfft2(rfft2(image) * gain, self.grid)

    def with_margin(self, frame: Tensor, mode: str) -> Tensor:
        """A frame of the image on the whole grid. `mode` is that of torch's `pad`."""
        top, left = self.start
        bottom, right = self.grid[0] - self.shape[0] - top, self.grid[1] - self.shape[1] - left
        return pad(frame, (left, right, top, bottom), mode)

    @property
    def frame(self) -> tuple[slice, ...]:
        """Indexes the frame in a scene."""
        sides = zip(self.start, self.shape, strict=True)
        rows, columns = (slice(self.step * at, self.step * (at + side)) for at, side in sides)
        return slice(None), slice(None), rows, columns

    def _sample(self, spectrum: Tensor) -> Tensor:
        return irfft2(spectrum, self.scene_grid)[..., :: self.step, :: self.step]


def transfer_function(optics: Optics, grid: tuple[int, int], like: Tensor) -> Tensor:
    """`(batch, 1, h, w / 2 + 1)`: the spectrum of each PSF on a periodic grid."""
    wrapped = wrap_centred(optics.psfs[:, None], (1, *grid))
    return rfft2(torch.from_numpy(wrapped).to(like))


def wiener_corrections(
    camera: Camera, residual: Tensor, known: Tensor, log_ratios: Tensor, boldness: list[float]
) -> list[Tensor]:
    """The most probable error `C A' (A C A' + I)^-1 residual` of an estimate of the scene.

    Args:
        camera: The operator `A`.
        residual: What was recorded, less the image of the estimate.
        known: `(batch, 1, *grid)`, 1 where a pixel was recorded and 0 elsewhere.
        log_ratios: `(batch, channels, bands)`. They give `C`, the power of the estimate's error
            over that of the noise. Three channels are luma and two opponent colours here.
        boldness: Factors on `C`.

    Returns:
        One correction of the scene for each factor.
    """
    ratio = torch.einsum("bck,khw->bchw", log_ratios, camera.bands).exp()
    power = camera.image_power(ratio)
    residual = to_opponent(residual) * known
    if not known.all():
        residual = _complete(camera, residual, 1 - known, power + 1)
    return [
        from_opponent(
            camera.spread(camera.filter(residual, 1 / (factor * power + 1)), factor * ratio)
        )
        for factor in boldness
    ]


def _complete(camera: Camera, residual: Tensor, unknown: Tensor, power: Tensor) -> Tensor:
    """Fill the unknown pixels with their most probable values, given the residual's power spectrum.

    They then pull the scene nowhere, so a periodic filter is right for the whole. This is conjugate
    gradients on `residual' power^-1 residual`, preconditioned by `power`.
    """

    def dot(first: Tensor, second: Tensor) -> Tensor:
        return (first * second).sum((2, 3), keepdim=True)

    precision = 1 / power
    descent = -unknown * camera.filter(residual, precision)
    direction, last_size = torch.zeros_like(residual), residual.new_ones(())
    for _ in range(_BORDER_ITERATIONS):
        preconditioned = unknown * camera.filter(descent, power)
        size = dot(descent, preconditioned) + _TINY
        direction = preconditioned + size / last_size * direction
        curvature = unknown * camera.filter(direction, precision)
        length = size / (dot(direction, curvature) + _TINY)
        residual, descent = residual + length * direction, descent - length * curvature
        last_size = size
    return residual
