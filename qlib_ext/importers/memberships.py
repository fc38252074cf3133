"""Industries, concepts and ST status."""

import re
from collections.abc import Mapping
from itertools import filterfalse

import numpy as np
import pandas as pd

from qlib_ext.data.side import DEFAULT_SOURCE
from qlib_ext.data.spells import EVERY_STOCK
from qlib_ext.errors import DataError
from qlib_ext.importers import cells, deadlines, names
from qlib_ext.importers.sheets import Sheet
from qlib_ext.importers.table import Table, unnamed_stocks

# Level-1 names that only one scheme uses, and how many names or stocks make a file the whole market's.
SCHEME_MARKS = {"citic": {"非银行金融", "电力及公用事业"}, "shenwan-names": {"非银金融", "医药生物"}}
WHOLE_MARKET = 20
# A source with less than this share of a file's rows is a slip of the pen, and would take its stocks out of the scheme.
STRAY_SOURCE = 0.001
# Shenwan's classification codes; 80xxxx and 85xxxx are its indices, whose digits are no levels.
SHENWAN_CODE = re.compile(r"[1-7]\d{5}")
WIND_CODE = re.compile(r"(b1|6[12]|76)[0-9a-z]{8}(0{6})?")
# Columns of a board's quote list, which names the board nowhere but in the file's name.
BOARD_LIST = "最新价 涨跌幅 现价 changepercent 最新权重"
TODAYS_LIST = f"{BOARD_LIST} 价格 市盈率"
# JoinQuant's list of securities has today's names, and its start_date is the listing's.
LISTING_DATES = "display_name"
SEPARATORS = "[;；,，|]"
REGIONS = {"按地区分类", "按地区分", "按地区", "地区", "D", "3"}
NO_BUSINESS = re.compile(
    r"(其他|其它)(业务|产品|行业|收入|业务收入|主营业务)?([(（]补充[)）])?|.*(合计|抵[销消]|平衡项目).*"
)
ST_NAME = re.compile(r"(X[DR]|DR|[SGN])? ?\*? ?ST", re.IGNORECASE)
ST_FLAGS = {
    **dict.fromkeys(["1", "1.0", "true", "t", "yes", "y", "是", "s", "st", "*st"], "yes"),
    # Wind's letters are for suspended listings, delistings and the like.
    **dict.fromkeys(["0", "0.0", "false", "f", "no", "n", "否", "z", "p", "l", "x", "r"], "no"),
    # JoinQuant's states of a listing.
    **dict.fromkeys(["正常上市", "暂停上市", "进入退市整理期", "终止上市", "已发行未上市", "预披露", "其他"], "no"),
}


def read_labels(sheet: Sheet) -> dict[str, str] | None:
    """Names by industry code, if this is a table of them and has no stocks."""
    found = names.find_roles(sheet.header, names.LABEL_ROLES)
    if "code" not in found or len(found) < 2 or "stock" in names.find_roles(sheet.header, names.ROLES["industry"]):
        return None
    if unnamed_stocks(sheet):
        return None
    body = sheet.read(list(found.values()))
    labels: dict[str, str] = {}
    for code, *levels in zip(*(body[place].astype(object).map(cells.text_of) for place in found.values()), strict=True):
        if code and any(levels):
            labels[code] = next(filter(None, levels))
    return labels


def read_industry(table: Table, labels: Mapping[str, str]) -> pd.DataFrame:
    _board_from_title(table, "industry")
    _drop_misleading_starts(table)
    written = table.texts("industry")
    if (
        cells.texts(written, lambda text: SHENWAN_CODE.fullmatch(cells.bare(text)) and "code").count()
        > written.count() / 2
    ):
        written = cells.texts(written, cells.bare)
        for stray in filterfalse(SHENWAN_CODE.fullmatch, written.cat.categories):
            raise DataError(f'column "{table.headers["industry"]}": "{stray}" is not a six-digit code like the others.')
    values = set(written.cat.categories)
    _refuse_wide_numbers(table, written)
    marked = [scheme for scheme, marks in SCHEME_MARKS.items() if marks <= values and len(values) >= WHOLE_MARKET]
    scheme = "shenwan" if all(map(SHENWAN_CODE.fullmatch, values)) else next(iter(marked), None)
    rows = table.rows(
        industry=cells.texts(written, lambda text: _levels(text, labels)[0]),
        subindustry=table.texts("subindustry", lambda text: labels.get(text, text))
        if "subindustry" in table
        else cells.texts(written, lambda text: _levels(text, labels)[1]),
        source=_source(table, scheme),
        **_when(table),
    )
    if not table.wide:
        return table.tally.skip(rows, rows["industry"].isna(), "no industry").assign(ended=False)
    # A blank cell after a filled one is a delisting.
    rows = rows.assign(ended=rows["industry"].isna()).sort_values("known", kind="stable")
    return rows[~(rows["ended"] & rows.groupby("stock", observed=True)["ended"].shift(fill_value=True))]


