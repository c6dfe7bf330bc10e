"""Python's garbage collector, in the processes that are ours: the command line and its workers."""

import atexit
import gc

_OBJECTS_PER_COLLECTION = 50_000  # Python 3.11 collects after every 700


def collect_seldom() -> None:
    """Spare this process the collections that go through all of torch, Numba and SciPy.

    Importing those makes many objects that live to the end. Looking through them, during the
    imports and again at the exit, takes a quarter of a short command's time.
    """
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
