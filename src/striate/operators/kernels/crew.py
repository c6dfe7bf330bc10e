"""Threads that run one kernel together, and share its loops without returning to Python.

Each thread runs the whole kernel. A loop `while claim(crew, items)` is a *phase*: threads take
parts of its items until none is left, and none goes on before all parts are done. A thread that is
late or descheduled holds up nobody unless it holds a part; it later passes through the finished
phases without work. Whatever one phase hands to the next must therefore live in shared arrays, and
be read only while holding a part.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from striate.operators.kernels.compiler import subroutine
from striate.runtime.threads import Team

# Waking a thread takes tens of microseconds, so each must get several times that much work.
_MIN_SECONDS_PER_THREAD = 8e-5
_PARTS_PER_THREAD = 16
_SPINS_BEFORE_YIELDING = 2000
_LINE = 8  # the board's counters lie a cache line apart
_ABANDONED = 2**62
_MIN_BLOCK, MAX_BLOCKS = 4096, 128

_THREAD, _THREADS, _PHASE, _TRIED, _DUE, _HOLDING, _FIRST, _LAST = range(8)


class Crew(NamedTuple):
    """One thread's view of the shared work."""

    board: np.ndarray  # shared: the parts done so far, then the last phase in which each was taken
    own: np.ndarray


def run_together(team: Team, seconds: float, kernel: Callable[..., None], *arguments: Any) -> None:
    """Call `kernel(crew, *arguments)` on as many threads as this much work is worth."""
    threads = max(1, min(team.size, int(seconds / _MIN_SECONDS_PER_THREAD)))
    board = np.zeros(_LINE * (1 + _PARTS_PER_THREAD * threads), np.int64)

    def work(thread: int) -> None:
        own = np.zeros(2 * _LINE, np.int64)
        own[_THREAD], own[_THREADS], own[_PHASE] = thread, threads, 1
        try:
            kernel(Crew(board, own), *arguments)
        except BaseException:
            board[:] = _ABANDONED  # or the others would wait for ever
            raise

    team.run([partial(work, thread) for thread in range(threads)])


@subroutine
def claim(crew: Crew, items: int) -> bool:
    """Report the last part done, and take another; or wait for the phase's end and give False."""
    board, own = crew
    parts = min(items, _PARTS_PER_THREAD * own[_THREADS] if own[_THREADS] > 1 else 1)
    if own[_HOLDING]:
        _atomic_add(board, 0, 1)
        own[_HOLDING] = 0
    while own[_TRIED] < parts:
        # A thread starts with the same parts in every phase, whose data its cache may still hold.
        part = (own[_THREAD] * parts // own[_THREADS] + own[_TRIED]) % parts
        own[_TRIED] += 1
        flag, phase = _LINE * (1 + part), own[_PHASE]
        if _atomic_load(board, flag) < phase and _atomic_max(board, flag, phase) < phase:
            own[_HOLDING] = 1
            own[_FIRST], own[_LAST] = part * items // parts, (part + 1) * items // parts
            return True

    own[_PHASE], own[_TRIED], own[_DUE] = own[_PHASE] + 1, 0, own[_DUE] + parts
    spins = 0
    while _atomic_load(board, 0) < own[_DUE]:
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            _yield_core()
    return False


@subroutine
def claimed(crew: Crew) -> tuple[int, int]:
    """The first item of the part that this thread holds, and the first beyond it."""
    return crew.own[_FIRST], crew.own[_LAST]


@subroutine
def block_size(positions: int) -> int:
    """The positions in one item of a pass over a signal. The threads have no say, so sums agree."""
    return _MIN_BLOCK * -(-positions // (_MIN_BLOCK * MAX_BLOCKS))


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


def _atomic(operation: str) -> Any:
    """An intrinsic that updates an element, and gives what it held before."""

    @intrinsic
    def update(_: Any, array: Any, at: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            element = _element(context, builder, signature, values)
            return builder.atomic_rmw(operation, element, values[2], "acq_rel")

        return types.int64(array, types.int64, types.int64), generate

    return update


_atomic_add, _atomic_max = _atomic("add"), _atomic("max")


def _load(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_element(context, builder, signature, values), "acquire", 8)

    return types.int64(array, types.int64), generate


def _yield(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
        kind = ir.FunctionType(ir.IntType(32), [])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

    return types.int32(), generate


_atomic_load: Any = intrinsic(_load)
_yield_core: Any = intrinsic(_yield)
