"""The prices at which stocks really traded, whatever a provider has done about splits.

In Qlib's official data ``close / factor`` is already divided by every later split, so a cap made from it is wrong and
tells the future. The ``splits`` table undoes that, and real prices being whole cents shows where it applies.
"""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from qlib_ext.data.provider import Provider
from qlib_ext.data.side import SideStore

log = logging.getLogger(__name__)

SAMPLE = 200
# Dividends alone hardly ever move a factor by this much in a day.
SPLIT_JUMP = 1.15
# A factor that holds splits jumps about once in ten stock-years; one that does not, less than once in a hundred.
JUMPS_PER_BAR = 0.02 / 243
# Enough prices to tell whole cents from chance.
LAST_BARS = 20
SEAM_BARS = 30
# A close under this share of the one before is beyond the daily limit.
BELOW_LIMIT = 0.89


@dataclass(frozen=True)
class TradedBars:
    """A stock's days with a price: their calendar positions, traded prices, and shares per share of the first day."""

    at: np.ndarray
    prices: np.ndarray
    growth: np.ndarray


@dataclass(frozen=True)
class TradedPrices:
    """Reads traded prices. ``hidden`` has the splits that the factor leaves out; None if it leaves out none."""

    provider: Provider
    hidden: dict[str, tuple[np.ndarray, np.ndarray]] | None

    @classmethod
    def of(cls, provider: Provider) -> "TradedPrices | None":
        timeline = SideStore(provider.root).timeline("splits")
        if timeline is not None:
            splits = dated_values(timeline.rows, "ratio", provider)
            jumped = list(_jumps_at_splits(provider, splits))
            holds_splits = np.mean(jumped) > 0.5 if jumped else _looks_traded(provider)
            return cls(provider, None if holds_splits else splits)
        if _looks_traded(provider):
            return cls(provider, None)
        _ask_for_splits(provider.root.resolve())
        return None

    def bars(self, stock: str) -> TradedBars:
        at, closes, factor = _unadjusted(self.provider, stock)
        growth = np.ones(len(at))
        if self.hidden is None:
            jumps = factor[1:] / factor[:-1]
            for bar in np.flatnonzero(jumps > SPLIT_JUMP):
                growth[bar + 1 :] *= jumps[bar]
        elif len(at) and stock.upper() in self.hidden:
            ex_days, ratios = self.hidden[stock.upper()]
            within = ex_days.searchsorted(len(self.provider.calendar))
            ex_bars = at.searchsorted(ex_days[:within])
            for bar, ratio in zip(ex_bars, ratios, strict=False):
                growth[bar:] *= ratio
            closes = _multiplied_back(closes, ex_bars, ratios)
        return TradedBars(at, closes, growth)


@cache
def _ask_for_splits(root: Path) -> None:
    """Once for each provider."""
    log.warning(
        "The prices in %s are divided by later splits, so traded prices and market caps cannot be known. "
        'Run "qlib-ext data import splits FILE".',
        root,
    )


