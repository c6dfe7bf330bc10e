"""A table's column of times, and the rate that it gives."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from striate.errors import InputError

_TIME_WORDS = r"t|times?|timestamps?|datetime|elapsed|zeit|temps|tiempo|tempo|tijd"
_UNITS = {
    "s|secs?|seconds?": 1.0,
    "ms|msecs?|milliseconds?|millis": 1e-3,
    "[uµμ]s|microseconds?": 1e-6,
    "ns|nanoseconds?": 1e-9,
    "min|minutes?": 60.0,
}
_CLOCK = re.compile(r"(.*[ T])?\d+:\d\d(:\d\d)?([.,]\d+)?( ?[AP]M|Z|[-+]\d\d:?\d\d)?", re.I)
_MAX_JITTER = 0.6  # of a step: rounded times pass, and a dropped row does not


def is_clock_time(cell: str) -> bool:
    """Whether a cell is a time such as `0:01.250` or `2024-03-01 12:00:01.25`."""
    return bool(_CLOCK.fullmatch(cell))


def names_time(heading: str) -> bool:
    """Whether a heading is such as `Time (s)`, `t_ms` or `seconds`."""
    words = re.findall(r"[^\W_]+", heading.lower())
    if len(words) == 1 and len(words[0]) > 3 and seconds_per_unit(heading):
        return True
    # `T` with anything but a unit of time is a temperature or an electrode.
    if words[:1] == ["t"]:
        return len(words) == 1 or seconds_per_unit(heading) is not None
    return any(re.fullmatch(_TIME_WORDS, word) for word in words if word != "t")


def seconds_per_unit(heading: str) -> float | None:
    """Of the unit of time that a heading names, if any."""
    words = re.findall(r"[^\W_]+", heading.lower())
    for pattern, seconds in _UNITS.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return seconds
    return None


def clock_seconds(column: Sequence[str]) -> np.ndarray:
    """Clock times as seconds, which go on rising past midnight. NaN where a cell is no time."""
    import pandas as pd

    cells = pd.Series(column).str.replace(",", ".")
    if re.fullmatch(r"[\d:.,]+", column[0]):
        with_hours = cells.where(cells.str.count(":") > 1, "0:" + cells)
        seconds = pd.to_timedelta(with_hours, errors="coerce").dt.total_seconds().to_numpy()
        return np.unwrap(seconds, period=86400 if column[0].count(":") > 1 else 3600)
    with warnings.catch_warnings(action="ignore"):  # of the order of day and month
        moments = pd.to_datetime(cells, format="mixed", errors="coerce", utc=True)
    return (moments - moments[0]).dt.total_seconds().to_numpy()


def first_uneven_step(times: np.ndarray) -> int | None:
    """The row that is furthest from following the last by one step, if any is too far."""
    if not np.isfinite(times).all():
        return int(np.isfinite(times).argmin())
    steps = np.diff(times)
    errors = np.abs(steps - steps.mean())
    if steps.mean() > 0 and errors.max() <= _MAX_JITTER * steps.mean():
        return None
    return int(errors.argmax()) + 1


def rate_of(seconds: np.ndarray, lines: Sequence[int]) -> float:
    """The roundest rate that these times allow. An error gives the entry of `lines` for a gap."""
    if (row := first_uneven_step(seconds)) is not None:
        raise InputError(
            f"its times do not rise evenly at line {lines[row]}; restore the missing rows or "
            "digits, or give the rate to take the rows as evenly spaced"
        )
    span = float(seconds[-1] - seconds[0])
    rate = (len(seconds) - 1) / span
    doubt = rate * max(float(np.ptp(np.diff(seconds))) / span, 1e-9)
    roundings = (round(rate, digits) for digits in range(12))
    return next((rounded for rounded in roundings if abs(rounded - rate) <= doubt), rate)
