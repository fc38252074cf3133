"""A file of what an account holds, as brokers and users save it."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from qlib_ext.errors import DataError
from qlib_ext.importers import cells, codes, names
from qlib_ext.importers.formats import file_sheets
from qlib_ext.importers.sheets import Sheet, naming
from qlib_ext.importers.table import unnamed_stocks

logger = logging.getLogger(__name__)

MAX_BYTES = 2**24
# After the close all shares can be sold on the next day, so 可用余额 and 可卖数量, which lack today's, never count.
# Some brokers' 股票余额 lacks them too; those also export one of the names before it.
ROLES = {
    "stock": f"{names.STOCK} zqdm",
    "shares": """
        实际数量 当前持仓 当前拥股 参考持股 实际持仓 总持仓 持仓数量 持股数量 持有数量 证券数量 当前数量 股票数量
        持仓股数 持股数 持仓量 库存数量 拥股数量 股票余额 股份余额 证券余额 持仓 股数 数量 shares quantity qty
        total_amount current_amount position holding holdings volume amount zqsl
    """,
    "lots": "lots 手数 持仓手数",
    "days_held": "days_held count_day holding_days 持股天数 持仓天数 持有天数",
    "market": "交易市场 市场名称 市场 交易所名称 交易所 market exchange",
    "date": "date datetime trade_date 日期 持仓日期 交易日期",
}
SHARES_IN_LOT = 100
SUMMARY = re.compile(r"(?i)[合总小]\s*计|汇总|现金|资金|\b(total|sum|cash)\b")
HONG_KONG = re.compile(r"(?i)港|HK")
GAP = re.compile(r"\s{2,}")


def read_positions(path: str | Path) -> pd.DataFrame:
    """``shares``, and ``days_held`` or NaN, for each A-share that is held, by its code in Qlib's spelling.

    Rows for one stock are added up. Funds, bonds and other markets' stocks are left out, with a warning.
    """
    path = Path(path).expanduser()
    with naming(path):
        if path.is_file() and path.stat().st_size > MAX_BYTES:
            raise DataError(f"is larger than {MAX_BYTES // 2**20} MiB, which no account's holdings are.")
        sheets = [_unaligned(sheet) for sheet in file_sheets(path, _usual_names)]
        tables = [sheet for sheet in sheets if _is_table(sheet)] or sheets[:1]
        if len(tables) > 1:
            raise DataError(f"has holdings on {len(tables)} sheets. Save the current one alone.")
        rows = _rows(tables[0])
    rows = rows[rows["shares"] > 0]
    if (other := rows["stock"].str.startswith(codes.OTHER)).any():
        shown = ", ".join(rows["stock"][other].str.lstrip(codes.OTHER))
        logger.warning("%s: these are not A-shares, and are left as they are: %s.", path.name, shown)
    return rows[~other].groupby("stock").agg({"shares": "sum", "days_held": "min"})


def _usual_names(row: list[str]) -> int:
    return len(names.find_roles(GAP.split(row[0]) if len(row) == 1 else row, ROLES))


def _is_table(sheet: Sheet) -> bool:
    found = names.find_roles(sheet.header, ROLES)
    return "stock" in found and ("shares" in found or "lots" in found)


def _unaligned(sheet: Sheet) -> Sheet:
    """Brokers' text files line their columns up with spaces, a Chinese character taking two places."""
    if len(sheet.header) != 1 or len(header := GAP.split(sheet.header[0])) == 1:
        return sheet
    lines = sheet.read([0])[0].astype(str).str.strip()
    starts = [0, *(len(sheet.header[0][: gap.end()].encode("gb18030")) for gap in GAP.finditer(sheet.header[0]))]

    def split(line: str) -> list[str]:
        # Places come first: a cell may be blank, and a name such as "万  科Ａ" has a gap of its own.
        wide = line.encode("gb18030")
        if any(wide[start - 1 : start].strip() for start in starts[1:]) and len(GAP.split(line)) == len(header):
            return GAP.split(line)
        return [wide[a:b].decode("gb18030", "replace") for a, b in zip(starts, [*starts[1:], None], strict=True)]

    body = pd.DataFrame(list(map(split, lines)), lines.index, range(len(header)), dtype=object)
    return replace(sheet, header=header, read=body.__getitem__)


def _rows(sheet: Sheet) -> pd.DataFrame:
    found = sheet.find(ROLES)
    found = found if "stock" in found else found | unnamed_stocks(sheet)
    role = "shares" if "shares" in found else "lots"
    if "stock" not in found or role not in found:
        raise DataError(
            f'needs a column headed "stock" or 证券代码, and one headed "shares" or 证券数量 with all the shares held. '
            f"{sheet.listing}"
        )
    body = sheet.read(list(range(len(sheet.header)))).astype(object).map(cells.text_of)
    written, header = body[found["stock"]], sheet.header[found[role]]
    stocks = written.map(lambda text: None if SUMMARY.search(text) else codes.stock_code(text))
    for row in body.index[stocks.isna() & body[found[role]].map(lambda text: any(map(str.isdigit, text)))]:
        if not SUMMARY.search(" ".join(body.loc[row])):
            raise DataError(f'row {row} has shares, but "{written[row]}" is not a stock code. Correct or delete it.')
    body, stocks = body[stocks.notna()], stocks.dropna().astype(str)
    if "market" in found:  # a spreadsheet leaves 700 of Hong Kong's 00700, as it does of Shenzhen's 000700
        stocks = stocks.mask(body[found["market"]].map(HONG_KONG.search).notna(), codes.OTHER + written)
    if "date" in found and body[found["date"]].map(lambda text: text[:10] or None).nunique() > 1:
        raise DataError(f'has several days in "{sheet.header[found["date"]]}". Keep the rows of the last.')

    with cells.locating(counts := body[found[role]], header):
        shares, own_unit = cells.numbers(counts, large=True)
        cells.refuse_unclear_points(counts[~stocks.str.startswith(codes.OTHER)])
    if not own_unit:
        shares = shares * (SHARES_IN_LOT if role == "lots" or "手" in header else names.multiple_in(header) or 1)
    wrong = ~(np.isfinite(shares) & (shares >= 0) & ((shares - shares.round()).abs() < 0.01))
    for row in body.index[wrong & ~stocks.str.startswith(codes.OTHER)]:
        raise DataError(
            f'row {row}, column "{header}": "{counts[row]}" is not a whole number of shares. Write numbers like 1200.'
        )
    days = np.nan
    if "days_held" in found:
        with cells.locating(body[found["days_held"]], sheet.header[found["days_held"]]):
            days = cells.numbers(body[found["days_held"]], large=True)[0]
    return pd.DataFrame({"stock": stocks, "shares": shares.round(), "days_held": days})
