"""An account that trades to target weights under the exchanges' rules."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from qlib_ext.portfolio import kernel
from qlib_ext.portfolio.benchmark import price_returns
from qlib_ext.portfolio.enhancement.options import Terms
from qlib_ext.portfolio.enhancement.universe import Universe
from qlib_ext.portfolio.market import exchange_market
from qlib_ext.portfolio.options import TopK
from qlib_ext.portfolio.result import Result, daily_report
from qlib_ext.portfolio.rules import Cause

# From a day's position and the weights held at the close before: the weights to trade to, or None for no trades.
Policy = Callable[[int, np.ndarray], np.ndarray | None]


def changes(target: np.ndarray, amounts: np.ndarray, mark: np.ndarray, cash: float) -> np.ndarray:
    """The amounts to buy, or to sell if negative, that would give the ``target`` weights at the prices ``mark``."""
    wanted = np.divide(target * (amounts @ mark + cash), mark, out=amounts.copy(), where=mark > 0)
    return np.where(np.isclose(wanted, amounts, rtol=1e-9, atol=0), 0, wanted - amounts)


def weights(amounts: np.ndarray, mark: np.ndarray, cash: float) -> np.ndarray:
    return amounts * mark / (amounts @ mark + cash)


def opening_weights(universe: Universe, terms: Terms) -> np.ndarray:
    """What the account holds at the close before its first day."""
    return universe.benchmark(0) if terms.start_from == "benchmark" else np.zeros(len(universe.stocks))


def trade(universe: Universe, policy: Policy, terms: Terms) -> Result:
    """Orders are sized at the close before they trade, and what a day does not fill is cancelled."""
    account, opening = terms.account, opening_weights(universe, terms)
    market, days = exchange_market(universe.quotes, terms.rules), universe.days[1:]
    plan = kernel.Plan.of(TopK(), terms.costs)  # of which only the costs are read
    amounts = changes(opening, np.zeros(len(opening)), universe.mark[0].astype(float), account)
    ages, cash = np.zeros(len(opening), np.int32), 0.0 if opening.any() else float(account)
    totals, orders, holdings = np.zeros(len(days), kernel.DAY), [], []
    for day, today in enumerate(totals, 1):
        before, mark = universe.mark[day - 1 : day + 1].astype(float)
        if (target := policy(day, weights(amounts, before, cash))) is not None:
            made, cash = kernel.execute(day, changes(target, amounts, before, cash), amounts, market, plan, cash)
            today["traded"], today["cost"] = np.nansum(made["dealt"] * made["price"]), made["cost"].sum()
            orders.append(made)
        if len(gone := np.flatnonzero((amounts > 0) & (market.sell_state[day] == Cause.DELISTED))):
            paid = {"amount": amounts[gone], "dealt": amounts[gone], "price": mark[gone] * market.delisting_recovery}
            orders.append(_rows(kernel.ORDER, gone, day=day, cause=Cause.DELISTED, **paid))
            cash += paid["dealt"] @ paid["price"]
            amounts[gone] = 0
        ages = (ages + 1) * (amounts > 0)
        held = np.flatnonzero(amounts)
        holdings.append(
            _rows(kernel.HOLDING, held, day=day, days_held=ages[held], amount=amounts[held], price=mark[held])
        )
        today["value"], today["cash"] = amounts @ mark, cash
    order_rows, holding_rows = np.concatenate([np.empty(0, kernel.ORDER), *orders]), np.concatenate(holdings)
    for rows in (order_rows, holding_rows):
        rows["day"] -= 1  # a result's days start with the first of trading
    bench = price_returns(universe.provider, universe.index, days)[1]
    report = daily_report(totals, account, bench, pd.DatetimeIndex(days, name="datetime"))
    return Result(report, account, universe.stocks, order_rows, holding_rows)


def _rows(kind: np.dtype, stocks: np.ndarray, **columns: np.ndarray | int) -> np.ndarray:
    rows = np.zeros(len(stocks), kind)
    for name, values in {"stock": stocks, **columns}.items():
        rows[name] = values
    return rows
