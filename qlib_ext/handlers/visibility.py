"""A handler whose columns describe each stock's visibility graphs."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from qlib.data.dataset.loader import QlibDataLoader

from qlib_ext.data.provider import Day, Provider
from qlib_ext.data.visibility import SERIES, USUAL_WINDOW, Window, read_links
from qlib_ext.data.visibility_statistics import STATISTICS, statistics
from qlib_ext.errors import ConfigError
from qlib_ext.handlers.alpha360 import Alpha360
from qlib_ext.handlers.eligibility import Eligibility
from qlib_ext.handlers.loader import PanelLoader, reads_panel
from qlib_ext.handlers.table import Table, Windows
from qlib_ext.host import options
from qlib_ext.host.provider import current_provider

TRADABLE = Eligibility(min_listed_days=60, drop_indices=True, drop_st=True, drop_limit=True, drop_suspended=True)
COLUMNS = [f"VG_{series}_{statistic}".upper() for series in SERIES for statistic in STATISTICS]


@dataclass(frozen=True)
class GraphOptions:
    """docs/vgcnn.md describes each."""

    window: Window = USUAL_WINDOW
    alpha360: bool = False


class GraphLoader(PanelLoader):
    """Gives ``COLUMNS``, after Alpha360's if those are asked for. Graphs are made only when a column is read."""

    def __init__(self, stock: QlibDataLoader, eligibility: Eligibility, graphs: GraphOptions) -> None:
        if not reads_panel(stock):
            raise ConfigError("VisibilityGraph needs daily local data and no inst_processors.")
        super().__init__(stock, {}, eligibility)
        self.window, self.alpha360 = graphs.window, graphs.alpha360
        expressions, names = self.fields["feature"] if graphs.alpha360 else ([], [])
        # No expression makes these columns, so their names stand in.
        self.fields["feature"] = [*expressions, *COLUMNS], [*names, *COLUMNS]

    def table(self, universes: list[Any], start: Day, end: Day) -> Table:
        table = super().table(universes, start, end)
        return replace(table, derived=partial(self._statistics, current_provider(), table.days, table.stocks))

    def _windows(self, provider: Provider, days: pd.DatetimeIndex, stocks: pd.Index) -> Windows:
        return super()._windows(provider, days, stocks) if self.alpha360 else Windows([], [])

    def _statistics(
        self, provider: Provider, days: pd.DatetimeIndex, stocks: pd.Index, cells: np.ndarray
    ) -> np.ndarray:
        if not len(cells):
            return np.empty((len(COLUMNS), 0), np.float32)
        day, stock = np.divmod(cells, len(stocks))
        words = read_links(provider, stocks, days[day[0] : day[-1] + 1], self.window)
        return statistics(words, self.window, day - day[0] + self.window - 1, stock).reshape(len(COLUMNS), -1)


class VisibilityGraph(Alpha360):
    """Takes ``Alpha360``'s arguments, ``GraphOptions`` and ``Eligibility``, whose rules are all on by default.

    Stock models get statistics of the graphs as columns; ``VGCNN`` gets the graphs. No feature processor is a default.
    """

    own_arguments = tuple(options.names(GraphOptions, Eligibility))
    data_loader: GraphLoader

    def __init__(self, instruments: Any = "all", start_time: Day = None, end_time: Day = None, **kwargs: Any) -> None:
        super().__init__(instruments, start_time, end_time, **{"infer_processors": []} | kwargs)

    def _panel_loader(self, stock: QlibDataLoader, own: dict[str, Any]) -> GraphLoader:
        name = type(self).__name__
        eligibility = options.parse(name, Eligibility, asdict(TRADABLE) | own)
        return GraphLoader(stock, eligibility, options.parse(name, GraphOptions, own))
