"""The days on which finished runs may be chosen between, or weighted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from qlib_ext.analysis.factor import Factor
from qlib_ext.analysis.labels import forward_returns
from qlib_ext.analysis.options import FactorOptions
from qlib_ext.analysis.signal import Predictions, Signal
from qlib_ext.data.provider import Provider, is_index
from qlib_ext.errors import DataError
from qlib_ext.experiments.windows import Window

MIN_DAYS = 10


def label_horizon(scores: Signal, label: Predictions | None, provider: Provider) -> int:
    """The days of the return that a run's label is, or is most like."""
    return Factor.of(scores, provider, FactorOptions(), label).label.horizon


def validation_days(
    windows: Sequence[Window], horizons: Sequence[int], judged: int, before: int, calendar: pd.DatetimeIndex
) -> pd.DatetimeIndex:
    """The days of every ``valid`` segment whose ``judged``-day return, from the next close, nobody has trained on.

    Args:
        horizons: The days of each window's own label.
        before: The position of the first day that no return may reach.
    """
    days = np.arange(max(before - judged - 1, 0))
    for window, horizon in zip(windows, horizons, strict=True):
        train, valid = window["train"], window["valid"]
        unseen = (days >= train[-1] + horizon) | (days + judged <= train[0])
        days = days[unseen & (days >= valid.start) & (days < valid.stop) & ~np.isin(days, train)]
    if len(days) < MIN_DAYS:
        spans = {f"{calendar[each['valid'][0]]:%Y-%m-%d} to {calendar[each['valid'][-1]]:%Y-%m-%d}" for each in windows}
        raise DataError(
            f"The valid segments ({'; '.join(sorted(spans))}) share {len(days)} days that no run trained on and whose "
            f"{judged}-day return ends before {calendar[before]:%Y-%m-%d}; {MIN_DAYS} are needed. Give the workflows "
            "one valid segment, longer than the label and before the test."
        )
    return calendar[days]


def on_grid(signal: Signal, days: pd.DatetimeIndex, stocks: pd.Index) -> np.ndarray:
    return pd.DataFrame(signal.scores, signal.days, signal.stocks).reindex(index=days, columns=stocks).to_numpy()


def tradable_returns(provider: Provider, days: pd.DatetimeIndex, stocks: pd.Index, horizon: int) -> np.ndarray:
    """``(day, stock)``, from the next close; NaN for an index."""
    span = provider.days(days[0], days[-1], after=horizon + 1)
    returns = forward_returns(provider.read(stocks, ["close"], span)["close"], horizon)[span.get_indexer(days)]
    return np.where(is_index(stocks), np.nan, returns)
