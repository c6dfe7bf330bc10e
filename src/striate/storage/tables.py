"""CSV files in which a spreadsheet takes no name for a formula."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import repeat
from pathlib import PurePath
from typing import Any

import numpy as np

from striate.storage.atomic import PathLike, atomic_path

_ROWS_AT_ONCE = 2**16
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-](\d[\d,]*\.?\d*|\.\d+)([eE][+-]?\d+)?%?")


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table as UTF-8, atomically.

    Text that would start a formula gets an apostrophe in front. A path gets `./` instead, so that
    it still leads to its file.

    Args:
        path: The file to write.
        header: The names of the columns.
        rows: The cells of each row. None is an empty cell.
    """
    with _writer(path) as writer:
        for row in (header, *rows):
            writer.writerow([_inert(cell) for cell in row])


def write_columns(path: PathLike, tables: Iterable[Mapping[str, Any]]) -> int:
    """Like `write_csv`, for many rows of numbers. One table is in memory at a time.

    Args:
        path: The file to write.
        tables: To write one under another, all with the same columns. A column is an array, whose
            floats keep all the digits that single precision holds and whose NaNs are empty cells;
            or one name, for every row.

    Returns:
        The number of rows.
    """
    total = 0
    with _writer(path) as writer:
        for number, table in enumerate(tables):
            if number == 0:
                writer.writerow(map(_inert, table))
            count = max(len(each) for each in table.values() if isinstance(each, np.ndarray))
            for start in range(0, count, _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                columns = [_cells(column, rows) for column in table.values()]
                writer.writerows(zip(*columns, strict=False))
            total += count
    return total


@contextmanager
def _writer(path: PathLike) -> Iterator[Any]:
    with (
        atomic_path(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        yield csv.writer(stream)


def _cells(column: Any, rows: slice) -> Iterable[object]:
    if not isinstance(column, np.ndarray):
        return repeat(str(_inert(column)))
    # Formatting is the slow part, and most columns repeat a few values.
    values, places = np.unique(column[rows], return_inverse=True)
    form = ".9g" if column.dtype == np.float32 else ".12g" if column.dtype.kind == "f" else "d"
    texts = ["" if math.isnan(value) else format(value, form) for value in values.tolist()]
    return np.array(texts, object)[places].tolist()


def _inert(cell: object) -> object:
    if isinstance(cell, PurePath) and _FORMULA.match(str(cell)):
        return f"./{cell}"
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
