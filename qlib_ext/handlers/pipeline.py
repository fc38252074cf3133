"""A chain of processors over a table: fitting it, and building the DataFrame that it gives."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from qlib_ext.data.size import check_size
from qlib_ext.data.threads import thread_count
from qlib_ext.errors import ConfigError
from qlib_ext.handlers.processors import DAILY, FITTED, POINTWISE, Days, apply_pointwise, group_of, pointwise
from qlib_ext.handlers.table import Rows, Table

MOST_THREADS = 8  # each holds a few copies of a whole column
INDEX_BYTES = 24  # for a row's place in the grid and in the index

Stage = Callable[[int, np.ndarray], np.ndarray]


def day_range(days: pd.DatetimeIndex, start: Any, end: Any) -> slice:
    """Positions from ``start`` to ``end`` as pandas slices them, so that ``"2017"`` is the whole year."""
    return days.slice_indexer(
        *(day if day is None or isinstance(day, str) else pd.Timestamp(day) for day in (start, end))
    )


class Pipeline:
    """Some days of a table after ``supported`` and fitted processors. None of them looks beyond a row's own day."""

    def __init__(self, table: Table, processors: Sequence[Any], days: slice) -> None:
        self.table, self.rows = table, Rows(table, days)
        self.cells = self.rows.cells
        self.stages: list[Stage] = []
        for processor in processors:
            self._add(processor)

    def column(self, position: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = self.rows.column(position)
            for stage in self.stages:
                values = stage(position, values)
        return values

    def frame(self, groups: Sequence[str] = ("feature", "label")) -> pd.DataFrame:
        positions = [self.table.group(name) for name in groups]
        width = sum(map(len, positions))
        check_size(
            f"A DataFrame of {width} columns",
            len(self.cells),
            4 * width + INDEX_BYTES,
            "Ask for fewer days or stocks at a time, or use a model from qlib_ext.models, which needs no DataFrame.",
        )
        index = self.rows.index(self.cells)
        return pd.concat([self._group(group, index) for group in positions], axis=1)

    def _group(self, positions: range, index: pd.MultiIndex) -> pd.DataFrame:
        # pandas keeps a block column by column, so it takes this one without a copy.
        block = np.empty((len(positions), len(index)), self.column(positions[0]).dtype)
        _each(lambda position: np.copyto(block[position - positions[0]], self.column(position)), positions)
        return pd.DataFrame(block.T, index, self.table.columns[positions.start : positions.stop], copy=False)

    def _add(self, processor: Any) -> None:
        group = self.table.group(group_of(processor))
        if type(processor) in POINTWISE:
            stage = pointwise(processor, group, len(self.table.columns))
            self.stages.append(lambda position, values: apply_pointwise(values, *stage[:, position]))
        elif type(processor) in DAILY:
            days, function = Days(self.cells // len(self.table.stocks)), DAILY[type(processor)]
            self.stages.append(lambda position, values: function(days, values) if position in group else values)
        else:
            keep = ~np.isnan([self.column(position) for position in group]).any(axis=0)
            self.cells = self.cells[keep]
            self.stages.append(lambda _, values: values[keep])


def fit(table: Table, earlier: Sequence[Any], processor: Any) -> None:
    """Fit ``processor``, if it has statistics, on its own dates as the ``earlier`` processors leave them."""
    if type(processor) not in FITTED:
        return
    start, end = processor.fit_start_time, processor.fit_end_time
    pipeline = Pipeline(table, earlier, day_range(table.days, start, end))
    if not len(pipeline.cells):
        raise ConfigError(
            f"{type(processor).__name__} has no rows to fit on between {start} and {end}. "
            "Put fit_start_time and fit_end_time inside start_time and end_time."
        )
    group = table.group(group_of(processor))
    columns = _each(lambda position: FITTED[type(processor)](pipeline.column(position)), group)
    vars(processor).update({name: np.array([column[name] for column in columns]) for name in columns[0]})
    processor.cols = table.columns[group.start : group.stop]


def _each(function: Callable[[int], Any], positions: range) -> list[Any]:
    with ThreadPoolExecutor(min(thread_count(), MOST_THREADS), initializer=np.seterr, initargs=("ignore",)) as pool:
        return list(pool.map(function, positions))
