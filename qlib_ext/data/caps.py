"""Market caps and traded prices on a ``(day, stock)`` grid."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from qlib_ext.data.provider import Provider
from qlib_ext.data.side import SideStore
from qlib_ext.data.splits import TradedPrices, dated_values
from qlib_ext.errors import ConfigError

SHARE_COLUMNS = ("total_shares", "float_shares")


def traded_prices(provider: Provider, stocks: Sequence[str] | pd.Index, days: pd.DatetimeIndex) -> np.ndarray | None:
    """The exchange's own closes in yuan, float32 ``(day, stock)``; NaN in a suspension or with no factor.

    None, with a warning that says what to import, if the provider's prices hide splits and none are imported.
    """
    prices = TradedPrices.of(provider)
    if prices is None:
        return None
    by_stock = np.full((len(stocks), len(days)), np.nan, np.float32)
    offset = provider.calendar.get_loc(days[0])
    for row, stock in enumerate(stocks):
        bars = prices.bars(stock)
        inside = slice(*bars.at.searchsorted([offset, offset + len(days)]))
        by_stock[row, bars.at[inside] - offset] = bars.prices[inside]
    return by_stock.T.copy()


def market_caps(
    provider: Provider, stocks: Sequence[str] | pd.Index, days: pd.DatetimeIndex, column: str = "total_shares"
) -> np.ndarray | None:
    """Traded close times the shares known that day, in yuan, float32 ``(day, stock)``; NaN until both are known.

    A share count grows with the splits since it was published. After a stock's last price, in a suspension or for
    good, its last cap holds. None if no such shares are imported, or if ``traded_prices`` cannot be known.
    """
    if column not in SHARE_COLUMNS:
        raise ConfigError(f'Unknown share count "{column}". Choose from: {", ".join(SHARE_COLUMNS)}.')
    shares = SideStore(provider.root).timeline("shares")
    if shares is None or shares.rows[column].isna().all() or (prices := TradedPrices.of(provider)) is None:
        return None
    counts = dated_values(shares.rows.dropna(subset=column), column, provider)
    by_stock = np.full((len(stocks), len(days)), np.nan, np.float32)
    offset = provider.calendar.get_loc(days[0])
    for row, stock in enumerate(stocks):
        if stock.upper() in counts:
            bars = prices.bars(stock)
            known, count = counts[stock.upper()]
            since = bars.at.searchsorted(known)
            if since[0] < len(bars.at):
                unsplit = _held(count / bars.growth.take(since, mode="clip"), since, len(bars.at))
                caps = unsplit * (bars.prices * bars.growth)[since[0] :]
                daily = _held(caps, np.maximum(bars.at[since[0] :] - offset, 0), len(days))
                by_stock[row, len(days) - len(daily) :] = daily
    return by_stock.T.copy()


def _held(values: np.ndarray, starts: np.ndarray, stop: int) -> np.ndarray:
    """Each value repeated from its start to the next one, for the positions from the first start up to ``stop``."""
    edges = np.full(len(starts) + 1, stop)
    np.minimum(starts, stop, out=edges[:-1])
    return values.repeat(edges[1:] - edges[:-1])
