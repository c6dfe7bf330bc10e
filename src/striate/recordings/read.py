"""The one way in for recordings, whatever holds them."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from striate.errors import InputError
from striate.recordings import libraries
from striate.recordings.arrays import from_array
from striate.recordings.recording import Channels, Recording
from striate.recordings.tables import read_table
from striate.validation import one_of, positive_number, real_array

MNE_SUFFIXES = (".edf", ".bdf", ".gdf", ".fif", ".fif.gz", ".set", ".vhdr")
WFDB_SUFFIXES = (".hea", ".dat", ".atr")
SOUND_SUFFIXES = (".wav", ".flac")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
# What stands for a recording in a folder, where a text file is more likely to hold notes:
LISTED_SUFFIXES = (*MNE_SUFFIXES, ".hea", *SOUND_SUFFIXES, ".csv", ".tsv", ".npy")
# The formats that spread one recording over several files of one stem: WFDB, EEGLAB, BrainVision.
_FILE_SETS = (WFDB_SUFFIXES, (".set", ".fdt"), (".vhdr", ".eeg", ".vmrk"))
COMPANION_SUFFIXES = tuple(suffix for _, *others in _FILE_SETS for suffix in others)

_ADVICE = {
    ".fdt": "give the .set file beside it",
    ".eeg": "give the .vhdr file beside it",
    **dict.fromkeys((".xls", ".xlsx", ".ods"), "save the sheet as CSV"),
}


def read_recording(
    source: Any,
    *,
    rate: float | None = None,
    channels: Channels | None = None,
    highpass: float | None = None,
    lowpass: float | None = None,
    notch: float | None = None,
    decimal: str | None = None,
) -> Recording:
    """Open a recording. Only a table's samples are read now; all others wait until they are used.

    Args:
        source: A file: EDF, BDF, GDF, FIF, EEGLAB, BrainVision, WFDB, WAV, FLAC, CSV or `.npy`.
            Or an MNE `Raw`, a `Recording`, or an array, whose longer axis is time. All files but
            `.npy` need the [recordings] extra.
        rate: Samples a second. An array needs it, and so does a table without times.
        channels: One name or index, or several. By default all but triggers and those marked bad.
        highpass: In hertz, as in `Recording.filter`.
        lowpass: In hertz, as in `Recording.filter`.
        notch: In hertz, as in `Recording.filter`.
        decimal: A table's decimal mark, "." or ",". By default its numbers must show which.

    Returns:
        The recording, with its `values`, `rate` and `channel_names`.
    """
    rate = None if rate is None else positive_number(rate, "rate")
    decimal = None if decimal is None else one_of(decimal, "decimal", (".", ","))
    recording, unwanted = _open(source, rate, channels, decimal)
    if not recording.samples:
        raise InputError(f"{recording.name} holds no samples")
    if rate and not math.isclose(rate, recording.rate, rel_tol=1e-3):
        raise InputError(
            f"{recording.name} has its own rate, {recording.rate:g} Hz, but rate={rate:g} "
            "was given; leave it out"
        )
    if channels is not None:
        recording = recording.pick(channels)
    elif unwanted:
        recording = _without(recording, unwanted)
    return recording.filter(highpass, lowpass, notch)


def is_recording(source: object) -> bool:
    """Whether `source` is a `Recording`, an MNE `Raw`, or a path with a recording's suffix."""
    if isinstance(source, Path):
        suffixes = MNE_SUFFIXES + WFDB_SUFFIXES + SOUND_SUFFIXES + TABLE_SUFFIXES
        return source.name.lower().endswith(suffixes)
    return isinstance(source, Recording) or _is_raw(source)


def is_lazy(source: object) -> bool:
    """Whether `source` reads its samples when they are needed, and so need not be copied."""
    return is_recording(source) or (isinstance(source, np.memmap) and not source.flags.writeable)


def companion_files(path: Path) -> list[Path]:
    """The other files of the recording at `path`, such as the samples beside a header."""
    suffixes = next((each for each in _FILE_SETS if path.suffix.lower() in each), ())
    siblings = map(path.with_suffix, suffixes)
    return [sibling for sibling in siblings if sibling != path and sibling.is_file()]


def _open(
    source: Any, rate: float | None, channels: Channels | None, decimal: str | None
) -> tuple[Recording, list[str]]:
    """All of a recording's channels, and the names of those that are read only if asked for."""
    if isinstance(source, Recording):
        return source, []
    if _is_raw(source):
        return libraries.from_raw(source, "the Raw")
    if not isinstance(source, str | os.PathLike):
        return _from_bare_array(source, rate, "the array"), []

    path = _existing_file(Path(source))
    name = path.name.lower()
    if name.endswith(MNE_SUFFIXES):
        return libraries.open_mne(path, channels)
    if name.endswith(WFDB_SUFFIXES):
        return libraries.open_wfdb(path), []
    if name.endswith(SOUND_SUFFIXES):
        return libraries.open_sound(path), []
    if name.endswith(TABLE_SUFFIXES):
        return read_table(path, rate, decimal), []
    if name.endswith(".npy"):
        return _from_bare_array(_map_array(path), rate, str(path)), []
    advice = _ADVICE.get(
        path.suffix.lower(),
        "striate reads EDF, BDF, GDF, FIF, EEGLAB, BrainVision, WFDB, WAV, FLAC, CSV and .npy; "
        "open any other with MNE, and pass its Raw",
    )
    raise InputError(f"{path} is not a recording that can be read: {advice}")


def _is_raw(source: object) -> bool:
    return any(kind.__name__ == "BaseRaw" for kind in type(source).__mro__)  # without importing MNE


def _existing_file(path: Path) -> Path:
    header = Path(f"{path}.hea")  # WFDB's own tools name a record without any suffix
    if not path.exists() and header.is_file():
        return header
    if not path.is_file():
        raise InputError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty")
    return path


def _map_array(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise InputError(f"{path} is damaged, or not an array of numbers: {error}") from None


def _from_bare_array(values: Any, rate: float | None, name: str) -> Recording:
    array = real_array(values, name)
    if rate is None:
        raise InputError(f"{name} does not say how many samples make a second; give its rate")
    is_time_first = array.ndim == 2 and array.shape[0] > array.shape[1]
    return from_array(array.T if is_time_first else array, rate, name)


def _without(recording: Recording, unwanted: list[str]) -> Recording:
    names = recording.channel_names
    wanted = [place for place, name in enumerate(names) if name not in unwanted]
    if not wanted:
        raise InputError(
            f"{recording.name} holds only triggers and channels marked as bad; "
            f"choose among them by name: {', '.join(names)}"
        )
    left_out = tuple(name for name in names if name in unwanted)
    return replace(recording.pick(wanted), left_out=left_out)
