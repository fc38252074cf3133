"""What the trainer asks of a network."""

from torch import Tensor, nn

from qlib_ext.nn.batch import Batch
from qlib_ext.nn.losses import Labels


class Network(nn.Module):
    """Built from the numbers of features and heads, and its options. Called with a ``Batch``, it gives one score
    for each label, ``(group, day, stock, head)``."""

    def loss(self, batch: Batch, labels: Labels) -> Tensor:
        return labels.squared_error(self(batch))
