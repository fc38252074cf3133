"""What a network is trained towards, kept apart from what it may see."""

import logging

import numpy as np
import torch
from torch import Tensor, nn

from qlib_ext.analysis.ic import ranks
from qlib_ext.errors import DataError
from qlib_ext.nn.losses import Labels
from qlib_ext.training.feed import PADDING, STOCKS, UNIVERSE, locate
from qlib_ext.training.history import cells
from qlib_ext.training.samples import Samples

logger = logging.getLogger(__name__)


def rank_normalised(labels: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Each day's members ranked to mean 0 and variance near 1; NaN for the rest, and on a day with one value."""
    rank = ranks(np.where(member & np.isfinite(labels), labels, np.float32("nan"))).astype(np.float32, copy=False)
    count = (rank == rank).sum(-1, keepdims=True, dtype=np.float32)
    rank -= (count + 1) / 2
    rank *= np.where((rank > 0).any(-1, keepdims=True), 12**0.5 / count.clip(1), np.float32("nan"))
    return rank


class Targets(nn.Module):
    """Labels ranked within each universe and day."""

    def __init__(self, samples: Samples, universes: list[np.ndarray]) -> None:
        super().__init__()
        assert samples.labels is not None
        values = np.full((len(universes), *samples.scored.shape, len(samples.labels)), np.nan, np.float32)
        for universe, member in zip(values, universes, strict=True):
            columns = np.flatnonzero(member.any(axis=0))
            for head, labels in enumerate(samples.labels):
                universe[:, columns, head] = rank_normalised(labels.take(columns, axis=1), member.take(columns, axis=1))
        _count_gaps(samples, ~np.isnan(values[0, ..., 0]))
        self.days = len(samples.days)
        self.values = nn.Buffer(torch.from_numpy(values).flatten(0, 1))
        self.weights = None if samples.weights is None else nn.Buffer(torch.from_numpy(samples.weights))

    def forward(self, plan: Tensor, length: int) -> Labels:
        """The labels of the batch that ``Feed`` cuts from the same plan and number of days."""
        days, stocks = locate(plan, length)
        values = cells(self.values, days + plan[:, UNIVERSE, None] * self.days, stocks)
        known = (plan[:, None, STOCKS:, None] != PADDING) & (values == values)
        weights = None if self.weights is None else cells(self.weights, days, stocks)[..., None]
        return Labels(values.where(known, 0), known, weights)


def _count_gaps(samples: Samples, usable: np.ndarray) -> None:
    assert samples.labels is not None
    if not usable.any():
        raise DataError(
            "No training day has two different labels inside the segment. Check the label, or lengthen the segment."
        )
    labelled = samples.scored & np.isfinite(samples.labels[0])
    logger.info(
        "Training on %s stock-days; left out of the loss: %s with no label, %s on %d days with a constant label.",
        *(f"{cells.sum():,}" for cells in (usable, samples.scored & ~labelled, labelled & ~usable)),
        (labelled & ~usable).any(axis=1).sum(),
    )
