"""What a backtest reads from a provider."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from qlib_ext.analysis.prices import carried, positive
from qlib_ext.data.caps import traded_prices
from qlib_ext.data.provider import Provider
from qlib_ext.data.side import SideStore
from qlib_ext.errors import ConfigError

USUAL_PRICES = ("close", "open", "vwap")
# Prices that end this long before the data does are a delisting. Any later end can be a suspension still under way.
GONE = pd.Timedelta(days=90)


class Quotes:
    """``(day, stock)`` arrays for some stocks and consecutive days. What is read from files is kept."""

    def __init__(self, provider: Provider, stocks: Sequence[str] | pd.Index, days: pd.DatetimeIndex) -> None:
        self.provider = provider
        self.stocks = pd.Index(stocks, name="instrument")
        self.days = days
        self._fields: dict[str, np.ndarray] = {}

    def __getitem__(self, field: str) -> np.ndarray:
        """One of the provider's fields; NaN where it has none."""
        if field not in self._fields:
            self._fields[field] = self.provider.read(self.stocks, [field], self.days)[field]
        return self._fields[field]

    def price(self, field: str) -> np.ndarray:
        """The price to trade at: ``field``, or the close where that is missing, as in Qlib."""
        if field == "close":
            return self["close"]
        if field not in USUAL_PRICES and np.isnan(self[field]).all():
            raise ConfigError(f'{self.provider.root} has no price "{field}". Trade at: {", ".join(USUAL_PRICES)}.')
        return np.where(self[field] > 1e-8, self[field], self["close"])

    @cached_property
    def close(self) -> np.ndarray:
        """The field ``close``, with NaN for a 0."""
        return positive(self["close"])

    @property
    def mark(self) -> np.ndarray:
        """The last close so far, however long ago; NaN before a stock's first."""
        return self._marks[1:]

    @property
    def previous_close(self) -> np.ndarray:
        """The ``mark`` of the day before."""
        return self._marks[:-1]

    @property
    def age(self) -> np.ndarray:
        """Trading days since listing, from 0. A stock that trades on the calendar's first day counts as old."""
        first = self._lives["first"].to_numpy(np.int32)
        return self._positions[:, None] - np.where(first == 0, np.int32(-len(self.provider.calendar)), first)

    @property
    def delisted(self) -> np.ndarray:
        """True after a stock's last day on file, if it is ``GONE``. A suspension, however long, is not a delisting."""
        stop, calendar = self._lives["stop"].to_numpy(), self.provider.calendar
        return (self._positions[:, None] >= stop) & (stop <= calendar.searchsorted(calendar[-1] - GONE))

    @cached_property
    def st(self) -> np.ndarray | None:
        """True while a stock is under special treatment; None if no such list was imported."""
        timeline = SideStore(self.provider.root).timeline("st")
        if timeline is None:
            return None
        flags = np.zeros((len(self.days), len(self.stocks)), bool)
        rows = timeline.located(self.days, self.stocks.str.upper())
        for first, stop, column in rows[["first", "stop", "column"]].itertuples(False):
            flags[first:stop, column] = True
        return flags

    @cached_property
    def traded_close(self) -> np.ndarray | None:
        """The close in yuan a share as the exchange printed it; None if the provider cannot tell."""
        return traded_prices(self.provider, self.stocks, self.days)

    @cached_property
    def _marks(self) -> np.ndarray:
        return carried(np.vstack([self._lives["last_close"].to_numpy(np.float32), self.close]))

    @cached_property
    def _positions(self) -> np.ndarray:
        return np.arange(len(self.days), dtype=np.int32) + self.provider.calendar.get_loc(self.days[0])

    @cached_property
    def _lives(self) -> pd.DataFrame:
        """By stock: the calendar positions of its first close and of its file's end, and its close before our days."""
        lives = []
        for stock in self.stocks.tolist():
            start, closes = self.provider.series(stock, "close")
            traded = np.flatnonzero(closes > 0)
            earlier = traded[: traded.searchsorted(self._positions[0] - start)]
            first = start + traded[0] if len(traded) else 0
            stop = start + len(closes) if len(traded) else len(self.provider.calendar)
            lives.append((first, stop, closes[earlier[-1]] if len(earlier) else np.nan))
        return pd.DataFrame(lives, columns=["first", "stop", "last_close"])
