"""How kernels are compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, cast

import llvmlite.binding
import numba
from numba.core import codegen, event

from striate.storage.fingerprint import versioned_fingerprint

# The processor that Numba compiles for: this one, unless the user's environment names another.
_NAME, _FEATURES = (vars(numba.config)[option] for option in ("CPU_NAME", "CPU_FEATURES"))
CPU_NAME: str = llvmlite.binding.get_host_cpu_name() if _NAME is None else _NAME
CPU_FEATURES: str = codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES

# All of fast-math but the promise of finite values: a solver must be able to notice an overflow.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"nsz", "arcp", "contract", "reassoc"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any], **overrides: Any) -> Callable[..., Any]:
    """Compile a function that Python calls, on first use, and keep the result on disk."""
    # Numba names a cache file after the function, and watches only the file that defines it. A
    # kernel also inlines other files of its folder, and constants that depend on the processor.
    function.__qualname__ += f"_{_cache_key(Path(function.__code__.co_filename).parent)}"
    options = _OPTIONS | overrides
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package nor the user's cache folder is writable
        return numba.njit(**options)(function)


def subroutine(function: Callable[..., Any], **overrides: Any) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True} | overrides
    return numba.njit(**options)(function)


@cache
def _cache_key(folder: Path) -> str:
    sources = [path.read_bytes() for path in sorted({Path(__file__), *folder.glob("*.py")})]
    return versioned_fingerprint(sources, CPU_NAME, CPU_FEATURES)[:16]


class _FirstCompile(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._pending = [callback]

    def on_start(self, _: event.Event) -> None:
        if self._pending:
            self._pending.pop()()

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def on_first_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` once if, inside the block, a kernel is not on disk and must be compiled."""
    with cast(Any, event.install_listener("numba:compile", _FirstCompile(callback))):
        yield
