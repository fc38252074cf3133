"""A sheet whose columns have roles: long, with a stock in every row."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
import pandas as pd

from qlib_ext.errors import DataError
from qlib_ext.importers import cells, codes, names
from qlib_ext.importers.options import Options
from qlib_ext.importers.sheets import Sheet
from qlib_ext.importers.summary import Tally

SAMPLE_ROWS = 10_000
DATES_SAMPLED = 20
UNNAMED = re.compile(r"(Unnamed: \d+)?")
# What the cells of a table of stocks against dates are.
WIDE_ROLES = {
    "industry": "industry",
    "concepts": "concepts",
    "shares": "total_shares",
    "st": "flag",
    "index-weights": "weight",
}


class Table:
    """Raw cells by role, parsed on request. Every series it gives has the same index."""

    def __init__(self, sheet: Sheet, kind: str, options: Options, tally: Tally) -> None:
        self.sheet, self.kind, self.options, self.tally = sheet, kind, options, tally
        found = sheet.find(names.ROLES[kind], options.columns)
        if "stock" not in found:
            found |= unnamed_stocks(sheet)
        if "date" in names.ROLES[kind] and "date" not in found and 0 not in found.values() and _dated_index(sheet):
            found["date"] = 0
        for role in options.columns.keys() - found.keys():
            raise DataError(f'has no column "{options.columns[role]}". {sheet.listing}')
        self.headers = {role: sheet.header[place] for role, place in found.items()}
        wide = self._from_wide(found)
        self.wide = wide is not None
        self.cells = sheet.by_role(found) if wide is None else wide
        self._row_numbers, self.cells = self.cells.index, self.cells.reset_index(drop=True)
        for role, value in options.values.items():
            self.fill(role, value)
        if "stock" not in self and kind != "concepts":
            self._stock_from_title()
        self.require("stock")
        self._parse_stocks()
        if "date" not in self and "date" in names.ROLES[kind]:
            self._date_from_headers()

    def __contains__(self, role: str) -> bool:
        return role in self.cells

    def first(self, *roles: str) -> str | None:
        """The first of these roles that has a column."""
        return next((role for role in roles if role in self), None)

    def require(self, *roles: str) -> str:
        if role := self.first(*roles):
            return role
        raise MissingColumnError(
            f"has no {roles[0]} column for {self.kind}. {self.sheet.listing} "
            f"Name it with --column {roles[0]}=HEADER, or give every row one value with --set {roles[0]}=VALUE."
        )

    def has_any(self, headers: str) -> bool:
        return names.has_any(self.sheet.header, headers)

    def drop(self, *roles: str) -> None:
        self.cells = self.cells.drop(columns=list(roles), errors="ignore")

    def fill(self, role: str, value: str) -> None:
        """Give every row the same value."""
        self.cells[role] = constant(value, len(self.cells))
        self.headers[role] = role

    def fill_from_title(self, role: str, value: str | None) -> None:
        if role not in self and value:
            self.fill(role, value)
            self.tally.note(f"The {role} is taken from the file's name.")

    def skip(self, unwanted: pd.Series | np.ndarray, cause: str) -> None:
        self.cells = self.tally.skip(self.cells, unwanted, cause)

    def texts(self, role: str, convert: Callable[[str], str | None] = str) -> pd.Series:
        return cells.texts(self.cells[self.require(role)], convert)

    def dates(self, role: str) -> pd.Series:
        with self._locating(role):
            return cells.dates(self.cells[role])

    def numbers(self, role: str, large: bool = False) -> tuple[pd.Series, float | None]:
        """Values that are not negative, and what one unit of them is worth if the cells or the header say."""
        with self._locating(role):
            values, own_unit = cells.numbers(self.cells[role], large)
            if (wrong := (values < 0) | (values == np.inf)).any():
                raise cells.CellError(cells.text_of(self.cells[role][wrong].iloc[0]), "is negative or infinite.")
        return values, 1.0 if own_unit else names.multiple_in(self.headers[role])

    def known(self, *roles: str) -> pd.Series:
        """The dates in the first of these roles; for a table with none, the day that the user gave."""
        if role := self.first(*roles):
            if self.options.as_of is None:
                return self.dates(role)
            self.tally.note("--as-of is not used for rows that have their own dates.")
            return self.dates(role).fillna(self.options.as_of) if role == "start" else self.dates(role)
        if self.options.as_of is None:
            raise DataError(
                "has no dates, so it could leak the future. Give the day on which it was exported with --as-of DAY; "
                f"it is not used before that day. Or name a column with --column {roles[0]}=HEADER."
            )
        return pd.Series(self.options.as_of, self.cells.index, "datetime64[ns]")

    def rows(self, **columns: pd.Series | str) -> pd.DataFrame:
        """The stocks beside these columns; text stands for a column of that one value."""
        filled = {name: constant(c, len(self.cells)) if isinstance(c, str) else c for name, c in columns.items()}
        return pd.DataFrame({"stock": self.cells["stock"], **filled}, copy=False)

    def _locating(self, role: str) -> AbstractContextManager[None]:
        return cells.locating(self.cells[self.require(role)], self.headers.get(role, role), self._row_numbers)

    def _from_wide(self, found: dict[str, int]) -> pd.DataFrame | None:
        """The cells in long form, if dates, stocks or concepts run across the table."""
        header, role = self.sheet.header, WIDE_ROLES.get(self.kind)
        if role is None or (role in found and "date" in found and "stock" in found):
            return None
        if across := [place for place, name in enumerate(header) if cells.is_date(name)]:
            down, along, place = "stock", "date", found.get("stock", 0)
        elif "stock" not in found and any(map(codes.is_spelt_out, header[1:])) and not codes.is_spelt_out(header[0]):
            across = [place for place, name in enumerate(header) if place and codes.stock_code(name)]
            down, along, place = "date", "stock", found.get("date", 0)
        else:
            return self._from_ticks(found) if self.kind == "concepts" else None
        if place in across or (role in found and len(across) == 1):
            return None
        self.headers = {down: header[place], along: "the header", role: "cells"}
        return self.sheet.melted({down: place}, across, along, role)

    def _from_ticks(self, found: dict[str, int]) -> pd.DataFrame | None:
        """The memberships in a table of stocks against concepts, whose cells are 1 or 0."""
        if found.keys() & {"concept", "concepts", "concept_id", "business"} or "concept" in self.options.values:
            return None
        header = self.sheet.header
        across = [place for place, name in enumerate(header) if name and place not in found.values()]
        if len(across) < 2 or "stock" not in found:
            return None
        long = self.sheet.melted(found, across, "concept", "tick")
        ticks = cells.texts(long.pop("tick"), lambda text: text.lower().removesuffix(".0"))
        if not ticks.dropna().isin(["0", "1", "true", "false"]).all():
            return None
        return long[ticks.isin(["1", "true"]).to_numpy()]

    def _date_from_headers(self) -> None:
        read = {names.key(header) for header in self.headers.values()}
        days = {names.day_in(header) or "" for header in self.sheet.header if names.key(header) in read} - {""}
        if len(days) > 1:
            raise DataError(
                f"has columns for several days ({', '.join(sorted(days)[:3])}). Export one day to a file, or head each "
                "column with its day alone."
            )
        if days:
            self.fill("date", days.pop())

    def _stock_from_title(self) -> None:
        """One stock's history is usually saved under its code. A fund's or an index's file is not."""
        if self.kind != "index-weights" and (self.kind != "holdings" or "fund" in self.headers):
            code = codes.code_in(self.sheet.title)
            self.fill_from_title("stock", code if code and codes.is_spelt_out(code) else None)

    def _parse_stocks(self) -> None:
        written = self.cells["stock"]
        unclear = self.kind == "holdings" and not self.options.pad_codes
        if unclear and (short := sorted(filter(codes.lost_zeros, cells.distinct(written)[1]))):
            raise DataError(
                f'stock codes such as "{short[0]}" have lost their leading zeros, so Shenzhen\'s cannot be told from '
                "Hong Kong's. Export the codes as text, or add --pad-codes if these funds hold no Hong Kong stocks."
            )
        stocks = cells.texts(written, lambda text: None if text == self.headers["stock"] else codes.stock_code(text))
        if (missing := stocks.isna()).any():
            blank = self.cells[missing].apply(lambda column: cells.texts(column).isna()).all(axis=1)
            self.cells = self.cells.drop(blank.index[blank])
            for text in cells.texts(written[missing]).dropna()[:1]:
                self.tally.note(f'"{text[:40]}" is one of the cells that hold no stock code.')
        self.cells["stock"] = stocks.loc[self.cells.index] if missing.any() else stocks
        self.skip(self.cells["stock"].isna(), "no stock code")


