"""Alpha360's data loader, reading the panel instead of 360 expressions a stock."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from qlib.config import C
from qlib.data import D
from qlib.data.dataset.loader import QlibDataLoader

from qlib_ext.data.provider import Day, Provider, membership
from qlib_ext.data.size import check_size
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.handlers.eligibility import Eligibility
from qlib_ext.handlers.pipeline import Pipeline
from qlib_ext.handlers.table import BARS, LAGS, Table, Windows
from qlib_ext.host.expressions import evaluate
from qlib_ext.host.provider import current_provider
from qlib_ext.portfolio.quotes import Quotes

TABLE_BYTES = 40  # a stock-day's bars, divisor, label and masks


def reads_panel(loader: QlibDataLoader) -> bool:
    """False for what only Qlib's engine serves: other frequencies, instrument processors, storage backends."""
    return loader.freq == "day" and not loader.inst_processors and C.feature_provider == "LocalFeatureProvider"


class PanelLoader(QlibDataLoader):
    """Gives what Qlib's loader gives for Alpha360's fields, followed by ``LAGS`` days of each ``extra`` expression."""

    def __init__(self, stock: QlibDataLoader, extra: dict[str, str], eligibility: Eligibility) -> None:
        expressions, names = stock.fields["feature"]
        lags = [(name, expression, lag) for name, expression in extra.items() for lag in reversed(range(LAGS))]
        feature = (
            [*expressions, *(f"Ref({expression}, {lag})" if lag else expression for _, expression, lag in lags)],
            [*names, *(f"{name}_{lag}" for name, _, lag in lags)],
        )
        super().__init__(
            stock.fields | {"feature": feature}, stock.filter_pipe, True, stock.freq, stock.inst_processors
        )
        self.extra, self.eligibility = extra, asdict(eligibility)
        if eligibility != Eligibility() and not self.reads_panel:
            raise ConfigError("min_listed_days and the drop_ options need daily local data and no inst_processors.")

    def __setstate__(self, state: dict) -> None:
        self.__dict__.update({"eligibility": {}} | state)  # format 1 had no such rules

    @property
    def reads_panel(self) -> bool:
        return reads_panel(self)

    @property
    def columns(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_tuples([(group, name) for group, (_, names) in self.fields.items() for name in names])

    def load(self, instruments: Any = None, start_time: Day = None, end_time: Day = None) -> pd.DataFrame:
        if not self.reads_panel:
            return super().load(instruments, start_time, end_time)
        return Pipeline(self.table([instruments], start_time, end_time), [], slice(None)).frame()

    def spans(self, instruments: Any, provider: Provider) -> pd.DataFrame:
        """``Provider.spans`` for any of Qlib's ways to name stocks: a market, a list, a filter, or spans by stock."""
        if instruments is None or isinstance(instruments, str):
            spans = provider.spans(instruments or "all")
            if not self.filter_pipe:
                return spans
            instruments = D.instruments(instruments or "all", self.filter_pipe)
        if not isinstance(instruments, dict):
            instruments = dict.fromkeys(instruments, (provider.calendar[[0, -1]],))
        elif "market" in instruments:
            instruments = D.list_instruments(instruments)
        rows = [(stock, *map(pd.Timestamp, span)) for stock, own in instruments.items() for span in own]
        return pd.DataFrame(rows, columns=["stock", "start", "end"])

    def members(
        self, universes: list[Any], days: pd.DatetimeIndex, cell_bytes: int = TABLE_BYTES
    ) -> tuple[pd.Index, list[np.ndarray]]:
        """The sorted stocks that are in any of ``universes`` on these days, and each universe's eligible cells.

        It refuses a grid that is too large for a caller who will spend ``cell_bytes`` on each cell.
        """
        provider = current_provider()
        spans = [self.spans(universe, provider) for universe in universes]
        spelling = {stock.upper(): stock for stock in spans[0]["stock"]}  # Qlib finds a stock in either case
        spans[1:] = [own.assign(stock=[spelling.get(s.upper(), s) for s in own["stock"]]) for own in spans[1:]]
        every = pd.concat(spans)
        stocks = pd.Index(every["stock"][(every["start"] <= days[-1]) & (every["end"] >= days[0])].unique())
        stocks = stocks.sort_values().rename("instrument")
        check_size(f"{len(stocks):,} stocks over {len(days):,} days", len(stocks) * len(days), cell_bytes)
        eligible = Eligibility(**self.eligibility).mask(Quotes(provider, stocks, days))
        return stocks, [membership(own, days, stocks) & eligible for own in spans]

    def table(self, universes: list[Any], start: Day, end: Day) -> Table:
        """The table whose rows are the first universe's, on a grid that holds the stocks of all."""
        provider = current_provider()
        days = provider.days(start, end)
        stocks, (member, *_) = self.members(universes, days)
        rows = member & provider.listed(stocks, BARS, days)
        if not rows.any():
            rules = ", ".join(name for name, rule in self.eligibility.items() if rule)
            raise DataError(
                f"No stock of {universes[0]!r:.80} has data between {days[0]:%Y-%m-%d} and {days[-1]:%Y-%m-%d} "
                f"in {provider.root}" + (f", or all are left out by {rules}." if rules else ".")
            )
        labels = evaluate(self.fields["label"][0], provider, stocks, days)
        return Table(days, stocks, rows, partial(self._windows, provider, days, stocks), labels, self.columns)

    def _windows(self, provider: Provider, days: pd.DatetimeIndex, stocks: pd.Index) -> Windows:
        span = provider.days(days[0], days[-1], before=LAGS - 1)
        panel = provider.read(stocks, BARS, span)
        series = [panel[field] for field in BARS]
        close, volume = panel["close"][-len(days) :], panel["volume"][-len(days) :] + np.float32(1e-12)
        divisors = [volume if field == "volume" else close for field in BARS]
        if self.extra:
            extra = evaluate(list(self.extra.values()), provider, stocks, span, from_start=True)
            series += list(np.where(panel.listed, extra, np.float32("nan")))
            divisors += [np.ones_like(close)] * len(self.extra)
        if missing := LAGS - 1 + len(days) - len(span):
            series = [np.pad(values, ((missing, 0), (0, 0)), constant_values=np.nan) for values in series]
        return Windows(series, divisors)
