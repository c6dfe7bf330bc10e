"""The last few tables that were derived from atoms. Making them costs as much as a small solve."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

Table = TypeVar("Table")

_TABLES = 12
_MAX_ATOM_BYTES = 2**19  # with `_TABLES`, this keeps the memory held to a few megabytes


def remembered(make: Callable[..., Table], atoms: np.ndarray, *options: Any) -> Table:
    """`make(atoms, *options)`, perhaps from an earlier call with these hashable options.

    Nobody may change the result.
    """
    if atoms.nbytes > _MAX_ATOM_BYTES:
        return make(atoms, *options)
    return _made(make, atoms.tobytes(), atoms.shape, atoms.dtype, *options)


@lru_cache(maxsize=_TABLES)
def _made(
    make: Callable[..., Any], data: bytes, shape: tuple[int, ...], dtype: np.dtype, *options: Any
) -> Any:
    return make(np.frombuffer(data, dtype).reshape(shape), *options)
