"""Fund holdings and index weights."""

import numpy as np
import pandas as pd

from qlib_ext.data.spells import DAY, coded, group_ids
from qlib_ext.errors import DataError
from qlib_ext.importers import codes, deadlines, names
from qlib_ext.importers.summary import Tally
from qlib_ext.importers.table import Table

PERCENT = 0.01
TOP = 10
# A whole index adds up to about 1. So does the most that a fund holds, though leverage can take it to 1.4.
WHOLE = (0.95, 1.05)
MOST_LEVERAGE = 1.5
# A fund may put a tenth of its assets in one stock, and an index fund somewhat more.
LARGEST_USUAL_HOLDING = 0.2
MANY = 30
# The share of totals that vendors' mistakes may put far out.
SLIPS = 0.05
# Columns of Sina's and Eastmoney's lists of a stock's holders.
HOLDERS_LIST = "占流通股比例 holder_code"


def read_holdings(table: Table) -> pd.DataFrame:
    """``known`` is NaT, or absent, where the file gives no announcement; ``date_holdings`` fills it."""
    # No fund has a code of Shanghai's main board.
    if (code := codes.code_in(table.sheet.title)) and not code.startswith("60"):
        table.fill_from_title("fund", code)
    weights, stated = table.numbers("weight")
    rows = table.rows(fund=table.texts("fund", codes.fund_code), period_end=table.dates("period_end"), weight=weights)
    if "announced" in table:
        rows["known"] = table.dates("announced")
        rows = table.tally.skip(rows, rows["known"] < rows["period_end"], "announced before the period's end")
    _refuse_funds_as_stocks(table, rows)
    if table.has_any(HOLDERS_LIST) or rows["fund"].cat.categories.size > rows["stock"].cat.categories.size == 1:
        # A list of a stock's holders does not say whose top ten it was in.
        rows = _known_by(rows, deadlines.due(rows["period_end"], deadlines.FUND_FULL_LIST))
    if table.options.as_of is not None:
        table.tally.note("--as-of is not used for holdings, which count from their announcement or deadline.")
    for column, cause in (("fund", "no fund"), ("period_end", "no period"), ("weight", "no weight")):
        rows = table.tally.skip(rows, rows[column].isna(), cause)
    return _as_fractions(rows, table.options.multiple or _holdings_multiple(rows, stated), table.tally)


def date_holdings(rows: pd.DataFrame, tally: Tally) -> pd.DataFrame:
    """Give holdings with no announcement their legal deadline, which is later beyond the top ten."""
    if "known" in rows and not rows["known"].hasnans:
        return rows
    tally.note("Holdings with no announcement date count from the legal deadline.")
    reports, _ = coded(pd.Series(group_ids(rows, ["fund", "period_end"]), copy=False))
    ends = np.empty(reports.max() + 1, DAY)
    ends[reports] = rows["period_end"].to_numpy()
    due = [deadlines.due(pd.Series(ends), months) for months in (deadlines.FUND_FULL_LIST, deadlines.FUND_TOP_TEN)]
    days = np.column_stack(due)[reports, _in_top_ten(reports, rows["weight"]).view(np.int8)]
    return _known_by(rows, pd.Series(days, rows.index, copy=False))


def _known_by(rows: pd.DataFrame, deadline: pd.Series) -> pd.DataFrame:
    return rows.assign(known=rows["known"].fillna(deadline) if "known" in rows else deadline)


def read_index_weights(table: Table) -> pd.DataFrame:
    # What reset_index() leaves is a row number, not a market index.
    if table.headers.get("index") == "index" and table.texts("index").nunique() > max(len(table.cells) / 2, 1):
        table.drop("index")
    table.fill_from_title("index", codes.index_in(table.sheet.title))
    weights, stated = table.numbers("weight")
    rows = table.rows(
        index=table.texts("index", codes.index_code), known=table.known("date", "updated"), weight=weights
    )
    rows = rows[weights > 0] if table.wide else table.tally.skip(rows, weights.isna(), "no weight")
    rows = table.tally.skip(rows, rows["index"].isna(), "no index")
    snapshots = rows.drop_duplicates(["index", "known", "stock"]).groupby(["index", "known"], observed=True)["weight"]
    # A spreadsheet keeps a cell shown as 1.2% as 0.012, whatever its header says.
    fractions = not snapshots.sum().max() > WHOLE[1] and (stated != PERCENT or snapshots.size().max() >= MANY)
    return _as_fractions(rows, table.options.multiple or (1 if fractions else PERCENT), table.tally)


