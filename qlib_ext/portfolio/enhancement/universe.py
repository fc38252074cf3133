"""All that is read from a provider: the whole market's quotes, the benchmark's weights and the risk model."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from qlib_ext.analysis.prices import usable_vwap
from qlib_ext.analysis.signal import check_grid
from qlib_ext.analysis.universes import INDICES
from qlib_ext.data.provider import Provider
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.portfolio.benchmark import MIN_WEIGHT_COVERED, member_weights
from qlib_ext.portfolio.enhancement.factors import Risk, RiskModel
from qlib_ext.portfolio.enhancement.options import Mandate
from qlib_ext.portfolio.enhancement.replication import Replication
from qlib_ext.portfolio.enhancement.risk import EstimatedModel, ExtraStyles
from qlib_ext.portfolio.enhancement.supplied import SuppliedModel
from qlib_ext.portfolio.quotes import Quotes
from qlib_ext.portfolio.rules import states

# With fewer of the benchmark's members priced, a day is a hole in the data. In July 2015 half were suspended.
MIN_PRICED = 0.1


class VwapQuotes(Quotes):
    """Where a bar has no usable vwap, the mean of its four prices stands in, as in the group tests."""

    @cached_property
    def vwap(self) -> tuple[np.ndarray, str]:
        """The prices, and what they are in words."""
        once = self.provider.read(self.stocks, ["open", "vwap"], self.days).fields
        prices, description = usable_vwap({**once, **{field: self[field] for field in ("high", "low", "close")}})
        np.copyto(prices, self.mark, where=np.isnan(self.close) | ~(prices > 0))
        return prices, description

    def price(self, field: str) -> np.ndarray:
        return self.vwap[0] if field == "vwap" else super().price(field)


class Universe:
    """Serves any number of signals and limits, for the ``mandate``'s benchmark and risk options.

    Attributes:
        days: The days of trading, after the one at whose close the first target is set.
        mark: The last close so far, ``(day, stock)``; 0 before a stock's first.
        weights: The benchmark's at each close, ``(day, stock)``; 0 throughout a day without any.
        is_open: By day, whether the data has prices.
    """

    def __init__(
        self, provider: Provider, days: pd.DatetimeIndex, mandate: Mandate, extra: ExtraStyles | None = None
    ) -> None:
        if mandate.risk.exposures and extra is None:
            raise ConfigError("Only Qlib can read exposures. Use EnhancementRecord or IndexEnhancement.")
        self.provider, self.index = provider, _index(mandate)
        self._risk_options = mandate.risk
        self.days = provider.days(days[0], days[-1], before=1)
        self.stocks = pd.Index(provider.bins.stocks, name="instrument")
        check_grid("Enhancing an index in a market", len(self.days), len(self.stocks))
        if (weights := member_weights(provider, self.index, self.days, self.stocks)) is None:
            raise DataError(f"No weights of {self.index} are imported. {self._import_weights}")
        self.weights = weights
        self.quotes = VwapQuotes(provider, self.stocks, self.days)
        self.mark = np.nan_to_num(self.quotes.mark)
        members = weights > 0
        self.is_open = (members & (self.quotes.close > 0)).sum(axis=1) >= MIN_PRICED * members.sum(axis=1)
        self.model: RiskModel
        if mandate.risk.risk_model is None:
            self.model = EstimatedModel(provider, self.stocks, self.days, mandate.risk, extra)
        else:
            self.model = SuppliedModel(mandate.risk.risk_model, self.quotes)
        self._replication = Replication(provider, self.index, self.days, mandate.risk.window)

    def check_serves(self, mandate: Mandate) -> None:
        if (_index(mandate), mandate.risk) != (self.index, self._risk_options):
            raise ConfigError(
                f"This Universe is for {self.index} and {self._risk_options}, but the mandate has {_index(mandate)} "
                f"and {mandate.risk}. Give the mandate the same, or make a new Universe."
            )

    @cached_property
    def closing_state(self) -> np.ndarray:
        """The ``Cause`` that an order would have met at each close."""
        return states(self.quotes, "close")

    def benchmark(self, day: int) -> np.ndarray:
        """The day's ``weights``, which must be known."""
        if not self.weights[day].any():
            raise DataError(
                f"On {self.days[day]:%Y-%m-%d} {self.index} has no weights of the last year, or none of which "
                f"{MIN_WEIGHT_COVERED:.0%} have prices. {self._import_weights}"
            )
        return self.weights[day]

    def risk(self, day: int) -> Risk:
        """The forecast at the day's close, for returns against the price index."""
        return replace(self.model.risk(day, self.benchmark(day)), replication=self._replication.error(day))

    def returns(self, day: int) -> np.ndarray:
        """Each stock's from the close before; 0 in a suspension."""
        before = self.mark[day - 1].astype(float)
        return np.divide(self.mark[day], before, out=np.ones(len(before)), where=before > 0) - 1

    @property
    def _import_weights(self) -> str:
        return f'Run "qlib-ext data import index-weights FILE" with the weights of {self.index}.'


def _index(mandate: Mandate) -> str:
    return INDICES.get(mandate.benchmark.upper(), mandate.benchmark.upper())
