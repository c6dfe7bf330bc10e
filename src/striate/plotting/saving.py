"""Write a figure to a file that a journal accepts."""

import threading
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from striate.errors import InputError
from striate.storage.atomic import PathLike, atomic_path

_DOTS_PER_INCH = {".png": 130, ".pdf": 300, ".svg": 300, ".jpg": 130, ".jpeg": 130}
PICTURE_SUFFIXES = tuple(_DOTS_PER_INCH)
# Without a date, equal figures give equal bytes.
_METADATA = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
_SETTINGS: Any = {
    "pdf.fonttype": 42,  # TrueType; journals refuse Matplotlib's default, Type 3
    # Either would bring a layout engine back after `_fix_layout`.
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
# Matplotlib reads these from its global settings alone, so they change for a moment.
_SETTINGS_LOCK = threading.Lock()


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write atomically, in the format that the suffix names. A PDF embeds TrueType fonts.

    The figure's layout is then final.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in _DOTS_PER_INCH:
        raise InputError(
            f"cannot draw to {path}: end its name in one of {', '.join(_DOTS_PER_INCH)}"
        )
    with (
        atomic_path(path) as partial,
        _SETTINGS_LOCK,
        matplotlib.rc_context(_SETTINGS),
    ):
        _fix_layout(figure)
        figure.savefig(
            partial, format=suffix[1:], dpi=_DOTS_PER_INCH[suffix], metadata=_METADATA.get(suffix)
        )


def _fix_layout(figure: Figure) -> None:
    """Place the panels once. Otherwise each save places them again, and draws them twice."""
    if engine := figure.get_layout_engine():
        figure.set_dpi(_DOTS_PER_INCH[".png"])  # text's size in pixels is rounded
        engine.execute(figure)
        figure.set_layout_engine(None)
