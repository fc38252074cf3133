"""Each window's visibility graph as a few numbers, for models that take columns."""

import numba
import numpy as np

from qlib_ext.data.threads import in_parts
from qlib_ext.data.visibility import THREAD_CELLS

STATISTICS = ("degree", "reach", "density", "length", "age", "hub", "hub_age", "clustering")


def statistics(words: np.ndarray, window: int, days: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """``STATISTICS`` of the windows that end at some cells of ``(day, column, series)`` words; see docs/vgcnn.md.

    Args:
        days: Each window's last row, at least ``window - 1``.

    Returns:
        float32 ``(series, statistic, cell)``; NaN where undefined, as all are for a graph with no link.
    """
    out = np.full((words.shape[2], len(STATISTICS), len(days)), np.nan, np.float32)
    threads = out.size // THREAD_CELLS + 1
    in_parts(lambda first, stop: _fill(words, window, days, columns, first, stop, out), len(days), threads)
    return out


@numba.njit(inline="always")
def _count(bits: int) -> int:
    count = 0
    while bits:  # LLVM makes this loop one instruction
        bits &= bits - 1
        count += 1
    return count


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _fill(
    words: np.ndarray, window: int, days: np.ndarray, columns: np.ndarray, first: int, stop: int, out: np.ndarray
) -> None:
    sees, degrees = np.empty(window, np.int64), np.empty(window, np.int64)
    for cell in range(first, stop):
        for series in range(words.shape[2]):
            known = edges = lengths = ages = triangles = lag = 0
            for day in range(window):
                word = int(words[days[cell] - window + 1 + day, columns[cell], series])
                known += word & 1
                # Without the sign bit: bit k - 1 is now lag k, and links that leave the window are gone.
                sees[day] = rest = (word >> 1) & ((1 << day) - 1)
                degrees[day] = lag = 0
                while rest:
                    lag = _count((rest & -rest) - 1) + 1
                    rest &= rest - 1
                    degrees[day] += 1
                    degrees[day - lag] += 1
                    edges += 1
                    lengths += lag
                    ages += 2 * (window - 1 - day) + lag
                    triangles += _count((sees[day] >> lag) & sees[day - lag])
            if edges:
                hub = triples = 0
                for day in range(window):
                    hub = day if degrees[day] >= degrees[hub] else hub
                    triples += degrees[day] * (degrees[day] - 1) // 2
                values = (
                    *(float(degrees[-1]), float(lag), 2 * edges / (known * (known - 1)), lengths / edges),
                    *(ages / (2 * edges), float(degrees[hub]), float(window - 1 - hub), 3 * triangles / triples),
                )
                for statistic in range(len(values)):
                    out[series, statistic, cell] = values[statistic]
