"""A workflow made small enough to run several times: a few stocks, a short fit, and the same edges of its segments."""

import copy
import inspect
import os
import random
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from qlib.config import C
from qlib.data.dataset.handler import DataHandlerLP
from qlib.utils import get_callable_kwargs, init_instance_by_config

from qlib_ext.data.caps import traded_prices
from qlib_ext.data.provider import Provider, is_index
from qlib_ext.errors import ConfigError
from qlib_ext.experiments import fitting, scramble
from qlib_ext.experiments.windows import segments_of
from qlib_ext.experiments.workflow import class_of
from qlib_ext.host.task import part
from qlib_ext.host.untracked import init_untracked
from qlib_ext.models.base import RankingModel

TRAIN_DAYS, MIN_TEST_DAYS = 250, 5
DAYS_AROUND = 15  # scores and features are compared for this many days on either side of the cuts
SUSPENSION = 3  # days on either side of a cut
# Options, by the names that models give them, that make a fit short, repeatable and free of side effects.
SHORT = {"n_epochs": 1, "max_steps": 20, "num_boost_round": 8, "epochs": 8, "num_models": 2, "GPU": -1}
SHORT |= {"batch_size": 128}  # stock networks drop an unfilled batch, which could be the only one
OURS = {"n_epochs": 1, "epoch_steps": 3, "n_seeds": 1, "seed": 0, "GPU": -1, "checkpoint_dir": None}
# Penalties that suit a whole market leave a tree on a few stocks without a split.
UNPENALISED = ("lambda_l1", "lambda_l2", "reg_alpha", "reg_lambda")


@dataclass(frozen=True)
class Trial:
    """What to run, and where to cut.

    Attributes:
        segments: The workflow's own, as trading days, in order. ``test`` is the last.
        cuts: The last day before the test segment, and a day inside it. Only the first must need no refit.
        symbols: Those that the copies of the data keep.
    """

    qlib_init: Mapping[str, Any]
    task: dict[str, Any]
    segments: dict[str, pd.DatetimeIndex]
    cuts: tuple[pd.Timestamp, pd.Timestamp]
    shown: pd.DatetimeIndex
    symbols: list[str]

    @classmethod
    def of(cls, config: Mapping[str, Any], provider: Provider, stocks: int) -> "Trial":
        task = copy.deepcopy(config["task"])
        for name in ("model", "dataset"):
            class_of(task[name], name)
        segments = {name: provider.calendar[span] for name, span in segments_of(task, provider.calendar).items()}
        if len(test := segments["test"]) < MIN_TEST_DAYS:
            raise ConfigError(
                f"The audit needs {MIN_TEST_DAYS} or more trading days in the test segment, but {provider.root} has "
                f"{len(test)}, from {test[0]:%Y-%m-%d} to {test[-1]:%Y-%m-%d}. Lengthen the segment."
            )
        before = provider.days(test[0], test[0], before=1)[0]
        # A mean over the week or the month can show only on a day that ends neither.
        inner = test[: min(len(test) - 3, 2 * DAYS_AROUND)]
        inside = max(inner, key=lambda day: (day.weekday() < 3, 5 <= day.day <= 20, -abs(day - test[0]).days))
        dataset = task["dataset"]["kwargs"]
        shown = provider.days(before, inside, DAYS_AROUND, DAYS_AROUND)
        shown = shown[(shown >= segments["train"][0]) & (shown <= test[-1])]
        dataset["segments"] |= {"train": tuple(segments["train"][-TRAIN_DAYS:][[0, -1]]), "test": (test[0], shown[-1])}

        handler = part(dataset, "handler", "kwargs") or {}
        if handler.get("drop_raw"):
            handler["drop_raw"] = False
        chosen = _sample(provider, _instruments(dataset.get("handler")), inside, stocks)
        for name in ("instruments", "train_instruments"):
            if isinstance(handler.get(name), list):
                handler[name] = [stock for stock in handler[name] if stock.upper() in chosen] or handler[name][:stocks]
        symbols = pd.Index(provider.bins.folders)
        named = re.findall(r"\b[A-Z]{2}\d{6}\b", repr(dataset).upper())
        symbols = symbols[symbols.isin([*chosen, *named]) | is_index(symbols)]
        return cls(config.get("qlib_init") or {}, task, segments, (before, inside), shown, list(symbols))

    def write_sample(self, source: Provider, dest: Path) -> bool:
        """Copy the trial's symbols, and return whether the source's factors hide splits.

        A few stocks are suspended over each cut, so that filling gaps from later days shows.
        """
        traded = traded_prices(source, self.symbols, source.calendar)
        bars = source.read(self.symbols, ["close", "factor"], source.calendar)
        hidden = traded is None or bool((abs(bars["close"] / bars["factor"] / traded - 1) > 0.01).any())
        cuts = source.calendar.get_indexer(self.cuts)

        def restated(stock: str, start: int, bars: scramble.Bars) -> scramble.Bars:
            column = self.symbols.index(stock)
            if traded is not None and {"close", "factor"} <= bars.keys():
                # Where a factor hides splits, traded prices are found from later prices, which will be scrambled.
                prices = traded[start:, column][: len(bars["close"])]
                known = np.flatnonzero(prices > 0)
                bars["factor"][known] = bars["close"][known] / prices[known]
            if column % 8 < len(cuts) and not is_index(pd.Index([stock]))[0]:
                gap = np.arange(-SUSPENSION, SUSPENSION) + cuts[column % 8] + 1 - start
                for values in bars.values():
                    values[gap[(gap >= 0) & (gap < len(values))]] = np.nan
            return bars

        scramble.copy(source, dest, restated, symbols=self.symbols)
        return hidden


