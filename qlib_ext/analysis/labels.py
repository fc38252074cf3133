"""The future returns by which scores are judged."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qlib_ext.analysis.ic import rank_ic

# A run's own label is compared with the returns of up to this many days, on a sample of its days and stocks.
LONGEST_RECOGNISED = 130
SAMPLE_DAYS, SAMPLE_STOCKS = 8, 200
SAME_RANKS, SIMILAR_RANKS = 0.9999, 0.5
UNKNOWN_HORIZON = 20
PRICES = ("close", "open", "vwap")


@dataclass(frozen=True)
class Label:
    """``(day, stock)`` returns, each of ``horizon`` days from the ``price`` of the day ``lag`` days after the score's.

    A lag of 0 cannot be traded. It is None where the label is too unlike any such return to tell.
    """

    values: np.ndarray
    horizon: int
    lag: int | None
    description: str
    price: str = "close"

    @property
    def span(self) -> str:
        """Such as "1-day return from the next close"."""
        start = {0: f"the same {self.price} (not tradable)", 1: f"the next {self.price}", None: "an unknown start"}
        return f"{self.horizon}-day return from {start[self.lag]}"

    @classmethod
    def tradable(cls, close: np.ndarray, days: int, horizon: int) -> "Label":
        """The return from the next close, for the first ``days`` rows."""
        return cls(forward_returns(close, horizon)[:days], horizon, 1, _expression("close", horizon, 1))

    @classmethod
    def recognise(cls, values: np.ndarray, read: Callable[[str], np.ndarray]) -> "Label":
        """A run's own label, which comes without its formula, named after the return that ranks most like it.

        ``read`` gives one of ``PRICES`` on days that start with those of ``values`` and may run further.
        """
        matches = []
        for price in PRICES:
            matches.append((*_best_match(values, read(price)), price))
            if matches[-1][0] > SAME_RANKS:
                break
        likeness, horizon, lag, price = max(matches)
        expression = _expression(price, horizon, lag)
        if likeness > SAME_RANKS:
            return cls(values, horizon, lag, f"the run's own, which ranks as {expression}", price)
        if likeness < SIMILAR_RANKS:
            return cls(values, UNKNOWN_HORIZON, None, f"the run's own, taken to span {UNKNOWN_HORIZON} days")
        # A return that starts early on the next day is also closest to one from the score's own close.
        return cls(values, horizon, lag or None, f"the run's own, which is closest to {expression}", price)


def forward_returns(close: np.ndarray, horizon: int, lag: int = 1) -> np.ndarray:
    """Qlib's label: the return over ``horizon`` days from the close ``lag`` days on; NaN if either close is missing."""
    returns, ends = np.full_like(close, np.nan), close[lag + horizon :]
    with np.errstate(divide="ignore", invalid="ignore"):
        np.divide(ends, close[lag:][: len(ends)], out=returns[: len(ends)])
    returns -= 1
    return returns


def _best_match(values: np.ndarray, prices: np.ndarray) -> tuple[float, int, int]:
    """The typical rank correlation of ``values`` with the return most like them, and that one's horizon and lag."""
    known = np.isfinite(values)
    counts = known.sum(axis=1)
    horizons = np.arange(1, LONGEST_RECOGNISED + 1)
    likeness = []
    for day in _spread(np.flatnonzero(2 * counts > counts.max()), SAMPLE_DAYS):
        stocks = _spread(np.flatnonzero(known[day]), SAMPLE_STOCKS)
        path = prices[day : day + LONGEST_RECOGNISED + 2, stocks]
        path = np.where(path > 0, path, np.nan)
        path = np.pad(path, ((0, LONGEST_RECOGNISED + 2 - len(path)), (0, 0)), constant_values=np.nan)
        returns = np.concatenate([path[horizons + lag] / path[lag] for lag in (0, 1)])
        likeness.append(np.nan_to_num(rank_ic(returns, np.broadcast_to(values[day, stocks], returns.shape))))
    typical = np.median(likeness, axis=0)
    lag, position = divmod(int(typical.argmax()), len(horizons))
    return float(typical.max()), position + 1, lag


def _expression(price: str, horizon: int, lag: int) -> str:
    start = f"Ref(${price},-{lag})" if lag else f"${price}"
    return f"Ref(${price},-{horizon + lag})/{start}-1"


def _spread(positions: np.ndarray, most: int) -> np.ndarray:
    return positions[:: -(-len(positions) // most)]
