"""HIST as a Qlib model."""

from typing import Any

import numpy as np
import pandas as pd
from qlib.data.dataset import DatasetH

from qlib_ext.errors import ConfigError
from qlib_ext.models.base import RankingModel
from qlib_ext.nn.hist import HISTNet, HISTOptions


class HIST(RankingModel):
    """Takes the fields of ``HISTOptions`` and ``TrainingOptions`` as flat keyword arguments."""

    network, network_options = HISTNet, HISTOptions

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.shape["centre"] and self.training["group_size"] == 1:
            raise ConfigError("group_size is 1, but centre compares a group's stocks. Give 2 or more.")

    def side_data(self) -> tuple[bool, bool]:
        return self.shape["predefined"], self.shape["predefined"] and self.shape["cap_weighted"]

    def explain(self, dataset: DatasetH, segment: str | slice = "test") -> dict[str, pd.DataFrame]:
        """Where the scores come from.

        Returns:
            ``modules``: each module's part of each score, which they add up to but for a constant. With the hidden
            module, ``hidden_concepts``: on the last day and for the first seed, each ``stock``, the stock that founded
            the ``concept`` that it joined, and their ``similarity``.
        """
        samples, scorer, nets = self._scoring(dataset, segment)
        tables = {"modules": self._modules(samples, scorer, nets)}
        if self.shape["hidden"]:
            _, stocks, links = scorer.last_day(nets[0].founders)
            linked = ~np.isnan(links[:, 0])
            founders = stocks[links[linked, 0].astype(int)]
            tables["hidden_concepts"] = pd.DataFrame(
                {
                    "concept": samples.stocks[founders],
                    "stock": samples.stocks[stocks[linked]],
                    "similarity": links[linked, 1],
                }
            )
        return tables
