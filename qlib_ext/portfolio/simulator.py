"""TopK-dropout on quotes that are loaded once."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import pandas as pd

from qlib_ext.analysis.checks import check_number
from qlib_ext.analysis.ic import best_first, blocks
from qlib_ext.analysis.signal import Predictions, Signal, check_grid
from qlib_ext.data.provider import Day, Provider, is_index
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.portfolio import kernel
from qlib_ext.portfolio.benchmark import Benchmark, price_returns
from qlib_ext.portfolio.market import Market, exchange_market, qlib_market, qlib_universe
from qlib_ext.portfolio.options import Costs, ExchangeRules, QlibRules, TopK
from qlib_ext.portfolio.quotes import Quotes
from qlib_ext.portfolio.result import Result, daily_report

# A date this close to the calendar can be a holiday at its edge.
LONGEST_HOLIDAY = pd.Timedelta(days=14)
MARKETS_KEPT = 4


class Simulator:
    """Loads quotes for the scored stocks, then runs any number of settings on them.

    A day's trades follow the scores of the trading day before. Of equal scores, the lower code ranks first.

    Args:
        scores: On a (datetime, instrument) index, as in ``pred.pkl``.
        start: The first day of trading; by default that of the first score.
        end: The last; by default the day after the last score, if the calendar has one.
    """

    def __init__(
        self,
        provider: Provider,
        scores: Predictions | Signal,
        start: Day = None,
        end: Day = None,
        benchmark: Benchmark = "SH000300",
    ) -> None:
        self.signal = Signal.of(scores, provider)
        self.days = trading_days(provider, self.signal, start, end)
        check_grid("A backtest", len(self.days), len(self.signal.stocks))
        self.quotes = Quotes(provider, self.signal.stocks, self.days)
        self.indices = is_index(self.signal.stocks)
        self._qlib_bench, self._bench = price_returns(provider, benchmark, self.days)
        self._ranked, self.scored = self._rank(self.signal)
        # Neither refers to self: a cycle would keep all the quotes until Python's next full collection.
        self._universe = lru_cache(MARKETS_KEPT)(partial(qlib_universe, self.quotes))
        self._market = lru_cache(MARKETS_KEPT)(partial(_market, self.quotes, self._universe))

    def run(
        self,
        strategy: TopK = TopK(),  # noqa: B008
        costs: Costs = Costs(),  # noqa: B008
        rules: QlibRules | ExchangeRules = QlibRules(),  # noqa: B008
        account: float = 1e8,
        scores: Predictions | None = None,
    ) -> Result:
        """Trade ``account`` yuan. ``scores`` replaces the simulator's own, for the same stocks or fewer."""
        check_number("account", account, least=1)
        ranked, scored = self._ranked, self.scored
        if scores is not None:
            ranked, scored = self._rank(Signal.of(scores, self.quotes.provider))
        if isinstance(rules, ExchangeRules) and self.indices.any():
            scored = scored & ~self.indices
        plan, nothing = kernel.Plan.of(strategy, costs), np.empty(0, kernel.HOLDING)
        days, orders, holdings = kernel.trade(ranked, scored, self._market(rules), plan, float(account), nothing)
        bench = self._qlib_bench if isinstance(rules, QlibRules) else self._bench
        return Result(daily_report(days, account, bench, self.days), account, self.quotes.stocks, orders, holdings)

    def without_factor(self, rules: QlibRules) -> str | None:
        """A symbol whose missing factor makes Qlib's protocol drop lots for all stocks, if there is one."""
        return self._universe(rules.codes)[1]

    def _rank(self, signal: Signal) -> tuple[np.ndarray, np.ndarray]:
        """For each day of trading, the stocks from best to worst, and which of them the predictions list."""
        calendar, columns = self.quotes.provider.calendar, self.quotes.stocks.get_indexer(signal.stocks)
        if (columns < 0).any():
            raise DataError(f"No quotes are loaded for {signal.stocks[columns < 0][0]}. Make a new Simulator.")
        lead = calendar.get_loc(signal.days[0]) + 1 - calendar.get_loc(self.days[0])
        first, stop = max(lead, 0), min(lead + len(signal.days), len(self.days))
        scores = np.full((len(self.days), len(self.quotes.stocks)), np.nan, signal.scores.dtype)
        scored = np.zeros(scores.shape, bool)
        if first < stop:
            scores[first:stop, columns] = signal.scores[first - lead : stop - lead]
            scored[first:stop, columns] = signal.rows[first - lead : stop - lead]
        if np.isnan(scores).all():
            raise DataError(
                f"No score can be traded from {self.days[0]:%Y-%m-%d} to {self.days[-1]:%Y-%m-%d}: the predictions run "
                f"from {signal.days[0]:%Y-%m-%d} to {signal.days[-1]:%Y-%m-%d}, and each is traded on the next day. "
                f"Change the backtest's start_time and end_time, or update the data, "
                f"which ends on {calendar[-1]:%Y-%m-%d}."
            )
        ranked = np.empty(scores.shape, np.int32)
        for block in blocks(scores):
            ranked[block] = best_first(scores[block])
        return ranked, scored


def _market(quotes: Quotes, universe: Callable, rules: QlibRules | ExchangeRules) -> Market:
    if isinstance(rules, ExchangeRules):
        return exchange_market(quotes, rules)
    quoted, without_factor = universe(rules.codes)
    return qlib_market(quotes, rules, quoted, has_lots=without_factor is None)


def trading_days(provider: Provider, signal: Signal, start: Day, end: Day) -> pd.DatetimeIndex:
    calendar = provider.calendar
    first = signal.days[0] if start is None else _day("start_time", start)
    last = provider.days(signal.days[-1], signal.days[-1], after=1)[-1] if end is None else _day("end_time", end)
    if first < calendar[0] - LONGEST_HOLIDAY or last > calendar[-1] + LONGEST_HOLIDAY or first > last:
        raise DataError(
            f"The backtest runs from {first:%Y-%m-%d} to {last:%Y-%m-%d}, but the calendar of {provider.root} covers "
            f"{calendar[0]:%Y-%m-%d} to {calendar[-1]:%Y-%m-%d}. Put start_time and end_time inside it, in that order, "
            "or set them to null to follow the predictions."
        )
    return pd.DatetimeIndex(provider.days(first.date(), last.date()), name="datetime")


def _day(name: str, day: Day) -> pd.Timestamp:
    try:
        return pd.Timestamp(str(day)).normalize()
    except (AttributeError, ValueError) as error:
        raise ConfigError(f'{name} is "{day}". Give a date such as 2017-01-01.') from error
