"""IC and Rank IC in summary, by period, horizon and subset of stocks."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from qlib_ext.analysis.ic import ic, rank_ic
from qlib_ext.analysis.labels import Label, forward_returns
from qlib_ext.analysis.performance import mean, ratio, standard_error

# Among fewer stocks a correlation is little more than a coin toss: two always give 1 or -1.
MIN_SUBSET = 5
FIGURES = ["ic", "ic_se", "icir", "rank_ic", "rank_ic_se", "rank_icir", "positive_days", "days", "stocks"]


def daily_ic(scores: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """Each day's ``ic``, ``rank_ic`` and number of ``stocks`` with a score and a label."""
    stocks = np.count_nonzero(np.isfinite(scores) & np.isfinite(labels), axis=1)
    return pd.DataFrame({"ic": ic(scores, labels), "rank_ic": rank_ic(scores, labels), "stocks": stocks})


def summarise(daily: pd.DataFrame, overlap: int) -> dict[str, float]:
    """``FIGURES`` for consecutive rows of ``daily_ic`` whose labels span ``overlap`` days. No ratio is annualised."""
    figures: dict[str, float] = {}
    for name in ("ic", "rank_ic"):
        values = daily[name].to_numpy()
        figures |= {name: mean(values), f"{name}_se": standard_error(values, overlap), f"{name}ir": ratio(values)}
    known = np.isfinite(values)
    stocks = daily["stocks"].to_numpy()[known]
    return figures | {"positive_days": mean(values[known] > 0), "days": len(stocks), "stocks": mean(stocks)}


def by_period(daily: pd.DataFrame, periods: pd.Index, overlap: int) -> pd.DataFrame:
    return table({period: summarise(rows, overlap) for period, rows in daily.groupby(periods)}, periods.name)


def by_horizon(scores: np.ndarray, close: np.ndarray, horizons: Sequence[int]) -> pd.DataFrame:
    """Against the tradable return of each number of days; ``last_day_rank_ic`` is against the last of them alone."""
    rows = {}
    for horizon in sorted(set(horizons)):
        row = summarise(daily_ic(scores, forward_returns(close, horizon)[: len(scores)]), horizon)
        last_day = row["rank_ic"]
        if horizon > 1:
            last_day = mean(rank_ic(scores, forward_returns(close, 1, lag=horizon)[: len(scores)]))
        rows[horizon] = row | {"last_day_rank_ic": last_day}
    return table(rows, "horizon")


def by_subset(scores: np.ndarray, label: Label, subsets: Iterable[tuple[str, np.ndarray]], name: str) -> pd.DataFrame:
    """Within each named ``(day, stock)`` mask, on the days when it has enough stocks; without any, it has no row."""
    rows = {}
    for subset, members in subsets:
        stocks = np.flatnonzero(members.any(axis=0))
        inside = np.where(members.take(stocks, axis=1), scores.take(stocks, axis=1), np.nan)
        daily = daily_ic(inside, label.values.take(stocks, axis=1))
        if (enough := daily["stocks"] >= MIN_SUBSET).any():
            rows[subset] = summarise(daily.where(enough), label.horizon)
    return table(rows, name)


def table(rows: Mapping, name: str) -> pd.DataFrame:
    """Summaries as the rows of a table, which has their columns even when there are none."""
    return (pd.DataFrame.from_dict(rows, orient="index") if rows else pd.DataFrame(columns=FIGURES)).rename_axis(name)
