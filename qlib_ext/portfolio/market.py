"""Quotes under a set of rules, as the arrays that the simulator trades on."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from qlib_ext.data.bins import Series, place
from qlib_ext.data.boards import lots
from qlib_ext.data.provider import is_index, membership
from qlib_ext.portfolio.options import ExchangeRules, QlibRules, deal_fields
from qlib_ext.portfolio.quotes import Quotes
from qlib_ext.portfolio.rules import Cause, states


class Market(NamedTuple):
    """Arrays are ``(day, stock)`` unless noted. Prices, volumes and amounts are adjusted, as the provider's are.

    Attributes:
        close: NaN where a holding keeps its last price.
        buy_state: The ``Cause`` that a purchase meets; ``sell_state`` likewise.
        factor: Shares in one adjusted unit.
        least_lot: The fewest shares in an order, by stock.
        lot_step: The step above that, by stock; 0 for no lots.
        lot_slack: Shares added before rounding down.
        both_sides: Either limit blocks both sides.
        volume_cap: NaN for none.
    """

    close: np.ndarray
    buy_price: np.ndarray
    sell_price: np.ndarray
    buy_state: np.ndarray
    sell_state: np.ndarray
    volume: np.ndarray
    factor: np.ndarray
    least_lot: np.ndarray
    lot_step: np.ndarray
    lot_slack: float
    both_sides: bool
    volume_cap: float = np.nan
    slippage: float = 0.0
    delisting_recovery: float = 1.0


def qlib_market(quotes: Quotes, rules: QlibRules, quoted: np.ndarray, has_lots: bool) -> Market:
    """The market as Qlib's ``Exchange`` sees it, given the cells that it would load."""
    close = np.where(quoted, quotes["close"], np.float32(np.nan))
    state = np.zeros(close.shape, np.int8)
    if rules.limit_threshold is not None:
        threshold = np.float32(rules.limit_threshold)
        state[quotes["change"] >= threshold] = Cause.LIMIT_UP
        state[quotes["change"] <= -threshold] = Cause.LIMIT_DOWN
    state[np.isnan(close)] = Cause.SUSPENDED
    lot = np.full(len(quotes.stocks), float(rules.trade_unit or 0) if has_lots else 0.0)
    buy, sell = _deal_prices(quotes, rules)
    close, volume, factor = _plain(close), _plain(quotes["volume"]), _plain(quotes["factor"])
    return Market(close, buy, sell, state, state, volume, factor, lot, lot, 0.1, bool(rules.forbid_all_trade_at_limit))


def exchange_market(quotes: Quotes, rules: ExchangeRules) -> Market:
    fields = deal_fields(rules.deal_price)
    state = {field: states(quotes, field) for field in set(fields)}
    factor = quotes["factor"]
    if quotes.traded_close is not None:
        factor = np.where(quotes.traded_close > 0, quotes.close / quotes.traded_close, factor)
    (least_lot, lot_step), (buy, sell) = lots(quotes.stocks), _deal_prices(quotes, rules)
    return Market(
        close=_plain(quotes.close),
        buy_price=buy,
        sell_price=sell,
        buy_state=state[fields[0]],
        sell_state=state[fields[1]],
        volume=_plain(quotes["volume"]),
        factor=_plain(np.where(factor > 0, factor, 1)),
        least_lot=least_lot,
        lot_step=lot_step,
        lot_slack=1e-9,
        both_sides=False,
        volume_cap=np.nan if rules.volume_cap is None else float(rules.volume_cap),
        slippage=float(rules.slippage),
        delisting_recovery=float(rules.delisting_recovery),
    )


def qlib_universe(quotes: Quotes, codes: str | tuple[str, ...]) -> tuple[np.ndarray, str | None]:
    """The cells that Qlib would load for ``codes``, and one of its symbols with a close but no factor, if any.

    A single such symbol, held or not, makes Qlib drop lots for all.
    """
    provider, days = quotes.provider, quotes.days
    if isinstance(codes, str):
        spans = provider.spans(codes)
    else:
        spans = pd.DataFrame({"stock": codes, "start": days[0], "end": days[-1]})
    spans = spans.assign(stock=spans["stock"].str.upper())
    quoted = membership(spans, days, quotes.stocks.str.upper())

    # Indices are the usual culprits, so looking at them first spares reading the whole market.
    spans = spans.iloc[np.argsort(~is_index(pd.Index(spans["stock"])), kind="stable")]
    firsts = provider.calendar.searchsorted(spans["start"].clip(lower=days[0]))
    stops = provider.calendar.searchsorted(spans["end"].clip(upper=days[-1]), side="right")
    for stock, first, stop in zip(spans["stock"].tolist(), firsts, stops, strict=True):
        if first < stop:
            close, factor = (_known(provider.series(stock, field), first, stop) for field in ("close", "factor"))
            if (close & ~factor).any():
                return quoted, stock
    return quoted, None


def _known(series: Series, first: int, stop: int) -> np.ndarray:
    """Which calendar positions from ``first`` to ``stop`` have a value."""
    values = np.full(stop - first, np.nan, np.float32)
    place(values, series[0] - first, series[1])
    return ~np.isnan(values)


def _deal_prices(quotes: Quotes, rules: QlibRules | ExchangeRules) -> tuple[np.ndarray, np.ndarray]:
    buy, sell = deal_fields(rules.deal_price)
    prices = {field: _plain(quotes.price(field)) for field in {buy, sell}}
    return prices[buy], prices[sell]


def _plain(values: np.ndarray) -> np.ndarray:
    """Numba compiles again for each kind of array, so give it one: read-only, as a provider's are without a copy."""
    view = np.ascontiguousarray(values, np.float32).view()
    view.flags.writeable = False
    return view
