"""Who can be traded under the exchanges' rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from qlib_ext.data.boards import price_limits
from qlib_ext.data.provider import Provider
from qlib_ext.portfolio.quotes import Quotes

HALF_TICK = 0.005
# Adjusted prices carry the rounding of a vendor's factors, above all on the day of a dividend.
ADJUSTMENT_NOISE = 0.0005
# Where traded prices are unknown, allow for the tick of a stock this cheap, in yuan.
CHEAP_PRICE = 2.0


class Cause(IntEnum):
    """Why an order was not filled in full."""

    NONE = 0
    SUSPENDED = 1
    LIMIT_UP = 2
    LIMIT_DOWN = 3
    DELISTED = 4
    VOLUME = 5
    LOT = 6
    CASH = 7


@dataclass(frozen=True)
class Tradable:
    """``(day, stock)`` masks of who can be bought and who can be sold."""

    buy: np.ndarray
    sell: np.ndarray


def tradable(
    provider: Provider, stocks: Sequence[str] | pd.Index, days: pd.DatetimeIndex, price: str = "close"
) -> Tradable:
    """Who can be traded on each of consecutive ``days`` at the field ``price``, or at the close where it is missing.

    Row t is about trades on day t and uses that day's bar: a score of day t - 1 meets it.
    """
    state = states(Quotes(provider, stocks, days), price)
    free = state == Cause.NONE
    return Tradable(buy=free | (state == Cause.LIMIT_DOWN), sell=free | (state == Cause.LIMIT_UP))


def states(quotes: Quotes, field: str) -> np.ndarray:
    """Each cell's ``Cause``, as int8, for a trade at the price ``field``: none, a limit, suspended or delisted."""
    price, previous = quotes.price(field), _positive(quotes.previous_close)
    move = price / previous - 1
    # The exchange rounds the limit price to a fen, so the move can fall short of the limit by half of one.
    traded = quotes.traded_close
    tick = np.nan if traded is None else HALF_TICK * quotes["close"] / (_positive(traded) * previous)
    slack = np.nan_to_num(tick, nan=HALF_TICK / CHEAP_PRICE) + ADJUSTMENT_NOISE
    reached = np.abs(move) >= price_limits(quotes.days, quotes.stocks, quotes.age, quotes.st) - slack

    state = np.zeros(price.shape, np.int8)
    # A price that others beat that day was not the limit.
    state[reached & (move > 0) & ~(quotes["high"] > price * 1.00002)] = Cause.LIMIT_UP
    state[reached & (move < 0) & ~(quotes["low"] < price * 0.99998)] = Cause.LIMIT_DOWN
    state[~(quotes["close"] > 0) | (quotes["volume"] == 0)] = Cause.SUSPENDED
    state[quotes.delisted] = Cause.DELISTED
    return state


def _positive(prices: np.ndarray) -> np.ndarray:
    """Some vendors write 0 for a missing price."""
    return np.where(prices > 0, prices, np.float32("nan"))
