"""Predictions as a ``(day, stock)`` grid on a provider's calendar."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from qlib_ext.data.provider import Provider, membership
from qlib_ext.data.size import check_size
from qlib_ext.errors import DataError

logger = logging.getLogger(__name__)

BYTES_A_CELL = 100  # at the peak of a study or a backtest

Predictions: TypeAlias = pd.Series | pd.DataFrame


@dataclass(frozen=True)
class Signal:
    """Scores by day and stock.

    Attributes:
        days: Every trading day from the first prediction to the last.
        stocks: Sorted codes.
        scores: NaN where there is no finite score. Float32 if the predictions were, else float64.
        rows: True where the predictions have a row, whatever its score.
        dropped: How many rows have no score here, by cause.
    """

    days: pd.DatetimeIndex
    stocks: pd.Index
    scores: np.ndarray
    rows: np.ndarray
    dropped: Mapping[str, int]

    @classmethod
    def of(cls, predictions: "Predictions | Signal", provider: Provider) -> "Signal":
        """Lay out a Series on a (datetime, instrument) index; of a DataFrame, the first column, as Qlib does.

        Stocks that the provider does not know are kept, with a warning, unless they are the majority.
        """
        if isinstance(predictions, Signal):
            return predictions
        values, day_of, days, stock_of, stocks = _parts(predictions, "predictions")
        outside = days.difference(provider.calendar)
        if len(outside):
            raise DataError(
                f"{len(outside):,} of the predictions' {len(days):,} dates are not in the calendar of {provider.root} "
                f"({provider.calendar[0]:%Y-%m-%d} to {provider.calendar[-1]:%Y-%m-%d}): {_some(outside.astype(str))}. "
                "Use the data that the predictions were made on, or remove those dates."
            )
        _check_stocks(stocks, provider)
        span, codes = provider.days(days.min(), days.max()).rename("datetime"), stocks.unique().sort_values()
        check_grid("Predictions", len(span), len(codes))
        cells = _positions(span, days, day_of), _positions(codes, stocks, stock_of)
        scores, rows = _fill(values, cells, span, codes, "predictions")
        if np.isnan(scores).all():
            raise DataError(f"None of the {len(values):,} predictions has a finite score. Check the model's inputs.")
        dropped = {
            "no score": int(np.count_nonzero(np.isnan(values))),
            "infinite score": int(np.count_nonzero(np.isinf(values))),
        }
        return cls(span, codes.rename("instrument"), scores, rows, dropped)

    def since(self, day: pd.Timestamp) -> "Signal":
        """Without the scores before ``day``."""
        kept = (self.days >= day)[:, None]
        return replace(self, scores=np.where(kept, self.scores, np.nan), rows=self.rows & kept)

    def members(self, spans: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The cells that ``Provider.spans`` covers, and each day's number of members, whether scored or not."""
        stocks = self.stocks.append(pd.Index(spans["stock"]).difference(self.stocks))
        everyone = membership(spans, self.days, stocks)
        return everyone[:, : len(self.stocks)], everyone.sum(axis=1)

    def align(self, labels: Predictions) -> np.ndarray:
        """Other values on a (datetime, instrument) index, on this grid. Rows outside it are ignored."""
        values, day_of, days, stock_of, stocks = _parts(labels, "labels")
        row, column = _positions(self.days, days, day_of), _positions(self.stocks, stocks, stock_of)
        inside = (row >= 0) & (column >= 0)
        return _fill(values[inside], (row[inside], column[inside]), self.days, self.stocks, "labels")[0]


def check_grid(work: str, days: int, stocks: int) -> None:
    """Refuse to evaluate a grid that is too large, before anything is read for it."""
    work = f"{work} of {stocks:,} stocks over {days:,} days"
    check_size(work, days * stocks, BYTES_A_CELL, "Evaluate a shorter period at a time.")


def _parts(table: Predictions, what: str) -> tuple[np.ndarray, np.ndarray, pd.DatetimeIndex, np.ndarray, pd.Index]:
    """The values, then each row's day and stock, both as positions in a list of the distinct ones."""
    if not isinstance(table, Predictions):
        raise DataError(f"The {what} are a {type(table).__name__}; expected a pandas Series or DataFrame.")
    if table.empty:
        raise DataError(f"The {what} are empty. Check that the test segment lies inside the data.")
    if table.index.nlevels != 2:
        raise DataError(f"The {what} need a (datetime, instrument) index; theirs has {list(table.index.names)}.")
    index = table.index.remove_unused_levels()
    if index.names[0] == "instrument" or isinstance(index.levels[1], pd.DatetimeIndex):
        index = index.swaplevel()
    if min(codes.min() for codes in index.codes) < 0:
        raise DataError(f"Some of the {what} have no date or no stock. Remove those rows.")
    column = table.iloc[:, 0] if isinstance(table, pd.DataFrame) else table
    try:
        days = pd.DatetimeIndex(pd.to_datetime(index.levels[0].astype(str), format="ISO8601")).tz_localize(None)
        values = column.to_numpy(np.float32 if column.dtype == np.float32 else np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"The {what} need dates in their index and numbers in their first column: {error}") from error
    return values, index.codes[0], days, index.codes[1], index.levels[1].astype(str).str.upper()


def _check_stocks(stocks: pd.Index, provider: Provider) -> None:
    unknown = [stock for stock in stocks.tolist() if stock not in provider.bins.folders]
    found = f"{len(unknown):,} of the {len(stocks):,} predicted stocks have no prices in {provider.root}"
    if 2 * len(unknown) > len(stocks):
        raise DataError(f"{found}: {_some(unknown)}. Spell codes as Qlib does (SH600000), or use other data.")
    if unknown:
        logger.warning("%s: %s.", found, _some(unknown))


def _positions(axis: pd.Index, distinct: pd.Index, rows: np.ndarray) -> np.ndarray:
    return axis.get_indexer(distinct).astype(np.int32).take(rows)


def _fill(
    values: np.ndarray, cells: tuple[np.ndarray, np.ndarray], days: pd.DatetimeIndex, stocks: pd.Index, what: str
) -> tuple[np.ndarray, np.ndarray]:
    grid = np.full((len(days), len(stocks)), np.nan, values.dtype)
    rows = np.zeros(grid.shape, bool)
    flat = np.multiply(cells[0], len(stocks), dtype=np.intp)
    flat += cells[1]
    grid.ravel()[flat] = values
    grid[np.isinf(grid)] = np.nan
    rows.ravel()[flat] = True
    if repeats := len(values) - np.count_nonzero(rows):
        day, stock = divmod(flat[pd.Index(flat).duplicated()][0], len(stocks))
        raise DataError(
            f"{repeats:,} rows of the {what} repeat a day and stock, such as {stocks[stock]} on {days[day]:%Y-%m-%d}. "
            "Keep one row for each."
        )
    return grid, rows


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:3]) + (", ..." if len(listed) > 3 else "")
