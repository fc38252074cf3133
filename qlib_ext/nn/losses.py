"""What a network is trained towards. Only ``Network.loss`` sees it."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Labels:
    """A batch's labels, ``(group, day, stock, head)``.

    Attributes:
        values: Ranks within the day, spread evenly from ``-sqrt(3)`` to ``sqrt(3)``; 0 where not ``known``.
        weights: Each cell's weight in the loss, ``(group, day, stock, 1)``; None if all are equal.
    """

    values: Tensor
    known: Tensor
    weights: Tensor | None = None

    def mean(self, errors: Tensor) -> Tensor:
        """The weighted mean of each cross-section's and head's ``errors``, averaged over those that have labels."""
        errors = errors * self.known
        if self.weights is not None:
            errors = errors * self.weights
        count = self.known.sum(-2)
        return (errors.sum(-2) / count.clamp_min(1)).sum() / (count > 0).sum().clamp_min(1)

    def squared_error(self, scores: Tensor) -> Tensor:
        return self.mean((scores.float() - self.values).square())
