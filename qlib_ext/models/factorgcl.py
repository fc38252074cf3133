"""HIST-HyperGCN and FactorGCL as Qlib models."""

from dataclasses import replace
from typing import Any, ClassVar

import pandas as pd
from qlib.data.dataset import DatasetH

from qlib_ext.data import features
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.models.base import RankingModel
from qlib_ext.models.inputs.grid import Grid
from qlib_ext.models.inputs.segments import Segment
from qlib_ext.nn.factorgcl import FactorGCLNet, FactorGCLOptions
from qlib_ext.nn.hypergcn import HyperGCNNet, HyperGCNOptions
from qlib_ext.nn.network import Network
from qlib_ext.training.future import Future
from qlib_ext.training.history import DailyHistory
from qlib_ext.training.options import TrainingOptions


class HISTHyperGCN(RankingModel):
    """Takes the fields of ``HyperGCNOptions`` and ``TrainingOptions`` as flat keyword arguments."""

    network: ClassVar[type[Network]] = HyperGCNNet
    network_options: ClassVar[type] = HyperGCNOptions

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.training["group_size"] == 1:
            raise ConfigError(f"group_size is 1, but {type(self).__name__} compares a group's stocks. Give 2 or more.")

    def side_data(self) -> tuple[bool, bool]:
        return True, False

    def explain(self, dataset: DatasetH, segment: str | slice = "test") -> dict[str, pd.DataFrame]:
        """Where the scores come from.

        Returns:
            ``modules``: the prior, hidden and alpha parts of each score, which they add up to but for a constant.
            ``exposures``: on the last day and for the first seed, each traded stock's exposure to each prototype.
        """
        samples, scorer, nets = self._scoring(dataset, segment)
        day, stocks, exposures = scorer.last_day(nets[0].exposures)
        table = pd.DataFrame(exposures, samples.stocks[stocks]).rename(columns=lambda number: f"P{number + 1}")
        traded = samples.scored[day, stocks] & ~samples.suspended[day, stocks]
        return {"modules": self._modules(samples, scorer, nets), "exposures": table[traded]}


class FactorGCL(HISTHyperGCN):
    """Takes the fields of ``FactorGCLOptions`` and ``TrainingOptions`` as flat keyword arguments."""

    network, network_options = FactorGCLNet, FactorGCLOptions

    def read_grid(
        self, dataset: Any, segment: Segment, options: TrainingOptions, shared: bool, labelled: bool, training: bool
    ) -> Grid:
        """The future comes from the provider's bars, since the dataset's own features may look far back."""
        grid = super().read_grid(dataset, segment, options, shared, labelled, training)
        if not (training and self.shape["gamma"]):
            return grid
        if grid.market is None:
            raise DataError(
                "FactorGCL's future encoder reads prices: call qlib.init() on a provider that has the dataset's days, "
                "or use HISTHyperGCN."
            )
        length = self.shape["future_days"]
        if not grid.scored[:-length].any():
            raise ConfigError(f"future_days is {length}, but no day of {segment} has so many after it.")
        values = grid.history.values.numpy() if isinstance(grid.history, DailyHistory) else grid.market.features([])
        columns = [features.NAMES.index(name) for name in features.ONE_DAY]
        return replace(grid, context=Future(values.take(columns, axis=-1), length))
