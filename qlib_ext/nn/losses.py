"""What a network is trained towards. Only ``Network.loss`` sees it."""

from dataclasses import dataclass, replace

from torch import Tensor

from qlib_ext.nn.common_errors import CommonErrors


@dataclass(frozen=True)
class Labels:
    """A batch's labels, ``(group, day, stock, head)``.

    Attributes:
        values: Ranks within the day, spread evenly from ``-sqrt(3)`` to ``sqrt(3)``; 0 where not ``known``.
        weights: Each cell's weight in the loss, ``(group, day, stock, 1)``; None if all are equal.
        common: What the squared error discounts, if anything.
    """

    values: Tensor
    known: Tensor
    weights: Tensor | None = None
    common: CommonErrors | None = None

    def mean(self, errors: Tensor) -> Tensor:
        """The weighted mean of each cross-section's and head's ``errors``, averaged over those that have labels."""
        errors = errors * self.known
        if self.weights is not None:
            errors = errors * self.weights
        count = self.known.sum(-2)
        return (errors.sum(-2) / count.clamp_min(1)).sum() / (count > 0).sum().clamp_min(1)

    def squared_error(self, scores: Tensor) -> Tensor:
        errors = scores.float() - self.values
        if self.common is None:
            return self.mean(errors.square())
        # Weigh first, so that a label with no weight does not reach the loss through the other stocks' errors.
        errors = errors * (self.known if self.weights is None else self.known * self.weights.sqrt())
        return replace(self, weights=None).mean(self.common.discount(errors, self.known.any(-1)).square())
