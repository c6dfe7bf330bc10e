"""The figures of a comparison that show its example image. Each is drawn from records alone."""

import base64
import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from striate.comparison.tables import Tables
from striate.plotting.charts import COLOURS, literal, panels, shared_legend
from striate.plotting.hues import orientation_legend

_TITLE_CHARACTERS = 26  # what fits over one picture


def patches(tables: Tables) -> Figure:
    (row,) = tables.records["patches"]
    figure, (picture, histogram) = panels(1, 2)
    _show(picture, row["picture"], literal(row["image"], 2 * _TITLE_CHARACTERS))
    for colour, patch in zip(COLOURS, row["patches"], strict=False):
        corner, side = (patch["left"] - 0.5, patch["top"] - 0.5), patch["side"]
        picture.add_patch(Rectangle(corner, side, side, fill=False, color=colour, linewidth=2))
        shares = [*patch["histogram"], patch["histogram"][0]]  # 180 degrees is 0 again
        angles = np.linspace(0, 180, len(shares))
        histogram.plot(angles, shares, color=colour, label=f"Spread {patch['spread']:.0f}°")
    histogram.set(
        xlabel="Orientation (degrees)", ylabel="Share of the gradient", xticks=range(0, 181, 45)
    )
    shared_legend(figure, [histogram])
    return figure


def dictionaries(tables: Tables) -> Figure:
    figure, grid = _picture_grid(2, len(tables.names))
    for name, (atoms, coefficients) in zip(tables.names, grid.T, strict=True):
        (example,) = tables.rows("examples", name)
        _show(atoms, example["mosaic"], literal(name, _TITLE_CHARACTERS))
        _show(coefficients, example["map"])
    orientation_legend(list(grid[1]))
    return figure


def reconstructions(tables: Tables) -> Figure:
    examples = tables.records["examples"]
    figure, grid = _picture_grid(len(examples[0]["stages"]), len(examples))
    for example, column in zip(examples, grid.T, strict=True):
        titles = []
        for stage in example["stages"]:
            psnr = "" if stage["psnr"] is None else f": {stage['psnr']:.1f} dB"
            titles.append(f"Cut-off {stage['cutoff']:g}{psnr}")
        _show_column(column, example["dictionary"], example["reconstructions"], titles)
    return figure


def extreme_bands(tables: Tables) -> Figure:
    examples = tables.records["examples"]
    count = sum(len(example["bands"]) for example in examples)
    figure, grid = _picture_grid(len(examples[0]["stages"]), count)
    columns = iter(grid.T)
    for example in examples:
        cutoffs = [stage["cutoff"] for stage in example["stages"]]
        for band in example["bands"]:
            titles = [f"{band['bandwidth']:.3g}°, cut-off {cutoff:g}" for cutoff in cutoffs]
            _show_column(next(columns), example["dictionary"], band["maps"], titles)
    orientation_legend(list(grid.flat))
    return figure


def _picture_grid(rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(2.2 * columns + 0.8, 2.35 * rows + 0.2), layout="compressed")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _show_column(column: np.ndarray, name: str, pictures: list[str], titles: list[str]) -> None:
    titles = [f"{literal(name, _TITLE_CHARACTERS)}\n{titles[0]}", *titles[1:]]
    for axes, png, title in zip(column, pictures, titles, strict=True):
        _show(axes, png, title)


def _show(axes: Axes, png: str, title: str = "") -> None:
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(png))))
    axes.imshow(
        pixels, cmap="gray", vmin=0, vmax=255, interpolation="none"
    )  # a PDF then holds just these
    axes.set_title(title, fontsize=9)
    axes.set_axis_off()
