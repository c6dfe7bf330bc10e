"""Pictures of a code: its coefficients, its edges, and what it leaves of its signal."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.model.atom_features import energy_centres
from striate.model.code import Code, geometry_of
from striate.model.orientation import atom_orientations, mean_angle
from striate.plotting import canvas
from striate.plotting.charts import BLUE
from striate.plotting.hues import ORIENTATION_COLOURS, orientation_legend
from striate.validation import as_float, real_array, whole_number

_MOST_NONZEROS = 2_000_000  # beyond it they are sampled evenly, so that any code draws quickly
_MOST_DOTS = 20_000
_RESIDUAL = "Residual"


class _Nonzeros(NamedTuple):
    """Those of one plane, whatever their channel."""

    atom: np.ndarray
    row: np.ndarray
    column: np.ndarray
    magnitude: np.ndarray


def plot_code(
    code: Code, *, ax: Axes | None = None, plane: int | None = None, colorbar: bool = True
) -> Axes:
    """Draw where a code's coefficients lie, and how large they are.

    For an image or a stack, the hue is the orientation of the atoms centred on a pixel and the
    brightness is their magnitude. For a volume, the colour is the magnitude. A 1-D code has a dot
    for each of its 20,000 largest coefficients, in a row for each atom.

    Args:
        code: Any code. Channels are pooled.
        ax: The axes to draw on. By default, those of a new figure.
        plane: Of a stack or a volume. By default, the middle one.
        colorbar: Whether to add a colour bar beside the axes.

    Returns:
        The axes, whose coordinates are the signal's pixels or samples.
    """
    canvas.require_type(code, Code, "code")
    title = f"{code.nnz:,} coefficients, {code.sparseness:.2%} zero"
    if len(code.dictionary.atom_shape) == 1:
        ax = canvas.axes_or_new(ax, 9, 3)
        _plot_dots(ax, code)
        ax.set_title(title)
        return ax
    shape = geometry_of(code).map_shape[1:]
    ax = canvas.axes_for_image(ax, shape)
    if _has_flat_atoms(code):
        canvas.show_image(ax, coefficient_picture(code, plane=plane), shape, title)
        if colorbar:
            orientation_legend([ax])
    else:
        nonzeros = _nonzeros(code, plane)
        sums = _sum_per_pixel(nonzeros, nonzeros.magnitude, shape)
        image = canvas.show_image(ax, sums, shape, title, cmap="cividis")
        if colorbar:
            ax.figure.colorbar(image, ax=ax, label="Summed magnitude in the plane")
    return ax


def plot_edges(
    code: Code,
    *,
    ax: Axes | None = None,
    count: int = 2000,
    plane: int | None = None,
    colorbar: bool = True,
) -> Axes:
    """Draw the largest rows of `code.to_table()` as strokes, over any image on the axes.

    A stroke has its atom's centre and orientation, and is as long as its scale. Its width shows the
    amplitude. Atoms without an orientation are left out.

    Args:
        code: Of an image or a stack.
        ax: The axes to draw on. By default, those of a new figure.
        count: The most strokes to draw.
        plane: Of a stack. By default, the middle one.
        colorbar: Whether to add a colour bar beside the axes.

    Returns:
        The axes, whose coordinates are the image's pixels.
    """
    canvas.require_type(code, Code, "code")
    if not _has_flat_atoms(code):
        raise InputError("only the code of an image or a stack has edges; use plot_code")
    depth, height, width = geometry_of(code).map_shape
    table = code.to_table()
    is_in_plane = table.get("z", 0) == canvas.choose_index(plane, depth, "plane")
    rows = np.flatnonzero(np.isfinite(table["orientation_deg"]) & is_in_plane)
    rows = rows[_largest(np.abs(table["amplitude"][rows]), whole_number(count, "count"))]
    edges = {name: column[rows] for name, column in table.items()}

    angles, magnitudes = np.radians(edges["orientation_deg"]), np.abs(edges["amplitude"])
    centres = np.stack([edges["centre_x"], edges["centre_y"]], axis=1)
    halves = np.stack([np.cos(angles), -np.sin(angles)], axis=1) * edges["scale"][:, None] / 2
    strokes = LineCollection(
        list(np.stack([centres - halves, centres + halves], axis=1)),
        colors=ORIENTATION_COLOURS(edges["orientation_deg"] / 180),
        linewidths=2.5 * np.sqrt(magnitudes / (magnitudes.max(initial=0) or 1)),
    )
    ax = canvas.axes_for_image(ax, (height, width))
    ax.add_collection(strokes, autolim=False)
    if not ax.images:
        ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), aspect="equal")
    ax.set_axis_off()
    ax.set_title(f"The {len(rows):,} largest edges")
    if colorbar:
        orientation_legend([ax])
    return ax


def draw_code(code: Code, signal: ArrayLike | None = None, *, plane: int | None = None) -> Figure:
    """Draw the input, reconstruction, residual and coefficients, as `striate show` does.

    Args:
        code: Any code.
        signal: What was coded. Without it, the input and the residual are left out.
        plane: Of a stack or a volume. By default, the middle one.

    Returns:
        A figure, which `savefig` writes.
    """
    canvas.require_type(code, Code, "code")
    signals = _signals(code, signal)
    if len(code.dictionary.atom_shape) == 1:
        figure = canvas.new_figure(11, 2 * len(signals) + 2.5, "constrained")
        *axes, last = figure.subplots(len(signals) + 1, sharex=True)
        for ax, (title, values) in zip(axes, signals.items(), strict=True):
            ax.plot(values[:, 0, 0].T, linewidth=0.6)
            ax.set(title=title, ylabel="Amplitude")
    else:
        planes = {title: canvas.plane_of(values, plane) for title, values in signals.items()}
        first, rows = next(iter(planes.values())), 2 if len(planes) > 2 else 1
        columns = (len(planes) + 1) // rows
        inches = 11.5 / columns
        figure = canvas.new_figure(11.5, rows * (0.9 * inches * canvas.aspect(first.shape) + 0.4))
        *axes, last = np.ravel(figure.subplots(rows, columns))
        for ax, (title, image) in zip(axes, planes.items(), strict=True):
            black, white = canvas.display_range(first)
            if title == _RESIDUAL:
                white = canvas.high_value(np.abs(canvas.reduced(image)), 99.9)
                black, title = -white, f"{title}, from {-white:.2g} to {white:.2g}"
            canvas.show_stretched(ax, image, title, (black, white))
    plot_code(code, ax=last, plane=plane)
    return figure


def coefficient_picture(
    code: Code, atoms: np.ndarray | None = None, plane: int | None = None
) -> np.ndarray:
    """RGB bytes: the hue is each pixel's mean orientation, the brightness its summed magnitude.

    `atoms` is a mask, `(K,)`, of those to show.
    """
    shape, nonzeros = geometry_of(code).map_shape[1:], _nonzeros(code, plane)
    shown = nonzeros.magnitude if atoms is None else nonzeros.magnitude * atoms[nonzeros.atom]
    doubled_angles = np.radians(2 * atom_orientations(code.dictionary))[nonzeros.atom]
    cosines = _sum_per_pixel(nonzeros, shown * np.cos(doubled_angles), shape)
    sines = _sum_per_pixel(nonzeros, shown * np.sin(doubled_angles), shape)
    hues = ORIENTATION_COLOURS(mean_angle(cosines + 1j * sines) / 180, bytes=True)[..., :3]
    full_brightness = canvas.high_value(_sum_per_pixel(nonzeros, nonzeros.magnitude, shape), 75)
    brightness = np.sqrt(np.minimum(_sum_per_pixel(nonzeros, shown, shape) / full_brightness, 1))
    return (hues * brightness[..., None]).astype(np.uint8)


def _has_flat_atoms(code: Code) -> bool:
    shape = code.dictionary.atom_shape
    return len(shape) == 2 or shape[:-2] == (1,)


def _signals(code: Code, signal: ArrayLike | None) -> dict[str, np.ndarray]:
    """By their titles: the input, the reconstruction and the residual, with canonical axes."""
    source = None if signal is None else real_array(signal, "the signal")
    if source is not None and source.shape != code.signal_shape:
        raise InputError(
            f"the code is of a signal of shape {code.signal_shape}, but the input is {source.shape}"
        )
    geometry, lacks_maps = geometry_of(code), not code.has_maps
    reconstruction = geometry.axes.to_canonical(code.reconstruct(preprocessed=lacks_maps))
    quality = "preprocessed" if lacks_maps else f"{code.restored_psnr:.1f} dB"
    signals = {f"Reconstruction, {quality}": reconstruction}
    if source is None:
        return signals
    given = geometry.axes.to_canonical(as_float(source))
    if code.mask is not None:
        given = np.where(code.mask, given, np.nan)
    if not lacks_maps:
        blur = geometry.blur_operator(code.boundary == "periodic")
        signals[_RESIDUAL] = given - (blur(reconstruction) if blur else reconstruction)
    return {"Input": given} | signals


def _nonzeros(code: Code, plane: int | None) -> _Nonzeros:
    """Each lies at the pixel of its atom's centre, which for a learned atom is not its index."""
    geometry, dictionary = geometry_of(code), code.dictionary
    sample = slice(None, None, math.ceil(code.nnz / _MOST_NONZEROS) or 1)
    index = geometry.split_index(code.index[sample])[1]
    atom, *places = np.unravel_index(index, (len(dictionary), *geometry.map_shape))
    offsets = np.rint(energy_centres(dictionary.to_canonical(dictionary.atoms))).astype(int)
    depth, row, column = (
        (place + offset[atom]).clip(0, size - 1)
        for place, offset, size in zip(places, offsets.T, geometry.map_shape, strict=True)
    )
    keep = depth == canvas.choose_index(plane, geometry.map_shape[0], "plane")
    return _Nonzeros(atom[keep], row[keep], column[keep], np.abs(code.values[sample][keep]))


