"""Text, dates and numbers from cells as people save them. Each distinct value is parsed once."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from qlib_ext.data.spells import coded
from qlib_ext.errors import DataError

BLANKS = {"", "-", "--", "—", "nan", "nat", "none", "null", "n/a", "na", "#n/a", "<na>", "\\n"}
OPEN_ENDS = {"0", "0.0", "至今", "0000-00-00"}
# Vendors write 2099, 2200 or 9999 for "still so".
LAST_YEAR = 2098
EXCEL_EPOCH = date(1899, 12, 30)
TIME = r"(?:[ T]+\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?)?"
YEAR_FIRST = re.compile(rf"(\d{{4}})(?:(\d\d)(\d\d)(?:\.0+|\d{{6}})?|[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)日?){TIME}")
YEAR_LAST = re.compile(rf"(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}){TIME}")
GROUPED = re.compile(r"[1-9]\d{0,2}([,. ]\d{3})+")
QUARTERS = ("Q1|[1一]季", "Q2|[2二]季|中报|半年|中期", "Q3|[3三]季", "Q4|[4四]季|年报|年度")
MULTIPLES = {"万亿": 1e12, "亿": 1e8, "百万": 1e6, "万": 1e4, "%": 0.01}


class CellError(ValueError):
    """A value that cannot be read; ``locating`` adds where it is."""

    def __init__(self, text: str, problem: str) -> None:
        super().__init__(f'"{text}" {problem}')
        self.text = text


@contextmanager
def locating(column: pd.Series, header: str, rows: pd.Index | None = None) -> Iterator[None]:
    """Say where the block's ``CellError`` is. Row numbers are the column's index, or the ``rows`` that it points to."""
    try:
        yield
    except CellError as error:
        row = (texts(column) == error.text).idxmax()
        raise DataError(f'row {row if rows is None else rows[row]}, column "{header}": {error}') from None


def text_of(cell: object) -> str:
    """A cell as trimmed text; empty if it stands for no value."""
    text = str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip().rstrip("\0")
    text = unicodedata.normalize("NFC", text)
    return "" if text.lower() in BLANKS else text


def bare(text: str) -> str:
    """A code or a date without what a spreadsheet adds: quotes and ``=`` to keep it text, or marks at thousands."""
    text = unicodedata.normalize("NFKC", text).strip("='\"` \t\r\n\u200b\ufeff")
    return re.sub(r"\D", "", text) if GROUPED.fullmatch(text) else text


def _occurring(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Categories outlive their rows, the header's among them; those are blanked, so that they need not be readable."""
    positions, values = coded(column)
    used = np.zeros(len(values) + 1, bool)
    used[positions] = True
    return positions, values if used[:-1].all() else values.where(used[:-1])


