"""From stored rows, which say only when each fact became known, to the days on which each was the latest."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from qlib_ext.data.kinds import Kind

NEVER = np.iinfo(np.int32).max
DAY, NANOSECONDS = "datetime64[ns]", 86_400 * 10**9
# An ended ST row for this stock marks a whole list: it ends the earlier rows of all stocks.
EVERY_STOCK = "*"
# One industry scheme gives way to another only for a clear gain, so that two of like size do not alternate.
TAKEOVER_GAIN = 1.1


def coded(column: pd.Series, sort: bool = False) -> tuple[np.ndarray, pd.Index]:
    """Like ``pd.factorize``, but free for categories, which keep their order and their unused values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.codes, column.cat.categories
    if len(column) and isinstance(column.dtype, np.dtype) and column.dtype.kind in "iM":
        # Dates and group ids come in long runs, of which only the first value needs hashing.
        values = column.to_numpy()
        bits = values.view(f"i{values.itemsize}")
        starts = np.flatnonzero(np.r_[True, bits[1:] != bits[:-1]])
        codes, distinct = pd.factorize(pd.Index(values[starts]), sort=sort)
        lengths = np.diff(starts, append=len(values))
        return codes.astype(np.min_scalar_type(-len(distinct) - 1)).repeat(lengths), distinct
    return pd.factorize(column, sort=sort)


