"""Recordings from CSV files: one column a channel, and perhaps one of times."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from striate.errors import InputError, require_extra
from striate.recordings import clocks
from striate.recordings.arrays import from_array
from striate.recordings.columns import Table, parse_table
from striate.recordings.recording import Recording
from striate.recordings.sheets import read_lines

_MAX_RESETS_PER_ROW = 0.01
_MIN_COUNTED_ROWS = 8  # fewer may rise evenly by chance


def read_table(path: Path, rate: float | None, decimal: str | None) -> Recording:
    """Read a whole table. A `rate` that is given overrules its times."""
    require_extra("recordings", "pandas", f"Reading {path.name}")
    try:
        return _as_recording(parse_table(read_lines(path), decimal), str(path), rate)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _as_recording(table: Table, name: str, rate: float | None) -> Recording:
    if len(table.lines) < 2:
        raise InputError("it has only one row of numbers; give each channel a column")
    has_several = sum(column.kind == "number" for column in table.columns) > 1

    headings, left_out, channels = [], [], list[np.ndarray]()
    times: list[tuple[np.ndarray, float | None]] = []  # with the seconds that each counts in
    for heading, kind, values in table.columns:
        if kind == "clock":
            times.append((values, 1.0))
        elif kind == "number":
            is_named_time = clocks.names_time(heading) and _seldom_falls(values)
            if is_named_time or (has_several and not channels and _counts_up(values)):
                times.append((values, _unit_of_time(heading, values)))
            else:
                headings.append(heading)
                channels.append(values)
        elif heading:
            left_out.append(heading)

    if not channels:
        raise InputError("it holds no column of samples")
    if table.empty_lines and not any(clocks.first_uneven_step(t) is None for t, _ in times):
        raise InputError(
            f"line {table.empty_lines[0]} is empty, and no times show whether a sample is "
            "missing there; delete it, or write NaN in it"
        )
    names, units = zip(*map(_name_and_unit, headings, range(len(headings))), strict=True)
    recording = from_array(np.array(channels), _rate(times, rate, table), name, names, units)
    return replace(recording, left_out=tuple(left_out))


def _seldom_falls(numbers: np.ndarray) -> bool:
    """Times fall only where a clock is reset; a channel such as `T` or `dwell time` often does."""
    falls = int(np.count_nonzero(np.diff(numbers) < 0))
    return falls <= max(1, _MAX_RESETS_PER_ROW * len(numbers))


def _counts_up(numbers: np.ndarray) -> bool:
    """Whether a column is one of times or of row numbers, whatever its heading."""
    return len(numbers) >= _MIN_COUNTED_ROWS and clocks.first_uneven_step(numbers) is None


def _unit_of_time(heading: str, times: np.ndarray) -> float | None:
    """Without a unit, steps below 1 are seconds. Larger ones may be milliseconds or rows."""
    is_fine = np.nanmax(times) - np.nanmin(times) < 0.99 * (len(times) - 1)
    return clocks.seconds_per_unit(heading) or (1.0 if is_fine else None)


def _rate(times: list[tuple[np.ndarray, float | None]], given: float | None, table: Table) -> float:
    if given:
        return given
    in_seconds = [values * unit for values, unit in times if unit]
    even = [seconds for seconds in in_seconds if clocks.first_uneven_step(seconds) is None]
    if in_seconds:
        return clocks.rate_of((even or in_seconds)[0], table.lines)
    lack = "its times have no unit" if times else "it has no column of times"
    raise InputError(f"{lack}; give the rate, or head such a column `time (s)` or `time (ms)`")


def _name_and_unit(heading: str, place: int) -> tuple[str, str]:
    if parts := re.fullmatch(r"(.+?) *[(\[]([^\d()\[\]]{1,8})[)\]]", heading):
        return parts[1], parts[2]
    return heading or str(place), ""
