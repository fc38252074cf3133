"""Style factors: the plain traits of stocks that a signal may merely repeat. No value reads a later day."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from qlib_ext.analysis.ic import blocks, z_scores
from qlib_ext.analysis.prices import carried, positive
from qlib_ext.data.caps import SHARE_COLUMNS, market_caps
from qlib_ext.data.panel import shift
from qlib_ext.data.provider import Provider

MONTH, QUARTER, HALF_YEAR, YEAR = 20, 60, 120, 240
STALE = 120  # a close stands in for this many days of suspension
MARKET_INDEX = "SH000300"
MAX_MOVE = 0.2  # larger daily moves are listings or bad data, and would decide a regression alone
CLIP = 3.0
LOOKBACK = YEAR + STALE
STRETCH_CELLS = 8_000_000  # each stretch pays for the look-back again
OF_BARS = ["traded_value", "volume_ratio", "beta", "residual_volatility", "momentum"]
OF_BARS += ["reversal", "reversal_3m", "reversal_6m", "distance_from_high"]


class Styles:
    """Reads prices and caps once, then gives the styles of any stretch of consecutive ``days``.

    All styles of all days take more memory than the rest of a study, so work through ``stretches``.
    """

    def __init__(self, provider: Provider, stocks: pd.Index, days: pd.DatetimeIndex) -> None:
        history = provider.days(days[0], days[-1], before=LOOKBACK)
        panel = provider.read(stocks, ["close", "volume"], history)
        self._close, self._volume, self._lead = positive(panel["close"]), panel["volume"], len(history) - len(days)
        self._index = positive(provider.read([MARKET_INDEX], ["close"], history)["close"])
        self._caps, self._float_caps = (market_caps(provider, stocks, days, column) for column in SHARE_COLUMNS)
        self.stretches = list(blocks(self._close[self._lead :], STRETCH_CELLS))

    @property
    def names(self) -> list[str]:
        """Those of size and liquidity come only where market caps can be known."""
        sizes = [] if self._caps is None else ["size", "nonlinear_size"]
        return [*sizes, *([] if self._float_caps is None else ["float_size", "liquidity"]), *OF_BARS]

    def on(self, stretch: slice, universe: np.ndarray) -> dict[str, np.ndarray]:
        """Raw float32 ``(day, stock)`` values by name, NaN outside the ``universe`` of those days."""
        first, count = self._lead + stretch.start, len(universe)
        history = slice(max(first - LOOKBACK, 0), first + count)
        close, volume, market = self._close[history], self._volume[history], self._market(history)

        def kept(values: np.ndarray, among: np.ndarray = universe) -> np.ndarray:
            return np.where(among & np.isfinite(values), values, np.float32("nan"))

        found, price = {name: np.empty(universe.shape, np.float32) for name in OF_BARS}, np.log(carried(close, STALE))
        for stocks in blocks(close.T):
            bars = close[:, stocks], volume[:, stocks], price[:, stocks]
            for name, values in zip(OF_BARS, _of_bars(*bars, market), strict=True):
                found[name][:, stocks] = kept(values[-count:], universe[:, stocks])
        if self._caps is not None:
            found["size"] = kept(np.log(self._caps[stretch]))
            found["nonlinear_size"] = _nonlinear(found["size"])
        if self._float_caps is not None:
            found["float_size"] = kept(np.log(self._float_caps[stretch]))
            found["liquidity"] = found["traded_value"] - found["float_size"]
        return {name: found[name] for name in self.names}

    def _market(self, history: slice) -> np.ndarray:
        """The CSI300 index's daily returns, ``(day, 1)``; with no such index, the mean of the stocks'."""
        if np.isfinite(self._index).any():
            return self._index[history] / shift(self._index[history], 1) - 1
        return pd.DataFrame(_returns(self._close[history])).mean(axis=1).to_numpy()[:, None]


def standardise(values: np.ndarray) -> np.ndarray:
    """Exposures, float32: each day's z-scores, clipped at 3 and z-scored again. A missing value is 0, the mean."""
    exposures = np.empty(values.shape, np.float32)
    for block in blocks(values):
        present = np.isfinite(values[block])
        exposures[block] = z_scores(z_scores(values[block], present).clip(-CLIP, CLIP), present)
    return exposures


