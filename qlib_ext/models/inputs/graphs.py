"""A grid of visibility graphs: from the provider behind our handlers, or from the raw columns of Qlib's Alpha360."""

import logging
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from qlib.data.dataset.handler import DataHandlerLP

from qlib_ext.data.visibility import USUAL_WINDOW, bar_links, read_links
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.handlers import Alpha360, VisibilityGraph
from qlib_ext.handlers.processors import group_of
from qlib_ext.handlers.table import BARS, LAGS
from qlib_ext.host.provider import current_provider
from qlib_ext.models.inputs.from_frame import cells_of, fetch, frame_grid
from qlib_ext.models.inputs.from_panel import panel_grid
from qlib_ext.models.inputs.grid import Grid
from qlib_ext.models.inputs.samples import additions_of, needs_panel, on_panel
from qlib_ext.models.inputs.segments import Segment
from qlib_ext.training.graphs import RowGraphs, SlidingGraphs
from qlib_ext.training.options import TrainingOptions

logger = logging.getLogger(__name__)


def graph_grid(
    dataset: Any, segment: Segment, options: TrainingOptions, window: int | None, labelled: bool, training: bool
) -> Grid:
    """``window`` is the model's own, if it has one."""
    handler = dataset.handler
    window = _window(handler, window)
    pool = additions_of(dataset).train_instruments if training else None
    if training:
        _say_what_is_left_out(handler)
    if on_panel(dataset):
        return panel_grid(handler, segment, options, False, labelled, pool, partial(_from_provider, window))
    if pool is not None:
        raise needs_panel("train_instruments")
    ours = isinstance(handler, Alpha360) and handler.data_loader.reads_panel
    cut = partial(_from_provider, window) if ours else partial(_from_columns, dataset, window)
    return frame_grid(dataset, segment, None, labelled, training, cut)


def _window(handler: Any, own: int | None) -> int:
    if not isinstance(handler, VisibilityGraph):
        return own or USUAL_WINDOW
    if own not in (None, handler.data_loader.window):
        raise ConfigError(f"The model's window is {own}, but the handler's is {handler.data_loader.window}. Give one.")
    return handler.data_loader.window


def _say_what_is_left_out(handler: Any) -> None:
    processors = handler.get_all_processors() if hasattr(handler, "infer_processors") else []
    skipped = [type(processor).__name__ for processor in processors if group_of(processor) != "label"]
    if skipped := [*skipped, *getattr(getattr(handler, "data_loader", None), "extra", ())]:
        logger.warning("Graphs are made from the raw bars, so the handler's %s do not reach them.", ", ".join(skipped))


def _from_provider(window: int, days: pd.DatetimeIndex, stocks: pd.Index) -> SlidingGraphs:
    return SlidingGraphs(read_links(current_provider(), stocks, days, window), window)


def _from_columns(dataset: Any, window: int, days: pd.DatetimeIndex, stocks: pd.Index) -> RowGraphs:
    """Alpha360 divides each window by one number, which leaves its graph as it was. Processors do not."""
    if getattr(dataset.handler, "drop_raw", False) or not isinstance(dataset.handler, DataHandlerLP):
        raise ConfigError(
            "Visibility graphs need the raw values, which this handler has dropped; normalised ones give other graphs. "
            "Use a DataHandlerLP with drop_raw: false, or qlib_ext.handlers.VisibilityGraph."
        )
    if window > LAGS:
        raise ConfigError(f"window is {window}, but Alpha360's columns hold {LAGS} days. Use VisibilityGraph.")
    raw = fetch(dataset, days[0], days[-1], "feature", DataHandlerLP.DK_R)
    columns = {field: [f"{field.upper()}{lag}" for lag in reversed(range(window))] for field in BARS}
    if missing := [name for names in columns.values() for name in names if name not in raw]:
        raise DataError(
            f"Visibility graphs need Alpha360's columns, and the dataset has no {missing[0]}. "
            "Use Alpha360 or qlib_ext.handlers.VisibilityGraph."
        )
    words = bar_links({field: raw[names].to_numpy().T for field, names in columns.items()}, window)
    position = np.zeros((len(days), len(stocks)), np.int64)
    day, stock = cells_of(raw.index, days, stocks)
    inside = (day >= 0) & (stock >= 0)
    position[day[inside], stock[inside]] = np.flatnonzero(inside)
    return RowGraphs(words, position)
