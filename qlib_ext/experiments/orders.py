"""Tomorrow's orders: one day of the backtest's own TopK loop, from an account's holdings and the last closes."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qlib_ext.analysis.checks import check_number
from qlib_ext.data.provider import Provider
from qlib_ext.errors import DataError
from qlib_ext.portfolio import kernel
from qlib_ext.portfolio.market import Market, exchange_market
from qlib_ext.portfolio.options import TopK
from qlib_ext.portfolio.quotes import Quotes
from qlib_ext.portfolio.rules import Cause
from qlib_ext.portfolio.settings import Settings

LONG_HELD = 10**6
NO_ORDER = {
    Cause.SUSPENDED: "suspended",
    Cause.DELISTED: "delisted, and not counted as a holding",
    Cause.VOLUME: "too little volume",
    Cause.LOT: "one lot costs more than its share of the cash",
    Cause.CASH: "no cash",
}


@dataclass(frozen=True)
class Orders:
    """What to trade on the day after the scores.

    Attributes:
        table: Sales, then purchases from the best: ``side``, ``stock``, ``shares``, ``price``, ``value`` and ``fee``.
        cash: What is left if all fill at those prices.
        left_out: The stocks that get no order although they should, by cause.
    """

    table: pd.DataFrame
    cash: float
    left_out: dict[str, list[str]]


def plan_orders(
    provider: Provider, day: pd.Timestamp, ranking: pd.Index, held: pd.DataFrame, cash: float, settings: Settings
) -> Orders:
    """The orders of the backtest under the exchanges' rules, if the next day's prices and suspensions are ``day``'s.

    Args:
        ranking: The stocks that were scored on ``day``, best first.
        held: ``read_positions``'s table. A stock of unknown age may be sold.
    """
    check_number("cash", cash)
    known = held.index.isin(provider.bins.stocks)
    left_out = {} if known.all() else {"not in the data, and not counted as a holding": list(held.index[~known])}
    held, days = held[known], provider.days(day, day)
    candidates = _candidates(provider, days, ranking.str.upper(), held.index, settings.strategy)
    stocks = candidates.union(held.index).sort_values()
    market = _market(Quotes(provider, stocks, days), settings)
    factor = market.factor[0].astype(float)

    opening = np.zeros(len(held), kernel.HOLDING)
    opening["stock"] = stocks.get_indexer(held.index)
    opening["amount"] = held["shares"] / factor[opening["stock"]]
    # Brokers count the day of a purchase as 0 or as 1; at its close the backtest counts 1.
    opening["days_held"] = held["days_held"].fillna(LONG_HELD).clip(1, LONG_HELD)
    # As in the backtest, holdings with no score come last, in the order of their codes.
    ranked = stocks.get_indexer(candidates.append(stocks.difference(candidates))).astype(np.int32)
    plan = kernel.Plan.of(settings.strategy, settings.costs)
    end, rows, _ = kernel.trade(ranked[None], stocks.isin(candidates)[None], market, plan, float(cash), opening)

    for row in rows[(rows["dealt"] == 0) | (rows["cause"] == Cause.DELISTED)]:
        left_out.setdefault(NO_ORDER[Cause(row["cause"])], []).append(stocks[row["stock"]])
    rows = rows[(rows["dealt"] > 0) & (rows["cause"] != Cause.DELISTED)]
    shares = (rows["dealt"] * factor[rows["stock"]]).round().astype(int)
    prices = (rows["price"] / factor[rows["stock"]]).round(2)
    columns = {"side": np.where(rows["buy"], "buy", "sell"), "stock": stocks[rows["stock"]], "shares": shares}
    table = pd.DataFrame(columns | {"price": prices, "value": (shares * prices).round(2), "fee": rows["cost"].round(2)})
    return Orders(table, float(end["cash"][0]), left_out)


def _candidates(provider: Provider, days: pd.DatetimeIndex, ranking: pd.Index, held: pd.Index, topk: TopK) -> pd.Index:
    """The ranking without the stocks that cannot matter, whose quotes need not be read."""
    bars = provider.read(ranking, ["close", "volume"], days)
    offered = ~np.isnan(bars["close"][0]) & (bars["volume"][0] != 0) & ~ranking.isin(held)
    return ranking[(offered.cumsum() <= topk.topk + (topk.n_drop or 0)) | ranking.isin(held)]


def _market(quotes: Quotes, settings: Settings) -> Market:
    """The day's market at its closes. Its price limits say nothing of the next day's, so they are lifted."""
    # On the last day of the data no later split can have divided a price.
    if quotes.traded_close is None and quotes.days[0] < quotes.provider.calendar[-1]:
        raise DataError(
            f"The prices at which stocks traded on {quotes.days[0]:%Y-%m-%d} are not known, so lots would be wrong. "
            'Run "qlib-ext data import splits FILE", or leave out --date.'
        )
    market = exchange_market(quotes, replace(settings.exchange, deal_price="close", delisting_recovery=0.0))
    state = market.buy_state.copy()
    state[np.isin(state, [Cause.LIMIT_UP, Cause.LIMIT_DOWN])] = Cause.NONE
    return market._replace(buy_state=state, sell_state=state)