def _multiplied_back(closes: np.ndarray, ex_bars: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Undo just the divisions that the provider made. Ratios beyond ``ex_bars`` are of splits after its calendar."""
    closes = closes.astype(float)
    splits = list(zip(ex_bars.tolist(), ratios.tolist(), strict=False))
    # The provider was made on some day after its last: only the splits up to then give whole cents.
    last = closes[-LAST_BARS:].copy()
    for bar, ratio in splits:
        last[: max(bar - len(closes) + len(last), 0)] *= ratio
    for ratio in ratios[len(splits) :]:
        if _in_cents(last):
            break
        last *= ratio
        closes *= ratio
    for bar, ratio in reversed(splits):
        closes[_divided_from(closes, bar, ratio) : bar] *= ratio
    return closes


def _divided_from(closes: np.ndarray, ex_bar: int, ratio: float) -> int:
    """The first bar that a split has divided: usually the stock's first.

    But a provider may have missed the split, or have been extended later with bars that alone were divided, as Qlib's
    was through 2020. Either leaves a fall by the ratio on or shortly before the ex-day, with whole cents before it.
    """
    first = max(ex_bar - SEAM_BARS, 0)
    window = closes[first : ex_bar + 1]
    moves = window[1:] / window[:-1]
    halfway = ratio**-0.5
    if not len(moves) or (moves.min() > halfway if ratio > 1 else moves.max() < halfway):
        return 0
    earlier = closes[max(first - LAST_BARS, 0) : min(max(first, LAST_BARS // 2), ex_bar)]
    if _in_cents(earlier):
        misfits = _off_cents(window[:-1]).astype(int) - _off_cents(window[:-1] * ratio)
        return first + 1 + int((misfits.cumsum() + abs(np.log(moves * ratio))).argmin())
    missed = ex_bar < len(closes) and moves[-1] < min(halfway, BELOW_LIMIT) and not _in_cents(earlier * ratio)
    return ex_bar if missed else 0


def _unadjusted(provider: Provider, stock: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """On the days that have both: calendar positions, ``close / factor`` and the factor."""
    (start, prices), (factor_start, factor) = provider.series(stock, "close"), provider.series(stock, "factor")
    first = max(start, factor_start)
    count = max(min(start + len(prices), factor_start + len(factor)) - first, 0)
    prices, factor = prices[first - start :][:count], factor[first - factor_start :][:count]
    priced = (prices > 0) & (factor > 0)
    factor = factor[priced]
    return priced.nonzero()[0] + first, prices[priced] / factor, factor


def _jumps_at_splits(provider: Provider, splits: dict[str, tuple[np.ndarray, np.ndarray]]) -> Iterator[bool]:
    """For a sample of large splits, whether the factor moved with them."""
    for stock in _sample(provider, among=splits):
        at, _, factor = _unadjusted(provider, stock)
        ex_days, ratios = splits[stock]
        for bar, ratio in zip(at.searchsorted(ex_days), ratios, strict=True):
            if 0 < bar < len(at) and ratio > SPLIT_JUMP:
                yield factor[bar] / factor[bar - 1] > ratio**0.5


def _looks_traded(provider: Provider) -> bool:
    """Whether factors jump as often as stocks split or, failing that, ``close / factor`` is in whole cents."""
    series = [_unadjusted(provider, stock)[1:] for stock in _sample(provider)]
    series = [(prices, factor) for prices, factor in series if len(prices)]
    if not series:
        return False
    jumps = sum((factor[1:] / factor[:-1] > SPLIT_JUMP).sum() for _, factor in series)
    if jumps > JUMPS_PER_BAR * sum(len(factor) for _, factor in series):
        return True
    return bool(np.mean([_in_cents(prices) for prices, _ in series]) >= 0.98)


def _off_cents(prices: np.ndarray) -> np.ndarray:
    cents = prices * 100.0
    return abs(cents - cents.round()) > 0.02 + 3e-7 * cents


def _in_cents(prices: np.ndarray) -> bool:
    return bool(np.count_nonzero(_off_cents(prices)) < 0.05 * len(prices))


def _sample(provider: Provider, among: Collection[str] | None = None) -> list[str]:
    """Stocks from all over the provider, so that what is decided does not depend on which stocks were asked for."""
    stocks = provider.bins.stocks if among is None else [stock for stock in provider.bins.folders if stock in among]
    return stocks[:: len(stocks) // SAMPLE + 1]


def dated_values(rows: pd.DataFrame, column: str, provider: Provider) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each stock's values, oldest first, with the calendar position from which each is known."""
    rows = rows.sort_values("known", kind="stable")
    known, values = provider.calendar.searchsorted(rows["known"]), rows[column].to_numpy()
    return {stock: (known[own], values[own]) for stock, own in rows.groupby("stock").indices.items()}