def read_concepts(table: Table) -> pd.DataFrame:
    if "business" in table and not table.first("concept", "concepts"):
        return _main_business(table)
    one_board = "concept" in table.options.values or (
        not table.first("concepts", "concept_id") and _board_from_title(table, "concept")
    )
    role = table.require("concept", "concepts", "concept_id")
    _drop_misleading_starts(table)
    if "start" in table and "end" not in table and "period_end" in table:
        table.cells["end"], table.headers["end"] = table.cells["period_end"], table.headers["period_end"]
    rows = table.rows(concept=table.texts(role), source=_source(table, None), scope="", **_when(table))
    written = rows["concept"].cat.categories.astype(str)
    separator = SEPARATORS if written.str.contains(SEPARATORS).any() else "、"
    if role == "concepts" or (not one_board and 2 * written.str.contains(separator).sum() > len(written)):
        _refuse_wide_numbers(table, rows["concept"])
        lists = rows["concept"].astype(object).str.split(separator, regex=True)
        rows = rows.assign(concept=lists).explode("concept", ignore_index=True)
        rows["concept"] = cells.texts(rows["concept"])
    rows = table.tally.skip(rows, rows["concept"].isna(), "no concept")
    if table.first("date", "start") == "start":
        return rows.drop(columns="scope").assign(until=rows.get("until", pd.NaT))
    # Vendors serve a concept at a time, and such a file must not end the other concepts.
    if one_board or (rows["concept"].nunique() == 1 and names.source_of(table.sheet.header)):
        return rows.assign(scope=rows["concept"])
    # Days of a last change differ from row to row, and do not make snapshots.
    return rows.assign(known=rows["known"].max()) if table.first("date", "updated") == "updated" else rows


def read_st(table: Table) -> pd.DataFrame:
    _drop_misleading_starts(table)
    rows = table.rows(**_when(table), ended=_not_st(table))
    if "flag" in table and not table.wide and "until" not in rows:
        return table.tally.skip(rows, table.texts("flag").isna(), "no ST flag")
    if "until" in rows:
        if "flag" not in table and "name" in table:
            # A former name often has no end, but the next name ends it.
            changes = rows[["stock", "known"]].drop_duplicates().sort_values("known")
            changes["next"] = changes.groupby("stock", observed=True)["known"].shift(-1)
            rows["until"] = rows["until"].fillna(rows.merge(changes, how="left")["next"].set_axis(rows.index))
            return rows
        return table.tally.skip(rows, rows["ended"], "not ST")
    if "flag" in table or table.first("date", "start") == "start":
        return rows
    if "name" not in table and set(table.sheet.header) - {*table.headers.values(), "", "序号"}:
        # Any table has stocks and dates: one that has more must say which of them are ST.
        table.require("flag")
    if rows["stock"].nunique() < 2:
        return rows
    lists = pd.DataFrame({"stock": EVERY_STOCK, "known": rows["known"].dropna().unique(), "ended": True})
    table.tally.note("Each day's rows are taken as the whole list of ST stocks.")
    return pd.concat([table.tally.skip(rows, rows["ended"], "not ST"), lists], ignore_index=True)