class MissingColumnError(DataError):
    """The sheet is not a table of this kind, as it stands."""


def unnamed_stocks(sheet: Sheet) -> dict[str, int]:
    """The position of a column of codes with no header, which is how pandas saves an index."""
    unnamed = [place for place, name in enumerate(sheet.header) if UNNAMED.fullmatch(name)]
    for place, column in sheet.read(unnamed).items() if unnamed else ():
        sample = list(filter(None, map(cells.text_of, column[:SAMPLE_ROWS])))
        # Codes that lost their zeros look like row numbers, unless whole ones stand among them.
        whole = sum(map(codes.is_spelt_out, sample))
        if whole and whole + sum(map(codes.lost_zeros, sample)) > len(sample) / 2:
            return {"stock": place}
    return {}


def _dated_index(sheet: Sheet) -> bool:
    """Whether the first column has no header and holds dates."""
    if not sheet.header or not UNNAMED.fullmatch(sheet.header[0]):
        return False
    sample = list(filter(None, map(cells.text_of, sheet.read([0])[0][:DATES_SAMPLED])))
    # Five digits could be a spreadsheet's date, but here they are a row's number.
    return bool(sample) and all(len(text) > 5 and cells.is_date(text) for text in sample)


def constant(text: str, count: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(count, np.int8), pd.Index([text]))
