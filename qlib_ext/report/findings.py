"""The numbers behind a report: the factor study and the backtest, and what follows from them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from qlib_ext.analysis.factor import Tables
from qlib_ext.analysis.performance import annual_return, drawdowns, performance
from qlib_ext.analysis.signal import Signal
from qlib_ext.data.provider import Provider, is_index
from qlib_ext.data.side import SideStore
from qlib_ext.portfolio.backtest import Backtest, backtest
from qlib_ext.portfolio.benchmark import price_returns
from qlib_ext.portfolio.options import BP
from qlib_ext.portfolio.quotes import GONE
from qlib_ext.portfolio.result import net_returns
from qlib_ext.portfolio.settings import Settings
from qlib_ext.portfolio.simulator import trading_days
from qlib_ext.report.run import Run
from qlib_ext.report.study import study

TOPKS, N_DROPS = (10, 30, 50, 100), (1, 2, 5, 10, 20)
CONCEPTS_NAMED = 4


@dataclass(frozen=True)
class Findings:
    """Unless an account is named, portfolio figures are those of the strategy under Qlib's protocol."""

    run: Run
    provider: Provider
    tables: Tables
    backtest: Backtest

    @classmethod
    def of(cls, run: Run, provider: Provider) -> "Findings":
        """Reuses the run's factor tables if they still fit. The backtest runs anew: the map needs its quotes."""
        signal, settings, tables = Signal.of(run.predictions, provider), run.settings or Settings(), run.tables
        # The backtest comes last, or its quotes would add to the study's memory. Its usual errors need not wait.
        price_returns(provider, settings.benchmark, trading_days(provider, signal, settings.start, settings.end))
        if (
            tables is None
            or tables["basis"].loc["data", "value"] != str(provider.root)
            or tables["dropped"]["rows"].sum() != len(run.predictions)
        ):
            tables = study(signal, provider, run.options, run.label)
        return cls(run, provider, tables, backtest(provider, signal, settings))

    @property
    def basis(self) -> pd.Series:
        return self.tables["basis"]["value"]

    @property
    def ic(self) -> pd.Series:
        return self.tables["ic"].loc["all"]

    def excess(self, account: str = "qlib") -> pd.Series:
        """The ``performance`` figures of an account's excess return after costs."""
        return self.backtest.summary.loc[(account, "excess")]

    @cached_property
    def net_values(self) -> pd.DataFrame:
        """From 1, after costs. The portfolio and the benchmark compound; excess returns add up, as in Qlib."""
        report = self.backtest.qlib.report
        return pd.DataFrame(
            {
                "portfolio": report["account"] / self.backtest.settings.account,
                "excess": 1 + self.backtest.qlib.excess.cumsum(),
                "exchange_excess": 1 + self.backtest.exchange.excess.cumsum(),
                "benchmark": (1 + report["bench"]).cumprod(),
            }
        )

    @cached_property
    def drawdowns(self) -> pd.DataFrame:
        report = self.backtest.qlib.report
        portfolio = drawdowns(net_returns(report), compound=True)
        return pd.DataFrame({"portfolio": portfolio, "excess": drawdowns(self.backtest.qlib.excess)}, report.index)

    @cached_property
    def years(self) -> pd.DataFrame:
        """Each calendar year's returns, compounded and not annualised, beside its daily excess's figures."""
        result, rows = self.backtest.qlib, {}
        for year, report in result.report.groupby(result.report.index.year):
            portfolio, benchmark = ((1 + r).prod() - 1 for r in (net_returns(report), report["bench"]))
            figures = performance(result.excess[report.index])
            rows[year] = {"days": len(report), "portfolio": portfolio, "benchmark": benchmark}
            rows[year] |= {"difference": portfolio - benchmark, "information_ratio": figures["information_ratio"]}
            rows[year] |= {"excess_drawdown": figures["max_drawdown"]}
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("year")
        return table.join(self.tables["ic_by_year"][["rank_ic", "rank_ic_se"]])

    @cached_property
    def turnover(self) -> pd.Series:
        """Each day's one-way turnover: half of what is bought and sold, over the account."""
        return self.backtest.qlib.report["turnover"] / 2

    @cached_property
    def trading(self) -> pd.DataFrame:
        """By account, annual figures: the way from the excess return before costs to that after them."""
        rows = {
            name: {
                "turnover": annual_return(result.report["turnover"] / 2),
                "excess_before_costs": annual_return(result.excess + result.report["cost"]),
                "costs": annual_return(result.report["cost"]),
                "excess_after_costs": annual_return(result.excess),
            }
            for name, result in self.backtest.results.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("account")

    @property
    def charged(self) -> float:
        """What a round trip cost on average, in basis points."""
        return self._per_round_trip(self.backtest.qlib.report["cost"])

    @property
    def break_even(self) -> float:
        """The cost of a round trip, in basis points, at which the same trades would earn no excess return."""
        return self._per_round_trip(self.backtest.qlib.excess) + self.charged

    @cached_property
    def by_cost(self) -> pd.Series:
        """The annual excess return of the same trades, by the cost of a round trip in basis points."""
        costs = np.linspace(0, 1.3 * np.nanmax([self.break_even, self.charged, 30]), 14)
        return pd.Series((self.break_even - costs) * BP * annual_return(self.turnover), costs)

    @cached_property
    def strategy_map(self) -> pd.DataFrame:
        """The annual excess return after costs, by ``topk`` and ``n_drop``; NaN where the pair makes no sense."""
        settings, simulator = self.backtest.settings, self.backtest.simulator
        own, offered = settings.strategy, simulator.scored.sum(axis=1).max()
        topks = pd.Index(sorted({own.topk, *(topk for topk in TOPKS if topk < offered)}), name="topk")
        n_drops = pd.Index(sorted({*N_DROPS, own.n_drop or N_DROPS[0]}), name="n_drop")
        grid = pd.DataFrame(np.nan, topks, n_drops)
        for topk in topks:
            for n_drop in n_drops[n_drops <= topk]:
                strategy = replace(own, topk=topk, n_drop=n_drop)
                result = simulator.run(strategy, settings.costs, settings.protocol, settings.account)
                grid.loc[topk, n_drop] = annual_return(result.excess)
        return grid

    @cached_property
    def holdings(self) -> pd.DataFrame:
        """The last close's holdings under the exchanges' rules, with their ranks among the newest scores by then."""
        held, signal, day = self.backtest.exchange.holdings, self.backtest.simulator.signal, self.last_day
        held = held[held.index.get_level_values("datetime") == day].droplevel("datetime")
        scores = pd.Series(signal.scores[signal.days.searchsorted(day, side="right") - 1], signal.stocks)
        table = held[["weight", "days_held"]].assign(
            rank=scores.rank(ascending=False, method="first").reindex(held.index),
            industry=self.industries.reindex(held.index),
            concepts=self._concepts(held.index),
        )
        return table.sort_values("weight", ascending=False).rename_axis("stock")

    @property
    def last_day(self) -> pd.Timestamp:
        return self.backtest.simulator.days[-1]

    @cached_property
    def industries(self) -> pd.Series:
        """By stock, as known on the last day."""
        return self._known("industry", "industry").set_index("stock")["industry"]

    @cached_property
    def departures(self) -> tuple[int, int] | None:
        """How many of the data's stocks leave the market before the data ends, and how many it has in all."""
        if "all" not in self.provider.markets:
            return None
        ends = self.provider.spans("all").groupby("stock")["end"].max()
        ends = ends[~is_index(ends.index)]
        return int((ends < self.provider.calendar[-1] - GONE).sum()), len(ends)

    def _concepts(self, stocks: pd.Index) -> pd.Series:
        """Each stock's narrowest concepts, which say the most about it."""
        rows = self._known("concepts", "concept")
        rows = rows.assign(size=rows.groupby("concept")["stock"].transform("size"))
        rows = rows[rows["stock"].isin(stocks)].sort_values(["size", "concept"])
        return rows.groupby("stock")["concept"].agg(lambda names: ", ".join(names[:CONCEPTS_NAMED])).reindex(stocks)

    def _known(self, kind: str, column: str) -> pd.DataFrame:
        timeline = SideStore(self.provider.root).timeline(kind)
        return pd.DataFrame(columns=["stock", column]) if timeline is None else timeline.as_of(self.last_day)

    def _per_round_trip(self, returns: pd.Series) -> float:
        traded = self.turnover.sum()
        return returns.sum() / traded / BP if traded else np.nan
