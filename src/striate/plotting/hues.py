"""The colours that stand for orientations."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize

# A cycle through Okabe and Ito's colours. Horizontal is blue and vertical is orange, for any
# colour vision.
ORIENTATION_COLOURS = LinearSegmentedColormap.from_list(
    "orientation", ["#2f8fe8", "#00b38a", "#f0e442", "#f07818", "#d97bb6", "#2f8fe8"]
)


def orientation_legend(axes: Sequence[Axes]) -> None:
    """Add one colour bar beside these axes."""
    colours = ScalarMappable(Normalize(0, 180), ORIENTATION_COLOURS)
    # Beside a list, even of one, Matplotlib would take the axes out of their grid.
    beside = axes[0] if len(axes) == 1 else axes
    axes[0].figure.colorbar(
        colours, ax=beside, ticks=range(0, 181, 45), label="Orientation (degrees)"
    )
