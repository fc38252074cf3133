"""What the trainer asks of a network."""

from torch import Tensor, nn

from qlib_ext.nn.batch import Batch
from qlib_ext.nn.losses import Labels


class Network(nn.Module):
    """Built from the numbers of features and heads, and its options. Called with a ``Batch``, it gives one score
    for each label, ``(group, day, stock, head)``."""

    usual_loss = 1.0  # before any training: labels have a variance of 1

    def loss(self, batch: Batch, labels: Labels) -> Tensor:
        return labels.squared_error(self(batch))