def neutralise(scores: np.ndarray, exposures: list[np.ndarray], industries: np.ndarray | None = None) -> np.ndarray:
    """What each day's least-squares fit on a constant, ``exposures`` and ``industries`` leaves of the scores.

    ``industries`` holds numbers from 0; the stocks with -1 form one more. A day that is explained in full is NaN.
    """
    residuals = np.full_like(scores, np.nan)
    for day, row in enumerate(scores):
        stocks = np.flatnonzero(np.isfinite(row))
        if len(stocks) < 2:
            continue
        columns = np.array([row[stocks], *(exposure[day][stocks] for exposure in exposures)], np.float64)
        columns -= columns.mean(axis=1, keepdims=True)
        spread = columns[0] @ columns[0]
        if industries is not None:
            # Taking out each industry's means equals a regression with one dummy for each, at a fraction of the work.
            industry = industries[day][stocks].astype(np.intp) + 1
            means = np.array([np.bincount(industry, column) for column in columns])
            columns -= (means / np.maximum(np.bincount(industry), 1)).take(industry, axis=1)
        y, x = columns[0], columns[1:]
        # The slight ridge copes with styles that repeat each other or are missing all day.
        residual = y - np.linalg.solve(x @ x.T + 1e-9 * np.eye(len(x)), x @ y) @ x
        if residual @ residual > 1e-10 * spread:
            residuals[day, stocks] = residual
    return residuals


def _of_bars(close: np.ndarray, volume: np.ndarray, price: np.ndarray, market: np.ndarray) -> Iterator[np.ndarray]:
    """The styles ``OF_BARS``, for which a stock needs no other. ``price`` is the log of its last close."""
    # Adjusted price times adjusted volume is the value traded, whatever the adjustment.
    recent, usual = (np.log(mean) for mean in _means(np.where(volume > 0, close * volume, np.nan), (MONTH, HALF_YEAR)))
    yield from (recent, recent - usual)
    yield from _regress(_returns(close), market)
    yield shift(price, MONTH) - shift(price, YEAR)
    yield from (price - shift(price, span) for span in (MONTH, QUARTER, HALF_YEAR))
    yield -np.expm1(price - _highest(price, YEAR))


def _returns(close: np.ndarray) -> np.ndarray:
    return np.clip(close / shift(close, 1) - 1, -MAX_MOVE, MAX_MOVE)


def _nonlinear(size: np.ndarray) -> np.ndarray:
    """The cube of the size exposure, less its fit on that exposure: it sets middling caps against both ends."""
    exposure = standardise(size)
    cube = np.where(np.isfinite(size), exposure * exposure * exposure, np.nan)
    return neutralise(cube, [exposure])


def _regress(returns: np.ndarray, market: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope of each stock's returns on the market's over a year, and the deviation of a quarter's residuals."""
    both = np.isfinite(returns) & np.isfinite(market)
    x, y = (np.where(both, side, 0).astype(np.float64) for side in (market, returns))
    known, *totals = (terms.cumsum(axis=0, dtype=np.float64) for terms in (both, x, y, x * x, x * y, y * y))

    def fit(days: int) -> tuple[np.ndarray, np.ndarray]:
        count = _enough(known, days)
        mean_x, mean_y, mean_xx, mean_xy, mean_yy = (_last(total, days) / count for total in totals)
        covariance = mean_xy - mean_x * mean_y
        slope = covariance / (mean_xx - mean_x**2)
        return slope, mean_yy - mean_y**2 - slope * covariance

    with np.errstate(divide="ignore", invalid="ignore"):
        return fit(YEAR)[0], np.sqrt(np.maximum(fit(QUARTER)[1], 0))


def _means(values: np.ndarray, spans: tuple[int, ...]) -> list[np.ndarray]:
    """The means of the last days, for each of the ``spans``."""
    known = np.isfinite(values)
    count, total = (terms.cumsum(axis=0, dtype=np.float64) for terms in (known, np.where(known, values, 0)))
    return [(_last(total, days) / _enough(count, days)).astype(values.dtype) for days in spans]


def _enough(known: np.ndarray, days: int) -> np.ndarray:
    """From a running count, how many of the last ``days`` are known; NaN if that is less than a quarter of them."""
    count = _last(known, days)
    return np.where(4 * count >= days, count, np.nan)


def _last(totals: np.ndarray, days: int) -> np.ndarray:
    """From running totals, the sums of the last ``days``."""
    sums = totals.copy()
    sums[days:] -= totals[:-days]
    return sums


def _highest(values: np.ndarray, days: int) -> np.ndarray:
    """The largest value of the last ``days``, by doubling the span covered."""
    span = 1
    while span < days:
        step = min(span, days - span)
        values, span = np.fmax(values, shift(values, step)), span + step
    return values
