"""Qlib's Alpha360, holding a panel instead of three DataFrames."""

import copy
import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

import pandas as pd
from qlib.contrib.data import handler as qlib
from qlib.data.dataset.handler import DataHandlerLP
from qlib.data.dataset.loader import QlibDataLoader
from qlib.data.dataset.utils import fetch_df_by_col

from qlib_ext.errors import ConfigError, check_format
from qlib_ext.handlers.eligibility import Eligibility
from qlib_ext.handlers.loader import PanelLoader
from qlib_ext.handlers.pipeline import Pipeline, day_range, fit
from qlib_ext.handlers.processors import supported
from qlib_ext.handlers.table import Table
from qlib_ext.host.options import refuse_unknown

FORMAT = 3
STOCK_SIGNATURE = inspect.signature(qlib.Alpha360)
ARGUMENTS = [
    *(name for name in STOCK_SIGNATURE.parameters if name != "kwargs"),
    *("label", "shared_processors", "process_type", "drop_raw", "init_data", "fetch_orig"),
]


class Alpha360(qlib.Alpha360):
    """Takes the arguments of Qlib's ``Alpha360`` and gives its values, building only the days and columns asked for.

    With a processor that ``handlers.processors`` lacks, the raw frame is built whole and Qlib runs them all.
    """

    own_arguments: tuple[str, ...] = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        refuse_unknown(type(self).__name__, kwargs, [*ARGUMENTS, *self.own_arguments])
        init_data = kwargs.pop("init_data", True)
        own = {name: kwargs.pop(name) for name in self.own_arguments if name in kwargs}
        given = STOCK_SIGNATURE.bind(*args, **kwargs)
        given.apply_defaults()
        for name in ("infer_processors", "learn_processors"):
            # Qlib writes the fit dates into these configs, and its defaults are shared by every handler.
            given.arguments[name] = [copy.deepcopy(p) if isinstance(p, dict) else p for p in given.arguments[name]]
        try:
            super().__init__(*given.args, **given.kwargs, init_data=False)
        except AssertionError as error:
            raise ConfigError(f"{type(self).__name__} cannot set up its processors. {error}") from None
        self.format = FORMAT  # of the pickle that each run keeps
        self.data_loader: PanelLoader = self._panel_loader(self.data_loader, own)
        if init_data:
            self.setup_data()

    def __setstate__(self, state: dict) -> None:
        check_format("This handler", state.get("format", FORMAT), FORMAT)
        super().__setstate__(state)

    def _panel_loader(self, stock: QlibDataLoader, own: dict[str, Any]) -> PanelLoader:
        """What takes the place of Qlib's loader, given the values of ``own_arguments``."""
        return PanelLoader(stock, {}, Eligibility())

    @property
    def lazy(self) -> bool:
        """Whether the panel and array code serve everything."""
        return self.data_loader.reads_panel and all(map(supported, self.get_all_processors()))

    def processors(self, data_key: str) -> list[Any]:
        """The processors that lead to the raw, inference or learning data, in order."""
        infer = self.infer_processors if data_key == self.DK_I or self.process_type == self.PTYPE_A else []
        learn = self.learn_processors if data_key == self.DK_L else []
        return [] if data_key == self.DK_R else [*self.shared_processors, *infer, *learn]

    def setup_data(self, init_type: str = DataHandlerLP.IT_FIT_SEQ, **kwargs: Any) -> None:
        for name in ("_table", *self.ATTR_MAP.values()):
            self.__dict__.pop(name, None)
        if not self.lazy or init_type not in (self.IT_FIT_SEQ, self.IT_LS):
            super().setup_data(init_type, **kwargs)
            return
        if not all(processor.is_for_infer() for processor in self.processors(self.DK_I)):
            raise ConfigError("DropnaLabel picks stocks by their future, so it belongs in learn_processors.")
        if init_type == self.IT_FIT_SEQ:  # otherwise the table can wait: our models score without it
            table = self._table
            for key, fitted in ((self.DK_I, self.processors(self.DK_I)), (self.DK_L, self.learn_processors)):
                chain = self.processors(key)
                for position in range(len(chain) - len(fitted), len(chain)):
                    fit(table, chain[:position], chain[position])

    def fetch(
        self,
        selector: Any = slice(None),
        level: str | int | None = "datetime",
        col_set: str | list[str] = DataHandlerLP.CS_ALL,
        data_key: str = DataHandlerLP.DK_I,
        squeeze: bool = False,
        proc_func: Callable | None = None,
    ) -> pd.DataFrame:
        if not self.lazy or self.ATTR_MAP[data_key] in vars(self):
            return super().fetch(selector, level, col_set, data_key, squeeze, proc_func)
        days = slice(None)
        if level in ("datetime", 0) and isinstance(selector, slice | tuple | list):
            bounds = (selector.start, selector.stop) if isinstance(selector, slice) else selector
            days = day_range(self._table.days, *bounds) if len(bounds) == 2 else days
        alone = [group for group in ("feature", "label") if col_set in (group, [group]) and proc_func is None]
        frame = Pipeline(self._table, self.processors(data_key), days).frame(alone or ("feature", "label"))
        return self._fetch_data(frame, selector, level, col_set, squeeze, proc_func)

    def get_cols(self, col_set: str | list[str] = DataHandlerLP.CS_ALL, data_key: str = DataHandlerLP.DK_I) -> list:
        if not self.lazy:
            return super().get_cols(col_set, data_key)
        return fetch_df_by_col(pd.DataFrame(columns=self.data_loader.columns), col_set).columns.to_list()

    @cached_property
    def _table(self) -> Table:
        return self.data_loader.table([self.instruments], self.start_time, self.end_time)

    # Qlib reads these three directly in places, such as ``cast``; they are then built whole, and kept.
    @cached_property
    def _data(self) -> pd.DataFrame:
        return self.data_loader.load(self.instruments, self.start_time, self.end_time)

    @cached_property
    def _infer(self) -> pd.DataFrame:
        return self._whole(self.DK_I)

    @cached_property
    def _learn(self) -> pd.DataFrame:
        return self._whole(self.DK_L)

    def _whole(self, data_key: str) -> pd.DataFrame:
        if self.lazy:
            return Pipeline(self._table, self.processors(data_key), slice(None)).frame()
        self.setup_data(self.IT_LS)
        return vars(self)[self.ATTR_MAP[data_key]]
