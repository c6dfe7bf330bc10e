"""The figures of the Bayesian LISTA reproduction."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from striate.plotting.charts import (
    GREY,
    SKY_BLUE,
    VERMILION,
    panels,
    plot_means,
    shared_legend,
    style,
)
from striate.reproduce.lista.methods import METHODS, PROBABILISTIC, PUBLISHED, STRATEGIES
from striate.reproduce.lista.protocol import OBSERVATIONS, SHALLOW
from striate.storage.records import Rows

_SCORES = {"relative_error": "Relative error", "f_measure": "F-measure"}
_DIGIT_PICTURES = ("Truth", "Posterior mean", "Spike probability", "Sample", "Sample", "Sample")
_FEWEST_IN_A_BIN = 20  # a handful of entries shows only noise


def propagation(steps: Rows, network: Rows) -> Figure:
    figure, (*step_panels, whole) = panels(2, 3, size=(3.3, 2.7))
    for panel, row in zip(step_panels, steps, strict=True):
        edges = np.array(row["edges"])
        centres = (edges[1:] + edges[:-1]) / 2
        panel.stairs(row["sampled_density"], edges, fill=True, color=SKY_BLUE, label="Monte Carlo")
        panel.plot(centres, row["density"], color=VERMILION, label="Propagated")
        title = row["step"]
        if row["spike"]:
            title += f"\nspike {row['spike']:.3f}, sampled {row['sampled_spike']:.3f}"
        panel.set_title(title, fontsize="medium")
        panel.set(xlabel="Value", ylabel="Density of non-zeros")
        panel.locator_params(axis="x", nbins=4)

    depths = network.column("depth")
    for column, colour in (("sampled_variance", SKY_BLUE), ("variance", VERMILION)):
        whole.plot(depths, network.column(column), color=colour, marker="o", markersize=4)
    whole.set_title("The whole network", fontsize="medium")
    whole.set(xlabel="Depth", ylabel="Summed output variance", ylim=0, xticks=[1, 5, 10, 15, 20])
    shared_legend(figure, step_panels)
    return figure


def sweeps(swept: Rows, fully_trained: Rows) -> Figure:
    """`fully_trained` holds the published method's longer fits, at a few of the sizes."""
    figure, axes = panels(2, 2, size=(4.6, 3.1))
    for pair, x, fixed, x_label in (
        (axes[:2], "depth", {"k": OBSERVATIONS}, f"Depth, at K = {OBSERVATIONS}"),
        (axes[2:], "k", {"depth": SHALLOW}, f"Observations K, at depth {SHALLOW}"),
    ):
        _plot_sweep(pair, swept.where(**fixed), fully_trained.where(**fixed), x, x_label)
    shared_legend(figure, axes)
    return figure


def digit_errors(mnist: Rows) -> Figure:
    sizes = mnist.distinct("k")
    figure, axes = panels(1, len(sizes), size=(4.6, 3.0))
    for panel, k in zip(axes, sizes, strict=True):
        for index, method in enumerate(METHODS):
            errors = mnist.where(k=k, method=method).column("relative_error")
            heights = index + np.linspace(-0.25, 0.25, len(errors) + 2)[1:-1]
            panel.plot(errors, heights, linestyle="none", **style(index))
        panel.set(title=f"K = {k}", xlabel="Relative error", xlim=0)
        panel.set_ylim(len(METHODS) - 0.5, -0.5)
        panel.set_yticks(range(len(METHODS)), METHODS)
        panel.tick_params(labelleft=panel is axes[0])
    return figure


def digit_posteriors(mnist: Rows) -> Figure:
    shown = [row for row in mnist if "digit" in row]
    figure, axes = panels(len(shown), len(_DIGIT_PICTURES), size=(1.45, 1.2))
    strips = np.array(axes).reshape(len(shown), -1)
    for row, strip in zip(shown, strips, strict=True):
        for panel, pixels in zip(strip, row["digit"], strict=True):
            picture = np.reshape(pixels, (28, 28))
            image = panel.imshow(picture, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
            panel.set(xticks=[], yticks=[])
        label = row["method"].replace(", ", ",\n") + f"\nK = {row['k']}"
        strip[0].set_ylabel(label, rotation=0, ha="right", va="center", fontsize="small")
    for panel, title in zip(strips[0], _DIGIT_PICTURES, strict=True):
        panel.set_title(title, fontsize="small")
    figure.colorbar(image, ax=axes, shrink=0.5, label="Pixel value, or probability")
    return figure


def reliability_diagrams(problems: dict[str, Rows]) -> Figure:
    figure, axes = panels(2, len(problems), size=(3.2, 3.0))
    spike_panels, slab_panels = axes[: len(problems)], axes[len(problems) :]
    for title, spike, slab in zip(problems, spike_panels, slab_panels, strict=True):
        for method in PROBABILISTIC:
            runs, look = problems[title].where(method=method), style(METHODS.index(method))
            stated, observed = _pooled(runs, "stated"), _pooled(runs, "observed")
            spike.plot(stated, observed, label=method, **look)
            levels, covered = np.transpose(runs.column("coverage_curve"))  # each (level, seed)
            plot_means(slab, levels[:, 0], covered, **look)
        spike.set(title=title, xlabel="Stated spike probability", ylabel="Share of true zeros")
        slab.set(xlabel="Slab interval's probability", ylabel="Share of true non-zeros inside")
    for panel in axes:
        panel.axline((0, 0), (1, 1), color=GREY, linestyle="--", linewidth=1, label="Perfect")
        panel.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    shared_legend(figure, axes)
    return figure


def error_by_queries(active: Rows) -> Figure:
    figure, (errors, gains) = panels(1, 2, size=(4.6, 3.2))
    for index, (strategy, label) in enumerate(STRATEGIES.items()):
        rows = active.where(strategy=strategy)
        _plot_over_seeds(errors, rows, "queries", "relative_error", label=label, **style(index))
        _plot_over_seeds(gains, rows, "queries", "gain", **style(index))
    errors.set(xlabel="Digits added", ylabel="Relative error")
    gains.set(xlabel="Digits added", ylabel="Gain over random")
    for panel in (errors, gains):
        panel.locator_params(axis="x", integer=True)
    shared_legend(figure, [errors])
    return figure


def _plot_sweep(axes: list[Axes], rows: Rows, fully_trained: Rows, x: str, x_label: str) -> None:
    for panel, (score, y_label) in zip(axes, _SCORES.items(), strict=True):
        for index, method in enumerate(METHODS):
            runs = rows.where(method=method)
            _plot_over_seeds(panel, runs, x, score, label=method, **style(index))
        places = fully_trained.distinct(x)
        means = [fully_trained.where(**{x: place}).mean(score) for place in places]
        look = style(METHODS.index(PUBLISHED))
        look.update(markersize=8, fillstyle="none")
        panel.plot(places, means, linestyle="none", label="The published, fully trained", **look)
        panel.set(xlabel=x_label, ylabel=y_label, xticks=rows.distinct(x))


def _plot_over_seeds(axes: Axes, rows: Rows, x: str, y: str, **line: Any) -> None:
    positions = sorted(rows.distinct(x))
    samples = [rows.where(**{x: position}).column(y) for position in positions]
    plot_means(axes, positions, samples, **line)


def _pooled(runs: Rows, column: str) -> np.ndarray:
    """A column of the reliability diagram over all seeds, in the bins that are well filled."""
    counts = runs.column("counts")
    is_filled = counts.sum(axis=0) >= _FEWEST_IN_A_BIN
    return np.average(runs.column(column)[:, is_filled], axis=0, weights=counts[:, is_filled])
