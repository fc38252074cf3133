"""Bars as ``(day, stock)`` arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

BLOCK_STOCKS = 512


@dataclass(frozen=True)
class Panel:
    """Read-only float32 ``(day, stock)`` arrays by field name. NaN is a suspension, or no data.

    Attributes:
        days: Consecutive days of the provider's calendar.
        stocks: Codes in Qlib's spelling, such as ``SH600000``.
        listed: True from a stock's first day on file to its last, suspensions included.
    """

    days: pd.DatetimeIndex
    stocks: pd.Index
    fields: Mapping[str, np.ndarray]
    listed: np.ndarray

    def __post_init__(self) -> None:
        for array in (*self.fields.values(), self.listed):
            array.flags.writeable = False

    def __getitem__(self, field: str) -> np.ndarray:
        return self.fields[field]


def stock_blocks(stocks: pd.Index) -> Iterator[slice]:
    """A few stocks at a time, for work in which each stands alone: only its result then takes a market's memory."""
    return (slice(first, first + BLOCK_STOCKS) for first in range(0, len(stocks), BLOCK_STOCKS))


def shift(values: np.ndarray, days: int) -> np.ndarray:
    """The values of ``days`` rows earlier (later, if negative), and NaN beyond the edge."""
    shifted = np.full_like(values, np.nan)
    kept = len(values) - abs(days)
    if kept > 0:
        shifted[max(days, 0) :][:kept] = values[max(-days, 0) :][:kept]
    return shifted


def row_index(days: pd.DatetimeIndex, stocks: pd.Index, rows: np.ndarray) -> pd.MultiIndex:
    """Qlib's (datetime, instrument) index for the True cells of a ``(day, stock)`` mask, in the mask's order."""
    index = pd.MultiIndex([days, stocks], np.nonzero(rows), names=["datetime", "instrument"], verify_integrity=False)
    return index.remove_unused_levels()
