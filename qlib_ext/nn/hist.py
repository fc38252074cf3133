"""HIST (Xu et al., arXiv 2110.13716): a stock's state, split into predefined, hidden and individual parts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Annotated

import torch
from torch import Tensor, nn

from qlib_ext.bounds import Count, Fraction, Range
from qlib_ext.nn.batch import Batch
from qlib_ext.nn.cosine import Links, attend, nearest, unit
from qlib_ext.nn.encoder import Encoder, NormalisedEncoder
from qlib_ext.nn.hypergraph import centred
from qlib_ext.nn.network import Network

MAX_PAIRS = 2**25  # stock pairs held at once; a whole market goes through a few days at a time


@dataclass(frozen=True)
class HISTOptions:
    """The network's sizes and switches; docs/models.md describes each."""

    hidden_size: Count = 64
    num_layers: Count = 2
    dropout: Fraction = 0.0
    centre: bool = False
    predefined: bool = True
    cap_weighted: bool = True
    correction: bool = True
    membership: Annotated[float, Range(ge=0, lt=20)] = 0.0
    hidden: bool = True
    neighbours: Count = 1
    individual: bool = True


def dense(size: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(size, size), nn.LeakyReLU(inplace=True))


class Share(nn.Module):
    """Concepts back to stocks: ``s_i = act(fc(sum_k softmax_k(cos(x_i, e_k)) e_k))``, then backcast and forecast."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.shared, self.backcast, self.forecast = dense(size), dense(size), dense(size)

    def forward(
        self, directions: Tensor, concepts: Tensor, live: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        shared = self.shared(attend(directions, unit(concepts), concepts, live, bias))
        return self.backcast(shared), self.forecast(shared)


class Predefined(nn.Module):
    """``e_k`` starts as its members' cap-weighted mean; corrected, ``act(fc(sum_i softmax_i(cos(x_i, e_k)) x_i))``.

    In the paper only the start knows who belongs where. ``membership`` is added to a member's cosine in both softmaxes.
    """

    def __init__(self, options: HISTOptions) -> None:
        super().__init__()
        self.cap_weighted, self.membership = options.cap_weighted, options.membership
        self.correct = dense(options.hidden_size) if options.correction else None
        self.share = Share(options.hidden_size)

    def forward(self, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        sizes = batch.present * batch.caps if self.cap_weighted else batch.present
        weights = (batch.concepts * sizes[..., None].to(x.dtype)).mT
        total = weights.sum(-1, keepdim=True)
        concepts = weights @ x / total.clamp_min(1e-12)
        directions = unit(x)
        bias = batch.concepts.to(x.dtype) * self.membership if self.membership else None
        if self.correct is not None:
            reverse = None if bias is None else bias.mT
            concepts = self.correct(attend(unit(concepts), directions, x, batch.present, reverse))
        return self.share(directions, concepts, total[..., 0] > 0, bias)


class Hidden(nn.Module):
    """Each stock founds a concept and joins its nearest others': ``u_k = act(fc(sum_linked cos(x_i, x_k) x_i))``."""

    def __init__(self, size: int, neighbours: int) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.embed = dense(size)
        self.share = Share(size)

    def forward(self, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        directions = unit(x)
        concepts, followers = x, torch.zeros_like(x[..., :1])  # a founder is a member, with a cosine of 1
        for founder, linked in nearest(directions, batch.present, self.neighbours):
            links, weight = Links(founder, dense=x.is_cuda), linked[..., None].to(x.dtype)
            cosine = (directions * links.pick(directions)).sum(-1, keepdim=True)
            concepts = concepts + links.collect(cosine * weight * x)
            followers = followers + links.collect(weight)
        return self.share(directions, self.embed(concepts), followers[..., 0] > 0)


class HISTNet(Network):
    """``score = fc(y0 + y1 + y2)``; each module forecasts from what the ones before it left unexplained."""

    def __init__(self, features: int, heads: int, options: HISTOptions) -> None:
        super().__init__()
        size, self.centre = options.hidden_size, options.centre
        self.encoder = (NormalisedEncoder if self.centre else Encoder)(
            features, size, options.num_layers, options.dropout
        )
        self.cascade = nn.ModuleDict()
        if options.predefined:
            self.cascade["predefined"] = Predefined(options)
        if options.hidden:
            self.cascade["hidden"] = Hidden(size, options.neighbours)
        self.individual = dense(size) if options.individual else None
        self.head = nn.Linear(size, heads)
        self.parts = [*self.cascade, *["individual"] * options.individual] or ["encoder"]

    def forward(self, batch: Batch) -> Tensor:
        """One score for each label, ``(group, day, stock, head)``."""
        return torch.cat([self.head(reduce(torch.add, self._forecasts(*days))) for days in self._encode(batch)], 1)

    def contributions(self, batch: Batch) -> Tensor:
        """What each of ``parts`` adds to each head, ``(group, day, stock, part, head)``."""
        return torch.cat(
            [torch.stack(self._forecasts(*days), -2) @ self.head.weight.T for days in self._encode(batch)], 1
        )

    def founders(self, batch: Batch) -> Tensor:
        """The hidden concept that each stock joins first, ``(group, day, stock, 2)``: its position and its cosine."""
        found = []
        for x, days in self._encode(batch):
            directions = unit(x - self.cascade["predefined"](x, days)[0] if "predefined" in self.cascade else x)
            ((founder, linked),) = nearest(directions, days.present, 1)
            cosine = (directions * Links(founder, dense=False).pick(directions)).sum(-1)
            found.append(torch.stack([founder.where(linked, torch.nan), cosine], -1))
        return torch.cat(found, 1)

    def _encode(self, batch: Batch) -> Iterator[tuple[Tensor, Batch]]:
        groups, days, stocks = batch.present.shape
        step = max(MAX_PAIRS // (groups * stocks**2), 1)
        states = self.encoder(batch.history, days)
        if self.centre:
            states = centred(states, batch.present)
        return zip(states.split(step, 1) if step < days else [states], batch.split(step), strict=True)

    def _forecasts(self, x: Tensor, batch: Batch) -> list[Tensor]:
        """Each part's forecast, ``(group, day, stock, hidden)``. With every module off, the GRU's state."""
        forecasts = []
        for module in self.cascade.values():
            backcast, forecast = module(x, batch)
            forecasts.append(forecast)
            x = x - backcast
        if self.individual is not None:
            forecasts.append(self.individual(x))
        return forecasts or [x]
