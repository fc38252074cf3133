"""Files of daily bars into a provider."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from qlib_ext.data.bins import INDEX_PREFIXES
from qlib_ext.data.writer import new_provider
from qlib_ext.errors import DataError
from qlib_ext.importers import cells, codes, names
from qlib_ext.importers.formats import file_sheets
from qlib_ext.importers.sheets import Sheet, naming

MAX_ROWS = 50_000_000
SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xls", ".xlsx", ".parquet")
PRICES = ("open", "high", "low", "close")
NEEDED = ("stock", "close")
ROLES = {
    "stock": names.STOCK,
    "date": names.DATE,
    "open": "open 开盘 开盘价 s_dq_open",
    "high": "high 最高 最高价 s_dq_high",
    "low": "low 最低 最低价 s_dq_low",
    "close": "close 收盘 收盘价 s_dq_close",
    "vwap": "vwap avg 均价 s_dq_avgprice",
    "previous": "pre_close prev_close 前收盘 前收盘价 昨收 s_dq_preclose",
    "volume": "volume vol 成交量 s_dq_volume",
    "amount": "amount money 成交额 成交金额 s_dq_amount",
    "factor": "factor adj_factor 复权因子 s_dq_adjfactor",
}
# By the power of ten in amount / volume / price: the shares in a unit of volume, when amount is in yuan, thousands or
# ten thousands and volume in shares or lots.
SHARES_BY_POWER = {0: 1, -3: 1, -4: 1, 2: 100, -1: 100, -2: 100}


class Prices(StrEnum):
    TRADED = "traded"
    ADJUSTED = "adjusted"


def write_bars(inputs: Sequence[Path], dest: Path, prices: Prices) -> str:
    """Write up to ``MAX_ROWS`` bars as a provider in a new or empty folder, and say what was written."""
    tables, count = [], 0
    for path in tqdm(list(_files(inputs)), desc="Reading", unit=" files", disable=None):
        with naming(path):
            sheets = file_sheets(path, lambda row: len(names.find_roles(row, ROLES)))
            tables += [_read(sheet, prices) for sheet in sheets]
        if (count := count + sum(map(len, tables[-len(sheets) :]))) > MAX_ROWS:
            raise DataError(f"The files hold more than {MAX_ROWS:,} bars. Are they daily?")
    rows = pd.concat(tables, ignore_index=True)
    del tables
    usable = rows["stock"].notna() & rows["date"].notna() & (rows["close"] > 0)
    if not usable.any():
        raise DataError("Found no bar of an A-share or an index with a date and a close.")

    calendar = pd.DatetimeIndex(rows["date"][usable].unique()).sort_values()
    spans = []
    with new_provider(dest, calendar) as writer:
        # Positions, as sorting or splitting the table would copy it.
        stocks = rows.groupby(rows["stock"].where(usable)).indices
        for stock in tqdm(sorted(stocks), desc="Writing", unit=" stocks", disable=None):
            fields = _qlib_fields(stock, _by_day(stock, rows.take(stocks[stock])), prices)
            if len(fields):
                first, stop = calendar.slice_locs(fields.index[0], fields.index[-1])
                writer.bars(stock, first, dict(fields.reindex(calendar[first:stop]).items()))
                spans.append((stock, fields.index[0], fields.index[-1]))
        writer.market("all", pd.DataFrame(spans, columns=["stock", "start", "end"]))
    skipped = f" Skipped {(~usable).sum():,} rows with no A-share or index, date or close." if not usable.all() else ""
    return f"Wrote {len(spans):,} symbols, {calendar[0]:%Y-%m-%d} to {calendar[-1]:%Y-%m-%d}, to {dest}.{skipped}"


def _files(inputs: Sequence[Path]) -> Iterator[Path]:
    for path in inputs:
        found = [file for file in sorted(path.glob("[!.~]*")) if file.suffix.lower() in SUFFIXES]
        if not (found or path.is_file()):
            raise DataError(f"There is no file of bars at {path}.")
        yield from found or [path]


def _read(sheet: Sheet, prices: Prices) -> pd.DataFrame:
    """A table's columns by role, with volume in shares."""
    found = sheet.find(ROLES)
    if missing := [role for role in ("date", *PRICES, "volume") if role not in found]:
        raise DataError(f"has no {', '.join(missing)} column. {sheet.listing}")
    rows = sheet.by_role(found)
    # A row with no stock or no close, such as a total or a vendor's footer, need not be readable in other columns.
    is_bar = np.ones(len(rows), bool)
    for role in [role for role in dict.fromkeys([*NEEDED, *found]) if role in found]:
        with cells.locating(rows[role], sheet.header[found[role]]):
            rows[role] = _parsed(rows[role].where(is_bar), role)
        if role in NEEDED:
            is_bar &= rows[role].notna().to_numpy()
    if "stock" not in rows:
        rows["stock"] = _symbol(sheet.title) or _symbol(codes.code_in(sheet.title) or "")
        if rows["stock"].isna().any():
            raise DataError("has no column of stock codes, and no code in its name.")

    header = sheet.header[found["volume"]].lower()
    shares = (100 if "手" in header or header in ("vol", "s_dq_volume") else 1) * (10_000 if "万" in header else 1)
    if "amount" in rows and prices == Prices.TRADED:
        stocks = [code for code in rows["stock"].dropna().unique() if not code.startswith(INDEX_PREFIXES)]
        is_stock = rows["stock"].isin(stocks)
        mean_price = (rows["amount"] / rows["volume"]).where(is_stock & (rows["volume"] > 0) & (rows["amount"] > 0))
        if (scale := (mean_price / rows["close"]).median()) > 0:
            power = round(np.log10(scale))
            if power not in SHARES_BY_POWER or abs(scale / 10.0**power - 1) > 0.05:
                raise DataError(f"amount / volume is {scale:.3g} times the close. Are these prices really as traded?")
            shares = SHARES_BY_POWER[power]
            rows["vwap"] = rows.get("vwap", mean_price / 10.0**power)
    return rows.assign(volume=rows["volume"] * shares).drop(columns="amount", errors="ignore")


