"""VG-CNN as a Qlib model."""

from typing import Any, ClassVar

import pandas as pd
import torch
from qlib.data.dataset import DatasetH

from qlib_ext.data.visibility import SERIES
from qlib_ext.errors import ConfigError
from qlib_ext.host.provider import optional_provider
from qlib_ext.models.base import RankingModel
from qlib_ext.models.inputs.graphs import graph_grid
from qlib_ext.models.inputs.grid import Grid
from qlib_ext.models.inputs.segments import Segment
from qlib_ext.nn.batch import Batch
from qlib_ext.nn.vgcnn import VGCNNNet, VGCNNOptions
from qlib_ext.training.options import TrainingOptions


class VGCNN(RankingModel):
    """Takes the fields of ``VGCNNOptions`` and ``TrainingOptions`` as flat keyword arguments."""

    network, network_options = VGCNNNet, VGCNNOptions
    explain_days = 1
    training_defaults: ClassVar[dict[str, Any]] = {
        "history": "window",
        "groups": 16,
        "group_size": 64,
        "epoch_steps": 500,
        "n_epochs": 10,
        "early_stop": 4,
        "valid_every": 7,
        "lr": 1e-3,
        "ema_decay": 0.998,
    }

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.training["history"] == "shared":
            raise ConfigError('VGCNN reads one window of graphs for each score. Leave out "history: shared".')
        if self.training["d_feat"] not in (None, len(SERIES)):
            raise ConfigError(f"d_feat is {self.training['d_feat']}, but VGCNN has {len(SERIES)} series. Leave it out.")
        if self.training["discount_common"]:
            raise ConfigError("discount_common acts on the squared error, and VGCNN classifies. Leave it out.")
        self.training["history"] = "window"

    def read_grid(
        self, dataset: Any, segment: Segment, options: TrainingOptions, shared: bool, labelled: bool, training: bool
    ) -> Grid:
        return graph_grid(dataset, segment, options, self.shape["window"], labelled, training)

    def explain(self, dataset: DatasetH, segment: str | slice = "test") -> dict[str, pd.DataFrame]:
        """Which links drive the scores of the segment's last day.

        Returns:
            ``links``: for each ``series``, and each pair of days by the later one's ``age`` and their ``lag``, the
            ``frequency`` of the link among the stocks, its ``effect`` (the score's mean derivative by it), and whether
            the best-scored stock has it (``best``). If the provider has that day, ``bars``: that stock's window.
        """
        samples, scorer, nets = self._scoring(dataset, segment)
        blend, window = torch.tensor(self._blend(), device=scorer.device), nets[0].window
        day, stocks, scores = scorer.last_day(lambda batch: torch.stack([net(batch) for net in nets]).mean(0) @ blend)
        best = int(scores.argmax())

        def describe(batch: Batch) -> torch.Tensor:
            means = torch.stack([net.effects(batch, blend) for net in nets]).mean(0)
            return torch.cat([means, nets[0].unpack(batch.history[:, 0, [best]])])[None, None, ..., :window]

        frequency, effect, own = scorer.last_day(describe)[2]
        index = pd.MultiIndex.from_product([range(window), SERIES, range(window)], names=["age", "series", "lag"])
        columns = {"frequency": frequency, "effect": effect, "best": own > 0}
        links = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index).reset_index()
        tables = {"links": links.query(f"0 < lag < {window} - age").set_index(["series", "age", "lag"]).sort_index()}
        provider, last, stock = optional_provider(), samples.days[day], samples.stocks[stocks[best]]
        if provider is not None and last in provider.calendar:
            panel = provider.read([stock], SERIES[:-1], provider.days(last, last, before=window - 1))
            bars = pd.DataFrame({field: values[:, 0] for field, values in panel.fields.items()}, panel.days)
            tables["bars"] = bars.assign(stock=stock)
        return tables