def whole_snapshots(rows: pd.DataFrame, tally: Tally) -> pd.DataFrame:
    """Leave out the snapshots that lack members: one would replace a whole snapshot."""
    totals = rows.groupby(["index", "known"], observed=True)["weight"].transform("sum")
    for wrong in (totals > WHOLE[1], totals < WHOLE[0]):
        if wrong.any():
            first = rows[wrong].iloc[0]
            found = (
                f"The weights of {first['index']} on {first['known']:%Y-%m-%d} add up to {totals[wrong].iloc[0]:.1%}"
            )
            if totals.max() > WHOLE[1] or wrong.all():
                raise DataError(
                    f"{found}. Import whole snapshots, with a column that tells indices apart if there are several; "
                    "--unit percent or --unit fraction sets the unit."
                )
            tally.note(f"{found}: a partial snapshot.")
    return tally.skip(rows, totals < WHOLE[0], "in a partial snapshot")


def _refuse_funds_as_stocks(table: Table, rows: pd.DataFrame) -> None:
    """Funds and Shenzhen's stocks share codes, so a plain "code" beside funds' names may be either."""
    header = table.headers["stock"]
    if "stock" in table.options.columns or not names.has_any([header], names.SECURITY):
        return
    funds = rows["fund"].cat.categories.size
    if funds > 1 and len(rows.iloc[:100_000].drop_duplicates(["fund", "stock"])) == rows["stock"].nunique() == funds:
        raise DataError(
            f'column "{header}" has one code for each fund, so these may be the funds\' own. If they are, add '
            f"--column fund={header}; if they are stocks, --column stock={header}."
        )


def _as_fractions(rows: pd.DataFrame, multiple: float, tally: Tally) -> pd.DataFrame:
    tally.note(f"Weights are read as {'percentages' if multiple == PERCENT else 'fractions'}.")
    # Rounding makes 4.3% and 0.043 the same number.
    fractions = rows["weight"].to_numpy() * multiple
    return rows.assign(weight=pd.Series(fractions.round(12, out=fractions), rows.index, copy=False))


def _holdings_multiple(rows: pd.DataFrame, stated: float | None) -> float:
    if stated == 1 or rows.empty:
        return 1
    # A sample of funds settles the unit as well as all would, and can be rid of repeats at no cost.
    step = len(rows) // 200_000 + 1
    funds, named = coded(rows["fund"])
    sample = rows[(np.arange(len(named)) % step == funds[0] % step)[funds]]
    sample = sample.drop_duplicates(["fund", "period_end", "stock"])
    totals = sample.groupby(["fund", "period_end"], observed=True)["weight"].sum()
    too_large, typical = (totals > MOST_LEVERAGE).mean(), sample["weight"].median()
    # A spreadsheet keeps a reported 5.53% as 0.0553, whatever its header says.
    reported = np.allclose(sample["weight"], sample["weight"].round(2), rtol=0, atol=1e-6)
    if too_large > 0.5 or (stated == PERCENT and (too_large > SLIPS or typical > LARGEST_USUAL_HOLDING or reported)):
        return PERCENT
    plausible = typical <= LARGEST_USUAL_HOLDING or totals.min() >= WHOLE[0]
    if stated is None and too_large <= SLIPS and totals.median() <= WHOLE[1] and plausible:
        return 1
    raise DataError(
        f"its weights could be percentages or fractions: a typical one is {typical:g}, and a fund's add up to "
        f"{totals.median():g}. Say which with --unit percent or --unit fraction."
    )


def _in_top_ten(reports: np.ndarray, weights: pd.Series) -> np.ndarray:
    """Which holdings are larger than their report's eleventh; one that ties with it may not have been public."""
    sizes = np.bincount(reports)
    # Floats that are not negative sort as their bits do, so one sort of integers ranks every report.
    bits = np.abs(weights.to_numpy(np.float32)).view(np.int32)
    ranked = np.left_shift(reports, 32, dtype=np.int64)
    ranked |= bits
    ranked.sort()
    eleventh = ranked.take(sizes.cumsum() - TOP - 1, mode="clip").astype(np.int32)
    return bits > np.where(sizes > TOP, eleventh, -1).astype(np.int32)[reports]
