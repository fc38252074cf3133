"""One optimiser step."""

import copy
from dataclasses import replace

import torch
from torch import Tensor, nn

from qlib_ext.data.features import FAST
from qlib_ext.nn.common_errors import CommonErrors
from qlib_ext.nn.network import Network
from qlib_ext.training.device import half_precision
from qlib_ext.training.feed import Feed
from qlib_ext.training.options import TrainingOptions
from qlib_ext.training.targets import Targets


class Step:
    """Called with a plan, it updates ``net`` and the moving ``average`` of its weights, and returns the loss.

    It reads nothing back from the device and keeps every shape fixed, so a CUDA graph can replay it.
    """

    def __init__(self, net: Network, feed: Feed, targets: Targets, days: int, options: TrainingOptions) -> None:
        self.net, self.feed, self.targets, self.days, self.options = net.train(), feed, targets, days, options
        self.device = feed.member.device
        self.half = half_precision(options.precision, self.device)
        self.average = copy.deepcopy(net).requires_grad_(False)
        self.jitter = options.jitter * torch.tensor(
            [name not in FAST for name in feed.history.names], device=self.device
        )
        self.count = torch.zeros((), device=self.device)
        self.optimiser = torch.optim.AdamW(
            net.parameters(),
            lr=options.lr,
            weight_decay=options.weight_decay,
            fused=True,
            capturable=self.device.type == "cuda",
        )

    def __call__(self, plan: Tensor) -> Tensor:
        options, weights = self.options, list(self.net.parameters())
        batch, labels = self.feed(plan, self.days), self.targets(plan, self.days)
        if options.discount_common:
            labels = replace(labels, common=CommonErrors(batch, options.discount_common))
        if options.jitter and self.feed.history.shared:
            # A stock's slow features are its fingerprint. One shift for the whole stretch hides it and keeps its moves.
            batch = replace(batch, history=batch.history + self.jitter * torch.randn_like(batch.history[0]))
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.half, cache_enabled=False):
            loss = self.net.loss(batch, labels)
        self.optimiser.zero_grad()
        loss.backward()
        if options.clip_value is not None:
            nn.utils.clip_grad_value_(weights, options.clip_value)
        if options.clip_norm is not None:
            nn.utils.clip_grad_norm_(weights, options.clip_norm)
        self.optimiser.step()
        with torch.no_grad():
            # A short fit has a short memory, so that the random initial weights leave the average early.
            self.count += 1
            rate = (4 / (self.count + 3)).clamp_min(1 - options.ema_decay)
            for average, weight in zip(self.average.parameters(), weights, strict=True):
                average.lerp_(weight, rate)
            for kept, statistic in zip(self.average.buffers(), self.net.buffers(), strict=True):
                kept.copy_(statistic)  # batch norm's, which are moving averages already
        return loss.detach()

    def state_dict(self) -> dict:
        return {
            "net": self.net.state_dict(),
            "average": self.average.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "count": self.count,
        }

    def load_state_dict(self, state: dict) -> None:
        self.net.load_state_dict(state["net"])
        self.average.load_state_dict(state["average"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.count.copy_(state["count"])
