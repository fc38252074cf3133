"""Qlib expressions on a ``(day, stock)`` grid: arithmetic and ``Ref`` as array code, the rest by Qlib's operators."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from qlib.data import ops
from qlib.data.base import Expression, Feature
from qlib.data.data import ExpressionD

from qlib_ext.data.panel import Panel, shift, stock_blocks
from qlib_ext.data.provider import Provider
from qlib_ext.errors import ConfigError

ARITHMETIC = {ops.Add: np.add, ops.Sub: np.subtract, ops.Mul: np.multiply, ops.Div: np.divide}


def reach(expression: str) -> tuple[int, int]:
    """How many days before and after its own a value reads."""
    tree = parse(expression)
    before, after = tree.get_extended_window_size()
    return before, max(after, _ahead(tree))


def _ahead(node: Expression) -> int:
    """Qlib counts the days ahead only for ``Ref``, but ``Delta`` shifts by a negative ``N`` as well."""
    return max(-int(getattr(node, "N", 0)), 0) + max(map(_ahead, operands(node).values()), default=0)


def operands(node: Expression) -> dict[str, Expression]:
    """The expressions directly under a node, by attribute."""
    return {name: child for name, child in vars(node).items() if isinstance(child, Expression)}


def forward_return(days: int) -> str:
    """The return that can be traded on a day's score: from the next close, held for ``days``."""
    return f"Ref($close, -{days + 1})/Ref($close, -1) - 1"


def evaluate(
    expressions: Sequence[str], provider: Provider, stocks: pd.Index, days: pd.DatetimeIndex, from_start: bool = False
) -> np.ndarray:
    """What Qlib computes for these stocks and consecutive days, float32 ``(expression, day, stock)``.

    Args:
        from_start: Read each stock's whole past. Qlib cuts the memory of ``EMA`` and of expanding windows short at the
            start of the request, so that a day's value depends on where that is.
    """
    trees = [parse(expression) for expression in expressions]
    fields = [_array_fields(tree) for tree in trees]
    before, after = np.max([tree.get_extended_window_size() for tree in trees], axis=0)
    span = provider.days(days[0], days[-1], before=before, after=after)
    needed = sorted({name for names in fields for name in names or ()})
    values = np.empty((len(trees), len(days), len(stocks)), np.float32)
    with np.errstate(all="ignore"):
        for part in stock_blocks(stocks):
            panel = provider.read(stocks[part], needed, span)
            for out, tree, names in zip(values, trees, fields, strict=True):
                if names is None:
                    out[:, part] = _by_stock(tree, provider, panel.stocks, days, from_start)
                else:
                    out[:, part] = _on_panel(tree, panel)[span.get_loc(days[0]) :][: len(days)]
    return values


def parse(expression: str) -> Expression:
    try:
        tree = ExpressionD.get_expression_instance(expression)
    except (AttributeError, NameError, SyntaxError, TypeError) as error:
        raise ConfigError(f'Qlib cannot read the expression "{expression}": {error}.') from None
    if not isinstance(tree, Expression):
        raise ConfigError(f'The expression "{expression}" names no field. Write fields as $close.')
    return tree


def _array_fields(node: Any) -> set[str] | None:
    """The fields under a node that ``_on_panel`` can compute, else None."""
    if type(node) is Feature:
        return {str(node)[1:]}
    if type(node) is ops.Ref and node.N:
        return _array_fields(node.feature)
    if type(node) in ARITHMETIC:
        left, right = _array_fields(node.feature_left), _array_fields(node.feature_right)
        return None if left is None or right is None else left | right
    return None if isinstance(node, Expression) else set()


def _on_panel(node: Any, panel: Panel) -> Any:
    if type(node) is Feature:
        return panel[str(node)[1:]]
    if type(node) is ops.Ref:
        shifted = shift(_on_panel(node.feature, panel), node.N)
        np.copyto(shifted, np.nan, where=~panel.listed)  # in Qlib a series has no rows outside its file
        return shifted
    if type(node) in ARITHMETIC:
        return ARITHMETIC[type(node)](_on_panel(node.feature_left, panel), _on_panel(node.feature_right, panel))
    return node


class _ProviderField(Feature):
    """A field read through our ``Provider``, which corrects what Qlib's own reader would misread."""

    def __init__(self, name: str, provider: Provider) -> None:
        super().__init__(name)
        self.provider = provider

    def __str__(self) -> str:
        return f"${self._name}@{self.provider.root}"  # Qlib caches values under this text

    def _load_internal(self, instrument: str, start_index: int, end_index: int, freq: str) -> pd.Series:
        first, values = self.provider.series(instrument, self._name)
        return pd.Series(values, pd.RangeIndex(first, first + len(values))).loc[start_index:end_index]


def reading(node: Expression, provider: Provider) -> Expression:
    """A copy of an expression whose fields come from ``provider``."""
    if type(node) is Feature:
        return _ProviderField(str(node)[1:], provider)
    node = copy.copy(node)
    vars(node).update({name: reading(child, provider) for name, child in operands(node).items()})
    return node


def _by_stock(
    tree: Expression, provider: Provider, stocks: pd.Index, days: pd.DatetimeIndex, from_start: bool
) -> np.ndarray:
    before, after = tree.get_extended_window_size()
    first = provider.calendar.get_loc(days[0])
    positions = pd.RangeIndex(first, first + len(days))
    start = 0 if from_start else max(first - before, 0)
    tree = reading(tree, provider)
    values = np.empty((len(stocks), len(days)), np.float32)
    for row, stock in zip(values, stocks, strict=True):
        row[:] = tree.load(stock, start, positions[-1] + after, "day").reindex(positions)
    return values.T
