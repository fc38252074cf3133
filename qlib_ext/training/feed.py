"""Samples to batches of a fixed shape, on the device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from qlib_ext.nn.batch import Batch
from qlib_ext.training.history import cells
from qlib_ext.training.samples import Samples

UNIVERSE, FIRST_DAY, STOCKS = 0, 1, 2
PADDING = -1


def pack(groups: Sequence[tuple[int, int, np.ndarray]], size: int) -> Tensor:
    """Groups as one integer row each: universe (0 scored, 1 pool), first day, then ``size`` stocks or padding."""
    plan = np.full((len(groups), STOCKS + size), PADDING)
    for row, (universe, first, stocks) in zip(plan, groups, strict=True):
        row[UNIVERSE], row[FIRST_DAY], row[STOCKS : STOCKS + len(stocks)] = universe, first, stocks
    return torch.from_numpy(plan)


class Feed(nn.Module):
    """Holds what a network may see. Called with ``pack``'s rows and a number of days, it cuts their batch.

    The first ``skip`` of those days only warm the encoder up.
    """

    def __init__(self, samples: Samples) -> None:
        super().__init__()
        self.history, self.context = samples.history, samples.context
        self.universes = [samples.scored] if samples.pool is None else [samples.scored, samples.pool]
        self.member = nn.Buffer(torch.from_numpy(np.stack(self.universes, -1) & ~samples.suspended[..., None]))
        self.chosen = nn.Buffer(torch.from_numpy(samples.concepts.chosen))
        self.sets = nn.Buffer(torch.from_numpy(samples.concepts.sets))
        self.caps = None if samples.caps is None else nn.Buffer(torch.tensor(samples.caps))

    def forward(self, plan: Tensor, days: int, skip: int = 0) -> Batch:
        scored_days, stocks = locate(plan, days)
        scored_days = scored_days[:, skip:]
        universe = plan[:, UNIVERSE, None, None, None].expand(-1, days - skip, stocks.shape[-1], 1)
        present = cells(self.member, scored_days, stocks).gather(-1, universe)[..., 0]
        present &= (plan[:, None, STOCKS:] != PADDING) & (scored_days < len(self.member))[..., None]
        chosen = cells(self.chosen, scored_days, stocks)
        concepts = self.sets.index_select(0, chosen.flatten()).unflatten(0, chosen.shape)
        caps = torch.ones_like(present, dtype=torch.float32)
        if self.caps is not None:
            # In units of the cross-section's geometric mean, which also stands in for an unknown cap.
            size = cells(self.caps, scored_days, stocks).log().nan_to_num(torch.nan, torch.nan, torch.nan)
            size = size.where(present, torch.nan)
            caps = (size - size.nanmean(-1, keepdim=True)).nan_to_num().exp()
        context = {} if self.context is None else self.context(scored_days, stocks)
        return Batch(self.history(plan[:, FIRST_DAY], days, stocks[:, 0]), present, concepts, caps, context)


def locate(plan: Tensor, days: int) -> tuple[Tensor, Tensor]:
    """A plan's days ``(group, day)`` and stocks ``(group, 1, stock)``.

    Padding goes round the group's own stocks again. Batch norm counts it, and copies of one stock would skew that.
    """
    stocks = plan[:, None, STOCKS:]
    places = torch.arange(stocks.shape[-1], device=plan.device) % (stocks != PADDING).sum(-1, keepdim=True).clamp_min(1)
    return plan[:, FIRST_DAY, None] + torch.arange(days, device=plan.device), stocks.gather(-1, places).clamp_min(0)
