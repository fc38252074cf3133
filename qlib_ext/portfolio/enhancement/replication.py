"""How closely an index's members, at their published weights, follow its price."""

import numpy as np
import pandas as pd

from qlib_ext.analysis.performance import volatility
from qlib_ext.data.provider import Provider
from qlib_ext.portfolio.benchmark import total_returns
from qlib_ext.portfolio.enhancement.options import MIN_HISTORY

# The few largest gaps are holes in the data, which would pass for a risk that no portfolio could meet a cap with.
CLIPPED_AT = 0.98


class Replication:
    """The gap between the members' return and the index's: dividends, stale weights and missing or wrong prices."""

    def __init__(self, provider: Provider, index: str, days: pd.DatetimeIndex, window: int) -> None:
        history = provider.days(days[0], days[-1], before=window)
        close = pd.Series(provider.read([index], ["close"], history)["close"][:, 0], dtype=float)
        members = total_returns(provider, index, history)
        self._gaps = (np.nan if members is None else members) - (close / close.shift() - 1).to_numpy()
        self._lead, self._window = len(history) - len(days), window

    def error(self, day: int) -> float:
        """Its annual deviation over the window up to the close of a position in ``days``; 0 if too few are known."""
        gaps = self._gaps[: self._lead + day + 1][-self._window :]
        if len(gaps := gaps[np.isfinite(gaps)]) < MIN_HISTORY:
            return 0.0
        largest = np.quantile(abs(gaps), CLIPPED_AT)
        return volatility(gaps.clip(-largest, largest))
