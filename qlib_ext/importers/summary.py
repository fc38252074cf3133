"""What an import did."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from qlib_ext.data.merging import Written, stacked
from qlib_ext.data.provider import Provider, is_index
from qlib_ext.data.spells import EVERY_STOCK, coded

COUNTED = ("stock", "fund", "concept", "industry", "index")


@dataclass
class Tally:
    """What an import left out, by cause, and what it assumed."""

    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def skip(self, rows: pd.DataFrame, unwanted: pd.Series | np.ndarray, cause: str) -> pd.DataFrame:
        """The rows without the unwanted ones, which are counted."""
        if count := int(unwanted.sum()):
            self.skipped[cause] += count
            return rows[~np.asarray(unwanted)]
        return rows

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


@dataclass(frozen=True)
class Summary:
    """Prints as a few lines.

    Attributes:
        rows: The usable rows of the files.
        days: The distinct days on which they became known.
        counts: Distinct values of ``stock`` and of ``fund``, ``concept``, ``industry`` or ``index``.
        coverage: By market of the provider, if there is one, the share of its stocks that the rows mention.
        skipped: Rows left out, by cause.
        notes: What was assumed.
    """

    kind: str
    folder: Path
    rows: int
    days: pd.DatetimeIndex
    counts: Mapping[str, int]
    sources: tuple[str, ...]
    coverage: Mapping[str, float]
    skipped: Mapping[str, int]
    notes: tuple[str, ...]
    written: Written

    @classmethod
    def of(
        cls,
        kind: str,
        folder: Path,
        frames: Sequence[pd.DataFrame],
        tally: Tally,
        provider: str | Path | None,
        written: Written,
    ) -> "Summary":
        facts = stacked([_facts(rows) for rows in frames])
        seen = {name: facts[name].unique().dropna() for name in COUNTED if name in facts}
        return cls(
            kind,
            folder,
            len(facts),
            pd.DatetimeIndex(coded(facts["known"], sort=True)[1]),
            {name: len(values) for name, values in seen.items()},
            tuple(sorted(facts["source"].unique())) if "source" in facts else (),
            _coverage(provider, set(seen["stock"])),
            dict(tally.skipped),
            tuple(tally.notes),
            written,
        )

    def __str__(self) -> str:
        counts = [_counted(count, name) for name, count in self.counts.items()]
        shares = ", ".join(f"{share:.0%} of {market}" for market, share in self.coverage.items())
        source = f" (source: {', '.join(self.sources)})" if self.sources else ""
        added, removed = self.written.added, self.written.removed
        lines = [
            *self.notes,
            *(f"Skipped {_counted(count, 'row')}: {cause}" for cause, count in self.skipped.items()),
            f"Imported {_counted(self.rows, 'row')} of {self.kind}{source}",
            f"  Dates:    {len(self.days):,}, known from {self.days[0]:%Y-%m-%d} to {self.days[-1]:%Y-%m-%d}",
            f"  Coverage: {', '.join(counts)}{f'; {shares}' if shares else ''}",
            f"  Store:    {self.folder}, "
            + (f"{added:,} rows added and {removed:,} replaced or removed" if added or removed else "unchanged"),
        ]
        if self.written.kept:
            lines.append(
                f"Kept {_counted(self.written.kept, 'stored row')} of the same dates that these files lack. "
                "To start afresh, import with --replace."
            )
        return "\n".join(lines)


def _facts(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows about single stocks, without the columns that only some frames have."""
    if "industry" in rows or "ended" in rows:
        rows = rows[rows["industry"].notna() if "industry" in rows else rows["stock"] != EVERY_STOCK]
    return rows.drop(columns=["until", "scope"], errors="ignore")


def _coverage(root: str | Path | None, stocks: set[str]) -> dict[str, float]:
    coverage = {}
    # The store needs no provider, so a missing or faulty one only shortens the summary.
    with suppress(ValueError, OSError):
        provider = Provider(root)
        for market in provider.markets:
            listed = pd.Index(provider.spans(market)["stock"].str.upper().unique())
            if len(listed := listed[~is_index(listed)]):
                coverage[market] = len(stocks.intersection(listed.tolist())) / len(listed)
    return coverage


def _counted(count: int, noun: str) -> str:
    plural = {"industry": "industries", "index": "indices"}.get(noun, f"{noun}s")
    return f"{count:,} {noun if count == 1 else plural}"
