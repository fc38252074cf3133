"""Where each day's excess return came from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from qlib_ext.portfolio.enhancement.universe import Universe
from qlib_ext.portfolio.result import Result, by_day


@dataclass(frozen=True)
class Attribution:
    """Tables by day of trading, from the active weights at the close before.

    Attributes:
        parts: They sum to the excess over the price index after costs. ``style``, ``industry`` and ``specific`` are
            the active weights' return; ``cash`` is the market's move that idle money missed; ``trading`` is the gain
            from the price traded to the close; ``dividends`` is the members' adjusted return less the index's, and so
            holds any error in their prices or weights; ``cost`` is negative.
        by_factor: What each style and industry added, under ``(kind, name)``.
        exposures: Active exposures at each day's close, in the same columns.
        total_return: The benchmark members' return, with dividends.
    """

    parts: pd.DataFrame
    by_factor: pd.DataFrame
    exposures: pd.DataFrame
    total_return: pd.Series


def attribute(universe: Universe, result: Result, opening: np.ndarray) -> Attribution:
    """No part is a remainder: each is worked out on its own, from ``opening`` weights, holdings, orders and prices."""
    model, report = universe.model, result.report
    held, weights = opening, result.holdings["weight"].to_numpy()
    factors = [
        *(("style", str(name)) for name in model.styles),
        *(("industry", str(name)) for name in model.industries),
    ]
    exposures, added = np.zeros((2, len(universe.days), len(factors)))
    specific, cash, total = np.zeros((3, len(universe.days)))
    exposures[0] = model.exposures(0).of(opening - universe.benchmark(0))
    for day, rows in enumerate(by_day(result.holding_rows, len(report)), 1):
        benchmark, returns = universe.benchmark(day - 1), universe.returns(day)
        active, factor_returns = held - benchmark, np.nan_to_num(model.factor_returns(day))
        added[day], cash[day] = exposures[day - 1] * factor_returns[1:], active.sum() * factor_returns[0]
        specific[day] = active @ (returns - model.exposures(day - 1).explained(factor_returns))
        total[day] = benchmark @ returns
        held = np.bincount(result.holding_rows["stock"][rows], weights[rows], len(held))
        exposures[day] = model.exposures(day).of(held - universe.benchmark(day))

    orders = result.order_rows[result.order_rows["dealt"] > 0]
    gains = np.where(orders["buy"], 1, -1) * orders["dealt"]
    gains *= universe.mark[orders["day"] + 1, orders["stock"]] - orders["price"]
    parts = {
        "style": added[1:, : len(model.styles)].sum(axis=1),
        "industry": added[1:, len(model.styles) :].sum(axis=1),
        "specific": specific[1:],
        "cash": cash[1:],
        "trading": np.bincount(orders["day"], gains, len(report)) / report["account"].shift(fill_value=result.account),
        "dividends": total[1:] - report["bench"],
        "cost": -report["cost"],
    }
    columns, present = pd.MultiIndex.from_tuples(factors, names=["kind", "factor"]), exposures.any(axis=0)
    by_factor, daily = (
        pd.DataFrame(values[1:], report.index, columns).loc[:, present] for values in (added, exposures)
    )
    return Attribution(pd.DataFrame(parts, report.index), by_factor, daily, pd.Series(total[1:], report.index))
