"""From vendors' files to the side store."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from qlib_ext.data.kinds import kind_named
from qlib_ext.data.provider import Day
from qlib_ext.data.side import SideStore
from qlib_ext.errors import ConfigError, DataError
from qlib_ext.importers import capital, cells, memberships, names, weights
from qlib_ext.importers.cleaning import cleaned
from qlib_ext.importers.formats import file_sheets
from qlib_ext.importers.matrix import matrix_sheet
from qlib_ext.importers.options import Options, multiple_for, parse_day
from qlib_ext.importers.sheets import Sheet, frame_sheet, naming
from qlib_ext.importers.summary import Summary, Tally
from qlib_ext.importers.table import MissingColumnError, Table

Input: TypeAlias = str | PathLike[str] | pd.DataFrame

READERS = {
    "concepts": memberships.read_concepts,
    "holdings": weights.read_holdings,
    "shares": capital.read_shares,
    "splits": capital.read_splits,
    "st": memberships.read_st,
    "index-weights": weights.read_index_weights,
}


def import_data(
    kind: str,
    *inputs: Input,
    as_of: Day = None,
    columns: Mapping[str, str] | None = None,
    values: Mapping[str, str] | None = None,
    source: str | None = None,
    unit: str | None = None,
    pad_codes: bool = False,
    replace: bool = False,
    provider: str | Path | None = None,
) -> Summary:
    """Add files or DataFrames of one kind to the side store: all of them or, on any error, none.

    Args:
        as_of: The day on which an undated snapshot was exported. It is not used before that day.
        columns: Headers by role, for columns whose names are not recognised.
        values: By role, one value for every row, such as ``{"fund": "161810"}``.
        source: The name of this industry scheme or source of concepts; by default, told from the layout.
        unit: ``percent`` or ``fraction`` for weights; ``shares``, ``wan`` or ``yi`` for share counts.
        pad_codes: In holdings, take codes that lost their leading zeros as Shenzhen's.
        replace: First drop what is stored from the same source, or all of a kind that has no sources.
        provider: The Qlib data folder that the store belongs to; ``QLIB_EXT_SIDE_URI`` overrides the store's place.
    """
    spec = kind_named(kind)
    day = None if as_of is None else parse_day(as_of)
    options = Options(day, columns or {}, values or {}, source, multiple_for(kind, unit), pad_codes)
    names.check_roles(kind, [*options.columns, *options.values])
    if source and "source" not in spec.texts:
        raise ConfigError(f"Only industry and concepts have sources; {kind} has none.")
    if provider is not None and not Path(provider).expanduser().is_dir():
        raise ConfigError(f"There is no provider folder at {provider}.")
    tally = Tally()
    frames = cleaned(spec, _read(kind, _sheets(kind, inputs, options), options, tally), tally)
    if not frames:
        causes = "; ".join(f"{count:,} skipped: {cause}" for cause, count in tally.skipped.items())
        raise DataError(f"Found no usable rows of {kind} ({causes or 'there are no rows'}). Nothing was imported.")
    store = SideStore(provider)
    return Summary.of(kind, store.folder, frames, tally, provider, store.write(kind, *frames, replace=replace))


def _sheets(kind: str, inputs: Sequence[Input], options: Options) -> Iterator[list[Sheet]]:
    """The tables of each input, opened one input at a time."""
    arrays = []
    for given in inputs:
        if isinstance(given, pd.DataFrame):
            yield [frame_sheet(given, "DataFrame")]
        elif not isinstance(given, str | PathLike):
            raise ConfigError(f"Give paths or DataFrames, each as its own argument; found a {type(given).__name__}.")
        elif not (path := Path(given).expanduser()).is_file():
            raise DataError(f"There is no file at {path}.")
        elif kind == "concepts" and path.suffix.lower() == ".npy":
            arrays.append(path)
        else:
            with naming(path.name):
                sheets = file_sheets(path, partial(_header_merit, kind, options))
            yield sheets
    if arrays:
        yield [matrix_sheet(arrays)]


def _header_merit(kind: str, options: Options, row: list[str]) -> int:
    """How many of the kind's columns a row names; a row of nothing but dates heads a wide table."""
    filled = list(filter(None, row))
    wide = len(filled) > 1 and all(map(cells.is_date, filled))
    return wide + len(names.find_roles(row, names.ROLES[kind], options.columns))


def _read(kind: str, inputs: Iterator[list[Sheet]], options: Options, tally: Tally) -> Iterator[pd.DataFrame]:
    labels: dict[str, str] = {}
    if kind == "industry":
        # A table of names may come after the codes that it labels.
        books = [[sheet for sheet in sheets if not _took_labels(sheet, labels, options)] for sheets in inputs]
        if labels and not any(books):
            raise DataError("This table names industries but has no stocks. Import it together with the file of codes.")
        inputs = filter(None, books)
    read = READERS.get(kind) or partial(memberships.read_industry, labels=labels)
    for sheets in inputs:
        strangers = []
        for sheet in sheets:
            with naming(sheet.name):
                try:
                    yield read(Table(sheet, kind, options, tally))
                except MissingColumnError as error:
                    strangers.append((sheet.name, error))
        for name, missing in strangers:
            if len(strangers) == len(sheets):
                raise DataError(f"{name}: {missing}")
            tally.note(f"{name} is left out: it {missing}")


def _took_labels(sheet: Sheet, labels: dict[str, str], options: Options) -> bool:
    if "stock" in options.columns or "stock" in options.values:
        return False
    with naming(sheet.name):
        found = memberships.read_labels(sheet)
    labels.update(found or {})
    return bool(found)
