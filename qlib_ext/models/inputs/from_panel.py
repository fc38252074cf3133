"""A grid straight from the panel behind one of our handlers, with no DataFrame."""

from functools import partial

import numpy as np
import pandas as pd
from qlib.data.dataset.processor import ProcessInf

from qlib_ext.data import features
from qlib_ext.data.market import Market
from qlib_ext.data.panel import Panel
from qlib_ext.data.provider import Provider, is_index
from qlib_ext.errors import DataError
from qlib_ext.handlers import Alpha360
from qlib_ext.handlers.processors import POINTWISE, group_of, pointwise
from qlib_ext.handlers.table import LAGS
from qlib_ext.host.expressions import evaluate
from qlib_ext.host.provider import current_provider
from qlib_ext.models.inputs.grid import Cut, Grid
from qlib_ext.models.inputs.segments import Segment
from qlib_ext.training.history import BarWindows, DailyHistory, History
from qlib_ext.training.inference import lead_in
from qlib_ext.training.options import TrainingOptions

# A stock-day's memory at the peak of a fit (bars, features, labels, targets, side data), and for each own feature.
GRID_BYTES, EXTRA_BYTES = 150, 6


def feature_processors(handler: Alpha360, data_key: str) -> list:
    return [processor for processor in handler.processors(data_key) if group_of(processor) != "label"]


def cuts_windows(handler: Alpha360) -> bool:
    """Whether ``BarWindows`` can do all that the processors would, in training as in scoring."""
    processors = feature_processors(handler, handler.DK_I)
    if processors != feature_processors(handler, handler.DK_L):
        return False
    if any(type(processor) is ProcessInf for processor in processors):
        windows = handler._table.windows
        if any((x == 0).any() for x in windows.divisors) or any(np.isinf(x).any() for x in windows.series):
            return False
    return all(type(processor) in (*POINTWISE, ProcessInf) for processor in processors)


def panel_grid(
    handler: Alpha360,
    segment: Segment,
    options: TrainingOptions,
    shared: bool,
    labelled: bool,
    pool: object,
    cut: Cut | None = None,
) -> Grid:
    """``pool`` is a second universe to train on, or None. ``cut`` makes a history in place of the usual ones."""
    provider, loader = current_provider(), handler.data_loader
    own = provider.days(handler.start_time, handler.end_time)
    start, end = max(segment.start, own[0]), min(segment.end, own[-1])
    if not ((provider.calendar >= start) & (provider.calendar <= end)).any():
        raise segment.empty()
    days = provider.days(start, end, before=lead_in(options.stretch, options.warmup) if shared else 0)
    universes = [handler.instruments] if pool is None else [handler.instruments, pool]
    stocks, members = loader.members(universes, days, GRID_BYTES + EXTRA_BYTES * len(loader.extra))
    market = Market(provider, days, stocks)
    in_segment = market.listed() & (days >= start)[:, None]
    scored, *pools = (member & in_segment for member in members)
    if not scored.any():
        raise segment.empty()
    if pools and not pools[0].any():
        raise DataError(f"No stock of train_instruments has data in {segment}. Spell codes as Qlib does: SH600000.")

    history: History
    if cut is not None:
        history = cut(days, stocks)
    elif shared:
        extra = [partial(_on_market, expression, provider) for expression in loader.extra.values()]
        history = DailyHistory(market.features(extra), (*features.NAMES, *loader.extra), options.warmup)
    else:
        history = _windows(handler, universes, days)
    labels = evaluate(loader.fields["label"][0], provider, stocks, days) if labelled else None
    return Grid(days, stocks, history, scored, market, labels, pools[0] & ~is_index(stocks) if pools else None)


def _on_market(expression: str, provider: Provider, panel: Panel) -> np.ndarray:
    return evaluate([expression], provider, panel.stocks, panel.days, from_start=True)[0]


def _windows(handler: Alpha360, universes: list, days: pd.DatetimeIndex) -> BarWindows:
    table = handler.data_loader.table(universes, days[0], days[-1])
    windows = table.windows
    width = len(windows.series)
    stages = [
        pointwise(processor, table.group(group_of(processor)), len(table.columns))[:, : width * LAGS]
        for processor in feature_processors(handler, handler.DK_I)
        if type(processor) in POINTWISE
    ]
    by_lag = np.array(stages, np.float32).reshape(-1, 4, width, LAGS).swapaxes(2, 3).copy()
    names = tuple(table.columns.get_level_values(1)[LAGS - 1 : width * LAGS : LAGS])
    return BarWindows(np.stack(windows.series, -1), np.stack(windows.divisors, -1), by_lag, names)