def group_ids(rows: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """An int64 for each row, equal where ``columns`` are and ordered as they are; missing values come first."""
    ids = np.zeros(len(rows), np.int64)
    size = 1
    for name in columns:
        codes, values = coded(rows[name], sort=True)
        count = len(values) + 1
        if size * count >= 2**62:
            ids, seen = pd.factorize(ids, sort=True)
            size = len(seen)
        size *= count
        ids *= count
        ids += codes
    return ids


def in_order(rows: pd.DataFrame, key: Sequence[str]) -> tuple[np.ndarray | None, np.ndarray]:
    """The positions that sort rows by ``key``, and for each whether a later row has the same key.

    The positions are None if the rows are sorted already and no key repeats.
    """
    ids = group_ids(rows, key)
    if (ids[1:] > ids[:-1]).all():
        return None, np.zeros(len(ids), bool)
    bits = len(ids).bit_length()
    if max(ids.max(), -ids.min()) < 2 ** (62 - bits):
        # Sorting numbers that carry their position is several times faster than a stable argsort.
        ids <<= bits
        ids |= np.arange(len(ids), dtype=np.int32)
        ids.sort()
        order = ids & (2**bits - 1)
        ids >>= bits
    else:
        order = ids.argsort(kind="stable")
        ids = ids[order]
    return order, np.r_[ids[1:] == ids[:-1], False]


def taken(rows: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    """The rows at ``positions``, numbered afresh; unlike ``DataFrame.take``, it builds no index to throw away."""
    return pd.DataFrame({name: column.array[positions] for name, column in rows.items()}, copy=False)


def with_until(kind: Kind, stored: pd.DataFrame) -> pd.DataFrame:
    """The stored facts that were ever in force, each with ``until``."""
    known = _numbers(stored["known"])
    if kind.name == "splits":
        until = np.full(len(stored), NEVER)
    elif kind.name == "holdings":
        # A period's full list adds to its top ten, and only a newer period replaces either.
        restated = _next_known(group_ids(stored, ["fund", "period_end", "stock"]), known)
        until = np.minimum(restated, _newer_period_known(stored, known))
    else:
        until = _next_known(group_ids(stored, kind.scope), known)
    if kind.name == "st":
        lists = np.r_[np.sort(known[(stored["stock"] == EVERY_STOCK).to_numpy()]), NEVER]
        until = np.minimum(until, lists[lists.searchsorted(known, "right")])
    rows = stored.assign(until=_dates(until))[~stored["ended"].to_numpy() & (known < until)]
    return rows.drop(columns=["ended", "scope"], errors="ignore")


def joined(rows: pd.DataFrame, fact: Sequence[str]) -> pd.DataFrame:
    """One row for each unbroken spell of a ``fact``, however many rows overlap in it or repeat it."""
    if rows.empty:
        return rows
    ids, known = group_ids(rows, fact), _numbers(rows["known"])
    order = np.lexsort((known, ids))
    ids, known = ids[order], known[order]
    reach = pd.Series(_numbers(rows["until"])[order]).groupby(ids).cummax().to_numpy()
    opens = np.r_[True, (ids[1:] != ids[:-1]) | (known[1:] > reach[:-1])]
    return rows.iloc[order[opens]].assign(until=_dates(reach[np.r_[opens[1:], True]]))


def with_endings(kind: Kind, rows: pd.DataFrame) -> pd.DataFrame:
    """Replace ``until`` by rows with ``ended``, so that an end is not known before it happens."""
    spells = joined(rows[~rows["ended"]], [name for name in kind.columns if name not in ("known", "ended")])
    follower = _next_known(group_ids(spells, kind.scope), _numbers(spells["known"]))
    last = spells[_numbers(spells["until"]) < follower]
    both = pd.concat([rows[rows["ended"]], last.assign(known=last["until"], ended=True), spells], ignore_index=True)
    return both.drop(columns="until")


def one_scheme(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep one ``source`` on each day: the first known, until another classifies clearly more stocks."""
    sources = rows["source"].unique()
    if len(sources) < 2:
        return rows
    known, until = _numbers(rows["known"]), _numbers(rows["until"])
    days = np.setdiff1d(np.r_[known, until], [NEVER])
    masks = [(rows["source"] == source).to_numpy() for source in sorted(sources)]
    sizes = np.array(
        [np.sort(known[m]).searchsorted(days, "right") - np.sort(until[m]).searchsorted(days, "right") for m in masks]
    )
    reigns = [(days[0], sizes[:, 0].argmax())]
    for day, size in zip(days, sizes.T, strict=True):
        if size.max() > TAKEOVER_GAIN * size[reigns[-1][1]]:
            reigns.append((day, size.argmax()))
    parts = []
    for (start, scheme), stop in zip(reigns, [*(day for day, _ in reigns[1:]), NEVER], strict=True):
        first, last = np.maximum(known, start), np.minimum(until, stop)
        parts.append(rows.assign(known=_dates(first), until=_dates(last))[masks[scheme] & (first < last)])
    return pd.concat(parts)


def _next_known(scopes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each row, the next later ``known`` in its scope."""
    if not len(known):
        return known
    new_scope = scopes[1:] != scopes[:-1]
    # Stored rows are mostly in this order already, and a daily table has tens of millions.
    if np.where(new_scope, scopes[1:] < scopes[:-1], known[1:] < known[:-1]).any():
        order, result = np.lexsort((known, scopes)), np.empty_like(known)
        result[order] = _next_known(scopes[order], known[order])
        return result
    following = np.r_[np.where(new_scope, NEVER, known[1:]), NEVER]
    if not (tied := following == known).any():
        return following
    return following[~tied].repeat(np.diff(np.flatnonzero(~tied), prepend=-1))


def _newer_period_known(stored: pd.DataFrame, known: np.ndarray) -> np.ndarray:
    """For each holding, the first day on which its fund had published any later period."""
    report, _ = coded(pd.Series(group_ids(stored, ["fund", "period_end"])), sort=True)
    reports = pd.DataFrame({"fund": group_ids(stored, ["fund"]), "known": known}).groupby(report).min()[::-1]
    earliest = reports.groupby("fund")["known"].cummin().groupby(reports["fund"]).shift(fill_value=NEVER)
    return earliest.to_numpy()[::-1][report]


def _numbers(dates: pd.Series) -> np.ndarray:
    """Days since 1970, with ``NEVER`` for NaT."""
    moments = dates.to_numpy(DAY)
    days = (moments.view(np.int64) // NANOSECONDS).astype(np.int32)
    days[np.isnat(moments)] = NEVER
    return days


def _dates(numbers: np.ndarray) -> np.ndarray:
    moments = np.multiply(numbers, NANOSECONDS, dtype=np.int64).view(DAY)
    moments[numbers == NEVER] = np.datetime64("NaT", "ns")
    return moments
