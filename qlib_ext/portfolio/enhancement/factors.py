"""One day of a factor model: what the optimiser and the attribution take from any risk model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from qlib_ext.analysis.styles import MAX_MOVE

UNCLASSIFIED = "Unclassified"


@dataclass(frozen=True)
class Exposures:
    """The factors are the styles, then the industries. The market is left out: active weights sum to 0.

    Attributes:
        styles: ``(style, stock)``.
        industry: Each stock's number, below ``industries``. The last is for stocks without one.
        weight: Each stock's weight in a regression; 0 for a stock that the model does not cover.
    """

    styles: np.ndarray
    industry: np.ndarray
    industries: int
    weight: np.ndarray

    @cached_property
    def matrix(self) -> sparse.csc_array:
        """``(factor, stock)``."""
        count = len(self.industry)
        dummies = sparse.csc_array((np.ones(count), self.industry, np.arange(count + 1)), (self.industries, count))
        return sparse.vstack([sparse.csc_array(self.styles), dummies], format="csc", dtype=float)

    def of(self, weights: np.ndarray) -> np.ndarray:
        """A portfolio's exposure to each factor."""
        return np.r_[self.styles @ weights, np.bincount(self.industry, weights, self.industries)]

    def explained(self, factor_returns: np.ndarray) -> np.ndarray:
        """What the returns from ``regress`` give each stock."""
        known, styles = np.nan_to_num(factor_returns), len(self.styles)
        return known[0] + known[1 : 1 + styles] @ self.styles + known[1 + styles :][self.industry]

    def regress(self, returns: np.ndarray) -> np.ndarray:
        """The market's return, then each factor's, by weighted least squares on the stocks' that are not NaN.

        Industries' returns are over the market's, which is their weighted mean. One without stocks has NaN, and so has
        every factor if there are too few stocks.
        """
        stocks = np.flatnonzero(np.isfinite(returns) & (self.weight > 0))
        weight, industry = self.weight[stocks].astype(float), self.industry[stocks].astype(np.intp)
        totals = np.bincount(industry, weight, self.industries)
        if len(stocks) <= len(self.styles) + np.count_nonzero(totals):
            return np.full(1 + len(self.styles) + self.industries, np.nan)
        columns = np.vstack([returns[stocks].clip(-MAX_MOVE, MAX_MOVE), self.styles.take(stocks, axis=1)], dtype=float)
        # Taking out each industry's means equals a regression with one dummy for each, at a fraction of the work.
        sums = np.array([np.bincount(industry, column * weight, self.industries) for column in columns])
        means = sums / np.where(totals > 0, totals, np.nan)
        columns -= means.take(industry, axis=1)
        moments = (columns * (weight / weight.sum())) @ columns.T
        # The slight ridge copes with styles that repeat each other or are missing all day.
        styles = np.linalg.solve(moments[1:, 1:] + 1e-10 * np.eye(len(self.styles)), moments[1:, 0])
        industries = means[0] - styles @ means[1:]
        market = np.nansum(industries * totals) / totals.sum()
        return np.r_[market, styles, industries - market]


@dataclass(frozen=True)
class Risk:
    """A forecast in annual units.

    Attributes:
        covariance: The factors'.
        specific: Each stock's own volatility.
        hidden: ``(hidden factor, stock)`` loadings on independent factors of variance 1, which no limit names.
        replication: The tracking error that the benchmark's own weights have against its price index.
    """

    exposures: Exposures
    covariance: np.ndarray
    specific: np.ndarray
    hidden: np.ndarray
    replication: float = 0.0

    def tracking_error(self, active: np.ndarray) -> float:
        factors, own = self.exposures.of(active), np.r_[self.specific * active, self.hidden @ active, self.replication]
        return float(np.sqrt(max(factors @ self.covariance @ factors + own @ own, 0)))


class RiskModel(Protocol):
    """For fixed stocks and days. A ``day`` is a position among the days, and nothing after its close is used."""

    styles: pd.Index
    industries: pd.Index

    def exposures(self, day: int) -> Exposures: ...

    def risk(self, day: int, benchmark: np.ndarray) -> Risk:
        """Raises ``DataError`` if the model knows too little of the ``benchmark``'s weight."""

    def factor_returns(self, day: int) -> np.ndarray:
        """``Exposures.regress`` of the day's returns on the exposures of the day before."""
