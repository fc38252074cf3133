"""What one simulated account did."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from qlib_ext.portfolio.rules import Cause

CAUSES = [cause.name.lower() for cause in Cause]


@dataclass(frozen=True)
class Result:
    """One run of the simulator. Amounts and prices are adjusted, as the provider's are.

    Attributes:
        report: By day, in Qlib's columns: ``account``, ``return`` (before costs), ``total_turnover``, ``turnover``
            (purchases plus sales), ``total_cost``, ``cost``, ``value`` (of the stocks), ``cash`` and ``bench``.
        account: The cash at the start.
        order_rows: The kernel's record of orders; ``orders`` is the same as a table.
        holding_rows: Likewise for ``holdings``.
    """

    report: pd.DataFrame
    account: float
    stocks: pd.Index
    order_rows: np.ndarray
    holding_rows: np.ndarray

    @property
    def excess(self) -> pd.Series:
        """Daily return over the benchmark, after costs."""
        return (self.report["return"] - self.report["bench"] - self.report["cost"]).rename("excess")

    @cached_property
    def holdings(self) -> pd.DataFrame:
        """At each close, on a (datetime, instrument) index: ``amount``, ``price``, ``weight`` and ``days_held``."""
        rows = self.holding_rows
        weight = rows["amount"] * rows["price"] / self.report["account"].to_numpy()[rows["day"]]
        columns = {"amount": rows["amount"], "price": rows["price"], "weight": weight, "days_held": rows["days_held"]}
        return pd.DataFrame(columns, self._index(rows))

    @cached_property
    def orders(self) -> pd.DataFrame:
        """Every order in turn: ``side``, ``amount``, ``dealt``, ``price``, ``cost`` and the ``cause`` of a shortfall.

        A delisted holding that is paid out shows as a sale with the cause ``delisted``.
        """
        rows = self.order_rows
        columns = {
            "side": pd.Categorical.from_codes(rows["buy"].astype(np.int8), ["sell", "buy"]),
            **{name: rows[name] for name in ("amount", "dealt", "price", "cost")},
            "cause": pd.Categorical.from_codes(rows["cause"] - 1, CAUSES[1:]),
        }
        return pd.DataFrame(columns, self._index(rows))

    @cached_property
    def blocked(self) -> pd.DataFrame:
        """How many orders were refused or cut short: a row for each cause, columns ``buy`` and ``sell``."""
        causes, buy = self.order_rows["cause"], self.order_rows["buy"]
        sides = {"buy": causes[buy], "sell": causes[~buy]}
        counts = {side: np.bincount(found, minlength=len(CAUSES))[1:] for side, found in sides.items()}
        return pd.DataFrame(counts, pd.Index(CAUSES[1:], name="cause"))

    def _index(self, rows: np.ndarray) -> pd.MultiIndex:
        levels, codes = [self.report.index, self.stocks], [rows["day"], rows["stock"]]
        return pd.MultiIndex(levels, codes, names=["datetime", "instrument"]).remove_unused_levels()


def net_returns(report: pd.DataFrame) -> pd.Series:
    """The daily returns after costs, from a report in Qlib's columns."""
    return report["return"] - report["cost"]


def daily_report(rows: np.ndarray, account: float, bench: np.ndarray, days: pd.DatetimeIndex) -> pd.DataFrame:
    """Qlib's report from the kernel's ``DAY`` rows."""
    value = rows["value"] + rows["cash"]
    before = np.r_[account, value[:-1]]
    columns = {
        "account": value,
        "return": (value - before + rows["cost"]) / before,
        "total_turnover": rows["traded"].cumsum(),
        "turnover": rows["traded"] / before,
        "total_cost": rows["cost"].cumsum(),
        "cost": rows["cost"] / before,
        "value": rows["value"],
        "cash": rows["cash"],
        "bench": bench,
    }
    return pd.DataFrame(columns, days)


def by_day(rows: np.ndarray, n_days: int) -> list[slice]:
    """Where each day lies in the kernel's ``ORDER`` or ``HOLDING`` rows."""
    return [slice(*edges) for edges in pairwise(rows["day"].searchsorted(np.arange(n_days + 1)).tolist())]
