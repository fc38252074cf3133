"""Running a network over every scored cell."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from qlib_ext.nn.batch import Batch
from qlib_ext.training.feed import Feed, pack
from qlib_ext.training.samples import Samples

ROWS = 1280  # stocks in one pass, at least one cross-section's


def lead_in(stretch: int, warmup: int) -> int:
    """The days that a grid needs before its segment: ``stretch`` weekdays, with room for weekend sessions."""
    return 2 * stretch + warmup


def stretches(days: pd.DatetimeIndex, length: int) -> np.ndarray:
    """Where stretches of ``length`` weekdays start, and where the last stops.

    They are fixed by the date alone, so a day has the same warm-up, and the same score, in any segment.
    """
    number = np.busday_count(np.datetime64("1970-01-01"), days.to_numpy("datetime64[D]")) // length
    return np.append(np.unique(number, return_index=True)[1], len(days))


class Scorer:
    """Cuts a segment into whole cross-sections once, to run any number of networks over them."""

    def __init__(self, samples: Samples, stretch: int, device: torch.device) -> None:
        self.feed, self.scored, self.device = Feed(samples).to(device), samples.scored, device
        edges = stretches(samples.days, stretch) if samples.history.shared else np.arange(len(samples.days) + 1)
        members = np.logical_or.reduceat(samples.scored, edges[:-1])
        self.groups = [
            (int(first), int(stop), np.flatnonzero(row))
            for first, stop, row in zip(edges, edges[1:], members, strict=False)
            if row.any()
        ]

    def __call__(self, function: Callable[[Batch], Tensor]) -> np.ndarray:
        """``function``'s values at each scored cell, ``(day, stock, ...)``; NaN elsewhere."""
        result = None
        together = max(ROWS // max(len(stocks) for *_, stocks in self.groups), 1)
        for start in range(0, len(self.groups), together):
            groups = self.groups[start : start + together]
            plan = pack([(0, first, stocks) for first, _, stocks in groups], max(len(stocks) for *_, stocks in groups))
            skip = min(int(self.scored[first:stop].any(axis=1).argmax()) for first, stop, _ in groups)
            batch = self.feed(plan.to(self.device), max(stop - first for first, stop, _ in groups), skip)
            outputs = _run(function, batch)
            if result is None:
                result = np.full((*self.scored.shape, *outputs.shape[3:]), np.nan, np.float32)
            for (first, stop, stocks), output in zip(groups, outputs, strict=True):
                result[first + skip : stop, stocks] = output[: stop - first - skip, : len(stocks)]
        assert result is not None
        result[~self.scored] = np.nan
        return result

    def last_day(self, function: Callable[[Batch], Tensor]) -> tuple[int, np.ndarray, np.ndarray]:
        """The last scored day, the stocks of its batch in that batch's order, and ``function``'s values for them."""
        first, stop, stocks = self.groups[-1]
        days = int(np.flatnonzero(self.scored[first:stop].any(axis=1))[-1]) + 1
        batch = self.feed(pack([(0, first, stocks)], len(stocks)).to(self.device), days, skip=days - 1)
        return first + days - 1, stocks, _run(function, batch)[0, -1]

    def blended(self, functions: Sequence[Callable[[Batch], Tensor]], blend: list[float]) -> np.ndarray:
        """The mean of ``functions``, whose last axis has the heads, with those weighted: ``(day, stock, ...)``."""
        weights = torch.tensor(blend, device=self.device)
        return self(lambda batch: torch.stack([function(batch) for function in functions]).mean(0) @ weights)


def _run(function: Callable[[Batch], Tensor], batch: Batch) -> np.ndarray:
    # By default cuDNN rounds to TF32, and a GPU's scores would differ from a CPU's.
    exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if batch.history.is_cuda else nullcontext()
    with torch.no_grad(), exact:
        return function(batch).cpu().numpy()
