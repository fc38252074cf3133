"""FactorGCL (Duan et al., AAAI 2025): HIST-HyperGCN, trained so that a stock's alpha agrees with its future one."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn

from qlib_ext.bounds import Count, NotNegative, Positive
from qlib_ext.data.features import ONE_DAY
from qlib_ext.nn import contrast
from qlib_ext.nn.batch import Batch
from qlib_ext.nn.cosine import unit
from qlib_ext.nn.encoder import NormalisedEncoder
from qlib_ext.nn.hypergcn import HyperGCNNet, HyperGCNOptions
from qlib_ext.nn.losses import Labels

TEMPERATURES = {"dfq": 0.25, "paper": 0.1}
CONTRAST_LOSS = 10  # about what the two losses start at, on a few hundred stocks


@dataclass(frozen=True)
class FactorGCLOptions(HyperGCNOptions):
    """docs/factorgcl.md describes each."""

    gamma: NotNegative = 0.01
    contrast: Literal["dfq", "paper"] = "dfq"
    cross_sectional: bool | None = None
    temperature: Positive | None = None
    future_days: Count = 20
    contrast_groups: Count = 1
    contrast_every: Count = 4
    contrast_size: Count = 512


class FactorGCLNet(HyperGCNNet):
    """``loss = MSE + gamma (Lt + Lx)``. Only ``loss`` reads the batch's ``future`` and ``future_known``."""

    def __init__(self, features: int, heads: int, options: FactorGCLOptions) -> None:
        super().__init__(features, heads, options)
        size, self.options = options.hidden_size, options
        self.future_encoder = NormalisedEncoder(len(ONE_DAY), size, options.num_layers, options.dropout)
        self.usual_loss = 1 + CONTRAST_LOSS * options.gamma
        self.project = nn.Sequential(nn.Linear(size, size), nn.LeakyReLU(), nn.Linear(size, size))

    def loss(self, batch: Batch, labels: Labels) -> Tensor:
        options, cascade = self.options, self.cascade(batch)
        error = labels.squared_error(self.score(cascade))
        if not options.gamma:
            return error
        # Neighbouring days share nearly all of their past and future, so a sample of them is enough.
        sample = slice(-options.contrast_groups, None), slice(None, None, options.contrast_every)
        present = batch.present[sample]
        future = self.future_states(batch.context["future"][:, sample[0]], batch.present.shape[1])[:, sample[1]]
        future = future - self.convolve(future, batch.concepts[sample], present, "prior")
        future = future - self.convolve(future, cascade.exposures[sample], present, "hidden")
        past, future = (unit(self.project(x)) for x in (cascade.alpha[sample], future))
        live = present & batch.context["future_known"][sample][..., None]
        return error + options.gamma * self._contrast(
            *(contrast.in_blocks(x, options.contrast_size) for x in (past, future, live))
        )

    def future_states(self, future: Tensor, days: int) -> Tensor:
        """Each day's state of the days after it. ``future`` runs backwards, so one pass serves a whole stretch."""
        return self.future_encoder(future, days).flip(1)

    def _contrast(self, past: Tensor, future: Tensor, live: Tensor) -> Tensor:
        options, dfq = self.options, self.options.contrast == "dfq"
        temperature = options.temperature or TEMPERATURES[options.contrast]
        loss = contrast.temporal(past, future, live, temperature, squared=dfq)
        if dfq if options.cross_sectional is None else options.cross_sectional:
            loss = loss + contrast.cross_sectional(past, live, temperature)
        return loss
