"""What is known of a run, as plain data, and what a user can choose instead."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from qlib_ext.analysis.factor import Tables
from qlib_ext.analysis.options import FactorOptions
from qlib_ext.analysis.signal import Predictions
from qlib_ext.portfolio.settings import Settings


@dataclass(frozen=True)
class Run:
    """Only the name and the predictions are needed; a file of predictions has no more.

    Attributes:
        origin: The run's id and date, or the file's path.
        model: The name of the model's class.
        segments: The first and last day of ``train`` and ``valid``.
        curves: The metrics that the fit logged, a column each, by step.
        settings: Those of the run's backtest, if it had one that the simulator covers.
        own_report: The daily report that the run's backtest saved, whichever engine made it.
        options: Those of the run's ``FactorRecord``.
        tables: Those that ``FactorRecord`` saved, to spare computing them again.
        explanation: What ``explanation.summarise`` kept of the model's ``explain``.
        enhancement: The tables that ``EnhancementRecord`` saved.
    """

    name: str
    predictions: Predictions
    origin: str = ""
    label: Predictions | None = None
    model: str = ""
    segments: Mapping[str, tuple[pd.Timestamp, pd.Timestamp]] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    curves: pd.DataFrame = field(default_factory=pd.DataFrame)
    settings: Settings | None = None
    own_report: pd.DataFrame | None = None
    options: FactorOptions = field(default_factory=FactorOptions)
    tables: Tables | None = None
    explanation: Tables = field(default_factory=dict)
    enhancement: Tables = field(default_factory=dict)

    def in_sample(self, first: pd.Timestamp, last: pd.Timestamp) -> str:
        """A warning if the fit has seen any day from ``first`` to ``last``, else empty."""
        seen = [name for name, (start, end) in self.segments.items() if start <= last and end >= first]
        return f'Not out of sample: the predictions overlap the segment "{seen[0]}" of the fit.' if seen else ""


@dataclass(frozen=True)
class Choices:
    """What a user wants a run judged by instead of its own settings. None keeps the run's, or else the default.

    Attributes:
        benchmark: The index to beat.
        horizon: The days of the tradable return that stands in for the label.
    """

    benchmark: str | None = None
    horizon: int | None = None
    topk: int | None = None
    n_drop: int | None = None

    def __post_init__(self) -> None:
        self._study(FactorOptions())
        self._backtest(Settings())

    def apply(self, run: Run) -> Run:
        if self.horizon is not None:
            run = replace(run, options=self._study(run.options), tables=None)
        if (self.benchmark, self.topk, self.n_drop) != (None, None, None):
            run = replace(run, settings=self._backtest(run.settings or Settings()))
        return run

    def _study(self, options: FactorOptions) -> FactorOptions:
        return replace(options, horizon=self.horizon)

    def _backtest(self, settings: Settings) -> Settings:
        given = {name: value for name in ("topk", "n_drop") if (value := getattr(self, name)) is not None}
        benchmark = settings.benchmark if self.benchmark is None else self.benchmark.upper()
        return replace(settings, strategy=replace(settings.strategy, **given), benchmark=benchmark)
