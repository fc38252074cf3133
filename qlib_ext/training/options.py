"""How a model is trained; docs/training.md describes each option."""

from dataclasses import dataclass
from typing import Literal

from qlib_ext.bounds import Count, Fraction, NotNegative, Positive, Whole
from qlib_ext.errors import ConfigError
from qlib_ext.training.checkpoint import OWN_FOLDER


@dataclass(frozen=True)
class TrainingOptions:
    history: Literal["auto", "shared", "window"] = "auto"
    d_feat: Count | None = None
    horizons: tuple[Count, ...] = ()
    head_weights: tuple[NotNegative, ...] | None = None
    label_days: Whole | None = None

    stretch: Count = 48
    warmup: Whole = 24
    groups: Count | None = None
    group_size: Count = 320

    n_epochs: Count = 15
    epoch_steps: Count | None = None
    valid_every: Count = 1
    early_stop: Count = 10
    lr: Positive = 3e-3
    weight_decay: NotNegative = 0.01
    discount_common: Fraction = 0.0
    jitter: NotNegative = 0.0
    clip_norm: Positive | None = 1.0
    clip_value: Positive | None = None
    ema_decay: Fraction = 0.99
    average_epochs: Count = 1

    seed: Whole | None = 0
    n_seeds: Count = 1
    GPU: int = 0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    checkpoint_dir: str | None = OWN_FOLDER

    def blend(self, heads: int) -> list[float]:
        """Each head's share of the score."""
        weights = (1.0,) * heads if self.head_weights is None else self.head_weights
        if len(weights) != heads or not any(weights):
            raise ConfigError(
                f"head_weights is {list(weights)}. Give {heads} weights, not all 0: the labels', then the horizons'."
            )
        return [weight / sum(weights) for weight in weights]
