"""Copies of a provider in which the future is different. The source is only read."""

import shutil
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from qlib_ext.data.kinds import KINDS
from qlib_ext.data.provider import SIMULATED_MARK, Provider
from qlib_ext.data.side import SideStore
from qlib_ext.data.writer import ProviderWriter, new_provider

Bars = dict[str, np.ndarray]
Change = Callable[[str, int, Bars], Bars]

PRICES = ("open", "high", "low", "close", "adjclose", "vwap", "amount")
NOISE = 0.2
FACTOR_NOISE = 0.01  # more would look like a split, and splits tell how a provider's whole past was adjusted
SUSPENDED, DELISTED, RESHUFFLED = 0.1, 0.1, 0.3  # shares of the days, and of the stocks


def scramble(source: Provider, dest: Path, day: pd.Timestamp) -> None:
    """Copy a provider, with other prices, suspensions, delistings, members and side data after ``day``.

    The calendar stays, as it is known in advance. So do the splits, which only undo the provider's own adjustment.
    """
    random, calendar = np.random.default_rng(0), source.calendar
    cut, later = calendar.searchsorted(day, side="right"), day + pd.Timedelta(days=1)
    stocks = np.array(source.bins.stocks)

    def other_future(stock: str, start: int, bars: Bars) -> Bars:
        kept, length = max(cut - start, 0), len(next(iter(bars.values())))
        future = _other_bars({field: values[kept:] for field, values in bars.items()}, max(length - kept, 0), random)
        stop = kept + 2 if random.random() < DELISTED else None
        return {field: np.concatenate([values[:kept], future[field]])[:stop] for field, values in bars.items()}

    def other_members(market: str, spans: pd.DataFrame) -> pd.DataFrame:
        if market == "all":
            return spans
        flipped = random.choice(stocks, int(RESHUFFLED * len(stocks)), replace=False)
        leaving = spans["stock"].str.upper().isin(flipped) & (spans["end"] > day)
        joining = np.setdiff1d(flipped, spans["stock"][leaving].str.upper())
        spans = spans.assign(end=spans["end"].mask(leaving, day))
        joined = pd.DataFrame({"stock": joining, "start": later, "end": calendar[-1]})
        return pd.concat([spans[spans["start"] <= spans["end"]], joined])

    copy(source, dest, other_future, other_members)
    original, store = SideStore(source.root), SideStore(folder=dest / "side")
    for kind in KINDS.values():
        if kind.name != "splits" and (timeline := original.timeline(kind.name)) is not None:
            _filter(store.folder / f"{kind.name}.parquet", pc.field("known") <= day.date())
            # The facts of the first day that has any, dealt to other stocks.
            rows = timeline.as_of(day)
            rows = rows if len(rows) else timeline.as_of(timeline.rows["known"].min())
            if len(rows):
                named = np.union1d(stocks, rows["stock"].to_numpy(str))
                others = dict(zip(named, random.permutation(named), strict=True))
                rows = rows.assign(
                    stock=rows["stock"].map(others),
                    known=later,
                    **dict.fromkeys(kind.dates, later - pd.offsets.QuarterEnd()),  # a report is about the past
                    **{name: rows[name] * random.uniform(0.5, 1, len(rows)) for name in kind.numbers},
                )
                store.write(kind.name, rows[rows.columns.intersection(kind.columns)])


def _other_bars(bars: Bars, length: int, random: np.random.Generator) -> Bars:
    other = {field: values * random.uniform(1 - NOISE, 1 + NOISE, length) for field, values in bars.items()}
    if "factor" in bars:
        other["factor"] = bars["factor"] * random.uniform(1 - FACTOR_NOISE, 1 + FACTOR_NOISE, length)
        if "close" in bars:
            # Traded prices are told by being whole cents, so they move by whole cents.
            with np.errstate(all="ignore"):
                before, after = bars["close"] / bars["factor"], other["close"] / bars["factor"]
                moved = (before + (after - before).round(2)) * other["factor"]
            other["close"] = np.where(bars["factor"] > 0, moved, other["close"])
    suspended = random.random(length) < SUSPENDED
    return {field: np.where(suspended, np.nan, values) for field, values in other.items()}


def jump(source: Provider, dest: Path, day: pd.Timestamp, split: bool) -> pd.Series:
    """Copy a provider in which every price doubles or halves in the night after ``day``; returns which, by symbol.

    No later return changes, not even by rounding.

    Args:
        split: Scale each stock's whole factor as well, which is what a later split does where factors hide splits.
    """
    cut, symbols = source.calendar.searchsorted(day, side="right"), list(source.bins.folders)
    jumps = pd.Series(np.resize([2.0, 0.5], len(symbols)), symbols)

    def overnight(stock: str, start: int, bars: Bars) -> Bars:
        first = max(cut - start, 0)
        for field in bars.keys() & PRICES:
            bars[field][first:] *= jumps[stock]
        if split and "factor" in bars:
            bars["factor"] *= jumps[stock]
        if "change" in bars:
            bars["change"][first : first + 1] = (1 + bars["change"][first : first + 1]) * jumps[stock] - 1
        return bars

    copy(source, dest, overnight)
    return jumps


def copy(
    source: Provider,
    dest: Path,
    change: Change,
    members: Callable[[str, pd.DataFrame], pd.DataFrame] = lambda market, spans: spans,
    symbols: Collection[str] | None = None,
) -> None:
    """Write what ``source`` serves to a new folder, with its side data inside, wherever that was kept.

    Args:
        change: Takes a symbol, the calendar position of its first bar and its fields, and gives the fields to write.
        members: Likewise for a market's spans.
        symbols: Keep to these.
    """
    with new_provider(dest, source.calendar) as writer:
        for symbol in source.bins.folders if symbols is None else symbols:
            _copy_bars(source, writer, symbol, change)
        for market in source.markets:
            spans = source.spans(market)
            spans = spans if symbols is None else spans[spans["stock"].str.upper().isin(symbols)]
            writer.market(market, members(market, spans))
        if source.simulated:
            shutil.copyfile(source.root / SIMULATED_MARK, writer.root / SIMULATED_MARK)
        (writer.root / "side").mkdir()
        for kind in KINDS:
            if (path := SideStore(source.root).folder / f"{kind}.parquet").is_file():
                copied = Path(shutil.copyfile(path, writer.root / "side" / path.name))
                if symbols is not None:
                    _filter(copied, pc.field("stock").isin(list(symbols)) | pc.field("ended"))


def _copy_bars(source: Provider, writer: ProviderWriter, symbol: str, change: Change) -> None:
    files = {field: source.series(symbol, field) for field in source.bins.fields(symbol)}
    if files := {field: series for field, series in files.items() if len(series[1])}:
        start = min(first for first, _ in files.values())
        stop = max(first + len(values) for first, values in files.values())
        bars = {
            field: np.pad(values, (first - start, stop - first - len(values)), constant_values=np.nan)
            for field, (first, values) in files.items()
        }
        writer.bars(symbol, start, change(symbol, start, bars))


def _filter(path: Path, keep: pc.Expression) -> None:
    """Drop rows from a copy of a side store's file. The store has no file for a kind without rows."""
    with pq.ParquetFile(path) as file:
        table = file.read().filter(keep)
    path.unlink()
    if len(table):
        pq.write_table(table, path)
