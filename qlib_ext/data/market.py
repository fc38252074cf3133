"""The whole market around some stocks: what their daily features and derived concepts are measured against."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from qlib_ext.data import concepts, features
from qlib_ext.data.panel import Panel
from qlib_ext.data.provider import Provider, is_index, membership

LOOKBACK = max(features.LOOKBACK, concepts.LOOKBACK)


class Market:
    """Serves arrays on a ``(days, stocks)`` grid. It reads no day after the grid's last."""

    def __init__(self, provider: Provider, days: pd.DatetimeIndex, stocks: pd.Index) -> None:
        self.provider, self.days, self.stocks = provider, days, stocks.str.upper()

    def features(self, extra: Sequence[Callable[[Panel], np.ndarray]]) -> np.ndarray:
        """``features.daily_features``, followed by what each of ``extra`` computes on the market's own grid."""
        panel, member = self._whole
        skip = len(panel.days) - len(self.days)
        values = np.empty((len(self.days), len(panel.stocks), len(extra)), np.float32)
        for column, compute in enumerate(extra):
            values[..., column] = compute(panel)[skip:]
        return features.daily_features(panel, member, values, self.stocks.get_indexer(panel.stocks), skip)

    def listed(self) -> np.ndarray:
        panel, _ = self._whole
        return self._own(panel.listed)

    def suspended(self) -> np.ndarray:
        panel, _ = self._whole
        return self._own(panel.listed & np.isnan(panel["close"]))

    def returns(self, before: int) -> pd.DataFrame:
        """Of the whole market, close to close, from ``before`` days before the grid; NaN without both closes."""
        panel, member = self._whole
        closes = pd.DataFrame(panel["close"], columns=panel.stocks)
        rows = range(len(closes) - len(self.days) - before, len(closes))
        return (closes / closes.shift() - 1).where(member).reindex(rows)

    def clusters(self) -> concepts.Concepts:
        panel, member = self._whole
        found = concepts.from_comovement(panel, member, skip=len(panel.days) - len(self.days))
        return concepts.Concepts(self._own(found.chosen), found.sets)

    def _own(self, values: np.ndarray) -> np.ndarray:
        return values[-len(self.days) :].take(self._whole[0].stocks.get_indexer(self.stocks), axis=1)

    @cached_property
    def _whole(self) -> tuple[Panel, np.ndarray]:
        days = self.provider.days(self.days[0], self.days[-1], before=LOOKBACK)
        spans = self.provider.spans("all").assign(stock=lambda rows: rows["stock"].str.upper())
        spans = spans[(spans["start"] <= days[-1]) & (spans["end"] >= days[0]) & ~is_index(pd.Index(spans["stock"]))]
        stocks = self.stocks.union(spans["stock"].unique()).sort_values()
        return self.provider.read(stocks, features.FIELDS, days), membership(spans, days, stocks)
