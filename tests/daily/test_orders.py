"""The order list against the backtest, and against lots worked out by hand."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from qlib_ext.data.caps import traded_prices
from qlib_ext.data.provider import Provider
from qlib_ext.data.side import SideStore
from qlib_ext.data.writer import new_provider
from qlib_ext.errors import DataError
from qlib_ext.experiments.orders import plan_orders
from qlib_ext.portfolio.options import ExchangeRules, TopK
from qlib_ext.portfolio.settings import Settings
from qlib_ext.portfolio.simulator import Simulator

DAYS = pd.bdate_range("2021-03-01", periods=40)


def write(root, closes, factor=0.37, days=DAYS):
    with new_provider(root, days) as writer:
        for stock, close in closes.items():
            prices = np.broadcast_to(close, len(days)) * factor
            bars = dict.fromkeys(["open", "high", "low", "close"], prices)
            writer.bars(stock, 0, bars | {"volume": prices * 0 + 1e9, "factor": prices * 0 + factor})
        writer.market("all", pd.DataFrame({"stock": list(closes), "start": days[0], "end": days[-1]}))
    return Provider(root)


def holding(days_held=np.nan, **shares):
    return pd.DataFrame({"shares": pd.Series(shares, dtype=float), "days_held": days_held})


@pytest.mark.parametrize(
    "strategy", [TopK(8, 2), TopK(8, 3, hold_thresh=3), TopK(8, None), TopK(5, 2, only_tradable=True)], ids=str
)
def test_where_prices_stay_put_each_days_orders_are_the_backtests(strategy, tmp_path):
    random = np.random.default_rng(0)
    stocks = pd.Index([f"{board}{number:03}" for board in ("SH600", "SH688", "SZ002") for number in range(1, 11)])
    closes = dict(zip(stocks, random.uniform(3, 90, len(stocks)).round(2), strict=True))
    provider = write(tmp_path / "data", closes | {"SH600005": np.nan, "SZ002002": np.nan, "SH000300": 4000.0})
    index = pd.MultiIndex.from_product([DAYS[10:20], stocks], names=["datetime", "instrument"])
    scores = pd.Series(random.normal(size=len(index)), index).sample(frac=0.85, random_state=0).sort_index()
    result = Simulator(provider, scores).run(strategy, rules=ExchangeRules(), account=1e6)

    for day, following in pairwise(DAYS[11:21]):
        held = result.holdings.loc[day].assign(shares=lambda rows: (rows["amount"] * 0.37).round())
        ranking = scores[day].sort_values(ascending=False).index
        orders = plan_orders(provider, day, ranking, held, result.report["cash"][day], Settings(strategy))

        filled = result.orders.query("datetime == @following and dealt > 0").droplevel(0)
        expected = zip(filled["side"], filled.index, (filled["dealt"] * 0.37).round(), strict=True)
        assert list(orders.table[["side", "stock", "shares"]].itertuples(False)) == list(expected)
        assert orders.cash == pytest.approx(result.report["cash"][following])
    assert (result.orders["side"] == "sell").sum() > 8


def test_lots_fees_and_what_gets_no_order(tmp_path):
    limit_up = np.r_[np.full(len(DAYS) - 1, 10.0), 11.0]
    halted = np.r_[np.full(len(DAYS) - 1, 8.0), np.nan]
    closes = {"SH600001": limit_up, "SH688001": 33.0, "SH600519": 2000.0, "SZ000001": 20.0, "SZ000002": halted}
    provider = write(tmp_path / "data", closes)
    ranking = pd.Index(["SH600001", "SH688001", "SH600519", "SZ000001"])
    held = holding(SZ000001=1050, SZ000002=300, SZ000003=100)

    orders = plan_orders(provider, DAYS[-1], ranking, held, 10_000, Settings(TopK(3, 2)))

    # The sale of 21,000 less 31.5 leaves 30,968.5, and 95% of it is 9,806.69 for each of three.
    assert orders.table.to_numpy().tolist() == [
        ["sell", "SZ000001", 1050, 20.0, 21000.0, 31.5],
        ["buy", "SH600001", 800, 11.0, 8800.0, 5.0],
        ["buy", "SH688001", 297, 33.0, 9801.0, 5.0],
    ]
    assert orders.cash == pytest.approx(30_968.5 - 8805 - 9806)
    assert list(orders.left_out.values()) == [["SZ000003"], ["SZ000002"], ["SH600519"]]


def test_prices_that_a_later_split_has_divided_are_put_back_or_refused(tmp_path):
    provider = write(tmp_path / "data", {"SH600001": 10.01 / 3})
    arguments = provider, DAYS[5], pd.Index(["SH600001"]), holding(), 10_000, Settings(TopK(1, 1))
    assert traded_prices(provider, ["SH600001"], DAYS) is None

    with pytest.raises(DataError, match="data import splits"):
        plan_orders(*arguments)
    SideStore(provider.root).write("splits", pd.DataFrame({"stock": ["SH600001"], "known": DAYS[30], "ratio": 3.0}))

    assert plan_orders(*arguments).table.loc[0, ["shares", "price"]].tolist() == [900, 10.01]
