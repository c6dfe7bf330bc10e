"""Worker processes on this machine, as a place for a `Pool` to run its work."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from typing import Any, TypeVar

from striate.errors import WorkerLostError
from striate.runtime.garbage import collect_seldom

Result = TypeVar("Result")

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Processes:
    """One process a core, replaced if one of them dies.

    Args:
        count: How many.
        warm_up: What each should run before it is given work.
    """

    def __init__(self, count: int, warm_up: Callable[[], None] | None) -> None:
        self._count = count
        self._executor = self._start()
        self._warming = [self._executor.submit(warm_up or os.getpid) for _ in range(count)]

    def is_ready(self) -> bool:
        """Whether they have started."""
        return all(task.done() for task in self._warming)

    def width(self) -> int:
        """How many tasks run at once."""
        return self._count

    def submit(self, task: Callable[[], Result]) -> Future[Result]:
        """Start `task` on a worker, and return its future."""
        try:
            return self._executor.submit(task)
        except BrokenExecutor:  # one death ends them all
            self._executor.shutdown(kill_workers=True)
            self._executor = self._start()
            return self._executor.submit(task)

    def result(self, future: Future[Result]) -> Result:
        """The result of a finished `future`; `WorkerLostError` if a worker died before it."""
        try:
            return future.result()
        except BrokenExecutor:
            raise WorkerLostError(
                "its worker process died, most often for lack of memory; try fewer workers"
            ) from None

    def abandon(self, future: Future[Any]) -> None:
        """Nothing to do: `close` ends what still runs."""

    def close(self, at_once: bool) -> None:
        """Stop the processes, after their tasks unless `at_once`."""
        self._executor.shutdown(kill_workers=at_once or not self.is_ready())

    def _start(self) -> Any:
        # Unlike multiprocessing, loky neither forks a threaded program nor reruns its script.
        from loky import ProcessPoolExecutor

        return ProcessPoolExecutor(
            self._count, initializer=_start_worker, initargs=(os.getpid(),), env=_ONE_THREAD
        )


def _start_worker(parent: int) -> None:
    collect_seldom()
    _follow_parent(parent)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and exit if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
