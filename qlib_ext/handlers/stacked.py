"""Qlib's own operators, run on all stocks at once. That pays where there are few days and many stocks."""

from collections import defaultdict
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
from qlib.data import ops
from qlib.data.base import Expression, Feature
from qlib.data.dataset.loader import QlibDataLoader

from qlib_ext.data.bins import Series
from qlib_ext.data.panel import Panel, row_index
from qlib_ext.data.provider import Day, Provider
from qlib_ext.handlers.eligibility import Eligibility
from qlib_ext.handlers.loader import PanelLoader, reads_panel
from qlib_ext.host.expressions import operands, parse, reach, reading
from qlib_ext.host.provider import current_provider

# Operators that read another stock or frequency, or remember more days than they declare.
UNBOUNDED = (ops.ChangeInstrument, ops.Mask, ops.TResample, ops.EMA)


def windowed(loader: Any) -> bool:
    """Whether this is Qlib's daily loader, and each of its features reads only a fixed window of its own stock."""
    if type(loader) is not QlibDataLoader or not loader.is_group or list(loader.fields)[:1] != ["feature"]:
        return False
    if not loader.swap_level or loader.filter_pipe or not reads_panel(loader):
        return False
    groups = (expressions for group, (expressions, _) in loader.fields.items() if group != "label")
    return all(_fields(parse(expression)) is not None for expressions in groups for expression in expressions)


def _fields(node: Expression) -> set[str] | None:
    """The fields under a node, or None if it is not made of Qlib's operators on fixed windows."""
    if type(node) is Feature:
        return {str(node)[1:]}
    if type(node).__module__ != ops.__name__ or isinstance(node, UNBOUNDED) or abs(getattr(node, "N", 1)) < 1:
        return None
    below = [_fields(child) for child in operands(node).values()]
    return None if None in below else {field for fields in below for field in fields or ()}


class StackedLoader(PanelLoader):
    """Gives the features of a ``windowed`` loader, and blank labels.

    Qlib calls each operator once for each stock. Here the stocks' windows lie end to end, as one series.
    """

    def __init__(self, stock: QlibDataLoader) -> None:
        super().__init__(stock, {}, Eligibility())

    def load(self, instruments: Any = None, start_time: Day = None, end_time: Day = None) -> pd.DataFrame:
        provider = current_provider()
        days = provider.days(start_time, end_time)
        stocks, (member,) = self.members([instruments], days, 8 * len(self.columns))
        expressions = [(group, expression) for group, (own, _) in self.fields.items() for expression in own]
        by_reach = defaultdict(list)
        for column, (group, expression) in enumerate(expressions):
            if group != "label":
                by_reach[reach(expression)].append((column, parse(expression)))
        fields = {field for trees in by_reach.values() for _, tree in trees for field in _fields(tree) or ()}
        panel = provider.read(stocks, fields, provider.days(days[0], days[-1], *np.max(list(by_reach), axis=0)))
        first = panel.days.get_loc(days[0])
        wanted = slice(first, first + len(days))
        rows = member & panel.listed[wanted]

        values = np.full((len(expressions), len(days), len(stocks)), np.nan, np.float32)
        for (before, after), trees in by_reach.items():
            window = np.arange(wanted.start - before, wanted.stop + after)
            inside = window[(window >= 0) & (window < len(panel.days))]
            # To some operators a short series differs from one with gaps, so a stock that lacks days runs alone.
            whole = panel.listed[inside].sum(axis=0) == len(window)
            for chosen in filter(len, [np.flatnonzero(whole), *np.flatnonzero(rows.any(axis=0) & ~whole)[:, None]]):
                stack = _Stack(panel, inside[panel.listed[inside, chosen[0]]], chosen)
                for column, tree in trees:
                    values[column][:, chosen] = stack.values(tree)[wanted]
        return pd.DataFrame(values[:, rows].T, row_index(days, stocks, rows), self.columns)


class _Stack(Provider):
    """Some days of some of a panel's stocks, served as the files of one stock."""

    def __init__(self, panel: Panel, days: np.ndarray, stocks: np.ndarray) -> None:
        self.panel, self.positions, self.columns = panel, days, stocks
        self.root = Path(uuid4().hex)  # Qlib caches values under this name

    def series(self, stock: str, field: str) -> Series:
        return 0, self.panel[field][np.ix_(self.positions, self.columns)].T.ravel()

    def values(self, tree: Expression) -> np.ndarray:
        """``(day, stock)``, for all the panel's days. Only those with their whole window in the stack are right."""
        with np.errstate(all="ignore"):
            flat = reading(tree, self).load("stack", 0, len(self.positions) * len(self.columns), "day")
        values = np.full((len(self.panel.days), len(self.columns)), np.nan, np.float32)
        values[self.positions] = flat.to_numpy(np.float32).reshape(len(self.columns), -1).T
        return values
