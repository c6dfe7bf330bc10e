"""Pictures of an image's local orientation and of its spread."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from striate.analysis.orientation_maps import OrientationMap
from striate.errors import InputError
from striate.model.orientation import LARGEST_SPREAD_DEG
from striate.plotting import canvas
from striate.plotting.hues import ORIENTATION_COLOURS, orientation_legend
from striate.validation import as_float, image_array, one_of

_GREY = 0.6


def plot_orientation(
    maps: OrientationMap,
    show: str = "orientation",
    *,
    ax: Axes | None = None,
    plane: int | None = None,
    colorbar: bool = True,
) -> Axes:
    """Draw one of the maps that `orientation_map` measured.

    Args:
        maps: What it returned.
        show: "orientation" is a hue, which fades to grey as the spread grows and to black as the
            strength falls. "spread" is blank where the image is flat. "strength" is the third.
        ax: The axes to draw on. By default, those of a new figure.
        plane: Of a stack. By default, the middle one.
        colorbar: Whether to add a colour bar beside the axes.

    Returns:
        The axes, whose coordinates are the image's pixels.
    """
    canvas.require_type(maps, OrientationMap, "maps")
    one_of(show, "show", ("orientation", "spread", "strength"))
    shape = maps.strength.shape[-2:]
    orientation, spread, strength = (
        canvas.reduced(canvas.plane_of(each.reshape(1, -1, *shape), plane))
        for each in (maps.orientation_deg, maps.spread_deg, maps.strength)
    )
    ax = canvas.axes_for_image(ax, shape)
    if show == "orientation":
        canvas.show_image(ax, _colours(orientation, spread, strength), shape, "Orientation")
        if colorbar:
            orientation_legend([ax])
        return ax
    values, top, label = spread, LARGEST_SPREAD_DEG, "Half-width (degrees)"
    if show == "strength":
        values, top, label = strength, canvas.high_value(strength, 99.5), "Gradient per pixel"
    title = show.capitalize()
    image = canvas.show_image(ax, values, shape, title, cmap="cividis", vmin=0, vmax=top)
    if colorbar:
        ax.figure.colorbar(image, ax=ax, label=label)
    return ax


def draw_orientation(
    maps: OrientationMap, image: ArrayLike | None = None, *, plane: int | None = None
) -> Figure:
    """Draw the orientation and its spread side by side.

    Args:
        maps: What `orientation_map` returned.
        image: To draw beside them, `(h, w)` or `(h, w, 3)`.
        plane: Of a stack's maps. By default, the middle one.

    Returns:
        A figure, which `savefig` writes.
    """
    canvas.require_type(maps, OrientationMap, "maps")
    panels = 2 if image is None else 3
    height = 3.9 * canvas.aspect(maps.strength.shape[-2:]) + 0.4
    figure = canvas.new_figure(3.9 * panels + 1.8, height)
    axes = figure.subplots(1, panels)
    if image is not None:
        picture, shape = image_array(image, "the image"), maps.strength.shape[-2:]
        if picture.shape[:2] != shape:
            raise InputError(f"the maps have shape {shape}, but the image is {picture.shape}")
        canvas.show_stretched(axes[0], as_float(picture), "Image")
    plot_orientation(maps, "orientation", ax=axes[-2], plane=plane)
    plot_orientation(maps, "spread", ax=axes[-1], plane=plane)
    return figure


def _colours(orientation: np.ndarray, spread: np.ndarray, strength: np.ndarray) -> np.ndarray:
    hues = ORIENTATION_COLOURS(np.nan_to_num(orientation) / 180)[..., :3]
    greyness = np.nan_to_num(spread / LARGEST_SPREAD_DEG)[..., None] ** 2
    brightness = np.sqrt(np.minimum(strength / canvas.high_value(strength, 90), 1))[..., None]
    return (255 * brightness * (hues + greyness * (_GREY - hues))).astype(np.uint8)
