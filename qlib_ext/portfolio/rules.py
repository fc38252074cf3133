"""Who can be traded under the exchanges' rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from qlib_ext.analysis.ic import LARGE_BLOCK_CELLS, blocks
from qlib_ext.analysis.prices import positive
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
    price, age, state = quotes.price(field), quotes.age, np.zeros(quotes.close.shape, np.int8)
    for days in blocks(state, LARGE_BLOCK_CELLS):
        close, previous, st = quotes.close[days], quotes.previous_close[days], quotes.st
        move = price[days] / previous - 1
        # The exchange rounds the limit price to a fen, so the move can fall short of the limit by half of one.
        traded = quotes.traded_close
        tick = np.nan if traded is None else HALF_TICK * close / (positive(traded[days]) * previous)
        slack = np.where(np.isnan(tick), HALF_TICK / CHEAP_PRICE, tick) + ADJUSTMENT_NOISE
        limits = price_limits(quotes.days[days], quotes.stocks, age[days], None if st is None else st[days])
        reached = np.abs(move) >= limits - slack
        # A price that others beat that day was not the limit.
        state[days][reached & (move > 0) & ~(quotes["high"][days] > price[days] * 1.00002)] = Cause.LIMIT_UP
        state[days][reached & (move < 0) & ~(quotes["low"][days] < price[days] * 0.99998)] = Cause.LIMIT_DOWN
        state[days][np.isnan(close) | (quotes["volume"][days] == 0)] = Cause.SUSPENDED
    state[quotes.delisted] = Cause.DELISTED
    return state
