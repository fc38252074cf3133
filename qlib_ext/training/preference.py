"""The stocks' embeddings and the market's preference among them, as a network's context."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from qlib_ext.training.history import cells

MIN_TOP = 10


def market_states(returns: np.ndarray, vectors: np.ndarray, top_share: float) -> np.ndarray:
    """For ``(day, stock)`` returns, each day's mean vector of the best-returning stocks among those that have one."""
    eligible = np.isfinite(returns) & vectors.any(axis=1)
    counts = eligible.sum(axis=1, keepdims=True)
    counts = np.minimum(np.maximum(np.rint(top_share * counts).astype(int), MIN_TOP), counts)
    best = np.argsort(np.where(eligible, -returns, np.inf), axis=1, kind="stable")[:, : counts.max()]
    weights = (np.arange(best.shape[1]) < counts) / counts.clip(1)
    return np.einsum("dk,dke->de", weights, vectors[best]).astype(np.float32)


class Preference(nn.Module):
    """Gives ``IntrinsicNet`` its context.

    Each day's run of states is made with the fit in force on that day, so it never jumps at a refit.

    Args:
        vectors: ``(fit, stock, dimension)`` for the whole market.
        in_force: Each day's fit.
        returns: ``(day, stock)`` for the whole market, from as many days before the grid as a run looks back.
        columns: Where the grid's stocks are among the market's.
    """

    def __init__(
        self, vectors: np.ndarray, in_force: np.ndarray, returns: np.ndarray, columns: np.ndarray, top_share: float
    ) -> None:
        super().__init__()
        length = len(returns) - len(in_force) + 1
        states = np.zeros((len(in_force), length, vectors.shape[2]), np.float32)
        for fit, first, days in zip(*np.unique(in_force, return_index=True, return_counts=True), strict=True):
            daily = market_states(returns[first : first + days + length - 1], vectors[fit], top_share)
            states[first : first + days] = sliding_window_view(daily, length, axis=0).swapaxes(1, 2)
        self.vectors = nn.Buffer(torch.from_numpy(vectors.take(columns, axis=1)))
        self.in_force = nn.Buffer(torch.from_numpy(in_force))
        self.states = nn.Buffer(torch.from_numpy(states))

    def forward(self, days: Tensor, stocks: Tensor) -> dict[str, Tensor]:
        days = days.clamp(0, len(self.states) - 1)
        return {"vectors": cells(self.vectors, self.in_force[days], stocks), "states": self.states[days].movedim(2, 0)}
