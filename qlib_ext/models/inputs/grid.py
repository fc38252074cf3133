"""What a dataset itself provides for one segment."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from torch import nn

from qlib_ext.data.concepts import Concepts
from qlib_ext.data.market import Market
from qlib_ext.training.history import History
from qlib_ext.training.samples import Samples

Cut = Callable[[pd.DatetimeIndex, pd.Index], History]  # makes the history for a grid's days and stocks


@dataclass(frozen=True)
class Grid:
    """The fields of ``Samples`` that come from a dataset, before side data is added and labels are cut.

    Attributes:
        market: The provider's market on the same grid; None if the dataset's rows are not the provider's.
        labels: The dataset's own, ``(label, day, stock)``; None when only scoring.
    """

    days: pd.DatetimeIndex
    stocks: pd.Index
    history: History
    scored: np.ndarray
    market: Market | None
    labels: np.ndarray | None
    pool: np.ndarray | None = None
    context: nn.Module | None = None

    def samples(self, concepts: Concepts, caps: np.ndarray | None, labels: np.ndarray | None) -> Samples:
        suspended = np.zeros_like(self.scored) if self.market is None else self.market.suspended()
        cells = self.days, self.stocks, self.history, self.scored, suspended
        return Samples(*cells, concepts, caps, labels, self.pool, context=self.context)
