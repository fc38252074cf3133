"""VG-CNN: convolutions over a stock's visibility graphs, and a softmax over the terciles of its return."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from qlib_ext.bounds import Count, Fraction
from qlib_ext.data.visibility import SERIES, Window
from qlib_ext.nn.batch import Batch
from qlib_ext.nn.losses import Labels
from qlib_ext.nn.network import Network

KERNELS, STRIDES = (1, 3, 3, 3), (1, 1, 2, 2)
TERCILE = 3**-0.5  # ranks are spread evenly from -sqrt(3) to sqrt(3)
CACHED_BITS = 2**20  # a CPU scores this many unpacked bits at a time, so that they stay in its cache


@dataclass(frozen=True)
class VGCNNOptions:
    """docs/vgcnn.md describes each."""

    window: Window | None = None
    hidden_size: Count = 32
    dropout: Fraction = 0.0
    ordered: bool = True


class VGCNNNet(Network):
    """``score = softmax(fc(conv4(conv3(conv2(conv1(graphs))))))[top tercile]``.

    An adjacency matrix is symmetric, so its lower half is laid out by day and lag. The kernels slide along the days
    and span every lag of every series. There is no pooling over days: a link's position is its age.
    """

    def __init__(self, features: int, heads: int, options: VGCNNOptions) -> None:
        super().__init__()
        self.window, self.ordered = features // len(SERIES), options.ordered
        self.bytes = math.ceil(self.window / 8)
        layers: list[nn.Module] = []
        channels, days = len(SERIES) * self.bytes * 8, self.window
        for kernel, stride in zip(KERNELS, STRIDES, strict=True):
            layers += [nn.Conv2d(channels, options.hidden_size, (1, kernel), (1, stride), (0, kernel // 2)), nn.ReLU()]
            channels, days = options.hidden_size, math.ceil(days / stride)
        self.convolutions = nn.Sequential(*layers)
        self.dropout = nn.Dropout(options.dropout)
        self.dense = nn.Linear(channels * days, heads * (1 if self.ordered else 3))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)
        # The day of age 0 may keep every lag in the window, and the oldest only its own bit.
        self.inside = nn.Buffer((2 << torch.arange(self.window).flip(0)[:, None]) - 1, persistent=False)
        bits = torch.arange(256)[:, None] >> torch.arange(8) & 1
        self.spread = nn.Buffer(bits.to(torch.uint8).view(torch.int64)[:, 0], persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        words = batch.history.flatten(1, 2)
        together = words.shape[1] if words.is_cuda else CACHED_BITS // (self.window * len(SERIES) * self.bytes * 8)
        scores = [self._scores(self.unpack(part).float()) for part in words.split(together, 1)]
        return torch.cat(scores).unflatten(0, batch.present.shape)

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
        hidden = self.dropout(self.convolutions(image).permute(0, 2, 3, 1).flatten(1))
        with torch.autocast(bits.device.type, enabled=False):
            out = self.dense(hidden.float())
        return torch.stack([-out, torch.zeros_like(out), out], -1) if self.ordered else out.unflatten(-1, (-1, 3))

    def effects(self, batch: Batch, blend: Tensor) -> Tensor:
        """Each bit of each graph, and the score's derivative by it: ``(group, day, stock, 2, age, series, lag)``."""
        with torch.enable_grad():
            bits = self.unpack(batch.history.flatten(1, 2)).float().requires_grad_()
            (slopes,) = torch.autograd.grad((self._scores(bits) @ blend).sum(), bits)
        both = torch.stack([bits.detach()[..., : self.window], slopes[..., : self.window]], 1)
        return both.unflatten(0, batch.present.shape)

    def _scores(self, bits: Tensor) -> Tensor:
        return self.logits(bits).softmax(-1)[..., -1]
