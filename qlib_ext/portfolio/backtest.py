"""One signal under Qlib's protocol, under the exchanges' rules, and as the HIST paper trades it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from qlib_ext.analysis.performance import DAYS_A_YEAR, performance
from qlib_ext.analysis.signal import Predictions, Signal
from qlib_ext.data.provider import Provider
from qlib_ext.portfolio import notes
from qlib_ext.portfolio.benchmark import total_returns
from qlib_ext.portfolio.options import Costs, TopK
from qlib_ext.portfolio.result import Result, net_returns
from qlib_ext.portfolio.settings import Config, Settings
from qlib_ext.portfolio.simulator import Simulator

PAPER_STRATEGY = TopK(topk=30, n_drop=None, risk_degree=0.999)  # all the cash, but for the fee
PAPER_COSTS = Costs(open_cost=0.0005, close_cost=0.0015)
# With weights for fewer of the days, a figure against the total return would describe another period.
MIN_DAYS_COVERED = 0.95


@dataclass(frozen=True)
class Backtest:
    """Three accounts on the same predictions.

    Attributes:
        simulator: Holds the quotes, for running further settings.
        qlib: The strategy under Qlib's protocol.
        exchange: The same strategy under the exchanges' rules.
        top30: Each day's best 30, at 5 bp to buy and 15 bp to sell, under the exchanges' rules.
        total_return: The benchmark's daily return with dividends; None without its weights.
        surprises: Sentences on settings that do not do what they seem to.
        gaps: Sentences on what the data lacks.
    """

    settings: Settings
    simulator: Simulator
    qlib: Result
    exchange: Result
    top30: Result
    total_return: pd.Series | None
    surprises: tuple[str, ...]
    gaps: tuple[str, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        return self.surprises + self.gaps

    @property
    def results(self) -> dict[str, Result]:
        return {"qlib": self.qlib, "exchange": self.exchange, "top30": self.top30}

    @cached_property
    def summary(self) -> pd.DataFrame:
        """``performance`` figures after costs, on an (account, series) index.

        The series are ``return``, ``excess`` (over the price index) and, if known, ``excess_over_total_return``.
        """
        rows = {}
        for name, result in self.results.items():
            net = net_returns(result.report)
            rows[name, "return"], rows[name, "excess"] = performance(net), performance(result.excess)
            if self.total_return is not None:
                rows[name, "excess_over_total_return"] = performance(net - self.total_return)
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["account", "series"])

    @cached_property
    def blocked(self) -> pd.DataFrame:
        """Orders refused or cut short: a row for each cause, a column for each (account, side)."""
        return pd.concat({name: result.blocked for name, result in self.results.items()}, axis=1)

    @property
    def metrics(self) -> dict[str, float]:
        """The figures by name, such as ``exchange.excess.annual_return`` or ``exchange.blocked.limit_up``."""
        metrics = {
            f"{name}.{series}.{figure}": row[figure]
            for (name, series), row in self.summary.iterrows()
            for figure in ("annual_return", "information_ratio", "max_drawdown")
        }
        for name, result in self.results.items():
            metrics[f"{name}.annual_turnover"] = result.report["turnover"].mean() * DAYS_A_YEAR
            metrics[f"{name}.orders"] = len(result.order_rows)
            metrics |= {f"{name}.blocked.{cause}": count for cause, count in result.blocked.sum(axis=1).items()}
        return {name: float(value) for name, value in metrics.items()}


def backtest(
    provider: Provider, predictions: Predictions | Signal, config: Config | Settings | None = None
) -> Backtest:
    """Run all three accounts. ``config`` is ``PortAnaRecord``'s; by default, Qlib's benchmark protocol."""
    settings = config if isinstance(config, Settings) else Settings.of(config)
    simulator = Simulator(provider, predictions, settings.start, settings.end, settings.benchmark)
    qlib = simulator.run(settings.strategy, settings.costs, settings.protocol, settings.account)
    exchange = simulator.run(settings.strategy, settings.costs, settings.exchange, settings.account)
    top30 = simulator.run(PAPER_STRATEGY, PAPER_COSTS, settings.exchange, settings.account)
    total_return, lacking = _total_return(simulator, settings)
    surprises, gaps = tuple(notes.surprises(simulator, settings)), (*notes.gaps(simulator, settings), *lacking)
    return Backtest(settings, simulator, qlib, exchange, top30, total_return, surprises, gaps)


def _total_return(simulator: Simulator, settings: Settings) -> tuple[pd.Series | None, list[str]]:
    """The benchmark's total return, or else the note that says why there is none."""
    index, days = settings.benchmark, simulator.days
    if not isinstance(index, str):
        return None, []
    flattered = "so excess is over the price index only, which leaves out the dividends that the stocks earn."
    returns = total_returns(simulator.quotes.provider, index, days)
    if returns is None:
        return None, [f"No weights of {index} are imported, {flattered}"]
    if (covered := np.count_nonzero(~np.isnan(returns))) < MIN_DAYS_COVERED * len(days):
        return None, [f"The weights of {index} cover {covered:,} of {len(days):,} days, {flattered}"]
    return pd.Series(returns, days, name="total_return"), []
