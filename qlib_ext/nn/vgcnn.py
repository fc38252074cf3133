"""VG-CNN: convolutions over a stock's visibility graphs, and a softmax over the terciles of its return."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qlib_ext.bounds import Count, Fraction, Range
from qlib_ext.data.visibility import SERIES, Window
from qlib_ext.nn.batch import Batch
from qlib_ext.nn.losses import Labels
from qlib_ext.nn.network import Network

LONG = 32  # a window of more days is halved three times, not twice
LEAK = 0.1
OWN = 0.3  # a series' own weights beside those that it shares; less makes the series' weights more alike
TERCILE = 3**-0.5  # ranks are spread evenly from -sqrt(3) to sqrt(3)
CACHED_BITS = 2**20  # a CPU scores this many unpacked bits at a time, so that they stay in its cache


@dataclass(frozen=True)
class VGCNNOptions:
    """docs/vgcnn.md describes each."""

    window: Window | None = None
    hidden_size: Count = 32
    lag_knots: Annotated[int, Range(ge=2)] | None = 6
    dropout: Fraction = 0.0
    ordered: bool = True


def smooth_basis(window: int, lags: int, knots: int) -> Tensor:
    """Patterns over ``(series, lag)``, one a row, of which the first layer's kernels are sums.

    They are piecewise linear in the log of the lag, and the four prices have some in common, as do volume and amount.
    With a free weight for each link the network learns the training years by heart.
    """
    lag = torch.arange(lags)
    place = lag.clamp_min(1).log() / math.log(max(window - 1, 2)) * (knots - 1)
    hats = (1 - (place - torch.arange(knots)[:, None]).abs()).clamp_min(0) * ((lag > 0) & (lag < window))
    by_lag = torch.cat([(lag == 0)[None], hats / hats.sum(1, keepdim=True).clamp_min(1).sqrt()])
    prices = torch.tensor([series not in ("volume", "amount") for series in SERIES])
    families = F.normalize(torch.stack([prices, ~prices]).float())
    return torch.kron(torch.cat([OWN * torch.eye(len(SERIES)), families]), by_lag)


class LinkConvolution(nn.Module):
    """The first layer: each kernel spans one day's links, at every lag of every series."""

    def __init__(self, window: int, lags: int, knots: int | None, channels: int) -> None:
        super().__init__()
        basis = torch.eye(len(SERIES) * lags) if knots is None else smooth_basis(window, lags, knots)
        self.basis = nn.Buffer(basis)
        self.weight, self.bias = nn.Parameter(torch.empty(channels, len(basis))), nn.Parameter(torch.empty(channels))
        # In a random walk, about one pair in k is linked at lag k. Inputs that are not centred train more slowly.
        lag = torch.arange(lags)
        usual = (lag + torch.arange(window)[:, None] < window) / lag.clamp_min(1)
        self.usual = nn.Buffer(usual.repeat(1, len(SERIES)), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        """From ``(graph, series x lag, 1, age)`` to ``(graph, channel, 1, age)``."""
        kernels = self.weight @ self.basis
        offsets = self.bias - self.usual @ kernels.T
        return F.conv2d(image, kernels[..., None, None]).add_(offsets.T[:, None].to(kernels.dtype))


class VGCNNNet(Network):
    """``score = softmax(fc(conv4(conv3(conv2(conv1(graphs))))))[top tercile]``.

    An adjacency matrix is symmetric, so its lower half is laid out by day and lag, and the kernels slide along the
    days. There is no pooling over all days: a link's position is its age.
    """

    def __init__(self, features: int, heads: int, options: VGCNNOptions) -> None:
        super().__init__()
        self.window, self.ordered, channels = features // len(SERIES), options.ordered, options.hidden_size
        self.bytes = math.ceil(self.window / 8)
        first = LinkConvolution(self.window, 8 * self.bytes, options.lag_knots, channels)
        # Striding over a single day changes nothing, but torch's bfloat16 CPU kernel then gives garbage gradients.
        strides = (2 if self.window > LONG else 1, 2, 2 if self.window > 2 else 1)
        later = [nn.Conv2d(channels, channels, (1, 3), (1, stride), (0, 1)) for stride in strides]
        self.convolutions = nn.ModuleList([first, *later])
        self.dropout = nn.Dropout(options.dropout)
        days = math.ceil(self.window / math.prod(strides))
        self.dense = nn.Linear(channels * days, heads * (1 if self.ordered else 3))
        for name, weights in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(weights)
            else:  # a small last layer starts every probability near a third
                nn.init.xavier_uniform_(weights, 0.1 if weights is self.dense.weight else 1)
        # The day of age 0 may keep every lag in the window, and the oldest only its own bit.
        self.inside = nn.Buffer((2 << torch.arange(self.window).flip(0)[:, None]) - 1, persistent=False)
        bits = torch.arange(256)[:, None] >> torch.arange(8) & 1
        self.spread = nn.Buffer(bits.to(torch.uint8).view(torch.int64)[:, 0], persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        return torch.cat([self._scores(bits) for bits in self._parts(batch)]).unflatten(0, batch.present.shape)

    def loss(self, batch: Batch, labels: Labels) -> Tensor:
        """The cross entropy of each label's tercile within its day."""
        device = batch.history.device.type
        kind = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
        logits = self.logits(self.unpack(batch.history.flatten(1, 2)).to(kind)).unflatten(0, batch.present.shape)
        tercile = (labels.values > -TERCILE).long() + (labels.values > TERCILE)
        return labels.mean(-logits.log_softmax(-1).gather(-1, tercile[..., None])[..., 0])

    def unpack(self, words: Tensor) -> Tensor:
        """Words ``(day, graph, series)`` as uint8 ``(graph, age, series, lag)``, with lags padded to whole bytes."""
        words = (words.flip(0).transpose(0, 1) & self.inside.to(words.dtype)).contiguous()
        packed = words[..., None].view(torch.uint8)[..., : self.bytes]
        # One look-up turns a byte into the eight bytes of its bits; shifting each bit out takes several times as long.
        return self.spread.index_select(0, packed.int().flatten()).view(torch.uint8).view(*words.shape, -1)

    def logits(self, bits: Tensor) -> Tensor:
        """``(graph, head, tercile)``, the lowest tercile first, from ``unpack``'s bits as floats."""
        image = bits.flatten(2)[:, None].permute(0, 3, 1, 2)  # channels last in memory, which the CPU's kernels want
        for convolution in self.convolutions:
            image = F.leaky_relu_(convolution(image), LEAK)
        hidden = self.dropout(image.permute(0, 2, 3, 1).flatten(1))
        with torch.autocast(bits.device.type, enabled=False):
            out = self.dense(hidden.float())
        return torch.stack([-out, torch.zeros_like(out), out], -1) if self.ordered else out.unflatten(-1, (-1, 3))

    def effects(self, batch: Batch, blend: Tensor) -> Tensor:
        """Each bit's mean over the batch's graphs, and the score's mean derivative by it: ``(2, age, series, lag)``."""
        sums = []
        for bits in self._parts(batch):
            with torch.enable_grad():
                (slopes,) = torch.autograd.grad((self._scores(bits.requires_grad_()) @ blend).sum(), bits)
            sums.append(torch.stack([bits.detach().sum(0), slopes.sum(0)]))
        return torch.stack(sums).sum(0) / batch.present.numel()

    def _parts(self, batch: Batch) -> Iterator[Tensor]:
        words = batch.history.flatten(1, 2)
        together = words.shape[1] if words.is_cuda else CACHED_BITS // (self.window * len(SERIES) * self.bytes * 8)
        return (self.unpack(part).float() for part in words.split(together, 1))

    def _scores(self, bits: Tensor) -> Tensor:
        return self.logits(bits).softmax(-1)[..., -1]
