"""Spreading array work that releases the GIL over the cores that this process may use."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from joblib import cpu_count


def thread_count() -> int:
    """The cores that affinity and a container's quota leave, or ``OMP_NUM_THREADS`` if that is fewer."""
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()  # the outermost of OpenMP's nested levels
    return min(cpu_count(), int(limit)) if limit.isdigit() and int(limit) else cpu_count()


def in_parts(fill: Callable[[int, int], None], count: int, most: int) -> None:
    """Call ``fill(first, stop)`` on up to ``most`` equal parts of ``range(count)``, each in a thread."""
    parts = min(thread_count(), most)
    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(lambda part: fill(*part), pairwise(count * part // parts for part in range(parts + 1))))
