"""The rows of all the files of an import together: dated, without duplicates, and of A-shares only."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from qlib_ext.data.kinds import Kind
from qlib_ext.data.merging import alike, stacked
from qlib_ext.data.spells import in_order, taken
from qlib_ext.errors import DataError
from qlib_ext.importers import codes, weights
from qlib_ext.importers.summary import Tally

# Steps that need all the files together, as a vendor's pages may cut a report or a snapshot in two.
FINISHERS = {"holdings": weights.date_holdings, "index-weights": weights.whole_snapshots}
# More rows than this share disagreeing with another is a misread layout, not a vendor's slips.
MOST_CONFLICTS = 0.2


def cleaned(kind: Kind, parts: Iterable[pd.DataFrame], tally: Tally) -> list[pd.DataFrame]:
    """What the readers gave, as frames for ``SideStore.write``; none if no row is usable."""
    # One name for every step, so that each frees the rows of the step before.
    frames = _grouped([part for part in parts if len(part)])
    for step in (_dated, _without_duplicates, _finished):
        frames = [rows for rows in (step(kind, rows, tally) for rows in frames) if len(rows)]
    return frames


def _grouped(parts: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """The snapshots together, and the spells, which have their own ends, apart from them."""
    if any("known" in part for part in parts):
        parts = [part if "known" in part else part.assign(known=np.datetime64("NaT", "ns")) for part in parts]
    groups = [[part for part in parts if ("until" in part) == spells] for spells in (False, True)]
    return [stacked(group) for group in groups if group]


def _dated(kind: Kind, rows: pd.DataFrame, tally: Tally) -> pd.DataFrame:
    if kind.name != "holdings":
        rows = tally.skip(rows, rows["known"].isna(), "no date")
    if "until" in rows:
        rows = tally.skip(rows, rows["until"] <= rows["known"], "ends before it starts")
    return rows


def _finished(kind: Kind, rows: pd.DataFrame, tally: Tally) -> pd.DataFrame:
    if kind.name in FINISHERS:
        rows = FINISHERS[kind.name](rows, tally)
    for mark, cause in ((codes.HONG_KONG, "Hong Kong stock"), (codes.OTHER, "not an A-share")):
        marked = np.asarray(rows["stock"].cat.categories.str.startswith(mark))
        if marked.any():
            rows = tally.skip(rows, marked[rows["stock"].cat.codes.to_numpy()], cause)
    return rows


def _without_duplicates(kind: Kind, rows: pd.DataFrame, tally: Tally) -> pd.DataFrame:
    """Of the rows about one stock on one day, the last; in the store's order, which spares it a sort."""
    order, superseded = in_order(rows, [name for name in kind.key if name in rows])
    if order is None:
        return rows
    if superseded.any():
        earlier = order[superseded]
        differs = ~alike(rows, earlier, order[1:][superseded[:-1]])
        if differs.any():
            example = f"{rows['stock'].iloc[earlier[differs][0]]} has different rows for one date"
            if differs.sum() > MOST_CONFLICTS * len(rows) and differs.sum() > weights.MANY:
                raise DataError(
                    f"{example}, as do {differs.sum():,} rows in all. If the files mix schemes, levels, funds or "
                    "indices, name the column that tells them apart with --column, or import them one at a time."
                )
            tally.note(f"{example}; the last is kept.")
        tally.skipped += Counter(
            {"duplicate with other values": int(differs.sum()), "duplicate": int((~differs).sum())}
        )
        order = order[~superseded]
    return taken(rows, order)
