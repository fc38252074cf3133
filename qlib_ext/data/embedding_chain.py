"""Embeddings of successive days on the same axes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from qlib_ext.data.embedding import Embedding, Holdings
from qlib_ext.data.provider import Day
from qlib_ext.errors import check_format

FORMAT = 1


@dataclass(frozen=True)
class Chain:
    """Fits, oldest first, each aligned to the one before.

    Its axes are those of its first fit, so they would change with an import of older holdings. Whatever learns from
    the vectors therefore stores its chain.
    """

    fits: tuple[Embedding, ...] = ()

    def through(self, holdings: Holdings, day: Day) -> "Chain":
        """This chain, continued with every later refit up to ``day``."""
        fits, day = list(self.fits), pd.Timestamp(day)
        for refit in self._later(holdings, day):
            fit = holdings.embedding(refit)
            fits.append(fit.aligned(fits[-1]) if fits else fit)
        if not fits:
            raise holdings.too_early(day)
        return Chain(tuple(fits))

    def on(self, holdings: Holdings, days: pd.DatetimeIndex, stocks: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Vectors ``(fit, stock, dimension)``, and the fit in force on each of the sorted ``days``.

        The first fit is all 0, for the days before any holdings. A refit after the chain's end is aligned straight to
        its last fit: those are the axes that were learnt, and no refit in between has to be made.
        """
        dates = pd.DatetimeIndex([fit.day for fit in self.fits]).append(self._later(holdings, days[-1]))
        if days[-1] < min(dates[0], holdings.refit_days[0]):
            raise holdings.too_early(days[-1])
        holdings.check_age(days[-1])
        numbers, in_force = np.unique(np.r_[-1, dates.searchsorted(days, side="right") - 1], return_inverse=True)
        vectors = np.zeros((len(numbers), len(stocks), holdings.dimensions), np.float32)
        for row, number in zip(vectors[1:], numbers[1:], strict=True):
            kept = number < len(self.fits)
            fit = self.fits[number] if kept else holdings.embedding(dates[number]).aligned(self.fits[-1])
            row[:] = fit.of(stocks)
        return vectors, in_force[1:]

    def _later(self, holdings: Holdings, day: pd.Timestamp) -> pd.DatetimeIndex:
        days = holdings.refit_days[holdings.refit_days <= day]
        return days[days > self.fits[-1].day] if self.fits else days

    def stored(self) -> dict[str, Any]:
        """In built-in types, for a pickle."""
        fits = [(f"{fit.day:%Y-%m-%d}", fit.stocks.tolist(), fit.vectors.astype("<f4").tobytes()) for fit in self.fits]
        return {"format": FORMAT, "fits": fits}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Chain":
        check_format("This chain of embeddings", stored["format"], FORMAT)
        return cls(
            tuple(
                Embedding(pd.Timestamp(day), pd.Index(stocks), np.frombuffer(vectors, "<f4").reshape(len(stocks), -1))
                for day, stocks, vectors in stored["fits"]
            )
        )
