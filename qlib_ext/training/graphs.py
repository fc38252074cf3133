"""Histories of visibility graphs. They stay packed, as the words of ``data.visibility``; the network unpacks them."""

import numpy as np
import torch
from torch import Tensor, nn

from qlib_ext.data.visibility import SERIES
from qlib_ext.training.history import History, cells


class Graphs(History):
    """Its features are the bits of a day's words: each series at each lag."""

    def __init__(self, words: np.ndarray, window: int) -> None:
        super().__init__()
        self.words, self.window = nn.Buffer(torch.from_numpy(words)), window
        self.names = tuple(f"{series} lag {lag}" for series in SERIES for lag in range(window))


class SlidingGraphs(Graphs):
    """Words ``(day, stock, series)`` that start ``window - 1`` days before the grid, and that windows share."""

    def forward(self, first: Tensor, days: int, stocks: Tensor) -> Tensor:
        return cells(self.words, first + torch.arange(self.window, device=first.device)[:, None], stocks)


class RowGraphs(Graphs):
    """Words ``(day, row, series)`` with a window for each row of a DataFrame, and each cell's row in ``position``."""

    def __init__(self, words: np.ndarray, position: np.ndarray) -> None:
        super().__init__(words, len(words))
        self.position = nn.Buffer(torch.from_numpy(position))

    def forward(self, first: Tensor, days: int, stocks: Tensor) -> Tensor:
        return self.words[:, cells(self.position, first, stocks)]