def distinct(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's position in a list of the distinct texts. The list's last is empty, and is where -1 points."""
    positions, values = _occurring(column)
    return positions, [*map(text_of, values.tolist()), ""]


def texts(column: pd.Series, convert: Callable[[str], str | None] = str) -> pd.Series:
    """The converted text as sorted categories; missing for blanks, and where ``convert`` gives nothing."""
    positions, values = distinct(column)
    converted = pd.Categorical([(value and convert(value)) or None for value in values])
    codes = converted.codes[positions]
    return pd.Series(pd.Categorical.from_codes(codes, dtype=converted.dtype, validate=False), column.index, copy=False)


def dates(column: pd.Series) -> pd.Series:
    positions, values = distinct(column)
    return pd.Series(parse_dates(values)[positions], column.index, copy=False)


def parse_dates(values: Sequence[str]) -> np.ndarray:
    """Days, NaT for blanks. Whether the day or the month comes first is settled by all the values together."""
    parts = [match for value in values if (match := YEAR_LAST.fullmatch(value))]
    day_first, month_first = (any(int(match[place]) > 12 for match in parts) for place in (1, 2))
    unclear = [match[0] for match in parts if int(match[1]) != int(match[2])]
    if unclear and day_first == month_first:
        raise CellError(unclear[0], "could have the day or the month first. Write dates like 2020-01-31.")
    return np.array([_date(value, day_first) for value in values], "datetime64[D]").astype("datetime64[ns]")


def is_date(text: str) -> bool:
    """Whether a header is a day."""
    with suppress(CellError):
        return bool(YEAR_LAST.fullmatch(text)) or _date(text, False) is not None
    return False


def _date(text: str, day_first: bool) -> date | None:
    plain = bare(text).upper()
    if not plain or plain in OPEN_ENDS:
        return None
    with suppress(ValueError, OverflowError):
        day = _written_date(plain, day_first)
        if day.year >= 1900:
            return day if day.year <= LAST_YEAR else None
    raise CellError(text, "is not a date. Write dates like 2020-01-31.")


def _written_date(text: str, day_first: bool) -> date:
    if match := YEAR_FIRST.fullmatch(text):
        return date(*(int(part) for part in match.groups() if part))
    if match := YEAR_LAST.fullmatch(text):
        first, second, year = map(int, match.groups())
        return date(year, second, first) if day_first else date(year, first, second)
    if re.fullmatch(r"[3-6]\d{4}(\.\d+)?", text):
        return EXCEL_EPOCH + timedelta(int(float(text)))
    for quarter, pattern in enumerate(QUARTERS, 1):
        if match := re.match(rf"(\d{{4}})[年 -]?第?(?:{pattern})", text):
            return pd.Period(year=int(match[1]), quarter=quarter, freq="Q").end_time.date()
    # What is left is a month's name or a time zone; without a day and a whole year, pandas would invent them.
    if re.search(r"\d{4}", text) and re.search("[A-Z:]", text) and len(re.findall(r"\d+", text)) >= 2:
        moment = pd.Timestamp(text)
        return (moment.tz_convert("Asia/Shanghai") if moment.tz else moment).date()
    raise ValueError(text)


def numbers(column: pd.Series, large: bool) -> tuple[pd.Series, bool]:
    """Floats, and whether the cells name their own unit (%, 万, 亿), which is then applied.

    ``large`` says that a lone comma before three digits groups thousands, when no other value settles it.
    """
    with suppress(pa.ArrowException):
        positions, cells = _occurring(column) if column.dtype == "category" else (slice(-1), column)
        given = pa.array(cells.where(cells != "") if cells.dtype.kind == "O" else cells, from_pandas=True)
        floats = np.append(given.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), np.nan)
        return pd.Series(floats[positions], column.index, copy=False), False
    positions, values = distinct(column)
    plain = [unicodedata.normalize("NFKC", value).replace("\N{MINUS SIGN}", "-") for value in values]
    plain = [re.sub(r"[\s'’\"=股元]", "", value) for value in plain]
    digits = [value.rstrip("".join(MULTIPLES)) for value in plain]
    commas = [value for value in digits if "," in value]
    grouped = all(re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", value) for value in commas)
    decimal_comma = not grouped or (bool(commas) and not large and not any("." in value for value in digits))
    decimal_comma |= any(value.count(".") > 1 for value in digits)
    parsed = np.full(len(values), np.nan)
    for place, (value, number, whole) in enumerate(zip(values, digits, plain, strict=True)):
        try:
            if decimal_comma and not re.fullmatch(r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?", number):
                raise ValueError(number)
            number = number.replace(".", "").replace(",", ".") if decimal_comma else number.replace(",", "")
            if value:
                parsed[place] = float(number) * ({"": 1} | MULTIPLES)[whole[len(digits[place]) :]]
        except (ValueError, KeyError):
            raise CellError(value, "is not a number like the others. Write numbers like 1234.5.") from None
    return pd.Series(parsed[positions], column.index), digits != plain


def refuse_unclear_points(column: pd.Series) -> None:
    """For counts: 1.200 is twelve hundred where a point groups digits, and only another value can settle which."""
    pointed = [text for text in distinct(column)[1] if "." in text]
    if pointed and all(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text) for text in pointed):
        raise CellError(pointed[0], "could have a decimal point or a mark at thousands. Write numbers like 1200.")
