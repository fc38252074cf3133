"""What is wrong with a provider, with counts and examples."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from exchange_calendars.exchange_calendar_xshg import XSHGExchangeCalendar

from qlib_ext.data.bins import INDEX_PREFIXES, place
from qlib_ext.data.boards import USUAL_LIMIT, WIDE_LIMITS
from qlib_ext.data.caps import traded_prices
from qlib_ext.data.corrections import Correction, flat_bars, unreachable_folders
from qlib_ext.data.provider import Provider, is_index, membership
from qlib_ext.data.side import SideStore
from qlib_ext.errors import DataError

EXAMPLES = 3
JUMP = 0.5
# The daily limit spares a new stock's first days.
LIMIT_SLACK, FREE_DAYS = 0.02, 5
# Even in quiet years, more than this share of A-shares is delisted.
DELISTED_A_YEAR = 0.001
PRICE_FIELDS = ("open", "high", "low", "close", "volume", "change")

# Each fault's name, what its count counts, and what follows from it; in the order of the report.
FAULTS = {
    Correction.FOLDERS: ("folders", "On this file system stock Qlib finds no rows."),
    Correction.PERCENT: ("symbols", "In stock Qlib, a limit of 0.095 blocks nearly every order."),
    Correction.FLAT_BARS: ("bars", "Stock Qlib trades on these days, and its volume ratios overflow."),
    Correction.VOLUME: ("stocks whose factor is not 1", "Volume jumps at splits, and close * volume is not turnover."),
    "damaged files": ("files", "They are cut off, or do not fit the calendar. Get or write the data again."),
    "missing fields": ("files", "These fields are NaN."),
    "impossible bars": ("bars", "The close is not a positive number, or the high is below the low."),
    "flat bars among NaN suspensions": ("bars", "They are read as days of trading. If they are not, make them NaN."),
    "members without prices": ("members", "The market is smaller than its list, and these are never scored."),
    "days on which no member has a price": ("days", "Nothing is scored or traded."),
    "trading days missing from the calendar": ("days", "The next day's move spans them, and so do labels."),
    "one-day moves above 50%": ("moves", "Mostly bad adjustments, or resumptions; they reach labels and backtests."),
    "one-day falls beyond the daily limit": (
        "falls",
        "Mostly splits that the prices are not adjusted for, or from the wrong day; they reach labels and backtests.",
    ),
    "markets short of members": ("market-days", "The list has fewer stocks than the index."),
    "hardly any delisted stock": ("delisted", "Survivorship: the failures are missing, which flatters results."),
    "indices listed as stocks": ("entries", "Stock Qlib's handlers rank them with the stocks."),
    "no factor": ("symbols", "If Qlib's backtest loads one, it drops 100-share lots for every stock."),
    "no vwap or amount": ("stocks", "60 of Alpha360's 360 columns are empty, and nothing can trade at vwap."),
    "close / factor is not the traded price": (
        "stocks",
        'Caps or turnover made from it are wrong and leak later splits. Run "qlib-ext data import splits FILE".',
    ),
    "no side data": ("kinds", 'Caps, industries and ST flags come from "qlib-ext data import KIND FILE".'),
    "suspensions as NaN": ("stock-days", "This is Qlib's convention, but windows and labels have gaps."),
}


@dataclass(frozen=True)
class Fault:
    """``corrected`` says that ``Provider`` reads past it, and that ``repair`` writes a copy without it."""

    name: str
    count: int
    unit: str
    examples: tuple[str, ...]
    effect: str
    corrected: bool


# A fault's name, a count to add to it, and some examples.
Finding = tuple[str, int, Sequence[str]]


def check(provider: Provider) -> list[Fault]:
    """Read every daily file once. Faults other than the corrected ones are those of the data as corrected."""
    scan = _Scan(provider)
    counts: dict[str, int] = defaultdict(int)
    examples: dict[str, list[str]] = defaultdict(list)
    for findings in (scan.files(), scan.markets(), scan.whole()):
        for name, count, seen in findings:
            counts[name] += count
            examples[name] += seen[: EXAMPLES - len(examples[name])]
    return [
        Fault(str(name), counts[name], unit, tuple(examples[name]), effect, name in provider.corrections)
        for name, (unit, effect) in FAULTS.items()
        if name in counts
    ]


class _Scan:
    """``files`` must run first: it notes which symbol has a price on which day."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.dates = provider.calendar.strftime("%Y-%m-%d").tolist()
        self.symbols = pd.Index(list(provider.bins.folders), dtype=str)
        self.priced = np.zeros((len(self.symbols), len(self.dates)), bool)
        calendar = provider.calendar
        weekdays = pd.bdate_range(calendar[0], min(calendar[-1], XSHGExchangeCalendar.bound_max()))
        self.missing_days = weekdays.difference(XSHGExchangeCalendar.precomputed_holidays()).difference(calendar)
        self.after_gap = np.isin(np.arange(len(calendar)), calendar.searchsorted(self.missing_days))

    def files(self) -> Iterator[Finding]:
        for row, symbol in enumerate(self.symbols.tolist()):
            series = {}
            fields = self.provider.bins.fields(symbol)
            for field in fields:
                try:
                    start, values = self.provider.series(symbol, field)
                    fits = 0 <= start <= len(self.dates) - len(values)
                except DataError:
                    fits = False
                if fits:
                    series[field] = start, values
                else:
                    yield "damaged files", 1, [f"{symbol} {field}"]
            if missing := [f"{symbol} {field}" for field in PRICE_FIELDS if field not in fields]:
                yield "missing fields", len(missing), missing
            if "factor" not in fields:
                yield "no factor", 1, [symbol]
            if "vwap" not in fields and "amount" not in fields and not symbol.startswith(INDEX_PREFIXES):
                yield "no vwap or amount", 1, [symbol]
            if "close" in series:
                start, close = series["close"]
                place(self.priced[row], start, ~np.isnan(close))
                if len(series) == len(fields):
                    yield from self._bars(symbol, series)

    def _bars(self, symbol: str, series: dict[str, tuple[int, np.ndarray]]) -> Iterator[Finding]:
        bins, corrections = self.provider.bins, self.provider.corrections
        start, close = series["close"]
        on_days = {
            name: values for name, (first, values) in series.items() if (first, len(values)) == (start, len(close))
        }
        at = np.flatnonzero(~np.isnan(close))

        def found(name: str, positions: np.ndarray) -> Iterator[Finding]:
            if len(positions):
                yield name, len(positions), [f"{symbol} on {self.dates[positions[-1]]}"]

        impossible = (close <= 0) | np.isinf(close) | (on_days.get("high", close) < on_days.get("low", close))
        yield from found("impossible bars", start + np.flatnonzero(impossible))
        with np.errstate(all="ignore"):
            moves = close[1:] / close[:-1] - 1
        yield from found("one-day moves above 50%", start + 1 + np.flatnonzero(abs(moves) > JUMP))
        yield from found("one-day falls beyond the daily limit", self._falls(symbol, start + 1, moves))
        if Correction.FLAT_BARS in corrections:
            yield from found(Correction.FLAT_BARS, flat_bars(bins, symbol))
        elif not symbol.startswith(INDEX_PREFIXES):
            yield from found("suspensions as NaN", start + np.flatnonzero(np.isnan(close)))
            if np.count_nonzero(on_days.get("volume", close) > 0) < len(at):
                yield from found("flat bars among NaN suspensions", flat_bars(bins, symbol))
        if Correction.PERCENT in corrections and len(at) and "change" in on_days:
            yield (
                Correction.PERCENT,
                1,
                [f"{symbol} has {on_days['change'][at[-1]] * 100:.2f} on {self.dates[start + at[-1]]}"],
            )
        if Correction.VOLUME in corrections and "factor" in series and (abs(series["factor"][1] - 1) > 0).any():
            yield Correction.VOLUME, 1, [symbol]

    def _falls(self, symbol: str, start: int, moves: np.ndarray) -> np.ndarray:
        """The calendar positions of the ``moves`` that are further down than the exchange allows."""
        at = FREE_DAYS + np.flatnonzero(moves[FREE_DAYS:] < -USUAL_LIMIT - LIMIT_SLACK)
        for board, (since, limit) in WIDE_LIMITS.items():
            if symbol.startswith(board):
                at = at[(start + at < bisect_left(self.dates, since)) | (moves[at] < -limit - LIMIT_SLACK)]
        return start + at[~self.after_gap[start + at]]

    def markets(self) -> Iterator[Finding]:
        calendar = self.provider.calendar
        priced = self.priced.any(axis=1)
        empty = np.zeros(len(calendar), bool)
        for market in self.provider.markets:
            spans = self.provider.spans(market)
            spans["stock"] = spans["stock"].str.upper()
            codes = pd.Index(spans["stock"].unique())
            if len(indices := codes[is_index(codes)]):
                yield "indices listed as stocks", len(indices), [f"{', '.join(indices[:EXAMPLES])} in {market}"]
            stocks = codes[~is_index(codes)]
            if len(absent := stocks.difference(self.symbols[priced])):
                yield "members without prices", len(absent), [f"{len(absent)} of {market}, such as {absent[0]}"]
            member = membership(spans, calendar, stocks)
            sizes = np.count_nonzero(member, axis=1)
            rows = self.symbols.get_indexer(stocks)
            traded = (self.priced[rows[rows >= 0]] & member.T[rows >= 0]).any(axis=0)
            empty |= (sizes > 0) & ~traded
            if (size := re.fullmatch(r"csi(\d+)", market)) and not self.provider.simulated:
                short = np.flatnonzero((sizes > 0) & (sizes < int(size[1])))
                if len(short):
                    day = short[sizes[short].argmin()]
                    yield "markets short of members", len(short), [f"{market} has {sizes[day]} on {self.dates[day]}"]
        if empty.any():
            yield (
                "days on which no member has a price",
                int(empty.sum()),
                [self.dates[day] for day in empty.nonzero()[0]],
            )

    def whole(self) -> Iterator[Finding]:
        provider, calendar = self.provider, self.provider.calendar
        if folders := unreachable_folders(provider.bins):
            yield Correction.FOLDERS, len(folders), folders

        if len(missing := self.missing_days):
            months = missing.strftime("%Y-%m").value_counts(sort=False).nlargest(EXAMPLES)
            yield (
                "trading days missing from the calendar",
                len(missing),
                [f"{n} in {month}" for month, n in months.items()],
            )

        priced = self.priced[~is_index(self.symbols) & self.priced.any(axis=1)]
        # A year without a price, since shorter silences at the end are mostly suspensions.
        gone = int((~priced[:, -250:].any(axis=1)).sum())
        if gone < int(DELISTED_A_YEAR * priced[:, :-250].sum() / 250):
            yield (
                "hardly any delisted stock",
                gone,
                [f"{len(priced) - gone:,} of {len(priced):,} traded in the last year"],
            )

        store = SideStore(provider.root)
        if absent := [kind for kind in ("shares", "industry", "st") if not store.has(kind)]:
            yield "no side data", len(absent), absent
        if len(priced) and traded_prices(provider, [], calendar[:1]) is None:
            yield "close / factor is not the traded price", len(priced), provider.bins.stocks
