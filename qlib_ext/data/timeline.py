"""Side data, readable only as it was known on a day."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Timeline:
    """Facts about stocks, each with the days on which it was the latest known.

    Attributes:
        rows: Columns ``stock``, ``known`` (the first day it may be used), ``until`` (the first day it no longer holds;
            NaT while it does) and the kind's own.
    """

    rows: pd.DataFrame

    def as_of(self, day: pd.Timestamp) -> pd.DataFrame:
        """The rows in force on ``day``, without ``until``, which was not known then."""
        rows = self.rows
        return rows[(rows["known"] <= day) & ~(rows["until"] <= day)].drop(columns="until")

    def located(self, days: pd.DatetimeIndex, stocks: pd.Index) -> pd.DataFrame:
        """The rows that touch a ``(day, stock)`` grid, oldest first; each covers ``[first:stop, column]`` of it."""
        rows = self.rows.assign(
            first=days.searchsorted(self.rows["known"]),
            stop=np.where(self.rows["until"].isna(), len(days), days.searchsorted(self.rows["until"])),
            column=stocks.get_indexer(self.rows["stock"]),
        )
        return rows[(rows["first"] < rows["stop"]) & (rows["column"] >= 0)].sort_values("known", kind="stable")

    def grid(self, column: str, days: pd.DatetimeIndex, stocks: pd.Index) -> np.ndarray:
        """A numeric column as float32 ``(day, stock)``, as known on each day; NaN where nothing was."""
        values = np.full((len(days), len(stocks)), np.nan, np.float32)
        spells = self.located(days, stocks)[["first", "stop", "column", column]]
        for first, stop, stock, value in spells.itertuples(index=False):
            values[first:stop, stock] = value
        return values
