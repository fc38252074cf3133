"""Alpha360's raw columns, each computed from the panel when it is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from threading import Lock

import numpy as np
import pandas as pd

from qlib_ext.data.panel import row_index

LAGS = 60
BARS = ("close", "open", "high", "low", "vwap", "volume")


@dataclass(frozen=True)
class Windows:
    """``LAGS`` columns for each series, oldest first and divided by the row's own divisor.

    Attributes:
        series: ``(LAGS - 1 + day, stock)`` each; they start before the first day, with NaN if the calendar does not.
        divisors: ``(day, stock)`` for each series.
    """

    series: list[np.ndarray]
    divisors: list[np.ndarray]


@dataclass(frozen=True)
class Table:
    """The columns of ``windows``, then any that are ``derived``, then the labels.

    Attributes:
        rows: The ``(day, stock)`` cells that are rows.
        read_windows: Called when a feature is first asked for. A model with a history of its own never asks.
        labels: ``(label, day, stock)``.
        columns: ``(group, name)`` for each column.
        derived: Gives further feature columns, ``(column, cell)``, for flat positions in the grid.
    """

    days: pd.DatetimeIndex
    stocks: pd.Index
    rows: np.ndarray
    read_windows: Callable[[], Windows]
    labels: np.ndarray
    columns: pd.MultiIndex
    derived: Callable[[np.ndarray], np.ndarray] | None = None

    def __getstate__(self) -> dict:
        """Only ``dump_all`` pickles a table, and such a pickle must hold its bars."""
        return vars(self) | {"windows": self.windows}

    def __setstate__(self, state: dict) -> None:
        if "series" in state:  # formats 1 and 2
            state["windows"] = Windows(state.pop("series"), state.pop("divisors"))
        vars(self).update(state)

    @cached_property
    def windows(self) -> Windows:
        return self.read_windows()

    def group(self, name: str | None) -> range:
        """The positions of a processor's ``fields_group``."""
        edge = len(self.columns) - len(self.labels)
        return range(edge if name == "label" else 0, edge if name == "feature" else len(self.columns))


class Rows:
    """A table's rows on some of its days, as flat positions in its grid."""

    def __init__(self, table: Table, days: slice) -> None:
        self.table = table
        first, stop, _ = days.indices(len(table.days))
        self.cells = np.flatnonzero(table.rows[first:stop]) + first * len(table.stocks)
        self._lock = Lock()

    def column(self, position: int) -> np.ndarray:
        """A fresh float32 array."""
        series, step = divmod(position, LAGS)
        if position in (labels := self.table.group("label")):
            return self.table.labels[position - labels.start].take(self.cells)
        with self._lock:  # columns are built in threads, and what they share must be made once
            windows, divisors = self.table.windows, self._divisors
            if series >= len(divisors):
                return self._derived[position - LAGS * len(divisors)].copy()
        values = windows.series[series][step:].take(self.cells)
        return np.divide(values, divisors[series], out=values)

    def index(self, cells: np.ndarray) -> pd.MultiIndex:
        mask = np.zeros_like(self.table.rows)
        mask.put(cells, True)
        return row_index(self.table.days, self.table.stocks, mask)

    @cached_property
    def _derived(self) -> np.ndarray:
        assert self.table.derived is not None
        return self.table.derived(self.cells)

    @cached_property
    def _divisors(self) -> list[np.ndarray]:
        return [divisor.take(self.cells) for divisor in self.table.windows.divisors]
