"""The scale that the files of one folder and kind share, so that their codes can be compared.

The first run measures every such file, and records the scale in the output's `scales.json`.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np

from striate.batch.tasks import Task
from striate.coding.sources import Loaded
from striate.errors import ClusterLostError, ForeignFileError
from striate.images.files import may_be_deep
from striate.recordings.read import is_recording
from striate.runtime.defaults import SCALES_NAME
from striate.runtime.pool import Pool
from striate.storage.atomic import write_text
from striate.validation import positive_number

_FORMAT = {"format": "striate.scales", "version": 1}
_RECORDING = "recording"

Scales = dict[str, dict[str, float]]
"""By folder, as seen from the output, and then by kind."""


class _Measured(NamedTuple):
    kind: str
    scale: float


def kind_of(loaded: Loaded) -> str | None:
    """The kind of files with which an input shares its scale; None if its type or file fixes it."""
    dtype, preprocessing = loaded.signals.dtype, loaded.dictionary.preprocessing
    if len(loaded.dictionary.atom_shape) == 1:  # its spread is that of what is coded
        units = f" in {' and '.join(loaded.units)}" if loaded.units else ""
        return f"{dtype} {_RECORDING}{units}" + (f" after {preprocessing}" if preprocessing else "")
    return None if loaded.declared_scale or dtype in (np.uint8, bool) else f"{dtype} image"


def settle_scales(
    tasks: Sequence[Task], output: Path, load: Callable[[Task], Loaded], pool: Pool
) -> Scales:
    """Read the recorded scales, and add those of any new folders and kinds.

    Images share the largest of their scales, and recordings the median.

    Args:
        tasks: The run's inputs.
        output: Its folder.
        load: Reads an input.
        pool: Where to read them.

    Returns:
        All the recorded scales.
    """
    path = output / SCALES_NAME
    scales = _read(path)
    new = [task for task in tasks if task.group not in scales or not task.targets[0].exists()]
    found: dict[tuple[str, str], list[float]] = defaultdict(list)
    results = pool.map(partial(_measure_chunk, load), new, on_loss=lambda _, error: error)
    for task, measured in zip(new, results, strict=True):
        if isinstance(measured, ClusterLostError):
            return scales  # nothing will be coded, and a scale of some files must not be recorded
        if isinstance(measured, _Measured) and measured.kind not in scales.get(task.group, {}):
            found[task.group, measured.kind].append(measured.scale)
    for (group, kind), values in found.items():
        shared = median_low(values) if _RECORDING in kind else max(values)
        scales.setdefault(group, {})[kind] = shared
    if found:
        write_text(path, json.dumps(_FORMAT | {"scales": scales}, indent=2) + "\n")
    return scales


def _measure_chunk(
    load: Callable[[Task], Loaded], tasks: list[Task], _: int
) -> list[_Measured | Exception | None]:
    return [_measure(load, task) for task in tasks]


def _measure(load: Callable[[Task], Loaded], task: Task) -> _Measured | None:
    try:
        if not (is_recording(task.source) or may_be_deep(task.source)):
            return None
        loaded = load(task)
        kind = kind_of(loaded)
        if kind is None or loaded.is_blank:
            return None
        return _Measured(kind, loaded.own_scale())
    except Exception:  # coding it will fail too, and say why, without stopping the other files
        return None


def _read(path: Path) -> Scales:
    text = path.read_bytes().strip(b"\0") if path.exists() else b""
    if not text:
        return {}
    try:
        stored = json.loads(text)
        if stored["format"] != _FORMAT["format"] or stored["version"] > _FORMAT["version"]:
            raise ValueError("it has another format")
        return {
            group: {kind: positive_number(scale, "a scale") for kind, scale in kinds.items()}
            for group, kinds in stored["scales"].items()
        }
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ForeignFileError(
            f"{path} is not a record of scales that striate can read ({error}), so it is not "
            "overwritten; move it away"
        ) from None