def _sum_per_pixel(nonzeros: _Nonzeros, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Over the pixels of the picture, each of which may stand for several of the image."""
    stride = canvas.stride_for(shape)
    height, width = (math.ceil(size / stride) for size in shape)
    pixel = nonzeros.row // stride * width + nonzeros.column // stride
    return np.bincount(pixel, values, minlength=height * width).reshape(height, width)


def _plot_dots(ax: Axes, code: Code) -> None:
    nonzeros = _nonzeros(code, None)
    shown = _largest(nonzeros.magnitude, _MOST_DOTS)
    areas = 40 * nonzeros.magnitude[shown] / (nonzeros.magnitude.max(initial=0) or 1)
    ax.scatter(nonzeros.column[shown], nonzeros.atom[shown], areas, BLUE, rasterized=True)
    ax.set(xlabel="Sample", xlim=(-0.5, geometry_of(code).map_shape[2] - 0.5))
    ax.set(ylabel="Atom", ylim=(-0.5, len(code.dictionary) - 0.5))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _largest(magnitudes: np.ndarray, count: int) -> np.ndarray:
    """The places of at most `count` of them, with the largest last, to be drawn on top."""
    first = max(len(magnitudes) - count, 0)
    places = np.argpartition(magnitudes, first)[first:] if first else np.arange(len(magnitudes))
    return places[np.argsort(magnitudes[places])]
