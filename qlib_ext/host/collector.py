"""Python's garbage collector in the processes that are there for one job: commands, workers and qrun."""

import gc
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

RARELY = 100  # middle-aged collections between two full ones; Python's own number is 10


@contextmanager
def uncollected() -> Iterator[None]:
    """Spare the collector from searching the millions of objects that imports make, both now and at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def spared_under_qrun() -> AbstractContextManager[None]:
    """``uncollected``, with fewer full searches during the imports still to come. Other programs are left alone.

    Enter it before the user's classes are imported: a frozen cycle is not finalised, so its files are not flushed.
    """
    if Path(sys.argv[0]).stem != "qrun":
        return nullcontext()
    gc.set_threshold(*gc.get_threshold()[:2], RARELY)
    return uncollected()
