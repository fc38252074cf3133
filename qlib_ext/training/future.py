"""The days after each training day, for FactorGCL's future encoder."""

import numpy as np
import torch
from torch import Tensor, nn

from qlib_ext.data.features import UNIT
from qlib_ext.training.history import cells


class Future(nn.Module):
    """A ``Samples.context`` for training. Its grid ends with the segment, so it holds no later day to read.

    It gives ``future``, ``(time, group, stock, feature)``, which runs backwards from ``length`` days after a stretch's
    last day to the day after its first, and ``future_known``, ``(group, day)``: whether a day has ``length`` after it.

    Args:
        values: int16 ``(day, stock, feature)``, of features that read no further back than the day before.
    """

    def __init__(self, values: np.ndarray, length: int) -> None:
        super().__init__()
        self.values, self.length = nn.Buffer(torch.from_numpy(values)), length

    def forward(self, days: Tensor, stocks: Tensor) -> dict[str, Tensor]:
        steps = days[:, 0] + torch.arange(days.shape[1] + self.length - 1, 0, -1, device=days.device)[:, None]
        inside = (steps < len(self.values))[..., None, None]
        future = cells(self.values, steps, stocks[:, 0]) * (inside / UNIT)
        return {"future": future, "future_known": days + self.length < len(self.values)}