def _not_st(table: Table) -> pd.Series:
    if "flag" in table:
        flags = table.texts("flag", str.lower)
        for unknown in set(flags.cat.categories) - ST_FLAGS.keys():
            raise DataError(f'column "{table.headers["flag"]}": "{unknown}" is not an ST flag. Write 1 or 0.')
        return cells.texts(flags, ST_FLAGS.get) != "yes"
    if "name" in table:
        named_st = table.texts("name", lambda name: "ST" if ST_NAME.match(cells.bare(name)) else None)
        if table.first("date", "start") == "start" and named_st.isna().any():
            each = table.texts("name").groupby(table.cells["stock"], observed=True).nunique()
            if len(each) >= WHOLE_MARKET and each.max() == 1:
                raise DataError(
                    "gives each stock one name, probably today's, which says nothing of the past. Import a history of "
                    "names, or add --set flag=1 if every row is a spell as ST."
                )
        return named_st.isna()
    return pd.Series(np.zeros(len(table.cells), bool), table.cells.index)


def _main_business(table: Table) -> pd.DataFrame:
    """Each report restates its own company's lines of business."""
    if "business_type" in table:
        table.skip(table.texts("business_type").isin(REGIONS), "a region, not a business")
    table.skip(
        table.texts("business", lambda item: None if NO_BUSINESS.fullmatch(item) else item).isna(), "no business"
    )
    rows = table.rows(
        concept=table.texts("business"),
        known=deadlines.published(table) if "period_end" in table else table.known("date", "announced"),
        source=_source(table, "main-business"),
        scope=table.cells["stock"],
    )
    return deadlines.without_outdated(rows, table.dates("period_end"), table.tally) if "period_end" in table else rows


def _drop_misleading_starts(table: Table) -> None:
    """Make a snapshot of a table whose entry dates are no history.

    Today's members lack those who left, so to date them from their entry would tell the past who was going to stay.
    """
    if "start" not in table or "start" in table.options.columns:
        return
    exported = table.kind == "concepts" and table.options.as_of is not None
    todays = "end" not in table and (exported or (table.kind != "st" and table.has_any(TODAYS_LIST)))
    if todays or table.has_any(LISTING_DATES) or table.texts("start").isna().all():
        table.drop("start", "end")


def _when(table: Table) -> dict[str, pd.Series]:
    """``known`` and, for a table of spells, ``until``: the day after the last."""
    known = deadlines.once_announced(table, table.known("date", "start", "updated"))
    if "end" not in table or table.first("date", "start") != "start":
        return {"known": known}
    return {"known": known, "until": table.dates("end") + pd.Timedelta(days=1)}


def _source(table: Table, scheme: str | None) -> pd.Series | str:
    if table.options.source or "source" not in table or (written := table.texts("source")).isna().all():
        return table.options.source or scheme or names.source_of(table.sheet.header) or DEFAULT_SOURCE
    shares = written.value_counts(normalize=True)
    return written.where(written.isin(shares.index[shares >= STRAY_SOURCE]), shares.idxmax())


def _refuse_wide_numbers(table: Table, written: pd.Series) -> None:
    """A wide table has no header to say what its cells are, so weights could pass for names."""
    numeric = [bool(re.fullmatch(r"[\d.]{1,5}|\d*\.\d+", text)) for text in written.cat.categories]
    if table.wide and numeric and all(numeric):
        raise DataError(f"has numbers in its cells, where {table.kind} needs names. Is it of another kind?")


def _board_from_title(table: Table, role: str) -> bool:
    if role in table or not table.has_any(BOARD_LIST):
        return False
    table.fill_from_title(role, re.sub(r"[_ -]*\d{4}-?\d\d-?\d\d[_ -]*", "", table.sheet.title))
    return True


def _levels(text: str, labels: Mapping[str, str]) -> tuple[str, str | None]:
    """Levels 1 and 2 of a code, or of names joined by dashes."""
    if SHENWAN_CODE.fullmatch(text) or WIND_CODE.fullmatch(text):
        first = 2 if len(text) == 6 else 4
        level1, level2 = (
            labels.get(text[:size].ljust(len(text), "0")) or labels.get(text[:size].ljust(16, "0"), text[:size])
            for size in (first, first + 2)
        )
        return level1, None if text[first : first + 2] == "00" else level2
    if re.search(r"[\u4e00-\u9fffⅠ-Ⅲ]-+[\u4e00-\u9fffA-Z]", text):
        level1, level2, *_ = re.split("-+", text)
        return level1, level2
    return labels.get(text, text), None
