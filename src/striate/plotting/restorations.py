"""Pictures of a restored image and of its error bars."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.images.axes import fit_mask
from striate.plotting import canvas
from striate.restoration.restored import Restored
from striate.validation import as_float, mask_array, one_of, real_array


def plot_restored(
    restored: Restored,
    show: str = "mean",
    *,
    ax: Axes | None = None,
    plane: Mapping[str, int] | None = None,
    colorbar: bool = True,
) -> Axes:
    """Draw a restored image, or the standard deviation of its errors.

    Args:
        restored: What `denoise` or another restoration returned.
        show: "mean", or "std", which is the root mean square over a photograph's colours.
        ax: The axes to draw on. By default, those of a new figure.
        plane: Of a stack, by the letters of its axes, such as `{"Z": 4, "C": 0}`. Any other axis
            shows its middle.
        colorbar: Whether to add a colour bar beside "std".

    Returns:
        The axes, whose coordinates are the restored image's pixels.
    """
    canvas.require_type(restored, Restored, "restored")
    values = getattr(restored, one_of(show, "show", ("mean", "std")))
    image = _plane(values, restored.axes, plane)
    ax = canvas.axes_for_image(ax, image.shape)
    if show == "mean":
        canvas.show_stretched(ax, image, "Restored")
    else:
        _plot_deviation(ax, image, colorbar)
    return ax


def draw_restored(
    restored: Restored,
    image: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    plane: Mapping[str, int] | None = None,
) -> Figure:
    """Draw the input, the result and its standard deviation, as `striate denoise` does.

    Args:
        restored: What `denoise` or another restoration returned.
        image: Its input, which may be smaller. Without it, there are two panels.
        mask: True where the input was known, as for `inpaint`. The rest is drawn in magenta.
        plane: As for `plot_restored`.

    Returns:
        A figure, which `savefig` writes.
    """
    canvas.require_type(restored, Restored, "restored")
    axes, given, known = restored.axes, None, None
    if image is not None:
        source = real_array(image, "the image")
        if source.ndim != len(axes):
            raise InputError(f"the result has the axes {axes}, but the input is {source.shape}")
        given = _plane(source, axes, plane)
        if mask is not None:
            fitted = fit_mask(mask_array(mask), source.shape, axes)
            known = _plane(np.broadcast_to(fitted, source.shape), axes, plane)
    mean, std = (_plane(values, axes, plane) for values in (restored.mean, restored.std))
    return draw_restored_plane(given, known, mean, std)


def draw_restored_plane(
    image: np.ndarray | None, known: np.ndarray | None, mean: np.ndarray, std: np.ndarray
) -> Figure:
    """`draw_restored`, for arrays that are `(h, w)` or `(h, w, 3)`."""
    panels = 2 if image is None else 3
    figure = canvas.new_figure(4.3 * panels + 0.9, 4.3 * canvas.aspect(mean.shape) + 0.4)
    axes, black_and_white = figure.subplots(1, panels), canvas.display_range(mean)
    if image is not None:
        given = as_float(image) if known is None else np.where(known, as_float(image), np.nan)
        canvas.show_stretched(axes[0], given, "Input", black_and_white)
    canvas.show_stretched(axes[-2], mean, "Restored", black_and_white)
    _plot_deviation(axes[-1], std, colorbar=True)
    return figure


def _plot_deviation(ax: Axes, std: np.ndarray, colorbar: bool) -> None:
    deviation = np.sqrt(np.square(np.atleast_3d(canvas.reduced(std))).mean(axis=2))
    scale = {"cmap": "cividis", "vmin": 0, "vmax": canvas.high_value(deviation, 99.5)}
    image = canvas.show_image(ax, deviation, std.shape, "Standard deviation", **scale)
    if colorbar:
        ax.figure.colorbar(image, ax=ax)


def _plane(array: np.ndarray, axes: str, plane: Mapping[str, int] | None) -> np.ndarray:
    """A view of `(h, w)`, or `(h, w, 3)` for a photograph's colours."""
    sizes = dict(zip(axes, array.shape, strict=True))
    shown = "YXS" if sizes.get("S") == 3 else "YX"
    others = [letter for letter in axes if letter not in shown]
    chosen = {} if plane is None else plane
    if not isinstance(chosen, Mapping) or not set(chosen) <= set(others):
        if not others:
            raise InputError("the result is one picture, so it has no plane to choose")
        example = dict.fromkeys(others, 0)
        raise InputError(f"plane must map letters to indices, such as {example}; got {plane!r}")
    index = tuple(
        slice(None) if letter in shown else canvas.choose_index(chosen.get(letter), size, letter)
        for letter, size in zip(axes, array.shape, strict=True)
    )
    remaining = [letter for letter in axes if letter in shown]
    return array[index].transpose([remaining.index(letter) for letter in shown])
