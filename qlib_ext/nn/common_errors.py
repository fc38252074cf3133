"""The part of a day's errors that stocks with like concepts or like features have in common."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from qlib_ext.nn.batch import Batch
from qlib_ext.nn.hypergraph import Hypergraph

RIDGE = 0.03


@dataclass(frozen=True)
class CommonErrors:
    """A theme's or a style's move is one observation, however many stocks share it, and a network that counts it for
    each of them learns the training years' moves by heart. So the loss leaves out a ``share`` of it."""

    batch: Batch
    share: float

    def discount(self, errors: Tensor, live: Tensor) -> Tensor:
        """``(1 - share P) (1 - share G) errors``, where ``G`` is the concepts' hypergraph smoothing and ``P`` the ridge
        regression on the day's features.

        Args:
            errors: ``(group, day, stock, head)``, 0 for a stock that is not ``live``.
            live: ``(group, day, stock)``.
        """
        with torch.autocast(errors.device.type, enabled=False):
            concepts = Hypergraph(self.batch.concepts.to(errors.dtype), live)
            errors = errors - self.share * concepts.smooth(errors)
            features = self.batch.history[-live.shape[1] :] * live.transpose(0, 1)[..., None]
            return errors - self.share * regression(errors.transpose(0, 1), features).transpose(0, 1)


def regression(values: Tensor, features: Tensor) -> Tensor:
    """``X (X^T X + RIDGE)^-1 X^T values``, with ``X`` the ``(..., stock, feature)`` columns scaled to a length of 1."""
    gram, count = features.mT @ features, features.shape[-1]
    scale = gram.diagonal(dim1=-2, dim2=-1).clamp_min(1e-12).rsqrt()[..., None]
    identity = torch.eye(count, dtype=gram.dtype, device=gram.device)
    gram = gram * scale * scale.mT + RIDGE * identity
    # Newton's iteration, since a solver may wait for the GPU, which a CUDA graph cannot. Eigenvalues lie between RIDGE
    # and count + RIDGE; the smallest one's share of its inverse doubles with each round.
    inverse = identity / (count + RIDGE)
    for _ in range(math.ceil(math.log2(count / RIDGE)) + 3):
        inverse = inverse @ (2 * identity - gram @ inverse)
    return features @ (inverse * scale * scale.mT @ (features.mT @ values))
