"""Pictures of codes, dictionaries and restorations."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from striate.errors import InputError
from striate.model.code import Code, geometry_of, pooled_over_channels
from striate.model.dictionary import Dictionary
from striate.model.orientation import atom_orientations, mean_angle
from striate.validation import as_float

# A cycle through Okabe and Ito's colours. Horizontal is blue and vertical is orange, for any
# colour vision.
ORIENTATION_COLOURS = LinearSegmentedColormap.from_list(
    "orientation", ["#2f8fe8", "#00b38a", "#f0e442", "#f07818", "#d97bb6", "#2f8fe8"]
)
_MAGENTA = (1, 0, 1)
_LARGEST_PANEL = 1200  # pixels
_RESIDUAL = "Residual"


def draw_code(code: Code, signal: np.ndarray | None = None) -> Figure:
    """The input, reconstruction, residual and coefficients; without `signal`, two of these."""
    if signal is not None and signal.shape != code.signal_shape:
        raise InputError(
            f"the code is of a signal of shape {code.signal_shape}, but the input is {signal.shape}"
        )
    geometry, lacks_maps = geometry_of(code), not code.has_maps
    dictionary, blur = geometry.axes, geometry.blur_operator(code.boundary == "periodic")
    reconstruction = dictionary.to_canonical(code.reconstruct(preprocessed=lacks_maps))
    quality = "preprocessed" if lacks_maps else f"{code.restored_psnr:.1f} dB"
    signals = {f"Reconstruction, {quality}": reconstruction}
    if signal is not None:
        given = dictionary.to_canonical(as_float(signal))
        if code.mask is not None:
            given = np.where(code.mask, given, np.nan)
        signals = {"Input": given} | signals
        if not lacks_maps:
            signals[_RESIDUAL] = given - (blur(reconstruction) if blur else reconstruction)

    draw = _draw_traces if len(dictionary.atom_shape) == 1 else _draw_planes
    figure, coefficients = draw(pooled_over_channels(code), signals)
    coefficients.set_title(f"{code.nnz:,} coefficients, {code.sparseness:.2%} zero")
    return figure


def orientation_map(code: Code, atoms: np.ndarray | None = None) -> np.ndarray:
    """RGB bytes: the hue is each pixel's mean orientation, the brightness its summed magnitude.

    `atoms` is a mask, `(K,)`, of those to show.
    """
    code = pooled_over_channels(code)
    shape = code.dense_shape[1:]
    atom, position = np.divmod(code.index, math.prod(shape))
    magnitudes = np.abs(code.values)
    shown = magnitudes if atoms is None else magnitudes * atoms[atom]
    doubled_angles = np.radians(2 * atom_orientations(code.dictionary))[atom]

    def sum_per_pixel(values: np.ndarray) -> np.ndarray:
        return np.bincount(position, values, minlength=math.prod(shape)).reshape(shape)

    cosines = sum_per_pixel(shown * np.cos(doubled_angles))
    sines = sum_per_pixel(shown * np.sin(doubled_angles))
    hues = ORIENTATION_COLOURS(mean_angle(cosines + 1j * sines) / 180, bytes=True)[..., :3]
    full_brightness = np.percentile(magnitudes, 90) if code.nnz else 1
    brightness = np.sqrt(np.minimum(sum_per_pixel(shown) / full_brightness, 1))
    return (hues * brightness[..., None]).astype(np.uint8)


def orientation_legend(figure: Figure, axes: Axes | Sequence[Axes]) -> None:
    colours = ScalarMappable(Normalize(0, 180), ORIENTATION_COLOURS)
    figure.colorbar(
        colours, ax=axes, ticks=range(0, 181, 45), label="Orientation (degrees)", shrink=0.8
    )


def atom_mosaic(dictionary: Dictionary) -> np.ndarray:
    """RGB in [0, 1]: each atom, or its middle plane, scaled to its own peak, with zero as grey."""
    height, width = dictionary.atom_shape[-2:]
    columns = math.ceil(math.sqrt(len(dictionary)))
    rows = math.ceil(len(dictionary) / columns)
    mosaic = np.ones((rows * (height + 1) - 1, columns * (width + 1) - 1, 3))
    for number, atom in enumerate(dictionary.to_canonical(dictionary.atoms)):
        plane = np.atleast_3d(_middle_plane(atom))
        row, column = divmod(number, columns)
        top, left = row * (height + 1), column * (width + 1)
        cell = mosaic[top : top + height, left : left + width]
        cell[:] = 0.5 + 0.5 * plane / (np.abs(plane).max() or 1)
    return mosaic


def draw_dictionary(dictionary: Dictionary) -> Figure:
    """A mosaic of the atoms, or for 1-D atoms a grid of their traces."""
    figure = Figure(figsize=(7, 7), layout="constrained")
    axes = figure.subplots()
    axes.set_axis_off()
    axes.set_title(f"{len(dictionary)} atoms of {' x '.join(map(str, dictionary.atom_shape))}")
    if len(dictionary.atom_shape) > 1:
        axes.imshow(atom_mosaic(dictionary), interpolation="nearest")
        return figure
    columns = math.ceil(math.sqrt(len(dictionary)))
    for number, atom in enumerate(dictionary.to_canonical(dictionary.atoms)):
        row, column = divmod(number, columns)
        traces = _traces(atom) / (np.abs(atom).max() or 1)
        axes.set_prop_cycle(None)  # a channel keeps its colour from atom to atom
        axes.plot(column + np.linspace(0, 0.9, len(traces)), 0.45 * traces - row, linewidth=1)
    return figure


def draw_restoration(
    image: np.ndarray, mask: np.ndarray | None, mean: np.ndarray, std: np.ndarray
) -> Figure:
    """The input with its holes in magenta, the result, and its standard deviation."""
    stride = math.ceil(max(image.shape[:2]) / _LARGEST_PANEL)

    def reduced(array: np.ndarray) -> np.ndarray:
        return np.atleast_3d(array[::stride, ::stride])

    black_and_white = _display_range(reduced(mean))
    given = _stretched(as_float(reduced(image)), *black_and_white) * np.ones(3)
    restored = _stretched(reduced(mean), *black_and_white) * np.ones(3)
    if mask is not None:
        given[reduced(mask)[..., 0] == 0] = _MAGENTA
    deviation = np.sqrt(np.square(reduced(std)).mean(axis=2))
    largest = np.percentile(deviation[deviation > 0], 99.5) if deviation.any() else 1

    figure = Figure(figsize=(15, 4.7 * _aspect(image) + 0.5), layout="compressed")
    axes = figure.subplots(1, 3)
    axes[0].imshow(given)
    axes[1].imshow(restored)
    figure.colorbar(axes[2].imshow(deviation, cmap="cividis", vmin=0, vmax=largest))
    for panel, title in zip(axes, ("Input", "Restored", "Standard deviation"), strict=True):
        panel.set_title(title)
        panel.set_axis_off()
    return figure


def _draw_planes(code: Code, signals: dict[str, np.ndarray]) -> tuple[Figure, Axes]:
    """The figure, and the panel of the coefficients."""
    planes = {title: _middle_plane(signal) for title, signal in signals.items()}
    first = np.nan_to_num(next(iter(planes.values())))
    rows = 2 if len(planes) > 2 else 1
    figure = Figure(figsize=(11.5, rows * (5.2 * _aspect(first) + 0.4)), layout="compressed")
    *axes, coefficients = np.ravel(figure.subplots(rows, (len(planes) + 1) // rows))
    for panel, (title, plane) in zip(axes, planes.items(), strict=True):
        black, white = _display_range(first)
        if title == _RESIDUAL:
            white = float(np.percentile(np.abs(np.nan_to_num(plane)), 99.9)) or 1
            black = -white
            title = f"{title}, from {black:.2g} to {white:.2g}"
        panel.imshow(_stretched(plane, black, white), cmap="gray", vmin=0, vmax=1)
        panel.set_title(title)

    if len(code.dictionary.atom_shape) == 2:
        coefficients.imshow(orientation_map(code))
        orientation_legend(figure, coefficients)
    else:
        image = coefficients.imshow(_magnitudes_in_middle_plane(code), cmap="cividis")
        figure.colorbar(image, label="Summed magnitude in the middle plane")
    for panel in (*axes, coefficients):
        panel.set_axis_off()
    return figure, coefficients


def _draw_traces(code: Code, signals: dict[str, np.ndarray]) -> tuple[Figure, Axes]:
    """The figure, and the panel of the coefficients."""
    figure = Figure(figsize=(11, 2 * len(signals) + 2.5), layout="constrained")
    *axes, coefficients = figure.subplots(len(signals) + 1, sharex=True)
    for panel, (title, signal) in zip(axes, signals.items(), strict=True):
        panel.plot(_traces(signal), linewidth=0.6)
        panel.set(title=title, ylabel="Amplitude")
    atom, position = code.coordinates
    magnitudes = np.abs(code.values)
    areas = 40 * magnitudes / (magnitudes.max(initial=0) or 1)
    coefficients.scatter(position, atom, areas, rasterized=True)
    coefficients.set(xlabel="Sample", ylabel="Atom")
    return figure, coefficients


def _magnitudes_in_middle_plane(code: Code) -> np.ndarray:
    _, depth, height, width = code.dense_shape
    _, plane, row, column = code.coordinates
    in_middle = plane == depth // 2
    magnitudes = np.zeros((height, width))
    np.add.at(magnitudes, (row[in_middle], column[in_middle]), np.abs(code.values[in_middle]))
    return magnitudes


def _middle_plane(signal: np.ndarray) -> np.ndarray:
    """Of a canonical signal: as RGB if it has three channels, and otherwise its first."""
    channels = signal[:, signal.shape[1] // 2]
    return np.moveaxis(channels, 0, -1) if len(channels) == 3 else channels[0]


def _traces(signal: np.ndarray) -> np.ndarray:
    """A canonical 1-D signal as `(samples, channels)`."""
    return signal[:, 0, 0].T


def _display_range(image: np.ndarray) -> tuple[float, float]:
    """Black and white: 0 and 1 for what looks like a photograph, and otherwise its extremes."""
    low, high = float(image.min()), float(image.max())
    return (0.0, 1.0) if low > -0.1 and 0.2 < high < 1.1 else (low, high)


def _stretched(image: np.ndarray, black: float, white: float) -> np.ndarray:
    return np.nan_to_num((image - black) / ((white - black) or 1)).clip(0, 1)


def _aspect(image: np.ndarray) -> float:
    """Height over width, within what suits a page."""
    return float(np.clip(image.shape[0] / image.shape[1], 0.3, 1.6))
