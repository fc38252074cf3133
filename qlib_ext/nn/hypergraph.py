"""Hypergraph convolution, evaluated from the right so that no stock-by-stock matrix exists."""

from torch import Tensor

MIN_DEGREE = 1e-4


class Hypergraph:
    """Called with ``x``, ``(..., stock, hidden)``, and ``W``, it gives ``Dv^-1/2 H De^-1 H^T Dv^-1/2 x W``.

    A stock with no concept gets 0, and an empty concept passes nothing on.

    Args:
        incidence: ``H``, membership from 0 to 1, ``(..., stock, concept)``.
        present: ``(..., stock)``. The other stocks hear from their concepts, but add nothing to them.
    """

    def __init__(self, incidence: Tensor, present: Tensor) -> None:
        # Mask instead of indexing: a CUDA graph needs the same shapes every day.
        sending = present[..., None].to(incidence.dtype)
        self.scaled = incidence * incidence.sum(-1, keepdim=True).clamp_min(MIN_DEGREE).rsqrt().to(incidence.dtype)
        self.senders = (self.scaled * sending).mT
        self.sizes = (incidence.mT @ sending).clamp_min(MIN_DEGREE)

    def __call__(self, x: Tensor, weight: Tensor) -> Tensor:
        """The transform ``weight`` acts on the concepts, which are far fewer than the stocks."""
        return self.scaled @ (self.senders @ x / self.sizes @ weight)

    def smooth(self, x: Tensor) -> Tensor:
        """With no transform. If each stock has one concept, this is the mean of that concept's present members."""
        return self.scaled @ (self.senders @ x / self.sizes)


def centred(x: Tensor, present: Tensor) -> Tensor:
    """``x``, ``(..., stock, hidden)``, less the mean of the present stocks."""
    sending = present[..., None, :].to(x.dtype)
    return x - sending @ x / sending.sum(-1, keepdim=True).clamp_min(1)


def concept_means(x: Tensor, incidence: Tensor, present: Tensor) -> Tensor:
    """For each stock, how far its concepts' present members lie above all present stocks; 0 if it has no concept."""
    sending = present[..., None].to(x.dtype)
    means = incidence.mT @ (centred(x, present) * sending) / (incidence.mT @ sending).clamp_min(1)
    return incidence @ means / incidence.sum(-1, keepdim=True).clamp_min(1)
