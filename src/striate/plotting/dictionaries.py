"""The picture of a dictionary."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from striate.model.dictionary import Dictionary, DictionaryLike, as_dictionary
from striate.plotting.canvas import axes_or_new, plane_of, show_image, stride_for
from striate.plotting.charts import COLOURS
from striate.validation import whole_number

_MOST_ATOMS = 1024
_MOST_TRACES = 1024
_MOST_POINTS = 500_000


def plot_dictionary(
    dictionary: DictionaryLike, *, ax: Axes | None = None, columns: int | None = None
) -> Axes:
    """Draw the atoms row by row, each scaled to its own peak.

    2-D atoms are tiles with zero as grey, in colour if they have three channels and otherwise by
    their first. 3-D atoms show their middle plane, and 1-D atoms a trace for each channel. Of a
    very large dictionary only the first atoms are drawn, as the title then says.

    Args:
        dictionary: A `Dictionary`, a preset's name or a file.
        ax: The axes to draw on. By default, those of a new figure.
        columns: The number of atoms in a row. By default the grid is square.

    Returns:
        The axes.
    """
    dictionary = as_dictionary(dictionary)
    is_traces = len(dictionary.atom_shape) == 1
    most = math.ceil(_MOST_TRACES / dictionary.channels) if is_traces else _MOST_ATOMS
    atoms = dictionary.to_canonical(dictionary.atoms)[:most]
    columns = _square(len(atoms)) if columns is None else whole_number(columns, "columns")
    title = f"{len(dictionary):,} atoms of {' x '.join(map(str, dictionary.atom_shape))}"
    if len(atoms) < len(dictionary):
        title = f"The first {len(atoms):,} of {title}"

    rows = math.ceil(len(atoms) / columns)
    ax = axes_or_new(ax, 6, min(6 * rows / columns * (0.6 if is_traces else 1), 9) + 0.4)
    if is_traces:
        _plot_traces(ax, atoms, columns)
        ax.set_title(f"{title} samples")
    else:
        mosaic = atom_mosaic(dictionary, columns)
        show_image(ax, mosaic, mosaic.shape, title, interpolation="nearest")
    return ax


def atom_mosaic(dictionary: Dictionary, columns: int | None = None) -> np.ndarray:
    """RGB in [0, 1]: each of the first atoms, or its middle plane, scaled to its own peak."""
    atoms = dictionary.to_canonical(dictionary.atoms)[:_MOST_ATOMS]
    columns = columns or _square(len(atoms))
    rows = math.ceil(len(atoms) / columns)
    stride = stride_for((rows * atoms.shape[3], columns * atoms.shape[4]))
    atoms = atoms[..., ::stride, ::stride]
    height, width = atoms.shape[3:]
    mosaic = np.ones((rows * (height + 1) - 1, columns * (width + 1) - 1, 3))
    for number, atom in enumerate(atoms):
        plane = np.atleast_3d(plane_of(atom))
        row, column = divmod(number, columns)
        top, left = row * (height + 1), column * (width + 1)
        cell = mosaic[top : top + height, left : left + width]
        cell[:] = 0.5 + 0.5 * plane / (np.abs(plane).max() or 1)
    return mosaic


def _plot_traces(ax: Axes, atoms: np.ndarray, columns: int) -> None:
    stride = math.ceil(atoms.size / _MOST_POINTS)
    lines, colours = [], []
    for number, atom in enumerate(atoms[:, :, 0, 0, ::stride]):
        row, column = divmod(number, columns)
        across = column + np.linspace(0, 0.9, atom.shape[1])
        for channel, trace in enumerate(atom / (np.abs(atom).max() or 1)):
            lines.append(np.stack([across, 0.45 * trace - row], axis=1))
            colours.append(COLOURS[channel % len(COLOURS)])
    ax.add_collection(LineCollection(lines, colors=colours, linewidths=1))
    ax.autoscale_view()
    ax.set_axis_off()


def _square(count: int) -> int:
    return math.ceil(math.sqrt(count))
