"""The options that say which problem `encode` and `learn` solve, beyond the lasso."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from striate.errors import InputError

if TYPE_CHECKING:
    from striate.operators.blur import Blur


class Grouping(StrEnum):
    """The choices of `--groups`."""

    pairs = "pairs"
    channels = "channels"


def _option(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Other problems")


TargetError = Annotated[
    float | None,
    _option("In place of a penalty: the root mean square error, where 8 and 16 bits span 0 to 1."),
]
TargetNonzeros = Annotated[int | None, _option("In place of a penalty: the most non-zeros.")]
Ridge = Annotated[float, _option("Also charge half the code's sum of squares, times this.")]
Groups = Annotated[
    Grouping | None,
    _option("Charge each quadrature pair, or an atom's coefficients in all channels, as one."),
]
ChannelAxis = Annotated[
    int | None,
    _option("Code each channel with grey atoms, not the luma. Give -1, or an array's own axis."),
]
SampleWeights = Annotated[
    Path | None, _option("An image or .npy of each sample's weight, such as 1 / variance.")
]
Huber = Annotated[float | None, _option("Charge errors beyond this linearly, to resist outliers.")]
Psf = Annotated[
    Path | None,
    _option("Code the scene that this image or .npy blurred. It is scaled to sum to 1."),
]
Step = Annotated[int, _option("With --psf: the scene has this many times the input's samples.")]
Cropped = Annotated[
    bool, _option("With --psf and the zero boundary: the scene goes on beyond the frame.")
]
Background = Annotated[
    float | None, _option("Solve for a background of this smoothness, such as 5; no preprocessing.")
]


def grouping(groups: Grouping | None, channel_axis: int | None) -> dict[str, Any]:
    """The library's `groups` and `channel_axis`. Channels that are grouped are last by default."""
    if groups is Grouping.channels and channel_axis is None:
        channel_axis = -1
    return {"groups": groups and groups.value, "channel_axis": channel_axis}


def read_blur(psf: Path | None, step: int, cropped: bool) -> "Blur | None":
    """The blur of a PSF's file, whose units are arbitrary."""
    from striate.images.files import read_values
    from striate.operators.blur import Blur, unit_psf

    if psf is None:
        if step != 1:
            raise InputError("--step needs --psf")
        return None
    return Blur(unit_psf(read_values(psf)), step, cropped=cropped)
