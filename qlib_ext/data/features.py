"""Daily features: each day's bar as a change, so that one pass over a stretch of days can score all of them."""

import math
from typing import NamedTuple

import numba
import numpy as np

from qlib_ext.data.panel import Panel
from qlib_ext.data.threads import in_parts

FIELDS = ("open", "high", "low", "close", "volume")
PLAIN = ("return", "gap", "intraday", "high", "low", "volume", "traded", "limit", "surprise")
ACROSS_MARKET = (
    *("return_z", "gap_z", "intraday_z", "high_z", "low_z", "volume_z"),
    *("price_5", "price_20", "price_60", "price_240", "volatility_20", "volatility_120"),
    *("volume_60", "volume_20_240", "amount_20", "momentum"),
)
NAMES = PLAIN + ACROSS_MARKET
ONE_DAY = (*PLAIN[:5], "traded", "limit", *ACROSS_MARKET[:5])  # these read only their own bar and the close before it
FAST = (*PLAIN, *ACROSS_MARKET[:6])  # the others change slowly
UNIT = 4096  # features are stored as int16 multiples of 1 / UNIT, which halves a whole market's memory
LOOKBACK = 360  # the most days before its own that a feature reads: a 240-day window of prices up to STALE days old
STALE = 120  # a close stands in for this many days of suspension
MAX_MOVE = 0.12
LIMIT_MOVE = 0.095

# The series that have trailing means, and each mean as (series, days).
PRICE, SQUARE, VOLUME, AMOUNT, CARRIED = range(5)
MEANS = (
    *((PRICE, 5), (PRICE, 20), (PRICE, 60), (PRICE, 240), (SQUARE, 20), (SQUARE, 120)),
    *((VOLUME, 20), (VOLUME, 60), (VOLUME, 240), (AMOUNT, 20)),
)
RING = 256
_PLAIN, _BUILT_IN = len(PLAIN), len(NAMES)
_SERIES, _WINDOWS = np.array(MEANS).T.copy()


