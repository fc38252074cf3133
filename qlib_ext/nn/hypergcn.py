"""HIST-HyperGCN: a stock's state, split into prior, hidden and alpha parts by two hypergraph convolutions."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qlib_ext.bounds import Count, Fraction, NotNegative
from qlib_ext.nn.batch import Batch
from qlib_ext.nn.encoder import NormalisedEncoder
from qlib_ext.nn.hypergraph import Hypergraph, concept_means
from qlib_ext.nn.losses import Labels
from qlib_ext.nn.network import Network


@dataclass(frozen=True)
class HyperGCNOptions:
    """The network's sizes and switches; docs/factorgcl.md describes each."""

    hidden_size: Count = 64
    num_layers: Count = 2
    dropout: Fraction = 0.0
    prototypes: Count = 32
    shared_transform: bool = False
    common_weight: NotNegative = 1.0
    neutralise: Fraction = 0.0


class Cascade(NamedTuple):
    """``Ep``, ``Eh`` and ``Ea``, ``(group, day, stock, hidden)``, and ``Bh``, ``(group, day, stock, prototype)``."""

    prior: Tensor
    hidden: Tensor
    alpha: Tensor
    exposures: Tensor


class HyperGCNNet(Network):
    """``Ep = G(Es, B)``, ``Eh = G(Es - Ep, Bh)`` with ``Bh = sigmoid((Es - Ep) C^T)``, ``Ea = act(fc(Es - Ep - Eh))``.

    The score is a linear layer on the three. Scoring, but not training, can temper its bets on groups of stocks.
    """

    parts = ("prior", "hidden", "alpha")

    def __init__(self, features: int, heads: int, options: HyperGCNOptions) -> None:
        super().__init__()
        size, self.common_weight, self.neutralise = options.hidden_size, options.common_weight, options.neutralise
        self.encoder = NormalisedEncoder(features, size, options.num_layers, options.dropout)
        self.transforms = nn.ModuleList(nn.Linear(size, size, bias=False) for _ in range(2 - options.shared_transform))
        self.prototypes = nn.Linear(size, options.prototypes, bias=False)
        self.alpha = nn.Linear(size, size)
        self.head = nn.Linear(len(self.parts) * size, heads)

    def forward(self, batch: Batch) -> Tensor:
        return self.contributions(batch).sum(-2) + self.head.bias

    def loss(self, batch: Batch, labels: Labels) -> Tensor:
        return labels.squared_error(self.score(self.cascade(batch)))

    def contributions(self, batch: Batch) -> Tensor:
        """What each of ``parts`` adds to each head, ``(group, day, stock, part, head)``."""
        prior, hidden, alpha = self._forecasts(self.cascade(batch))
        parts = torch.cat([self.common_weight * prior, self.common_weight * hidden, alpha], -1)
        if self.neutralise:
            parts = parts - self.neutralise * concept_means(parts, batch.concepts.to(parts.dtype), batch.present)
        return parts.unflatten(-1, (len(self.parts), -1))

    def exposures(self, batch: Batch) -> Tensor:
        return self.cascade(batch).exposures

    def cascade(self, batch: Batch) -> Cascade:
        states = self.encoder(batch.history, batch.present.shape[1])
        prior = self.convolve(states, batch.concepts, batch.present, "prior")
        rest = states - prior
        exposures = self.prototypes(rest).sigmoid()
        hidden = self.convolve(rest, exposures, batch.present, "hidden")
        return Cascade(prior, hidden, F.leaky_relu(self.alpha(rest - hidden)), exposures)

    def convolve(self, x: Tensor, incidence: Tensor, present: Tensor, part: str) -> Tensor:
        transform = cast(nn.Linear, self.transforms[0 if part == "prior" else -1])
        return F.leaky_relu(Hypergraph(incidence.to(x.dtype), present)(x, transform.weight.T))

    def score(self, cascade: Cascade) -> Tensor:
        return sum(self._forecasts(cascade), self.head.bias)

    def _forecasts(self, cascade: Cascade) -> list[Tensor]:
        return [part @ weight.T for part, weight in zip(cascade, self.head.weight.chunk(3, 1), strict=False)]
