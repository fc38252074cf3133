"""The prices at which test portfolios trade and are valued."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from qlib_ext.analysis.options import Price
from qlib_ext.data.provider import Provider

BAR = ("open", "high", "low", "close")
STAND_IN = "(open + high + low + close) / 4"
ROUNDING = 1.002
# A day at one price this far from the last close was spent at a limit; the narrowest limit is 5%, less a tick.
LOCKED = 0.04


@dataclass(frozen=True)
class Prices:
    """``(day, stock)`` arrays on consecutive days.

    Attributes:
        close: NaN in a suspension.
        mark: The last close so far.
        deal: The price of a trade that day; ``mark`` where the stock has none.
        buy: Who can be bought that day.
        sell: Who can be sold. A delisted stock can, at its last price, or its money would be held for ever.
        description: What ``deal`` is, in words.
    """

    days: pd.DatetimeIndex
    close: np.ndarray
    mark: np.ndarray
    deal: np.ndarray
    buy: np.ndarray
    sell: np.ndarray
    description: str

    @classmethod
    def read(cls, provider: Provider, stocks: pd.Index, days: pd.DatetimeIndex, price: Price) -> "Prices":
        """Prices under which a trade is blocked only by a suspension, or by a whole day spent at a limit."""
        panel = provider.read(stocks, dict.fromkeys([*BAR, price]), days)
        close = positive(panel["close"])
        traded, mark = np.isfinite(close), carried(close)
        deal, description = panel[price], f"next day's {price}"
        if price == "vwap":
            deal, description = usable_vwap(panel.fields)
        locked = np.nonzero(panel["high"][1:] == panel["low"][1:])
        move, buy, sell = close[1:][locked] / mark[:-1][locked] - 1, traded.copy(), traded.copy()
        buy[1:][locked] &= ~(move > LOCKED)
        sell[1:][locked] &= ~(move < -LOCKED)
        return cls(days, close, mark, np.where(traded & (deal > 0), deal, mark), buy, sell | ~panel.listed, description)

    def restricted(self, buy: np.ndarray, sell: np.ndarray) -> "Prices":
        """The same, with trades in stocks that have a price also blocked where these masks are False."""
        return replace(self, buy=self.buy & buy, sell=self.sell & (sell | np.isnan(self.close)))


def usable_vwap(bars: Mapping[str, np.ndarray]) -> tuple[np.ndarray, str]:
    """From ``BAR``'s fields and ``vwap``: the vwap, or ``STAND_IN`` where it is unusable, and that in words."""
    vwap, traded = bars["vwap"], bars["close"] > 0
    # Some providers adjust every price but the vwap, which then lies outside the day's range.
    usable = (vwap > 0) & ~(vwap > bars["high"] * ROUNDING) & ~(vwap < bars["low"] / ROUNDING)
    prices = bars["open"] + bars["high"] + bars["low"] + bars["close"]
    prices /= 4
    np.copyto(prices, vwap, where=usable)
    description = "next day's vwap"
    if not usable.any():
        description = f"next day's {STAND_IN}, standing in for vwap, which the data lacks"
    elif lacking := np.count_nonzero(traded & ~usable):
        share = lacking / np.count_nonzero(traded)
        description += f", or {STAND_IN} on the {share:.1%} of bars where it is missing or out of range"
    return prices, description


def positive(prices: np.ndarray) -> np.ndarray:
    """NaN for what is no price: some vendors write 0 for a missing one. Sound prices are returned, not copied."""
    unsound = (prices <= 0) | np.isinf(prices)
    return np.where(unsound, np.float32("nan"), prices) if unsound.any() else prices


def carried(values: np.ndarray, limit: float = np.inf) -> np.ndarray:
    """Each stock's last value so far, if it is at most ``limit`` days old."""
    result, age = values.copy(), np.zeros(values.shape[1], np.float32)
    for before, today in pairwise(result):
        missing = np.isnan(today)
        age = (age + 1) * missing
        np.copyto(today, before, where=missing & (age <= limit))
    return result