def daily_features(panel: Panel, market: np.ndarray, extra: np.ndarray, slots: np.ndarray, skip: int = 0) -> np.ndarray:
    """``NAMES`` and then ``extra``, for the panel's days after the first ``skip``. No value reads a later day.

    Args:
        market: ``(day, stock)``; the stocks whose mean and deviation set each day's z-scores.
        extra: Users' own features, float32 ``(day - skip, stock, feature)``; they are z-scored like ours.
        slots: Each stock's column in the result, or -1 to leave it out.

    Returns:
        int16 ``(day - skip, slot, feature)``, in units of ``1 / UNIT``. Gaps and days without a price are 0.
    """
    out = np.zeros((len(extra), slots.max() + 1, _BUILT_IN + extra.shape[2]), np.int16)
    bars = tuple(panel[field] for field in FIELDS)

    def fill(first: int, stop: int) -> None:
        _fill(bars, market, extra[first:stop], slots, skip + first, out[first:stop])

    # Each part reads its own look-back again, so short parts are not worth a thread.
    in_parts(fill, len(out), len(out) // LOOKBACK + 1)
    return out


class _State(NamedTuple):
    """What the trailing means remember. Python allocates it: each kind of allocation in a kernel is slow to compile."""

    past: np.ndarray  # (RING, stock, series)
    sums: np.ndarray  # (stock, mean), as are the counts
    counts: np.ndarray
    last_traded: np.ndarray
    mean: np.ndarray  # of the stock in hand


def _fill(
    bars: tuple[np.ndarray, ...], market: np.ndarray, extra: np.ndarray, slots: np.ndarray, first: int, out: np.ndarray
) -> None:
    stocks, width = len(slots), out.shape[2]
    past = np.full((RING, stocks, CARRIED + 1), np.nan, np.float32)
    sums, counts = np.zeros((2, stocks, len(MEANS)))
    state = _State(past, sums, counts, np.full(stocks, -LOOKBACK - RING), np.empty(len(MEANS)))
    raw = np.empty((stocks, width), np.float32)
    for day in range(max(first - LOOKBACK, 0), first + len(out)):
        _advance(bars, day, state, day >= first, raw)
        if day >= first:
            raw[:, _BUILT_IN:] = extra[day - first]
            _standardise(raw, state.last_traded == day, market[day], slots, np.zeros((6, width)), out[day - first])


@numba.njit(inline="always")
def _log(value: float) -> float:
    return math.log(value) if 0 < value < np.inf else np.nan


@numba.njit(inline="always")
def _clip(value: float, bound: float) -> float:
    return bound if value > bound else -bound if value < -bound else value  # keeps NaN


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _advance(bars: tuple[np.ndarray, ...], day: int, state: _State, wanted: bool, raw: np.ndarray) -> None:
    """Take one more day into ``state`` and, if it is ``wanted``, put the traded stocks' features in ``raw``."""
    opens, highs, lows, closes, volumes = bars
    past, sums, counts, last_traded, mean = state
    stocks = len(raw)
    now = day % RING
    for s in range(stocks):
        close = _log(closes[day, s])
        traded = close == close
        if traded:
            last_traded[s] = day
        elif day - last_traded[s] > STALE + RING:
            continue  # nothing of this stock is left in the ring
        previous = past[(day - 1) % RING, s, CARRIED]
        open_, high, low = _log(opens[day, s]), _log(highs[day, s]), _log(lows[day, s])
        volume = _log(volumes[day, s]) if traded else np.nan
        move, gap = _clip(close - previous, MAX_MOVE), _clip(open_ - previous, MAX_MOVE)
        past[now, s, PRICE] = close
        past[now, s, SQUARE] = move * move
        past[now, s, VOLUME] = volume
        past[now, s, AMOUNT] = volume + close
        past[now, s, CARRIED] = close if traded else previous if day - last_traded[s] < STALE else np.nan
        for m in range(len(_SERIES)):
            new, old = past[now, s, _SERIES[m]], past[(day - _WINDOWS[m]) % RING, s, _SERIES[m]]
            sums[s, m] += (np.float64(new) if new == new else 0.0) - (np.float64(old) if old == old else 0.0)
            counts[s, m] += int(new == new) - int(old == old)
            mean[m] = sums[s, m] / counts[s, m] if counts[s, m] else np.nan
        if not (wanted and traded):
            continue

        p5, p20, p60, p240, var20, var120, v20, v60, v240, a20 = mean
        vol20, vol120 = math.sqrt(var20 + 1e-6), math.sqrt(var120 + 1e-6)
        change = math.expm1(move)
        limit = int(change > LIMIT_MOVE and close >= high) - int(change < -LIMIT_MOVE and close <= low)
        momentum = past[(day - 20) % RING, s, CARRIED] - past[(day - 240) % RING, s, CARRIED]
        intraday, above, below, burst = close - open_, high - close, low - close, volume - v20
        values = (
            *(move / 0.03, gap / 0.015, intraday / 0.03, above / 0.02, below / 0.02, burst / 0.6),
            *(1.0, float(limit), move / vol20),
            *(move, gap, intraday, above, below, burst),
            *(close - p5, close - p20, close - p60, close - p240, vol20, vol120),
            *(volume - v60, v20 - v240, a20, np.float64(momentum)),
        )
        for f in range(_BUILT_IN):
            raw[s, f] = values[f]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _standardise(
    raw: np.ndarray, traded: np.ndarray, market: np.ndarray, slots: np.ndarray, zeros: np.ndarray, out: np.ndarray
) -> None:
    """Store one day: the plain features clipped at 5, the rest z-scored across the market and clipped at 3."""
    width = raw.shape[1]
    count, total, square, centre, scale, bound = zeros[0], zeros[1], zeros[2], zeros[3], zeros[4], zeros[5]
    for s in range(len(raw)):
        if traded[s] and market[s]:
            for f in range(width):
                known = abs(raw[s, f]) < np.inf
                value = np.float64(raw[s, f]) if known else 0.0
                count[f] += known
                total[f] += value
                square[f] += value * value
    for f in range(_PLAIN):
        scale[f], bound[f] = 1.0, 5.0
    for f in range(_PLAIN, width):
        centre[f] = total[f] / count[f]
        variance = square[f] / count[f] - centre[f] ** 2
        scale[f] = variance**-0.5 if variance > 1e-12 * centre[f] ** 2 else 0.0
        bound[f] = 3.0
    for s in range(len(raw)):
        if traded[s] and slots[s] >= 0:
            row = out[slots[s]]
            for f in range(width):
                value = (raw[s, f] - centre[f]) * scale[f]
                row[f] = np.int32(np.rint(min(max(value, -bound[f]), bound[f]) * UNIT)) if abs(value) < np.inf else 0
