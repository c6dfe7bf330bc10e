"""The note in a code's file: what it was made from, and how to give that image back whole."""

from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from striate.coding.sources import Loaded
from striate.errors import InputError
from striate.images.depth import round_to
from striate.images.formats import is_array_file
from striate.images.image import ImageData
from striate.images.metadata import Metadata, from_json, to_json
from striate.images.signals import Arrangement
from striate.images.writing import holds_any_array, write_array, write_image
from striate.model.code import Code, geometry_of
from striate.storage.fingerprint import hash_file
from striate.storage.receipts import Origin


@dataclass(frozen=True, kw_only=True)
class Note:
    """What `encode_files` stores with a code. Older codes lack the later fields.

    Attributes:
        source: The input's path from the code's folder.
        source_sha256: Of the input's bytes.
        settings_sha256: The fingerprint of the dictionary, the settings and any companion files.
        seconds: The time that coding took.
        axes: The letters that the user gave for the input's axes, if any.
        rate, channels: Those that the user gave for a recording, if any.
        kind: The kind of files whose scale it shares, if any.
        empty_planes: How many planes of a stack are not blank, yet have no coefficient.
        scale_doubt: Why the scale that it was coded at may not suit it, if there is a reason.
        image: From `describe_image`, unless the input was a plain array.
    """

    source: str = ""
    source_sha256: str = ""
    settings_sha256: str = ""
    seconds: float = 0.0
    axes: str | None = None
    rate: float | None = None
    channels: list[str | int] | None = None
    kind: str | None = None
    empty_planes: int = 0
    scale_doubt: str = ""
    image: dict[str, Any] | None = None

    @property
    def origin(self) -> Origin:
        """The input that the code was made from."""
        return Origin(self.source, self.source_sha256)

    @staticmethod
    def read(path: Path) -> "Note":
        """The note of the code at `path`; a blank one if it has none, or one of its user's."""
        stored = Code.read_note(path)
        if not isinstance(stored, dict) or "source_sha256" not in stored:
            return Note()
        return Note(**{f.name: stored[f.name] for f in fields(Note) if f.name in stored})

    def find_source(self, code: Path) -> Path | None:
        """The input of the code at this path, if it is still where it was, unchanged."""
        source = code.parent / self.source
        return source if source.is_file() and hash_file(source) == self.source_sha256 else None

    def source_to_protect(self, code: Path, output: Path) -> Path | None:
        """The input of the code at this path, even if it was edited, or moved to `output`."""
        if not self.source:
            return None
        has_moved_there = (
            output.is_file()
            and self.find_source(code) is None
            and hash_file(output) == self.source_sha256
        )
        return output if has_moved_there else code.parent / self.source


def describe_image(loaded: Loaded) -> dict[str, Any] | None:
    """As JSON values, all of an input's image that its code does not hold."""
    if loaded.image is None or loaded.arrangement is None:
        return None
    return {
        "arrangement": asdict(loaded.arrangement),
        "scale": loaded.image.scale,
        "alpha": to_json(loaded.image.alpha),
        "metadata": loaded.image.metadata.to_json(),
    }


def write_reconstruction(path: Path, code: Code, note: Note, preprocessed: bool) -> list[str]:
    """Write the signal that a code describes.

    Args:
        path: An image, which gets the input's depth, axes, alpha and metadata; or `.npy`, which
            gets the floats of `code.reconstruct()`, on a stack's own axes.
        code: The code.
        note: From its file.
        preprocessed: Write only what the coefficients carry, as floats.

    Returns:
        In words, what the input's file had and this one lacks.
    """
    if preprocessed and not holds_any_array(path):
        raise InputError("the preprocessed signal has negative values, so write it as .npy or .tif")
    signal = code.reconstruct(preprocessed=preprocessed)
    if is_array_file(path):
        image = _as_image(signal, code, note) if note.image else None
        write_array(path, image.pixels if image and image.is_stack else signal)
        return []
    image = _as_image(signal, code, note)
    if preprocessed:
        return write_image(path, image.measurement(image.pixels))
    own_scale = note.image["scale"] if note.image else None
    values = image.pixels * code.divisor
    pixels = round_to(values, np.dtype(code.source_dtype), ceiling=own_scale)
    white = max(code.scale or 0, own_scale or 0)
    return write_image(path, replace(image, pixels=pixels), white or None)


def _as_image(signal: np.ndarray, code: Code, note: Note) -> ImageData:
    axes = geometry_of(code).axes
    if note.image:
        arrangement = Arrangement(**from_json(note.image["arrangement"]))
        alpha, metadata = from_json(note.image["alpha"]), Metadata.from_json(note.image["metadata"])
        if code.operator and code.scene_shape != code.signal_shape:
            scene = arrangement.enlarged(code.operator.step)
            factors = np.floor_divide(scene.shape, arrangement.shape).tolist()
            by_letter = dict(zip(scene.axes, factors, strict=True))
            arrangement, metadata = scene, _finer(metadata, by_letter)
            if alpha is not None:
                block = [factor for letter, factor in by_letter.items() if letter != "S"]
                alpha = np.kron(alpha, np.ones(block, alpha.dtype))
        return ImageData(arrangement.join(signal, axes), arrangement.axes, alpha, metadata)
    if len(code.dictionary.atom_shape) == 1:
        raise InputError(f"a signal of shape {signal.shape} is not an image; write it as .npy")
    planes = axes.to_canonical(signal)
    if len(planes) == 3:
        return ImageData(np.moveaxis(planes, 0, -1), "ZYXS").squeezed()
    return ImageData(planes.swapaxes(0, 1), "ZCYX").squeezed()


def _finer(metadata: Metadata, factors: dict[str, int]) -> Metadata:
    """That of a scene with so many times the samples along each axis."""
    resolution, lost = metadata.resolution, metadata.lost
    if resolution:
        across, down = resolution.x * factors["X"], resolution.y * factors["Y"]
        resolution = replace(resolution, x=across, y=down)
    if metadata.tiff:  # its shapes and spacings are those of the coarser image
        lost = (*lost, "its TIFF description")
    return replace(metadata, resolution=resolution, tiff=None, lost=lost)
