"""A grid from the DataFrames of any Qlib dataset."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from qlib.data.dataset import DatasetH, TSDatasetH
from qlib.data.dataset.handler import DataHandlerLP
from qlib.data.dataset.utils import convert_index_format

from qlib_ext.data.market import Market
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.handlers.processors import group_of
from qlib_ext.handlers.table import LAGS
from qlib_ext.host.provider import optional_provider
from qlib_ext.models.inputs.grid import Cut, Grid
from qlib_ext.models.inputs.segments import Segment
from qlib_ext.training.history import RowWindows

logger = logging.getLogger(__name__)


def fetch(dataset: Any, start: pd.Timestamp, end: pd.Timestamp, col_set: Any, data_key: str) -> pd.DataFrame:
    """Rows by day. A ``TSDatasetH``'s own sampler is ordered by stock, so its rows are taken before they go in."""
    if isinstance(dataset, TSDatasetH):
        frame = DatasetH._prepare_seg(dataset, slice(start, end), col_set=col_set, data_key=data_key)
    else:
        frame = dataset.prepare(slice(start, end), col_set=col_set, data_key=data_key)
    if not isinstance(frame, pd.DataFrame):
        raise ConfigError(f"{type(dataset).__name__} gives no DataFrame. Put its handler in a DatasetH or TSDatasetH.")
    if frame.index.has_duplicates:
        raise DataError(f"The dataset has the row {frame.index[frame.index.duplicated()][0]} twice. Keep one.")
    return convert_index_format(frame)


def cells_of(index: pd.MultiIndex, days: pd.DatetimeIndex, stocks: pd.Index) -> tuple[np.ndarray, ...]:
    """Each row's day and stock on a grid; -1 where the grid lacks it."""
    return tuple(axis.get_indexer(index.levels[i])[index.codes[i]] for i, axis in enumerate((days, stocks)))


def spread(frame: pd.DataFrame, days: pd.DatetimeIndex, stocks: pd.Index) -> np.ndarray:
    """A frame's columns as float32 ``(column, day, stock)``, NaN where it has no row."""
    values = np.full((frame.shape[1], len(days), len(stocks)), np.nan, np.float32)
    day, stock = cells_of(frame.index, days, stocks)
    inside = (day >= 0) & (stock >= 0)
    values[:, day[inside], stock[inside]] = frame.to_numpy(np.float32)[inside].T
    return values


def frame_grid(
    dataset: Any, segment: Segment, d_feat: int | None, labelled: bool, training: bool, cut: Cut | None = None
) -> Grid:
    """Cross-sections come from the inference rows: the learning rows lack stocks because of their future."""
    steps, start = 1, segment.start
    if isinstance(dataset, TSDatasetH):
        steps = dataset.step_len
        start = min(start, dataset.cal[max(pd.DatetimeIndex(dataset.cal).searchsorted(start) - steps + 1, 0)])
    frame = fetch(dataset, start, segment.end, "feature", DataHandlerLP.DK_I)
    if frame.empty:
        raise segment.empty()
    days, stocks = (frame.index.unique(level).sort_values() for level in (0, 1))
    market = _market(days, stocks)
    days = days if market is None else market.days
    position = np.zeros((len(days), len(stocks)), np.int64)
    position[cells_of(frame.index, days, stocks)] = np.arange(len(frame)) + 1
    scored = (position > 0) & (days >= segment.start)[:, None]
    if getattr(dataset, "flt_col", None) is not None:
        scored &= spread(fetch(dataset, start, segment.end, dataset.flt_col, DataHandlerLP.DK_I), days, stocks)[0] > 0
    if not scored.any():
        raise segment.empty()
    labels = _labels(dataset, segment, days, stocks) if labelled else None
    if cut is not None:
        return Grid(days, stocks, cut(days, stocks), scored, market, labels)

    rows = np.zeros((len(frame) + 1, frame.shape[1]), np.float32)
    rows[1:] = frame.to_numpy(np.float32)
    if training and _learning_features_differ(dataset.handler):
        learning = fetch(dataset, start, segment.end, "feature", DataHandlerLP.DK_L)
        if not learning.columns.equals(frame.columns):
            raise ConfigError("The learn_processors change the feature columns, so scoring would see other columns.")
        rows[position[cells_of(learning.index, days, stocks)]] = learning.to_numpy(np.float32)
    _zero_gaps(rows, segment)
    history = RowWindows(rows, position, _series(frame.columns, d_feat, steps), steps)
    return Grid(days, stocks, history, scored, market, labels)


def _market(days: pd.DatetimeIndex, stocks: pd.Index) -> Market | None:
    provider = optional_provider()
    if provider is None or not days.isin(provider.calendar).all():
        return None
    return Market(provider, provider.days(days[0], days[-1]), stocks)


def _learning_features_differ(handler: Any) -> bool:
    independent = getattr(handler, "process_type", None) == DataHandlerLP.PTYPE_I
    return independent or any(group_of(processor) != "label" for processor in getattr(handler, "learn_processors", []))


def _zero_gaps(rows: np.ndarray, segment: Segment) -> None:
    gaps = np.zeros(rows.shape[1], np.int64)
    for block in np.array_split(rows, len(rows) // 4096 + 1):
        if (gap := ~np.isfinite(block)).any():
            gaps += gap.sum(axis=0)
            block[gap] = 0
    if gaps.any():
        logger.warning(
            "In %s, %s feature cells are NaN or infinite and count as 0; %d columns are empty.",
            *(segment, f"{gaps.sum():,}", (gaps == len(rows) - 1).sum()),
        )


def _series(columns: pd.Index, d_feat: int | None, steps: int) -> tuple[str, ...]:
    """The last column of each series in a row. Names that count down from 59 to 0 are Alpha360's windows."""
    names = [str(name) for name in columns]
    if d_feat is None:
        windows = len(names) % LAGS == 0 and all(name.endswith(str((-1 - i) % LAGS)) for i, name in enumerate(names))
        d_feat = len(names) // LAGS if windows and steps == 1 else len(names)
    if len(names) % d_feat or (steps > 1 and d_feat != len(names)):
        raise ConfigError(f"d_feat is {d_feat}, which does not fit the dataset's {len(names)} columns. Leave it out.")
    lags = len(names) // d_feat
    return tuple(names[lags - 1 :: lags])


def _labels(dataset: Any, segment: Segment, days: pd.DatetimeIndex, stocks: pd.Index) -> np.ndarray:
    learning = fetch(dataset, segment.start, segment.end, "label", DataHandlerLP.DK_L)
    labels = spread(learning, days, stocks)
    if not getattr(dataset.handler, "drop_raw", False):
        # Alpha360's default Fillna turns a missing label into 0.
        raw = fetch(dataset, segment.start, segment.end, "label", DataHandlerLP.DK_R)
        if raw.columns.equals(learning.columns):
            labels[np.isnan(spread(raw, days, stocks))] = np.nan
    return labels
