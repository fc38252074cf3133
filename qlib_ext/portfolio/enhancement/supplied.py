"""A user's own risk model, in the folders that Qlib's ``EnhancedIndexingStrategy`` reads."""

from pathlib import Path

import numpy as np
import pandas as pd

from qlib_ext.analysis.performance import DAYS_A_YEAR
from qlib_ext.analysis.universes import WEIGHTS_LAST
from qlib_ext.errors import DataError
from qlib_ext.portfolio.benchmark import MIN_WEIGHT_COVERED
from qlib_ext.portfolio.enhancement.factors import UNCLASSIFIED, Exposures, Risk
from qlib_ext.portfolio.quotes import Quotes

EXPOSURES, COVARIANCE, SPECIFIC = "factor_exp.pkl", "factor_cov.pkl", "specific_risk.pkl"
# No market's typical stock moves this much in a day, and few move less in a year.
MAX_DAILY_RISK = 0.1


class SuppliedModel:
    """A ``RiskModel`` from ``YYYYMMDD/`` folders, each of which holds from its day's close until the next.

    A folder has exposures (stocks down, factors across), the factors' daily covariance, and each stock's daily specific
    volatility. A factor of 0s and 1s is an industry, one of 1s alone the market, and any other a style.
    """

    def __init__(self, root: str | Path, quotes: Quotes) -> None:
        self._root, self._quotes = Path(root).expanduser(), quotes
        folders = sorted(self._root.glob("[0-9]" * 8))
        dates = pd.to_datetime([folder.name for folder in folders], format="%Y%m%d", errors="coerce")
        folders, dates = [f for f, known in zip(folders, dates.notna(), strict=True) if known], dates.dropna()
        in_force = dates.searchsorted(quotes.days, side="right") - 1
        stale = quotes.days if in_force[0] < 0 else quotes.days[quotes.days - dates[in_force] > WEIGHTS_LAST]
        if len(stale):
            raise DataError(
                f"{self._root} has no risk model of {stale[0]:%Y-%m-%d} or the year before. It needs folders such as "
                f"{stale[0]:%Y%m%d}/, each with {EXPOSURES}, {COVARIANCE} and {SPECIFIC}."
            )
        self._folders = [folders[position] for position in in_force]
        styles: dict[object, None] = {}
        industries: dict[object, None] = {}
        for folder in dict.fromkeys(self._folders):
            table = _table(folder / EXPOSURES).fillna(0)
            dummy = table.isin([0, 1]).all()
            styles |= dict.fromkeys(table.columns[~dummy])
            industries |= dict.fromkeys(table.columns[dummy & table.any() & ~table.all()])
        self.styles = pd.Index(list(styles))
        self.industries = pd.Index([*(name for name in industries if name not in styles), UNCLASSIFIED])
        self._latest: tuple[Path, Risk] | None = None

    def exposures(self, day: int) -> Exposures:
        return self._risk(day).exposures

    def factor_returns(self, day: int) -> np.ndarray:
        close = self._quotes.close
        return self.exposures(day - 1).regress(close[day] / close[day - 1] - 1)

    def risk(self, day: int, benchmark: np.ndarray) -> Risk:
        risk = self._risk(day)
        if (share := benchmark @ (risk.exposures.weight > 0)) < MIN_WEIGHT_COVERED:
            raise DataError(
                f"{self._folders[day]} covers {share:.0%} of the benchmark. Index its tables by codes such as SH600000."
            )
        return risk

    def _risk(self, day: int) -> Risk:
        if self._latest is None or self._latest[0] != self._folders[day]:
            self._latest = self._folders[day], self._read(self._folders[day])
        return self._latest[1]

    def _read(self, folder: Path) -> Risk:
        table, specific = (self._by_stock(folder / name) for name in (EXPOSURES, SPECIFIC))
        volatility = specific.iloc[:, 0].where(specific.iloc[:, 0] > 0)
        if volatility.median() > MAX_DAILY_RISK:
            raise DataError(f"{folder / SPECIFIC} has a median of {volatility.median():.3g}. Give daily fractions.")
        covered = (table.notna().any(axis=1) & volatility.notna()).to_numpy()
        dummies = table.reindex(columns=self.industries[:-1]).fillna(0)
        if (twice := dummies.sum(axis=1) > 1).any():
            stock = twice.idxmax()
            raise DataError(
                f"In {folder / EXPOSURES}, {stock} has a 1 in {list(dummies.columns[dummies.loc[stock] > 0])}. Factors "
                "of 0s and 1s are read as industries: give a stock one, and standardise any other such factor."
            )
        exposures = Exposures(
            styles=table.reindex(columns=self.styles).fillna(0).to_numpy(float).T,
            industry=np.c_[dummies.to_numpy(float), np.full(len(table), 0.5)].argmax(axis=1),
            industries=len(self.industries),
            weight=np.where(covered, volatility**-2, 0),
        )
        factors = [*self.styles, *self.industries]
        covariance = _covariance(folder / COVARIANCE, table.columns).reindex(index=factors, columns=factors).fillna(0)
        # A member or holding that the model lacks is taken to be as risky as any that it has.
        filled = volatility.fillna(volatility.max()).to_numpy()
        return Risk(
            exposures, covariance.to_numpy(float) * DAYS_A_YEAR, filled * DAYS_A_YEAR**0.5, np.empty((0, len(filled)))
        )

    def _by_stock(self, path: Path) -> pd.DataFrame:
        table = _table(path)
        table.index = table.index.astype(str).str.upper()
        if table.index.has_duplicates:
            raise DataError(f"{path} lists {table.index[table.index.duplicated()][0]} twice. Keep one row for each.")
        return table.reindex(self._quotes.stocks)


def _covariance(path: Path, factors: pd.Index) -> pd.DataFrame:
    table = _table(path)
    if table.shape == (len(factors), len(factors)) and isinstance(table.columns, pd.RangeIndex):
        table = pd.DataFrame(table.to_numpy(), factors, factors)
    table = table.reindex(index=factors, columns=factors)
    values = table.to_numpy()
    noise = 1e-6 * np.abs(values).max()
    if not np.allclose(values, values.T, atol=noise) or np.linalg.eigvalsh(values).min() < -noise:
        raise DataError(f"{path} must be a covariance: symmetric, positive, and with every factor of {EXPOSURES}.")
    return table


def _table(path: Path) -> pd.DataFrame:
    try:
        return pd.DataFrame(pd.read_pickle(path)).astype(float).replace([np.inf, -np.inf], np.nan)
    except Exception as error:  # unpickling can raise anything
        raise DataError(f"{path} cannot be read as a table of numbers ({error}). Save it with to_pickle.") from error
