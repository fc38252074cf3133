"""Natural visibility graphs, as one word of bits for each day of a series.

Two days are linked when every day between them lies strictly below the line that joins them. A link depends on no day
outside it, so the graph of any window is cut from the same words.
"""

from collections.abc import Mapping
from typing import Annotated

import numba
import numpy as np
import pandas as pd

from qlib_ext.bounds import Range
from qlib_ext.data.panel import stock_blocks
from qlib_ext.data.provider import Provider
from qlib_ext.data.threads import in_parts
from qlib_ext.errors import ConfigError

SERIES = ("open", "high", "low", "close", "volume", "amount")
FIELDS = (*SERIES, "vwap")
WINDOWS = range(2, 65)
USUAL_WINDOW = 20
# Prices move in ticks, so a day often lies exactly on a line, and each rounding to float32 moves it by up to 2^-23
# against that line. A day this near the line, as a share of its own value, is a tie and blocks.
TOLERANCE = 4e-7
BLOCK = 512  # columns whose state stays in the first-level cache
THREAD_CELLS = 100_000  # the least work that is worth a thread

Window = Annotated[int, Range(ge=WINDOWS.start, lt=WINDOWS.stop)]


def word_type(window: int) -> type:
    if window not in WINDOWS:
        raise ConfigError(f"window is {window!r}. A visibility graph spans {WINDOWS[0]} to {WINDOWS[-1]} days.")
    return np.int32 if window <= 32 else np.int64


def links(values: np.ndarray, window: int) -> np.ndarray:
    """A word for each ``(day, column)``, whose bit ``k`` says that the day sees the one ``k`` rows before it.

    Bit 0 says that the day has a finite value. A day without one has no links and blocks none.
    Only the lags below ``window`` are kept.
    """
    values = np.ascontiguousarray(values)
    words: np.ndarray = np.empty(values.shape, word_type(window))
    threads = values.size // THREAD_CELLS + 1
    in_parts(lambda first, stop: _link(values, window, first, stop, words), len(values), threads)
    return words


def bar_links(bars: Mapping[str, np.ndarray], window: int) -> np.ndarray:
    """``links`` of each of ``SERIES``, ``(day, column, series)``, from ``FIELDS``; the last two may be left out.

    A day with no amount takes its links from volume times vwap, or else times the mean of high, low and close.
    """
    price = (bars["high"] + bars["low"] + bars["close"]) / 3
    if "vwap" in bars:
        np.copyto(price, bars["vwap"], where=np.isfinite(bars["vwap"]))
    amount = links(price * bars["volume"], window)
    if "amount" in bars and (known := np.isfinite(bars["amount"])).any():
        # Words are swapped, not values: a provider's amount has a unit of its own.
        np.copyto(amount, links(bars["amount"], window), where=known)
    words = np.empty((*amount.shape, len(SERIES)), amount.dtype)
    for position, name in enumerate(SERIES):
        words[..., position] = amount if name == "amount" else links(bars[name], window)
    return words


def read_links(provider: Provider, stocks: pd.Index, days: pd.DatetimeIndex, window: int) -> np.ndarray:
    """``bar_links`` for the windows that end on ``days``: ``(window - 1 + day, stock, series)``.

    Days before the calendar's first have no value.
    """
    span = provider.days(days[0], days[-1], before=window - 1)
    words: np.ndarray = np.zeros((window - 1 + len(days), len(stocks), len(SERIES)), word_type(window))
    for part in stock_blocks(stocks):
        words[-len(span) :, part] = bar_links(provider.read(stocks[part], FIELDS, span).fields, window)
    return words


def adjacency(words: np.ndarray) -> np.ndarray:
    """The symmetric bool matrix ``(..., day, day)`` of a window whose days' words are ``(..., day)``."""
    days = np.arange(words.shape[-1])
    lags = days[:, None] - days
    earlier = (words[..., None] >> lags.clip(0) & 1).astype(bool) & (lags > 0)
    return earlier | earlier.swapaxes(-1, -2)


@numba.njit(cache=True, nogil=True)
def _link(values: np.ndarray, window: int, first: int, stop: int, words: np.ndarray) -> None:
    """Looking back from a day, it sees each day whose slope is above all nearer ones. Columns fill the SIMD lanes."""
    now, horizon, word = np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK, np.int64)
    for left in range(0, values.shape[1], BLOCK):
        width = min(BLOCK, values.shape[1] - left)
        for day in range(first, stop):
            row = values[day, left:]
            for s in range(width):
                known = abs(row[s]) < np.inf
                now[s], horizon[s], word[s] = row[s] if known else np.nan, -np.inf, known
            for lag in range(1, min(window, day + 1)):
                row, inverse, bit = values[day - lag, left:], 1 / lag, 1 << lag
                for s in range(width):
                    past = np.float64(row[s]) if abs(row[s]) < np.inf else np.nan
                    slope = (past - now[s]) * inverse
                    word[s] |= bit if slope > horizon[s] else 0
                    blocking = slope + abs(past) * (TOLERANCE * inverse)
                    horizon[s] = blocking if blocking > horizon[s] else horizon[s]
            out = words[day, left:]
            for s in range(width):
                out[s] = word[s]
