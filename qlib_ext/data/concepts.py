"""Which concepts each stock belonged to on each day: from dated tables, or derived from past co-movement."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qlib_ext.data.panel import Panel
from qlib_ext.data.timeline import Timeline

CLUSTERS = 30
CLUSTER_DAYS = 240
MIN_CLUSTER_DAYS = 60
MIN_CLUSTER_SIZE = 10  # on average; a small market gets fewer clusters
LOOKBACK = CLUSTER_DAYS + 185  # clusters in force on a day were drawn up to half a year before it


@dataclass(frozen=True)
class Concepts:
    """Memberships change rarely, so each cell points at a row of a small table: ``sets[chosen[day, stock]]``.

    Attributes:
        chosen: int32 ``(day, stock)``; 0 is the empty set.
        sets: bool ``(set, concept)``.
    """

    chosen: np.ndarray
    sets: np.ndarray

    @classmethod
    def none(cls, days: int, stocks: int) -> "Concepts":
        return cls(np.zeros((days, stocks), np.int32), np.zeros((1, 1), bool))

    @classmethod
    def clustered(cls, chosen: np.ndarray) -> "Concepts":
        """From each cell's one cluster, counted from 1."""
        return cls(chosen, np.eye(CLUSTERS + 1, CLUSTERS, -1, dtype=bool))


def from_tables(tables: Sequence[tuple[Timeline, str]], days: pd.DatetimeIndex, stocks: pd.Index) -> Concepts:
    """Memberships as known on each day. Each table comes with the column that names its concepts."""
    spells = pd.concat(
        timeline.located(days, stocks).dropna(subset=name).assign(table=number, name=lambda rows, name=name: rows[name])
        for number, (timeline, name) in enumerate(tables)
    )
    if spells.empty:
        return Concepts.none(len(days), len(stocks))
    concept = spells.groupby(["table", "name"], observed=True).ngroup().to_numpy()
    # Lay the stocks' days end to end: a new set starts wherever one of a stock's spells starts or stops.
    span = len(days) + 1
    firsts, stops = (spells["column"].to_numpy() * span + spells[edge].to_numpy() for edge in ("first", "stop"))
    changes = np.unique(np.concatenate([[-1], firsts, stops]))
    steps = np.zeros((len(changes), concept.max() + 1), np.int8)
    np.add.at(steps, (changes.searchsorted(firsts), concept), 1)
    np.add.at(steps, (changes.searchsorted(stops), concept), -1)
    sets = steps.cumsum(axis=0, dtype=np.int8) != 0
    numbers = np.where(sets.any(axis=1), np.arange(len(sets), dtype=np.int32), 0)
    chosen = np.repeat(numbers, np.diff(changes.clip(0), append=span * len(stocks)))
    return Concepts(chosen.reshape(len(stocks), span)[:, :-1].T.copy(), sets)


def from_comovement(panel: Panel, market: np.ndarray, skip: int = 0) -> Concepts:
    """Cluster the ``market`` on the first trading day of each half-year, by the returns of the days before it.

    The result covers the panel's days after the first ``skip``.
    """
    chosen = np.zeros((len(panel.days) - skip, len(panel.stocks)), np.int32)
    half_years = panel.days.year * 2 + (panel.days.month > 6)
    starts = np.flatnonzero(np.diff(half_years)) + 1
    for start, stop in zip(starts, [*starts[1:], len(panel.days)], strict=False):
        if stop > skip:
            columns = np.flatnonzero(market[start - 1])
            closes = panel["close"][max(start - CLUSTER_DAYS, 0) : start, columns]
            chosen[max(start - skip, 0) : stop - skip, columns] = _clusters(closes)
    return Concepts.clustered(chosen)


def _clusters(closes: np.ndarray) -> np.ndarray:
    """Spherical k-means on returns net of the market: a cluster from 1 for each stock, 0 if it traded too little."""
    with np.errstate(all="ignore"):
        returns = (closes[1:] / closes[:-1] - 1).clip(-0.1, 0.1)
    traded = ~np.isnan(returns)
    eligible = traded.sum(axis=0) >= MIN_CLUSTER_DAYS
    # A suspended stock is only placed: whether a provider still lists it can depend on whether it ever resumes.
    active = eligible & ~np.isnan(closes[-1])
    if not active.any():
        return np.zeros(len(active), np.int32)
    returns = np.where(traded, returns, np.float32(0))
    returns -= traded * (returns.compress(active, 1).sum(1) / (traded & active).sum(1, np.float32).clip(1))[:, None]
    paths = unit(returns.T)
    return (spherical_clusters(paths[active], paths) + 1) * eligible


def spherical_clusters(fitted: np.ndarray, placed: np.ndarray) -> np.ndarray:
    """Spherical k-means on the unit rows of ``fitted``: the cluster, from 0, of each row of ``placed``."""
    count = int(np.clip(len(fitted) // MIN_CLUSTER_SIZE, 1, CLUSTERS))
    centres = fitted[np.linspace(0, len(fitted) - 1, count).astype(int)]
    for _ in range(7):
        centres = unit(np.eye(count, dtype=np.float32)[(fitted @ centres.T).argmax(axis=1)].T @ fitted)
    return (placed @ centres.T).argmax(axis=1)


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
