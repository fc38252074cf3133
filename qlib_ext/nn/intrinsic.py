"""The intrinsic-embedding network: a stock's own state, joined with how well it matches what the market favours."""

from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qlib_ext.bounds import Count, Fraction, NotNegative, Range
from qlib_ext.data.embedding import DIMENSIONS, MAX_DIMENSIONS
from qlib_ext.nn.batch import Batch
from qlib_ext.nn.encoder import Encoder
from qlib_ext.nn.losses import Labels
from qlib_ext.nn.network import Network

# With no margin, equal scores have no loss, and at the IC of real markets the hinge shrinks all scores to one value.
MARGIN = 0.25


@dataclass(frozen=True)
class IntrinsicOptions:
    """docs/intrinsic.md describes each option."""

    variant: Literal["lstm", "static", "state", "trend"] = "trend"
    hidden_size: Count = 64
    num_layers: Count = 1
    dropout: Fraction = 0.0
    dimensions: Annotated[int, Range(ge=1, le=MAX_DIMENSIONS)] = DIMENSIONS
    top_share: Fraction = 0.01
    state_days: Annotated[int, Range(ge=1, le=250)] = 10
    ranking_weight: NotNegative = 1.0


class IntrinsicNet(Network):
    """``MLP([Z, x])``, with ``Z`` the stock's LSTM state and ``x`` nothing, ``q``, ``S . q`` or ``S^ . q``.

    It reads from ``Batch.context`` the stocks' ``vectors`` ``q``, ``(group, day, stock, dimension)``, and the market's
    ``states`` up to each day's own ``S``, ``(time, group, day, dimension)``.
    """

    def __init__(self, features: int, heads: int, options: IntrinsicOptions) -> None:
        super().__init__()
        self.options, hidden = options, options.hidden_size
        self.encoder = Encoder(features, hidden, options.num_layers, options.dropout, nn.LSTM)
        self.own = nn.Sequential(nn.Dropout(options.dropout), nn.Linear(hidden, hidden))
        self.output = nn.Linear(hidden, heads)
        # Made last, so that with one seed all variants start from the same weights in what they share.
        if options.variant != "lstm":
            self.joined = nn.Linear(options.dimensions if options.variant == "static" else 1, hidden, bias=False)
        if options.variant == "trend":
            self.forecast = Forecast(options.dimensions)

    def forward(self, batch: Batch) -> Tensor:
        hidden = self.own(self.encoder(batch.history, batch.present.shape[1]))
        if self.options.variant != "lstm":
            hidden = hidden + self.joined(self._intrinsic(**batch.context))
        return self.output(F.leaky_relu(hidden))

    def _intrinsic(self, vectors: Tensor, states: Tensor) -> Tensor:
        if self.options.variant == "static":
            return vectors
        state = self.forecast(states) if self.options.variant == "trend" else states[-1]
        return vectors @ state[..., None]

    def loss(self, batch: Batch, labels: Labels) -> Tensor:
        scores = self(batch).float()
        partners = torch.rand(scores.shape[2], device=scores.device).argsort()
        return labels.squared_error(scores) + self.options.ranking_weight * pairwise_hinge(scores, labels, partners)


class Forecast(nn.Module):
    """The next market state from ``(time, group, day, dimension)``: an LSTM's correction to the recent states' mean."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.encoder = Encoder(dimensions, dimensions, 1, 0.0, nn.LSTM)
        self.correction = nn.Linear(dimensions, dimensions, bias=False)
        nn.init.zeros_(self.correction.weight)

    def forward(self, states: Tensor) -> Tensor:
        recency = torch.arange(1, len(states) + 1, device=states.device)[:, None, None, None]
        return (states * recency).sum(0) / recency.sum() + self.correction(self.encoder(states, 1)[:, 0])


def pairwise_hinge(scores: Tensor, labels: Labels, partners: Tensor) -> Tensor:
    """The mean of ``max(0, MARGIN - sign(y_i - y_j) (s_i - s_j))``, with ``j = partners[i]``; ties count as 0.

    With random partners, it estimates the mean over all pairs at a cost that grows only with the number of stocks.
    """
    score, value, known = (each.index_select(2, partners) for each in (scores, labels.values, labels.known))
    order = (labels.values - value).sign() * known
    return labels.mean(F.relu(MARGIN - order * (scores - score)) * order.abs())
