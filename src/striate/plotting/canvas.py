"""Figures that pyplot does not know of, and images on their axes."""

import io
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from striate.errors import InputError

_LONGEST_SIDE = 1500  # pixels; more than a panel shows, and slow to draw
_NOTEBOOK_DOTS_PER_INCH = 90


class _NotebookFigure(Figure):
    """Without pyplot, a notebook would show a plain figure as a line of text."""

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format="png", dpi=_NOTEBOOK_DOTS_PER_INCH)
        return stream.getvalue()


class _NotebookAxes(Axes):
    """The only axes of their figure, which stand for it in a notebook."""

    figure: Any

    def _repr_png_(self) -> bytes:
        return self.figure._repr_png_()


def new_figure(width: float, height: float, layout: Any = "compressed") -> Figure:
    """A figure of this size in inches."""
    return _NotebookFigure(figsize=(width, height), layout=layout)


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    """The user's axes, or else those of a new figure of this size in inches."""
    if ax is None:
        return new_figure(width, height).add_subplot(axes_class=_NotebookAxes)
    require_type(ax, Axes, "ax")
    return ax


def axes_for_image(ax: Axes | None, shape: tuple[int, ...]) -> Axes:
    """`axes_or_new`, with room for an image of this shape and its colour bar."""
    return axes_or_new(ax, 6.6, 5.2 * aspect(shape) + 0.4)


def require_type(value: object, kind: type, name: str) -> None:
    """Refuse a `value` of another `kind`."""
    if not isinstance(value, kind):
        raise InputError(f"{name} must be of type {kind.__name__}, got {type(value).__name__}")


def choose_index(index: int | None, length: int, name: str) -> int:
    """The user's index along an axis, checked; by default the middle."""
    if index is None:
        return length // 2
    if not isinstance(index, int | np.integer) or not -length <= index < length:
        raise InputError(f"{name} must be a whole number from 0 to {length - 1}, got {index!r}")
    return int(index) % length


def aspect(shape: tuple[int, ...]) -> float:
    """An image's height over its width, within what suits a page."""
    return float(np.clip(shape[0] / shape[1], 0.3, 1.6))


def stride_for(shape: tuple[int, ...]) -> int:
    """How many pixels of an image, along each side, one drawn pixel stands for."""
    return math.ceil(max(shape[:2]) / _LONGEST_SIDE)


def reduced(image: np.ndarray) -> np.ndarray:
    """A view of as many pixels as are worth drawing."""
    stride = stride_for(image.shape)
    return image[::stride, ::stride]


def show_image(
    ax: Axes, pixels: np.ndarray, shape: tuple[int, ...], title: str, **style: Any
) -> AxesImage:
    """Draw `pixels` over the coordinates of the image of this `shape` that they stand for."""
    extent = (-0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5)
    ax.set_title(title)
    ax.set_axis_off()
    return ax.imshow(pixels, extent=extent, origin="upper", **style)


def show_stretched(
    ax: Axes, image: np.ndarray, title: str, black_and_white: tuple[float, float] | None = None
) -> None:
    """Draw a grey or an RGB image of floats, with its missing samples in magenta."""
    pixels = np.atleast_3d(reduced(image))
    black, white = black_and_white or display_range(image)
    colours = ((pixels - black) / ((white - black) or 1)).clip(0, 1) * np.ones(3, np.float32)
    colours[np.isnan(colours).any(axis=-1)] = (1, 0, 1)
    show_image(ax, np.rint(255 * colours).astype(np.uint8), image.shape, title)


def display_range(image: np.ndarray) -> tuple[float, float]:
    """Black and white: 0 and 1 for what looks like a photograph, and otherwise its extremes."""
    pixels = reduced(image)
    known = pixels[np.isfinite(pixels)]
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 1.0)
    return (0.0, 1.0) if low > -0.1 and 0.2 < high < 1.1 else (low, high)


def high_value(magnitudes: np.ndarray, percentile: float) -> float:
    """The top of a colour scale that a few outliers do not darken; 1 if nothing is positive."""
    positive = magnitudes[magnitudes > 0]
    return float(np.percentile(positive, percentile)) if positive.size else 1.0


def plane_of(signal: np.ndarray, plane: int | None = None) -> np.ndarray:
    """Of a canonical signal: as RGB if it has three channels, and otherwise its first."""
    channels = signal[:, choose_index(plane, signal.shape[1], "plane")]
    return np.moveaxis(channels, 0, -1) if len(channels) == 3 else channels[0]
