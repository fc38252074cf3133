"""Which stocks a handler leaves out on a day, by what was known at that day's close."""

import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from qlib_ext.bounds import Whole
from qlib_ext.data.provider import is_index
from qlib_ext.portfolio.quotes import Quotes
from qlib_ext.portfolio.rules import Cause, states

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Eligibility:
    """docs/handlers.md describes each rule. By default every stock is kept."""

    min_listed_days: Whole = 0
    drop_indices: bool = False
    drop_st: bool = False
    drop_limit: bool = False
    drop_suspended: bool = False

    def mask(self, quotes: Quotes) -> np.ndarray:
        """The ``(day, stock)`` cells to keep."""
        kept = np.ones((len(quotes.days), len(quotes.stocks)), bool)
        if self.min_listed_days:
            kept &= quotes.age >= self.min_listed_days
        if self.drop_indices:
            kept &= ~is_index(quotes.stocks)
        if self.drop_st:
            if quotes.st is None:
                _say_st_is_unknown(quotes.provider.root)
            else:
                kept &= ~quotes.st
        if self.drop_limit:
            state = states(quotes, "close")
            kept &= (state != Cause.LIMIT_UP) & (state != Cause.LIMIT_DOWN)
        if self.drop_suspended:
            kept &= quotes["close"] > 0
        return kept


@cache
def _say_st_is_unknown(root: Path) -> None:
    logger.warning('The ST filter is off: %s has no ST table. "qlib-ext data import st FILE" adds one.', root)