def _parsed(column: pd.Series, role: str) -> pd.Series:
    if role == "stock":
        return cells.texts(column, _symbol).astype(object)
    if role == "date":
        return cells.dates(column)
    values = cells.numbers(column, large=role in ("volume", "amount"))[0]
    for cell in column[np.isinf(values)][:1]:
        raise cells.CellError(cells.text_of(cell), "is infinite.")
    if role == "volume" and values.max() < 1000:
        cells.refuse_unclear_points(column)
    return values


def _symbol(text: str) -> str | None:
    """An A-share's or an index's code. ``000905`` alone is the Shenzhen stock; the index is ``SH000905``."""
    code = codes.stock_code(text)
    if code is None or code.startswith(codes.HONG_KONG):
        return None
    if code.startswith(codes.OTHER):
        return index if (index := codes.index_code(text)).startswith(INDEX_PREFIXES) else None
    return code


def _by_day(stock: str, bars: pd.DataFrame) -> pd.DataFrame:
    """One stock's bars without repeats, and without the columns that only other files have."""
    if not bars["date"].is_unique:
        bars = bars.drop_duplicates()
        for day in bars["date"][bars["date"].duplicated()]:
            raise DataError(f"{stock} has different bars on {day:%Y-%m-%d}. Give one bar for each stock and day.")
    return bars.set_index("date").sort_index().dropna(axis=1, how="all")


def _qlib_fields(stock: str, bars: pd.DataFrame, prices: Prices) -> pd.DataFrame:
    """One stock's days of trading: prices times the factor, volume over it, and change as a fraction."""
    fields = bars.reindex(columns=[*PRICES, "volume", *bars.columns.intersection(["vwap", "factor"])])
    if stock.startswith(INDEX_PREFIXES):
        fields["factor"] = fields.get("factor", 1.0)
    else:
        if prices == Prices.TRADED:
            fields["factor"] = _factor(stock, bars)
            adjusted = fields.columns.intersection([*PRICES, "vwap"])
            fields[adjusted] = fields[adjusted].mul(fields["factor"], axis=0)
            fields["volume"] /= fields["factor"]
        fields = fields[(fields["volume"] > 0) | (fields["high"] > fields["low"])]
    return fields.assign(change=fields["close"] / fields["close"].shift() - 1)


def _factor(stock: str, bars: pd.DataFrame) -> pd.Series:
    """1 on the first day, so that no price depends on a later split or dividend, as one adjusted backwards would."""
    if "factor" in bars and (bars["factor"] > 0).all():
        return bars["factor"] / bars["factor"].iloc[0]
    if "previous" in bars and (bars["previous"].iloc[1:] > 0).all():
        return (bars["close"].shift() / bars["previous"]).fillna(1).cumprod()
    raise DataError(
        f"{stock} needs an adj_factor or a pre_close on every day; without one, each split would look like a crash. "
        "Add either column, or export adjusted prices."
    )
