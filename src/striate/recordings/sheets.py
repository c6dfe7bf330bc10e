"""From a text file to headings and columns of cells, without what spreadsheets add around them."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from striate.errors import InputError
from striate.recordings.cells import is_missing, is_number
from striate.recordings.clocks import is_clock_time

_DELIMITERS = ("\t", ";", "|", ",", " ")  # the later ones may also occur within a cell
_TELLING_LINES = 200
_UNIT = re.compile(r"[(\[].*[)\]]|[kmuµμnp]?(s|sec|V|A|T|g|Pa)|seconds|mmHg|°C|%|a\.?u\.?|-|")
_SPOILT_NUMBER = re.compile(r"#[A-Z/0]+[!?]?|.*\d[.,\uff0e]\d+")


class Sheet(NamedTuple):
    """The table in a file."""

    headings: list[str]  # "" where there is none
    columns: list[tuple[str, ...]]
    lines: Sequence[int]  # each row's line in the file
    empty_lines: list[int]  # those within the table that may stand for a missing sample
    delimiter: str


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        return max((place for place, cell in enumerate(self.cells, 1) if cell), default=0)

    @property
    def kinds(self) -> list[bool | None]:
        """For each cell: True for a number or a time, None if it is missing, False for text."""
        return [
            None if is_missing(cell) else is_number(cell) or is_clock_time(cell)
            for cell in self.cells
        ]


def read_lines(path: Path) -> list[str]:
    """The lines of a text file, without their ends."""
    from charset_normalizer import from_path

    text = str(from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or "")
    lines = [line.rstrip("\n") for line in io.StringIO(text.rstrip("\x1a\0"), newline=None)]
    return ["NaN" if line == '""' else line for line in lines]  # an empty cell, not an empty line


def find_sheet(lines: list[str], decimal: str | None) -> Sheet:
    """Find the table in a file's lines. `decimal` is its decimal mark, if that is known."""
    delimiter = _find_delimiter(lines, decimal)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [_Row(reader.line_num, [cell.strip(" \t'\u00a0") for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} is no row of a table: {error}") from None
    filled = [row for row in rows if any(row.cells) and not _is_comment(row)]
    first = _first_row_of_samples(filled)
    body = filled[first:]
    columns = list(zip_longest(*(row.cells for row in body), fillvalue=""))
    headings = _headings([row for row in rows if row.line < body[0].line], body, len(columns))
    # A line without any delimiter is no row of a table with several columns.
    empty_lines = [
        row.line
        for row in rows
        if not any(row.cells)
        and body[0].line < row.line < body[-1].line
        and (len(row.cells) > 1 or len(columns) == 1)
    ]
    if len(empty_lines) == len(body) - 1:  # double spacing
        empty_lines = []
    return Sheet(headings, columns, [row.line for row in body], empty_lines, delimiter)


def _is_comment(row: _Row) -> bool:
    return row.cells[0].startswith("#") and not re.match(r"#[A-Z/0]+[!?]?$", row.cells[0])


def _find_delimiter(lines: list[str], decimal: str | None) -> str:
    """The first that parts most of the last lines into numbers. One column gets a tab."""
    last = list(islice(filter(str.strip, reversed(lines)), _TELLING_LINES))
    for delimiter in _DELIMITERS:
        rows = csv.reader(map(str.strip, last, [" "] * len(last)), delimiter=delimiter)
        parted = sum(len(row) > 1 and any(is_number(cell.strip()) for cell in row) for row in rows)
        if 2 * parted >= len(last) > 0:
            is_one_column = delimiter == "," and _has_decimal_commas(lines, decimal)
            return "\t" if is_one_column else delimiter
    return "\t"


def _has_decimal_commas(lines: list[str], decimal: str | None) -> bool:
    """Whether lines such as `3,25` are one number each, and not two."""
    rows = [line for line in lines if re.match(r"[-+]?\d", line)]
    if not all(re.fullmatch(r"[-+]?[\d.]+(,\d+)?([eE][-+]?\d+)? *", row) for row in rows):
        return False
    if not rows or not all(map(is_number, map(str.strip, rows))):
        return False
    if decimal:
        return decimal == ","
    if above := [line for line in lines[: lines.index(rows[0])] if line.strip()]:
        return len(next(csv.reader(above[-1:]))) == 1
    if any("," not in row or re.search(r",0\d", row) for row in rows):
        return True
    raise InputError(
        f"lines such as {rows[0]} may be one number with a decimal comma, or two whole ones; "
        "give the decimal mark, or add a first row with the channels' names"
    )


def _first_row_of_samples(rows: list[_Row]) -> int:
    """Titles, settings and headings have text above the columns that hold numbers further down."""
    later = rows[len(rows) // 4 :: len(rows) // _TELLING_LINES + 1]
    kinds = zip_longest(*(row.kinds for row in later))
    numeric = [place for place, kind in enumerate(kinds) if kind.count(True) > kind.count(False)]
    for first, row in enumerate(rows if numeric else []):
        own = [kind for place, kind in enumerate(row.kinds) if place in numeric]
        is_whole = len(row.cells) > numeric[-1] or len(own) > 1
        has_samples = True in own or False not in row.kinds  # the first may all be missing
        if has_samples and False not in own and is_whole:
            if _numbers_the_columns(row, later):
                return first + 1
            return first - (first > 1 and _is_spoilt(rows[first - 1], rows[first - 2], row))
    raise InputError("it holds no columns of numbers")


def _is_spoilt(row: _Row, above: _Row, below: _Row) -> bool:
    """Whether a row with some text is the first of the samples, under the true headings."""
    has_samples = True in row.kinds or any(map(_SPOILT_NUMBER.fullmatch, row.cells))
    is_heading = above.line == row.line - 1 and True not in above.kinds
    return has_samples and is_heading and above.width >= below.width


def _numbers_the_columns(row: _Row, later: list[_Row]) -> bool:
    """Whether a first row is `0, 1, 2, ...` or `1, 2, 3, ...`, as pandas heads unnamed columns."""
    cells = [cell for cell in row.cells if cell]
    counts = any(cells == list(map(str, range(first, first + len(cells)))) for first in (0, 1))
    has_fractions = any(not cell.lstrip("-").isdecimal() for cell in later[-1].cells[1:] if cell)
    return counts and (len(cells) > 2 or (len(cells) == 2 and has_fractions))


def _headings(above: list[_Row], body: list[_Row], count: int) -> list[str]:
    """The last row above the samples, joined to the one before if it holds only their units."""
    width = max(row.width for row in body[:_TELLING_LINES])
    wide = [row.cells for row in above if row.width >= width]
    if not wide:
        return [""] * count
    first, *others = wide[-1]
    if first == "#" and len(others) >= width:  # NumPy writes headings as a comment
        first, *others = others
    headings = [first.removeprefix("# "), *others]
    if len(wide) > 1 and all(map(_UNIT.fullmatch, headings)):
        headings = [
            f"{name} ({unit.strip('()[]')})" if unit.strip("-") else name
            for name, unit in zip_longest(wide[-2], headings, fillvalue="")
        ]
    return (headings + [""] * count)[:count]
