"""Daily returns of what a portfolio is measured against."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from qlib_ext.analysis.universes import WEIGHTS_LAST
from qlib_ext.data.panel import shift
from qlib_ext.data.provider import Provider, is_index
from qlib_ext.data.side import SideStore
from qlib_ext.errors import DataError
from qlib_ext.portfolio.quotes import Quotes

# A code, several to average, or daily returns.
Benchmark: TypeAlias = str | Sequence[str] | pd.Series

# A benchmark may lack this many days, or this share of them if that is more.
GAP_DAYS, GAP_SHARE = 3, 0.05
# The share of an index's weight that must have prices for its members to stand for it.
MIN_WEIGHT_COVERED = 0.8


def price_returns(provider: Provider, benchmark: Benchmark, days: pd.DatetimeIndex) -> tuple[np.ndarray, np.ndarray]:
    """The benchmark's returns as Qlib has them, which loses any move across a gap in its prices, and in full."""
    if isinstance(benchmark, pd.Series):
        given = benchmark.set_axis(pd.DatetimeIndex(benchmark.index)).reindex(days).to_numpy(float)
        _check_cover("series", ~np.isnan(given), days, provider)
        return np.nan_to_num(given), np.nan_to_num(given)

    codes = [benchmark] if isinstance(benchmark, str) else [str(code) for code in np.atleast_1d(np.array(benchmark))]
    quotes = Quotes(provider, codes, provider.days(days[0], days[-1], before=1))
    close = quotes.close
    known = ~np.isnan(close[-len(days) :])
    absent = [code for code in codes if not len(provider.series(code, "close")[1])]
    _check_cover(", ".join(absent or codes), known.any(1) & (not absent), days, provider)
    in_qlib, in_full = (
        pd.DataFrame(close / before - 1, dtype=float).mean(axis=1).fillna(0).to_numpy()[-len(days) :]
        for before in (shift(close, 1), quotes.previous_close.astype(float))
    )
    return in_qlib, in_full


def total_returns(provider: Provider, index: str, days: pd.DatetimeIndex) -> np.ndarray | None:
    """An index's returns with dividends, from its members' adjusted prices; None if no weights of it were imported.

    Each day's weights are the latest known the day before, drifted with prices since. A day is NaN if there are none
    of the last year, or if too little of the weight has prices.
    """
    if (rows := _published(provider, index)) is None:
        return None
    returns = np.full(len(provider.calendar), np.nan)
    first, last = provider.calendar.get_indexer(days[[0, -1]])
    for base, _, values in _drifted(provider, rows, first, last):
        value = values.sum(axis=1)
        returns[base + 1 : base + len(value)] = value[1:] / value[:-1] - 1
    return returns[first : last + 1]


def member_weights(provider: Provider, index: str, days: pd.DatetimeIndex, stocks: pd.Index) -> np.ndarray | None:
    """An index's ``(day, stock)`` weights at each close: the latest known by then, drifted with prices since.

    Members without prices are left out, and the rest sum to 1. None, or a day of 0s, as for ``total_returns``.
    """
    if (rows := _published(provider, index)) is None:
        return None
    weights = np.zeros((len(days), len(stocks)))
    first, last = provider.calendar.get_indexer(days[[0, -1]])
    for base, members, values in _drifted(provider, rows[rows["known"] <= days[-1]], first, last):
        start = max(provider.calendar.searchsorted(members["known"].iloc[0]), first)
        columns = stocks.get_indexer(members["stock"])
        values = values[start - base :, columns >= 0]
        stretch = weights[start - first :][: len(values)]
        stretch[:] = 0
        stretch[:, columns[columns >= 0]] = values / values.sum(axis=1, keepdims=True)
    return weights


def _published(provider: Provider, index: str) -> pd.DataFrame | None:
    timeline = SideStore(provider.root).timeline("index-weights")
    if timeline is None or not (rows := timeline.rows[timeline.rows["index"] == index.upper()]).size:
        return None
    return rows


def _drifted(
    provider: Provider, rows: pd.DataFrame, first: int, last: int
) -> Iterator[tuple[int, pd.DataFrame, np.ndarray]]:
    """Each set of weights that bears on the calendar positions ``first`` to ``last``, oldest first.

    Yields the position that it describes, its priced members, and their ``(day, member)`` values up to the next set's.
    """
    # Weights describe the close of their date, or of the last trading day before it.
    rows = rows.assign(base=provider.calendar.searchsorted(rows["known"], side="right") - 1)
    bases = np.unique(rows["base"][rows["base"].between(0, last)])
    bases = bases[max(bases.searchsorted(first) - 1, 0) :]
    if not len(bases):
        return
    rows = rows[rows["base"].isin(bases)]
    rows = rows[rows["known"] == rows.groupby("base")["known"].transform("max")]
    quotes = Quotes(provider, rows["stock"].unique(), provider.calendar[bases[0] : last + 1])
    for (base, members), following in zip(rows.groupby("base"), [*bases[1:], last], strict=True):
        end = min(following, provider.calendar.searchsorted(provider.calendar[base] + WEIGHTS_LAST, "right") - 1)
        stretch = quotes.mark[base - bases[0] : end - bases[0] + 1, quotes.stocks.get_indexer(members["stock"])]
        weights, priced = members["weight"].to_numpy(float), stretch[0] > 0
        if weights[priced].sum() >= MIN_WEIGHT_COVERED:
            yield base, members[priced], stretch[:, priced] * (weights[priced] / stretch[0, priced])


def _check_cover(name: str, known: np.ndarray, days: pd.DatetimeIndex, provider: Provider) -> None:
    missing = days[~known]
    if len(missing) == len(days) or len(missing) > max(GAP_DAYS, GAP_SHARE * len(days)):
        symbols = pd.Index(list(provider.bins.folders), dtype=str)
        raise DataError(
            f"The benchmark {name} has no data on {len(missing):,} of the backtest's {len(days):,} days, from "
            f"{missing[0]:%Y-%m-%d} to {missing[-1]:%Y-%m-%d}. Choose other dates or another benchmark; the indices in "
            f"{provider.root} are: {', '.join(symbols[is_index(symbols)][:12]) or 'none'}."
        )
