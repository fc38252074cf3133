"""Which stocks and days make up each training step."""

import math

import numpy as np
from torch import Tensor

from qlib_ext.training.feed import pack
from qlib_ext.training.options import TrainingOptions

SHARED_GROUPS = 4


class Schedule:
    """In an epoch each group of a step runs once through the training days, in an order of its own.

    With ``epoch_steps``, it stops after that many steps, or goes round again until it has made them.

    The first group draws its stocks from the scored universe, and the others from the pool if there is one.
    """

    def __init__(self, universes: list[np.ndarray], shared: bool, options: TrainingOptions) -> None:
        self.universes = universes
        self.first, last = np.flatnonzero(universes[0].any(axis=1))[[0, -1]]
        self.span = int(last - self.first + 1)
        self.days = min(options.stretch, self.span) if shared else 1
        self.stretches = math.ceil(self.span / self.days)
        self.steps = options.epoch_steps or self.stretches
        self.groups = options.groups or (SHARED_GROUPS if shared or len(universes) > 1 else 1)
        widest = max((u.any(axis=0).sum() if shared else u.sum(axis=1).max()) for u in universes)
        self.size = int(min(options.group_size, widest))

    def epoch(self, random: np.random.Generator) -> Tensor:
        """``(step, group, ...)`` rows for ``Feed``."""
        lanes = []
        for group in range(self.groups):
            universe = min(group, len(self.universes) - 1)
            passes = [self._pass(random) for _ in range(math.ceil(self.steps / self.stretches))]
            for first in np.concatenate(passes)[: self.steps]:
                members = np.flatnonzero(self.universes[universe][first : first + self.days].any(axis=0))
                lanes.append((universe, first, np.sort(random.permutation(members)[: self.size])))
        return pack(lanes, self.size).unflatten(0, (self.groups, self.steps)).transpose(0, 1).contiguous()

    def _pass(self, random: np.random.Generator) -> np.ndarray:
        starts = np.arange(self.stretches) * self.days + random.integers(self.days) - self.days // 2
        return self.first + random.permutation(starts.clip(0, self.span - self.days))
