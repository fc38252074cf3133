"""A file of predictions, as users save it."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from qlib_ext.data.provider import INDEX_PREFIXES
from qlib_ext.data.spells import coded
from qlib_ext.errors import DataError
from qlib_ext.importers import cells, codes, names
from qlib_ext.importers.formats import file_sheets
from qlib_ext.importers.sheets import Sheet, frame_sheet, naming

logger = logging.getLogger(__name__)

PICKLES = (".pkl", ".pickle")
ROLES = {
    "date": names.DATE,
    "stock": f"instrument {names.STOCK} asset",
    "score": "score pred prediction predict y_pred signal factor factor_value alpha "
    "得分 分数 打分 评分 预测值 预测 因子值 因子 信号",
}


def read_predictions(path: str | Path, column: str | None = None) -> pd.Series:
    """Scores on a sorted (datetime, instrument) index, from a pickle, Parquet, CSV or Excel file.

    The table has a row for each day and stock, or else dates along one edge and stocks along the other. A pickle can
    run any code, as it does in Qlib, so a file is opened as one only if it is named as one.

    Args:
        column: The header of the scores, where it is neither a usual name nor the only other column.
    """
    path = Path(path).expanduser()
    with naming(path):
        pickled = path.is_file() and set(PICKLES) & set(path.suffixes)
        sheets = [_unpickled(path)] if pickled else file_sheets(path, _usual_names)
        tables = [sheet for sheet in sheets if _usual_names(sheet.header) > 1] or sheets[:1]
        scores = pd.concat([_scores(sheet, column) for sheet in tables])
        if scores.empty:
            raise DataError("has no predictions.")
    return scores.sort_index()


def _unpickled(path: Path) -> Sheet:
    try:
        table = pd.read_pickle(path)
    except Exception as error:  # a damaged pickle can raise anything
        raise DataError(f"cannot be unpickled ({error}). Save the predictions again, as Parquet or CSV.") from error
    if not isinstance(table, pd.Series | pd.DataFrame):
        raise DataError(f"holds a {type(table).__name__}, not a pandas Series or DataFrame of scores.")
    return frame_sheet(pd.DataFrame(table), path.name)


def _usual_names(row: list[str]) -> int:
    """How much a row looks like a header."""
    found = len(names.find_roles(row, ROLES))
    return max(found, *(2 * (len(places) > 1) for places in _across(row).values()))


def _across(header: list[str]) -> dict[str, list[int]]:
    """The columns after the first that are headed by a date, and those headed by a stock."""
    tests = {"date": cells.is_date, "stock": codes.is_spelt_out}
    return {role: [place for place, name in enumerate(header) if place and test(name)] for role, test in tests.items()}


def _scores(sheet: Sheet, column: str | None) -> pd.Series:
    raw = _cells(sheet, column)
    stocks = cells.texts(raw["stock"], _code)
    # Blank rows, a repeated header and a vendor's footer have no code.
    if (unnamed := stocks.isna().to_numpy()).any():
        if filled := cells.texts(raw["score"][unnamed]).count():
            logger.warning("%s: %s rows have no stock code and were skipped.", sheet.name, f"{filled:,}")
        raw, stocks = raw[~unnamed], stocks[~unnamed]
    with cells.locating(raw["date"], "date"):
        days = cells.dates(raw["date"])
    with cells.locating(raw["score"], "score"):
        scores = raw["score"] if raw["score"].dtype.kind == "f" else cells.numbers(raw["score"], large=False)[0]
    if days.isna().any():
        raise DataError(f"row {days.isna().idxmax()} has no date. Give every row its own.")
    day_of, distinct_days = coded(days, sort=True)
    index = pd.MultiIndex(
        [distinct_days, stocks.cat.categories], [day_of, stocks.cat.codes], names=["datetime", "instrument"]
    )
    values = scores.to_numpy(np.float32 if scores.dtype == np.float32 else np.float64, na_value=np.nan)
    return pd.Series(values, index.remove_unused_levels(), name="score")


def _cells(sheet: Sheet, column: str | None) -> pd.DataFrame:
    """Raw ``date``, ``stock`` and ``score`` cells, by row number."""
    header = sheet.header
    found = sheet.find(ROLES, None if column is None else {"score": column})
    if not {"date", "stock"} <= found.keys():
        for (along, places), down in zip(_across(header).items(), ("stock", "date"), strict=True):
            edge = found.get(down, 0)
            if across := [place for place in places if place != edge]:
                long = sheet.melted({down: edge}, across, along, "score")
                return long[long["score"].notna() & (long["score"] != "")]
        raise DataError(f"needs a column named datetime and one named instrument, beside the scores. {sheet.listing}")
    if "score" not in found:
        others = [place for place, name in enumerate(header) if place not in found.values()]
        # With no header, or the one that pandas gives it, a column only counts the rows.
        named = [place for place in others if header[place] and not header[place].startswith("Unnamed: ")] or others
        if column is not None or len(named) != 1:
            raise DataError(f'has no column "{column or "score"}". {sheet.listing} Give the scores that header.')
        found["score"] = named[0]
    return sheet.by_role(found)


def _code(text: str) -> str | None:
    """Qlib's spelling of an A-share or an index. Another market's symbol keeps its own."""
    code = codes.stock_code(text)
    if code is None or names.key(text) in names.keys(ROLES["stock"]):
        return None
    index = codes.index_code(text)
    return index if code.startswith(codes.OTHER) and index.startswith(INDEX_PREFIXES) else code.lstrip(codes.OTHER)
