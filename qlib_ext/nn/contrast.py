"""FactorGCL's contrastive losses. Each takes unit vectors ``(..., stock, hidden)`` and ``live``, ``(..., stock)``."""

import math

from torch import Tensor
from torch.nn import functional as F

from qlib_ext.nn.cosine import MASKED


def temporal(past: Tensor, future: Tensor, live: Tensor, temperature: float, squared: bool) -> Tensor:
    """``mean_i[logsumexp_j(s_ij / tau) - s_ii / tau]`` with ``s_ij = past_i . future_j``.

    ``squared`` is the DFQ form, ``mean_i[logsumexp_j(s_ij^2 / tau) - sign(s_ii) s_ii^2 / tau]``.
    """
    pairs, own = (past @ future.mT).float(), (past.float() * future).sum(-1)
    if squared:
        pairs, own = pairs.square(), own * own.abs()
    return _contrast(pairs, own, live, temperature)


def cross_sectional(past: Tensor, live: Tensor, temperature: float) -> Tensor:
    """``mean_i[logsumexp_j(past_i . past_j / tau) - 1 / tau]``."""
    return _contrast((past @ past.mT).float(), 1.0, live, temperature)


def in_blocks(x: Tensor, size: int) -> Tensor:
    """``(group, day, stock, ...)`` dealt into blocks of at most ``size``: ``(group, day, block, stock, ...)``.

    The last places are filled with 0. Contrast within blocks costs time in proportion to the number of stocks.
    """
    blocks = math.ceil(x.shape[2] / size)
    padded = F.pad(x, (0, 0) * (x.ndim - 3) + (0, -x.shape[2] % blocks))
    return padded.unflatten(2, (-1, blocks)).transpose(2, 3)


def _contrast(pairs: Tensor, own: Tensor | float, live: Tensor, temperature: float) -> Tensor:
    mask = ~live[..., None, :] * MASKED
    losses = mask.add(pairs, alpha=1 / temperature).logsumexp(-1) - own / temperature
    return (losses * live).sum() / live.sum().clamp_min(1)
