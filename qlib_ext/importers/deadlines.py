"""The days by which reports must be public, for files that do not say when they were."""

import numpy as np
import pandas as pd

from qlib_ext.data.spells import coded
from qlib_ext.importers.summary import Tally
from qlib_ext.importers.table import Table

# Months from the end of March, June, September and December to the month on whose last day the report is due.
# A fund's top ten is due in 15 working days, which holidays can stretch to the end of the month.
FUND_TOP_TEN = (1, 1, 1, 1)
FUND_FULL_LIST = (1, 2, 1, 3)
COMPANY_REPORT = (1, 2, 1, 4)


def due(period_ends: pd.Series, months: tuple[int, int, int, int]) -> pd.Series:
    """The deadline of the report for the quarter in which each period ends."""
    positions, ends = coded(period_ends)
    quarters = ends.to_numpy("datetime64[M]").astype(int) // 3
    following = (3 * quarters + 3 + np.take(months, quarters % 4)).astype("datetime64[M]")
    days = np.append(following - np.timedelta64(1, "D"), np.datetime64("NaT", "D")).astype("datetime64[ns]")
    return pd.Series(days.take(positions), period_ends.index, copy=False)


def published(table: Table) -> pd.Series:
    """When each row of a company's report was announced or, failing that, due; never before its period's end."""
    ends = table.dates("period_end")
    deadlines = due(ends, COMPANY_REPORT)
    if "announced" not in table:
        table.tally.note("Rows count from the legal deadline of their report, as the file has no announcement dates.")
        return deadlines
    announced = table.dates("announced")
    return announced.mask(announced < ends, ends).fillna(deadlines)


def once_announced(table: Table, days: pd.Series) -> pd.Series:
    """Each row's day or, if that is later, its announcement."""
    if "announced" not in table:
        return days
    announced = table.dates("announced")
    return days.mask(announced > days, announced)


def without_outdated(rows: pd.DataFrame, about: pd.Series, tally: Tally) -> pd.DataFrame:
    """Leave out the rows ``about`` an earlier day than one that was known by then, which they would displace."""
    news = rows[["stock", "known"]].assign(about=about).sort_values(["known", "about"], ascending=[True, False])
    outdated = news["about"] < news.groupby("stock", observed=True)["about"].cummax()
    return tally.skip(rows, outdated.reindex(rows.index), "older than what was known by then")