class World:
    """The trial's dataset on one copy of the data. Qlib reads one folder at a time, so each use points it here."""

    def __init__(self, trial: Trial, root: Path) -> None:
        self.trial, self.root = trial, root
        self._start()
        self.dataset = init_instance_by_config(copy.deepcopy(trial.task["dataset"]))

    def rows(self, group: str, key: str, first: pd.Timestamp, last: pd.Timestamp) -> pd.DataFrame:
        """The handler's features or labels, raw or as its processors leave them."""
        if type(self.dataset.handler).fetch is not DataHandlerLP.fetch:  # which reads only what it has loaded
            self._start()
        return self.dataset.handler.fetch(slice(first, last), col_set=group, data_key=key)

    @cached_property
    def features(self) -> pd.DataFrame:
        return self.rows("feature", DataHandlerLP.DK_I, *self.trial.shown[[0, -1]])

    def new_model(self) -> Any:
        config = copy.deepcopy(self.trial.task["model"])
        kind, options = get_callable_kwargs(config)
        if inspect.isclass(kind) and issubclass(kind, RankingModel):
            return kind(**options | OURS)
        known = {*options, *inspect.signature(kind).parameters}
        options = {name: value for name, value in options.items() if name not in UNPENALISED}
        return kind(**options | {name: value for name, value in SHORT.items() if name in known})

    def fit(self) -> Any:
        self._start()
        model = self.new_model()
        extra = SHORT | {"save_path": str(self.root / "weights"), "reweighter": self.trial.task.get("reweighter")}
        known = inspect.signature(model.fit).parameters
        model.fit(self.dataset, **{name: value for name, value in extra.items() if name in known})
        if "batch_size" in vars(model):
            model.batch_size = 4096  # one batch: stock networks cannot score a last batch of one row
        return model

    def scores(self, model: Any) -> pd.DataFrame:
        """For the days around the cuts."""
        self._start()
        return fitting.scores(model, self.dataset, tuple(self.trial.shown[[0, -1]]))

    def _start(self) -> None:
        if not C.registered or C["provider_uri"] != {C.DEFAULT_FREQ: str(self.root.resolve())}:
            init_untracked(self.trial.qlib_init, str(self.root))
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)


@contextmanager
def own_side_data() -> Iterator[None]:
    """Each copy holds its own side data, which ``QLIB_EXT_SIDE_URI`` would hide."""
    kept = os.environ.pop("QLIB_EXT_SIDE_URI", None)
    try:
        yield
    finally:
        if kept is not None:
            os.environ["QLIB_EXT_SIDE_URI"] = kept


def _instruments(handler: Any) -> Any:
    if not isinstance(handler, Mapping):
        return None
    usual = inspect.signature(class_of(handler, "handler")).parameters.get("instruments")
    return handler.get("kwargs", {}).get("instruments", getattr(usual, "default", None))


def _sample(provider: Provider, instruments: Any, day: pd.Timestamp, count: int) -> set[str]:
    """``count`` stocks of the universe on ``day``, evenly spread, and a few of every market, for any other use."""

    def some(stocks: Any, most: int) -> set[str]:
        stocks = pd.Index(stocks, dtype=str).str.upper().intersection(provider.bins.stocks).sort_values()
        return set(stocks[np.linspace(0, len(stocks) - 1, min(most, len(stocks))).astype(int)])

    def members(market: str) -> pd.Series:
        spans = provider.spans(market)
        return spans["stock"][(spans["start"] <= day) & (spans["end"] >= day)]

    market = part(instruments, "market") or instruments
    own = some(
        market if isinstance(market, list | dict) else members(market if isinstance(market, str) else "all"), count
    )
    return own.union(*(some(members(name), count // 8 + 1) for name in provider.markets))
