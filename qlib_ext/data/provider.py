"""A Qlib data folder, read straight from its files."""

import logging
import os
from collections.abc import Iterable, Sequence
from datetime import date
from functools import cache, cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from qlib_ext.data.bins import INDEX_PREFIXES, Bins, Series, place
from qlib_ext.data.conventions import needed_corrections
from qlib_ext.data.corrections import CorrectedBins, Correction
from qlib_ext.data.panel import Panel
from qlib_ext.data.size import check_size
from qlib_ext.errors import ConfigError, DataError

log = logging.getLogger(__name__)

DEFAULT_ROOT = "~/.qlib/qlib_data/cn_data"
SIMULATED_MARK = "SIMULATED"
BLOCK = 64

Day: TypeAlias = str | date | pd.Timestamp | None


def default_root() -> Path:
    """Where Qlib looks when it is given no ``provider_uri``."""
    return Path(os.environ.get("QLIB_PROVIDER_URI", DEFAULT_ROOT)).expanduser()


def is_index(stocks: pd.Index) -> np.ndarray:
    """Which codes are market indices, which providers list among their stocks."""
    return np.asarray(stocks.str.upper().str.startswith(INDEX_PREFIXES), dtype=bool)


class Provider:
    """Daily data in Qlib's layout: ``calendars/``, ``instruments/`` and ``features/``."""

    def __init__(self, root: str | Path | None = None) -> None:
        self.root = default_root() if root is None else Path(root).expanduser()
        if not (self.root / "calendars" / "day.txt").is_file():
            raise DataError(
                f'No market data in {self.root}. Run "qlib-ext data get". To try a simulated market, '
                'run "qlib-ext data simulate DEST" and set QLIB_PROVIDER_URI to DEST.'
            )
        self.bins = Bins(self.root)

    @property
    def simulated(self) -> bool:
        return (self.root / SIMULATED_MARK).exists()

    @cached_property
    def calendar(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex((self.root / "calendars" / "day.txt").read_text().split(), name="datetime")

    @property
    def markets(self) -> list[str]:
        return sorted(path.stem for path in (self.root / "instruments").glob("*.txt"))

    def days(self, start: Day = None, end: Day = None, before: int = 0, after: int = 0) -> pd.DatetimeIndex:
        """Trading days from ``start`` to ``end``, widened by as many of ``before`` and ``after`` days as exist."""
        first, stop = self.calendar.slice_locs(*(None if day is None else pd.Timestamp(day) for day in (start, end)))
        if first >= stop:
            raise DataError(
                f"No trading day lies between {start} and {end}: "
                f"{self.root} covers {self.calendar[0]:%Y-%m-%d} to {self.calendar[-1]:%Y-%m-%d}."
            )
        return self.calendar[max(first - before, 0) : stop + after]

    def spans(self, market: str) -> pd.DataFrame:
        """When each stock belonged to a market: columns ``stock``, ``start`` and ``end``, both days included."""
        if market.lower() not in self.markets:
            raise ConfigError(f'Unknown market "{market}". {self.root} has: {", ".join(self.markets)}.')
        return pd.read_csv(
            self.root / "instruments" / f"{market.lower()}.txt",
            sep="\t",
            usecols=[0, 1, 2],
            names=["stock", "start", "end"],
            dtype={"stock": str},
            parse_dates=["start", "end"],
        )

    @property
    def corrections(self) -> tuple[Correction, ...]:
        """What stock Qlib would misread here, and ``series`` and ``read`` put right. Empty for a sound provider."""
        return self._corrected.corrections

    @cached_property
    def _corrected(self) -> CorrectedBins:
        corrections = needed_corrections(self.root)
        if corrections:
            _log_once(self.root.resolve(), corrections)
        return CorrectedBins(self.bins, corrections)

    def series(self, stock: str, field: str) -> Series:
        """One file, corrected: the calendar position of its first value, and its values. A missing file has none."""
        return self._corrected.series(stock, field)

    def read(self, stocks: Sequence[str] | pd.Index, fields: Iterable[str], days: pd.DatetimeIndex) -> Panel:
        """Read ``fields``, corrected, for consecutive ``days``. A field or stock with no file is NaN."""
        codes, fields = pd.Index(stocks, name="instrument"), list(fields)
        check_size(f"Reading {len(codes):,} stocks", len(codes) * len(days), 4 * len(fields) + 2)
        names = codes.tolist()
        offset = self.calendar.get_loc(days[0])
        listed = np.zeros((len(codes), len(days)), bool)
        arrays = {field: np.empty((len(days), len(codes)), np.float32) for field in fields}
        # Files run along days. Turning a few stocks at a time stays within the cache.
        block = np.empty((BLOCK, len(days)), np.float32)
        for first in range(0, len(names), BLOCK):
            batch = names[first : first + BLOCK]
            for field, array in arrays.items():
                block.fill(np.nan)
                for row, stock in enumerate(batch):
                    start, values = self.series(stock, field)
                    listed[first + row, place(block[row], start - offset, values)] = True
                array[:, first : first + BLOCK] = block[: len(batch)].T
        return Panel(days, codes, arrays, listed.T.copy())

    def listed(self, stocks: pd.Index, fields: Sequence[str], days: pd.DatetimeIndex) -> np.ndarray:
        """The ``listed`` of ``read``, without the memory for its values."""
        offset, listed = self.calendar.get_loc(days[0]), np.zeros((len(stocks), len(days)), bool)
        for row, stock in zip(listed, stocks.tolist(), strict=True):
            for start, values in (self.bins.series(stock, field) for field in fields):
                row[max(start - offset, 0) : max(start - offset + len(values), 0)] = True
        return listed.T.copy()


@cache
def _log_once(root: Path, corrections: tuple[Correction, ...]) -> None:
    log.warning(
        'Corrected while reading %s: %s. Stock Qlib misreads this data; "qlib-ext data repair" writes a copy for it.',
        root,
        ", ".join(corrections),
    )


def membership(spans: pd.DataFrame, days: pd.DatetimeIndex, stocks: pd.Index) -> np.ndarray:
    """The ``(day, stock)`` mask of the cells that ``Provider.spans`` covers."""
    member = np.zeros((len(days), len(stocks)), bool)
    starts, stops = days.searchsorted(spans["start"]), days.searchsorted(spans["end"], side="right")
    for column, start, stop in zip(stocks.get_indexer(spans["stock"]), starts, stops, strict=True):
        if column >= 0:
            member[start:stop, column] = True
    return member


def spans_of(member: np.ndarray, days: pd.DatetimeIndex, stocks: pd.Index) -> pd.DataFrame:
    """The inverse of ``membership``: one span for each run of True days."""
    columns, edges = np.nonzero(np.diff(member.T, prepend=False, append=False))
    return pd.DataFrame({"stock": stocks[columns[::2]], "start": days[edges[::2]], "end": days[edges[1::2] - 1]})
