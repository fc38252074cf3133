"""A simulated account as the objects that Qlib's backtest returns. They hold Qlib's and pandas' classes only."""

from collections import OrderedDict

import numpy as np
import pandas as pd
from qlib.backtest.position import Position
from qlib.backtest.report import Indicator
from qlib.utils.index_data import Index, SingleData

from qlib_ext.portfolio.result import Result, by_day


def positions(result: Result) -> dict[pd.Timestamp, Position]:
    """The account at each day's close."""
    report, rows = result.report, result.holding_rows
    codes = np.array(result.stocks.tolist(), object)[rows["stock"]].tolist()
    columns = (result.holdings[name].tolist() for name in ("amount", "price", "weight", "days_held"))
    entries = [
        {"amount": amount, "price": price, "weight": weight, "count_day": count}
        for amount, price, weight, count in zip(*columns, strict=True)
    ]
    history = {}
    days = zip(report.index, report["cash"], report["account"], by_day(rows, len(report)), strict=True)
    for day, cash, value, own in days:
        history[day] = position = Position(result.account)
        position.position.update(zip(codes[own], entries[own], strict=True), cash=cash, now_account_value=value)
    return history


def indicator(result: Result) -> Indicator:
    """How the orders that reached the exchange were filled, by order and by day."""
    rows = result.order_rows[result.order_rows["placed"]]
    codes = np.array(result.stocks.tolist(), object)[rows["stock"]].tolist()
    sign, value = np.where(rows["buy"], 1, -1), rows["dealt"] * rows["price"]
    with np.errstate(invalid="ignore"):
        filled = rows["dealt"] / rows["amount"]
    by_order = {
        "amount": sign * rows["amount"],
        "inner_amount": sign * rows["amount"],
        "deal_amount": sign * rows["dealt"],
        "trade_price": rows["price"],
        "trade_value": sign * value,
        "trade_cost": rows["cost"],
        "trade_dir": rows["buy"],
        "pa": np.zeros(len(rows)),
        "ffr": filled,
    }

    def daily(weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(rows["day"], weights, len(result.report))

    count = daily(None)
    with np.errstate(invalid="ignore"):
        # With one level of execution there is no price advantage, so "pa" and "pos" are 0 on any day with orders.
        per_day = {
            "ffr": daily(np.nan_to_num(filled)) / daily(~np.isnan(filled)),
            "pa": 0 / count,
            "pos": 0 / count,
            "deal_amount": daily(rows["dealt"]).astype(float),
            "value": daily(value).astype(float),
            "count": count,
        }

    history = Indicator()
    for row, (day, own) in enumerate(zip(result.report.index, by_day(rows, len(count)), strict=True)):
        history.reset()
        index = Index(codes[own]) if codes[own] else []
        history.order_indicator.data.update({name: SingleData(data[own], index) for name, data in by_order.items()})
        history.trade_indicator = OrderedDict((name, data[row].item()) for name, data in per_day.items())
        history.record(day)
    return history
