"""From a table's lines to columns of numbers.

Judging every cell takes many times as long as parsing plain numbers, and thirty times the
file's size in memory. So of a long table only the head is judged, if all the rest is plain.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from striate.recordings import clocks
from striate.recordings.cells import as_numbers, decimal_mark, is_missing, is_number
from striate.recordings.sheets import Sheet, find_sheet

Kind = Literal["number", "clock", "text"]

_TELLING_CELLS = 200
_HEAD_LINES = 2000


class Column(NamedTuple):
    """One column, of the kind that most of its cells are."""

    heading: str
    kind: Kind
    values: np.ndarray  # in seconds for a clock, and empty for text


class Table(NamedTuple):
    """Columns, with a `Sheet`'s line numbers for messages."""

    columns: list[Column]
    lines: Sequence[int]
    empty_lines: list[int]


def parse_table(lines: list[str], decimal: str | None) -> Table:
    """The table in a file's lines. `decimal` is its decimal mark, if that is known."""
    if len(lines) > 2 * _HEAD_LINES:
        with suppress(ValueError):  # the whole table then shows what is wrong, or how to read it
            return _parse_plain(lines, decimal)
    sheet = find_sheet(lines, decimal)
    return _parse_cells(sheet, decimal or _decimal_mark(sheet))


def _parse_plain(lines: list[str], decimal: str | None) -> Table:
    """Raises `ValueError` unless every line after the head is a whole row of plain numbers."""
    head, rest = find_sheet(lines[:_HEAD_LINES], decimal), lines[_HEAD_LINES:]
    decimal = decimal or _decimal_mark(head)
    table = _parse_cells(head, decimal)
    while rest and not rest[-1]:
        rest.pop()

    # Only a head that is mostly rows, and that shows its decimal mark, stands for the rest.
    shows_mark = any(decimal in cell for column in head.columns for cell in column)
    is_telling = head.lines[0] < _HEAD_LINES // 4 and head.lines[-1] == _HEAD_LINES
    if not (rest and is_telling and (shows_mark or head.delimiter != ";")):
        raise ValueError("the head does not tell how to read the rest")
    if decimal == ",":
        if head.delimiter == "," or any("." in line for line in rest):
            raise ValueError("a mark may stand between thousands")
        rest = [line.replace(",", ".") for line in rest]

    delimiter = None if head.delimiter == " " else head.delimiter
    numbers = np.loadtxt(rest, delimiter=delimiter, comments=None, ndmin=2)
    if len(numbers) != len(rest) or any(column.kind != "number" for column in table.columns):
        raise ValueError("it has empty lines, or more than numbers")
    columns = [
        column._replace(values=np.concatenate([column.values, more]))
        for column, more in zip(table.columns, numbers.T, strict=True)
    ]
    later_lines = range(_HEAD_LINES + 1, _HEAD_LINES + 1 + len(rest))
    return Table(columns, [*head.lines, *later_lines], head.empty_lines)


def _parse_cells(sheet: Sheet, decimal: str) -> Table:
    columns = []
    for heading, cells in zip(sheet.headings, sheet.columns, strict=True):
        kind, values = _kind(cells), np.empty(0)
        if kind == "clock":
            values = clocks.clock_seconds(cells)
        elif kind == "number":
            values = as_numbers(cells, sheet.lines, decimal)
        columns.append(Column(heading, kind, values))
    return Table(columns, sheet.lines, sheet.empty_lines)


def _decimal_mark(sheet: Sheet) -> str:
    numeric = [cells for cells in sheet.columns if _kind(cells) == "number"]
    return decimal_mark(numeric, sheet.delimiter)


def _kind(column: tuple[str, ...]) -> Kind:
    filled = [cell for cell in column if cell]
    cells = [cell for cell in filled[:: len(filled) // _TELLING_CELLS + 1] if not is_missing(cell)]
    if 2 * sum(map(clocks.is_clock_time, cells)) > len(cells):
        return "clock"
    return "number" if 2 * sum(map(is_number, cells)) > len(cells) else "text"
