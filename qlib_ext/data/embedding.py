"""Stocks as vectors, from the funds that hold them, as known on each day."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from qlib_ext.data.concepts import Concepts, spherical_clusters, unit
from qlib_ext.data.embedding_als import factorise
from qlib_ext.data.provider import Day
from qlib_ext.data.side import SideStore
from qlib_ext.errors import ConfigError, DataError

logger = logging.getLogger(__name__)

DIMENSIONS, MAX_DIMENSIONS = 32, 256
# Back from the newest period: four quarters. A fit then has the same mix of top tens and full lists in every season.
PERIODS = pd.Timedelta(days=320)
OUTDATED = pd.Timedelta(days=366)
IMPORT = 'Run "qlib-ext data import holdings FILE"'


@dataclass(frozen=True)
class Embedding:
    """One fit, from the filings that were public on ``day``.

    Attributes:
        stocks: Those that a fund held.
        vectors: float32 ``(stock, dimension)``, of unit length; 0 if too few funds had reported to tell a stock from
            others.
    """

    day: pd.Timestamp
    stocks: pd.Index
    vectors: np.ndarray

    def of(self, stocks: pd.Index) -> np.ndarray:
        """The vectors of any stocks; 0 for one that no fund holds."""
        return np.pad(self.vectors, ((0, 1), (0, 0)))[self.stocks.get_indexer(stocks.str.upper())]

    def aligned(self, other: "Embedding") -> "Embedding":
        """Rotated to lie as close as it can to ``other``, over the stocks of both. No similarity changes."""
        left, _, right = np.linalg.svd(self.vectors.T.astype(float) @ other.of(self.stocks))
        return replace(self, vectors=(self.vectors @ (left @ right)).astype(np.float32))

    def neighbours(self, stock: str, count: int = 10) -> pd.Series:
        """The cosine similarity of the ``count`` other stocks that are most like ``stock``, closest first."""
        if (stock := stock.upper()) not in self.stocks:
            raise DataError(
                f"No fund held {stock} in the last four quarters' reports that were public on {self.day:%Y-%m-%d}. "
                "Choose another stock or day, and spell codes as Qlib does: SH600000."
            )
        if not (vector := self.vectors[self.stocks.get_loc(stock)]).any():
            raise DataError(
                f"Too few funds had reported by {self.day:%Y-%m-%d} to place {stock}. {IMPORT} with more funds."
            )
        return pd.Series(self.vectors @ vector, self.stocks, name="similarity").drop(stock).nlargest(count)


class Holdings:
    """The funds' portfolios in a side store (by default, that of Qlib's own provider), and their factorisations."""

    def __init__(self, store: SideStore | None = None, dimensions: int = DIMENSIONS) -> None:
        if not isinstance(dimensions, int | np.integer) or not 1 <= dimensions <= MAX_DIMENSIONS:
            raise ConfigError(f"An embedding has 1 to {MAX_DIMENSIONS} dimensions; found {dimensions!r}.")
        store = store or SideStore()
        rows = store.filings()
        if rows is None or not (held := rows["weight"] > 0).any():
            raise DataError(f"Embeddings need fund holdings, and {store.folder} has none. {IMPORT}.")
        self.dimensions, self.stocks = dimensions, rows["stock"].cat.categories.rename("stock")
        self.rows = rows.assign(**{name: rows[name].cat.codes.astype(np.int32) for name in ("stock", "fund")})[held]

    @cached_property
    def refit_days(self) -> pd.DatetimeIndex:
        """Funds file on days of their own, so a refit waits for half of those seen so far, or for the month's end."""
        filings = self.rows[["known", "fund"]].drop_duplicates()
        counts, debuts = filings.groupby("known").size(), np.sort(filings.groupby("fund")["known"].min())
        ends = counts.index + pd.offsets.MonthEnd(0)
        days, waiting = [], 0
        for day, count in counts.reindex(counts.index.union(ends.unique()), fill_value=0).items():
            waiting += count
            if waiting and (day.is_month_end or 2 * waiting >= (debuts <= day).sum()):
                days.append(day)
                waiting = 0
        return pd.DatetimeIndex(days)

    def matrix(self, day: pd.Timestamp) -> tuple[sparse.csr_array, pd.Index]:
        """Each fund's mean weights over its reports of the last four quarters public on ``day``, and the stocks."""
        rows = self.rows[self.rows["known"] <= day]
        # A fund's listing report is dated between quarters, and a quarter's may be dated on its last trading day.
        quarter = pd.offsets.QuarterEnd().rollback(rows["period_end"].max() + pd.Timedelta(weeks=1))
        rows = rows[rows["period_end"] > quarter - PERIODS].sort_values("known", kind="stable")
        rows = _one_share_class(rows.drop_duplicates(["fund", "period_end", "stock"], keep="last"))
        (fund, _), (stock, held) = (pd.factorize(rows[name], sort=True) for name in ("fund", "stock"))
        weights = rows["weight"] / rows.groupby("fund")["period_end"].transform("nunique")
        return sparse.csr_array((weights.to_numpy(), (fund, stock))), self.stocks[held]

    def embedding(self, day: Day) -> Embedding:
        """The fit in force on ``day``, on axes of its own. To compare the vectors of two days, use a ``Chain``."""
        day = pd.Timestamp(day)
        if day < self.refit_days[0]:
            raise self.too_early(day)
        day = self.refit_days[self.refit_days <= day][-1]
        weights, stocks = self.matrix(day)
        factors = factorise(weights, self.dimensions)
        # Seen from any other origin, all the stocks that few funds hold would lie in one direction. At this scale, the
        # angle between two stocks is that between their fitted columns of weights.
        vectors = (factors.stocks - factors.unheld()) * np.linalg.norm(factors.funds, axis=0)
        return Embedding(day, stocks, unit(vectors).astype(np.float32))

    def too_early(self, day: pd.Timestamp) -> DataError:
        return DataError(
            f"No fund holdings were public by {day:%Y-%m-%d}: the first imported are from "
            f"{self.refit_days[0]:%Y-%m-%d}. {IMPORT} with earlier reports, or use later dates."
        )

    def check_age(self, day: pd.Timestamp) -> None:
        """Warn if ``day`` has to make do with old filings."""
        if day - (newest := self.refit_days[self.refit_days <= day].max()) > OUTDATED:
            logger.warning("On %s the newest fund holdings are from %s. %s.", day.date(), newest.date(), IMPORT)

    def concepts(self, days: pd.DatetimeIndex, stocks: pd.Index, scored: np.ndarray) -> Concepts:
        """The clusters of the fit in force, on days with a ``scored`` cell. An unheld stock is in none."""
        in_force = np.where(scored.any(axis=1), self.refit_days.searchsorted(days, side="right") - 1, -1)
        if in_force.max() < 0:
            raise self.too_early(days[-1])
        self.check_age(days[-1])
        chosen = np.zeros((len(days), len(stocks)), np.int32)
        for number in np.unique(in_force[in_force >= 0]):
            fit = self.embedding(self.refit_days[number])
            clusters = np.append((spherical_clusters(fit.vectors, fit.vectors) + 1) * fit.vectors.any(axis=1), 0)
            chosen[in_force == number] = clusters[fit.stocks.get_indexer(stocks.str.upper())]
        return Concepts.clustered(chosen)


def _one_share_class(rows: pd.DataFrame) -> pd.DataFrame:
    """Of the funds with the very same report for a period, keep that of the fund with the most reports."""
    # A sum of hashes does not depend on the order of a report's lines.
    lines = pd.util.hash_pandas_object(rows[["stock", "weight"]].round(6), index=False)
    by_report = lines.groupby([rows["fund"], rows["period_end"]])
    reports = by_report.sum().rename("content").reset_index()
    longest_first = reports.groupby("fund")["fund"].transform("size").sort_values(ascending=False, kind="stable").index
    repeated = reports.loc[longest_first].duplicated(["period_end", "content"]).sort_index()
    return rows[~repeated.to_numpy()[by_report.ngroup()]]
