"""What a network sees."""

from dataclasses import dataclass, field

from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Groups of stocks over a stretch of scored days. One group on one day is a cross-section.

    Attributes:
        history: ``(time, group, stock, feature)``, finite; its last ``day`` steps are the scored days.
        present: The stocks that others may hear from, ``(group, day, stock)``. Padding and suspended ones are not.
        concepts: Membership, bool ``(group, day, stock, concept)``.
        caps: Positive market caps in any unit, ``(group, day, stock)``.
        context: Whatever else a model's ``Samples.context`` cuts for its network, by name.
    """

    history: Tensor
    present: Tensor
    concepts: Tensor
    caps: Tensor
    context: dict[str, Tensor] = field(default_factory=dict)

    def split(self, days: int) -> list["Batch"]:
        """The cross-sections, a few days at a time. ``history`` and ``context`` stay whole."""
        parts = (tensor.split(days, 1) for tensor in (self.present, self.concepts, self.caps))
        return [
            Batch(self.history, present, concepts, caps, self.context)
            for present, concepts, caps in zip(*parts, strict=True)
        ]
