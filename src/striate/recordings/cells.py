"""The numbers in a table's cells, however a spreadsheet wrote them."""

import re
from collections.abc import Sequence

import numpy as np

from striate.errors import InputError

DECIMAL_MARKS = (".", ",")
_MISSING = frozenset(("", "nan", "na", "n/a", "#n/a", "null", "none", "inf", "-inf"))
_SPACES = " '\u00a0\u202f\u2019"  # what else may stand between thousands
_MINUS = "\u2212"


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{_SPACES}]\d{{3}})+)"
    return re.compile(rf"[-+{_MINUS}]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans(_MINUS, "-", "," + _SPACES),
    ",": str.maketrans(_MINUS + ",", "-.", "." + _SPACES),
}


def is_missing(cell: str) -> bool:
    """Whether a cell says that it has no value."""
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def decimal_mark(columns: Sequence[Sequence[str]], delimiter: str) -> str:
    """The mark that the first telling number shows. `1,234` does not tell, but `0,234` does."""
    doubtful = {}
    for column in columns:
        for cell in column:
            if "." in cell or "," in cell:
                fitting = [mark for mark in DECIMAL_MARKS if _NUMBER[mark].fullmatch(cell)]
                if len(fitting) == 1:
                    return fitting[0]
                if fitting:
                    doubtful["," if "," in cell else "."] = cell
    # Semicolons part the cells where a point may well part thousands.
    example = doubtful.get(",") or (doubtful.get(".") if delimiter == ";" else None)
    if example:
        raise InputError(
            f"the mark in numbers such as {example} may stand before decimals or between "
            "thousands; give the decimal mark, or save the numbers without separators"
        )
    return "."


def as_numbers(column: Sequence[str], lines: Sequence[int], decimal: str) -> np.ndarray:
    """A column as floats, NaN where missing. An error gives the entry of `lines` for a bad cell."""
    if decimal == ".":
        try:
            return np.array(column, np.float64)  # most columns are this plain
        except ValueError:
            pass
    pattern, to_python = _NUMBER[decimal], _TO_PYTHON[decimal]
    numbers = np.full(len(column), np.nan)
    for row, cell in enumerate(column):
        if pattern.fullmatch(cell):
            numbers[row] = float(cell.translate(to_python))
        elif not is_missing(cell):
            kind = f"a number with the decimal mark '{decimal}'" if is_number(cell) else "a number"
            raise InputError(
                f"line {lines[row]} has {cell!r} where {kind} should be; correct or delete it, "
                "or write NaN for a missing sample"
            )
    return numbers
