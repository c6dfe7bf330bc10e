"""Recordings that other libraries read: MNE, wfdb and soundfile."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from striate.errors import InputError, require_extra
from striate.recordings.recording import Channels, Recording, channel_list

_MNE_UNITS = {107: "V", 112: "T", 201: "T/m", 6: "M", 110: "S", 114: "°C"}  # by FIF's codes
_MIXED_RATE_SUFFIXES = (".edf", ".bdf")
_MIXED_RATE_WARNING = "Loading an EDF with mixed sampling"
_RESAMPLING_MARGIN_SECONDS = 30  # a whole number of records, in almost any EDF file
_IRRELEVANT_WARNINGS = (
    "This filename .* does not conform|Invalid measurement date|Channels contain different .*pass"
)


def open_mne(path: Path, channels: Channels | None) -> tuple[Recording, list[str]]:
    """As `from_raw`, for a file. Channels of an EDF file that are named keep their own rate."""
    require_extra("recordings", "mne", f"Reading {path.name}")
    raw = _open_raw(path)
    if path.suffix.lower() in _MIXED_RATE_SUFFIXES and channels is not None:
        wanted = channel_list(channels)
        if all(isinstance(channel, str) and channel in raw.ch_names for channel in wanted):
            raw = _open_raw(path, include=wanted, exclude_after_unique=True)
    return from_raw(raw, str(path))


def _open_raw(path: Path, **options: Any) -> Any:
    import mne

    with _blamed_on(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _IRRELEVANT_WARNINGS)
        return mne.io.read_raw(path, verbose="warning", **options)


def from_raw(raw: Any, name: str) -> tuple[Recording, list[str]]:
    """All channels of an MNE `Raw`, and the names of its triggers and bad channels."""
    names, kinds = raw.ch_names, raw.get_channel_types()
    recording = Recording(
        name=name,
        rate=float(raw.info["sfreq"]),
        samples=int(raw.n_times),
        channel_names=tuple(names),
        units=tuple(_MNE_UNITS.get(channel["unit"], "") for channel in raw.info["chs"]),
        _store=_MneStore(raw, name),
        _rows=tuple(range(len(names))),
    )
    triggers = [name for name, kind in zip(names, kinds, strict=True) if kind == "stim"]
    return recording, triggers + raw.info["bads"]


def open_wfdb(path: Path) -> Recording:
    """The record to which a header, or a file of signals or annotations, belongs."""
    require_extra("recordings", "wfdb", f"Reading {path.name}")
    import wfdb

    header_path = path.absolute().with_suffix(".hea")
    if not header_path.is_file():
        raise InputError(f"{path} needs its WFDB header, {header_path.name}, beside it")
    with _blamed_on(path):
        # A header need not give the length, and that of several segments gives no channels.
        # Reading the last sample also shows whether the record is whole.
        samples = wfdb.read_header(header_path).n_frames
        start = samples - 1 if samples else 0
        last = wfdb.read_record(header_path, layout="uniform", start=start).metadata
    return Recording(
        name=str(path),
        rate=float(last.fs),
        samples=samples or last.n_frames,
        channel_names=tuple(signal.name or str(row) for row, signal in enumerate(last.signals)),
        units=tuple(signal.units or "" for signal in last.signals),
        _store=_WfdbStore(header_path),
        _rows=tuple(range(last.n_signals)),
    )


def open_sound(path: Path) -> Recording:
    """A WAV or FLAC file, in shares of its full scale."""
    require_extra("recordings", "soundfile", f"Reading {path.name}")
    import soundfile

    with _blamed_on(path):
        header = soundfile.info(path)
    return Recording(
        name=str(path),
        rate=float(header.samplerate),
        samples=header.frames,
        channel_names=tuple(map(str, range(header.channels))),
        units=("",) * header.channels,
        _store=_SoundStore(path.absolute()),
        _rows=tuple(range(header.channels)),
    )


@dataclass(frozen=True)
class _MneStore:
    raw: Any
    name: str

    def read(self, rows: list[int], start: int, stop: int) -> np.ndarray:
        with _blamed_on(self.name), warnings.catch_warnings():
            warnings.filterwarnings("error", _MIXED_RATE_WARNING)
            try:
                return self._read(rows, start, stop)
            except RuntimeWarning:
                # MNE resamples an EDF file's slower channels within each stretch that it reads,
                # which spoils the ends. So read whole records, and further than is needed.
                warnings.filterwarnings("ignore", _MIXED_RATE_WARNING)
                margin = round(_RESAMPLING_MARGIN_SECONDS * self.raw.info["sfreq"])
                first = max(0, start // margin - 1) * margin
                last = min(self.raw.n_times, (stop // margin + 2) * margin)
                return self._read(rows, first, last)[:, start - first : stop - first]

    def _read(self, rows: list[int], start: int, stop: int) -> np.ndarray:
        return self.raw.get_data(rows, start, stop, reject_by_annotation="NaN", verbose="warning")


@dataclass(frozen=True)
class _WfdbStore:
    header: Path

    def read(self, rows: list[int], start: int, stop: int) -> np.ndarray:
        import wfdb

        with _blamed_on(self.header):
            stretch = wfdb.read_record(
                self.header, layout="uniform", start=start, stop=stop, channels=rows
            )
        return np.ascontiguousarray(stretch.signals.values.T)


@dataclass(frozen=True)
class _SoundStore:
    path: Path

    def read(self, rows: list[int], start: int, stop: int) -> np.ndarray:
        import soundfile

        with _blamed_on(self.path):
            frames, _ = soundfile.read(self.path, start=start, stop=stop, always_2d=True)
        return np.ascontiguousarray(frames.T[rows])


@contextmanager
def _blamed_on(file: Path | str) -> Iterator[None]:
    """These libraries meet a damaged file with errors of every type."""
    try:
        yield
    except (MemoryError, Warning):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{file} needs another file, which is missing: {error}") from error
    except Exception as error:
        cause = str(error) or type(error).__name__
        raise InputError(
            f"{file} is damaged, cut short, or not what its suffix says: {cause}"
        ) from error
