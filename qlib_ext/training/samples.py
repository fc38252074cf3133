"""One segment of a dataset, as arrays."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from torch import nn

from qlib_ext.data.concepts import Concepts
from qlib_ext.training.history import History


@dataclass(frozen=True)
class Samples:
    """Arrays on a ``(day, stock)`` grid, which may start before the segment and ends with it.

    Attributes:
        scored: The cells that get a score. They are chosen without regard to labels.
        suspended: Cells with no price. They get a score but affect no other, since whether a provider still lists a
            suspended stock can depend on whether it ever resumes.
        caps: Market caps, NaN where unknown; None if there are none.
        labels: ``(head, day, stock)``; NaN where unknown, or reaching past the segment's end.
        pool: The cells of a wider universe to train on as well.
        weights: Each cell's weight in the loss.
        context: Called with days ``(group, day)`` and stocks ``(group, 1, stock)``, it gives ``Batch.context``.
    """

    days: pd.DatetimeIndex
    stocks: pd.Index
    history: History
    scored: np.ndarray
    suspended: np.ndarray
    concepts: Concepts
    caps: np.ndarray | None = None
    labels: np.ndarray | None = None
    pool: np.ndarray | None = None
    weights: np.ndarray | None = None
    context: nn.Module | None = None
