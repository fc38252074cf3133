"""The side store: one Parquet file for each kind of data that Qlib's providers lack."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from qlib_ext.data import spells
from qlib_ext.data.kinds import Kind, kind_named
from qlib_ext.data.merging import Written, categories, merged, stacked, without_overtaken_ends
from qlib_ext.data.provider import default_root
from qlib_ext.data.timeline import Timeline
from qlib_ext.errors import ConfigError, DataError, check_format
from qlib_ext.files import atomic

FORMAT_KEY, FORMAT = b"qlib_ext.side.format", 1
DEFAULT_SOURCE = "default"
# The columns that make one fact, for the kinds whose facts repeat from snapshot to snapshot or from source to source.
FACTS = {"industry": ["stock", "source", "industry", "subindustry"], "concepts": ["stock", "concept"], "st": ["stock"]}


class SideStore:
    """The side data of a provider: in ``QLIB_EXT_SIDE_URI`` if that is set, else in ``<provider_root>/side``."""

    def __init__(self, provider_root: str | Path | None = None, *, folder: str | Path | None = None) -> None:
        """``folder`` names the store itself, whatever the environment says."""
        root = default_root() if provider_root is None else Path(provider_root)
        self.folder = Path(folder or os.environ.get("QLIB_EXT_SIDE_URI") or root / "side").expanduser()

    def has(self, kind: str) -> bool:
        return self._path(kind_named(kind)).is_file()

    def timeline(self, kind: str, source: str | None = None) -> Timeline | None:
        """What was known when, or None if nothing of this kind was imported.

        A stock has one industry on a day, from one scheme for all stocks; concepts are the union of their sources,
        each pair once. ``source`` keeps to one scheme or source. No split ever ends: ``known`` is its ex-date.
        """
        stored = self._read(kind_named(kind))
        if stored is None:
            return None
        if source is not None:
            if source not in (sources := _sources(stored)):
                raise ConfigError(f'No {kind} from source "{source}". The store has: {", ".join(sources) or "none"}.')
            stored = stored[stored["source"] == source]
        rows = spells.with_until(kind_named(kind), stored)
        if kind in FACTS:
            rows = spells.joined(rows, FACTS[kind])
        if kind == "industry":
            rows = spells.one_scheme(rows)
        return Timeline(_plain(rows))

    def filings(self) -> pd.DataFrame | None:
        """Every row of holdings, superseded or not, with text as sorted categories. Use none before it is ``known``."""
        return self._read(kind_named("holdings"))

    def sources(self, kind: str) -> list[str]:
        """The industry schemes or concept sources in the store. Other kinds have none."""
        spec = kind_named(kind)
        stored = self._read(spec) if "source" in spec.texts else None
        return [] if stored is None else _sources(stored)

    def write(self, kind: str, *frames: pd.DataFrame, replace: bool = False) -> Written:
        """Add rows to the history: all of them or, on any failure, none.

        Args:
            frames: ``stock`` in Qlib's spelling, ``known`` and the kind's columns (see ``KINDS``). The concepts or
                index weights of one ``known`` are a whole snapshot. ST, industry and concept rows may instead come as
                spells, with ``until``: the first day on which the row no longer holds, or NaT.
            replace: First drop the stored rows of the same sources; all rows, for a kind without sources.
        """
        spec = kind_named(kind)
        new = _sorted(spec, stacked([_storable(spec, rows) for rows in frames]))
        of_spells = any("until" in rows for rows in frames)
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            # Under the lock, a half-written file can only be that of a writer that was killed.
            for litter in self.folder.glob(".partial-*"):
                shutil.rmtree(litter, ignore_errors=True)
            stored = self._read(spec)
            if of_spells and stored is not None and not replace:
                new = without_overtaken_ends(spec, stored, new)
            rows, written = (new, Written(len(new), 0)) if stored is None else merged(spec, stored, new, replace)
            if written.added or written.removed:
                self._save(spec, rows)
        return written

    def _path(self, kind: Kind) -> Path:
        return self.folder / f"{kind.name}.parquet"

    def _read(self, kind: Kind) -> pd.DataFrame | None:
        path = self._path(kind)
        if not path.is_file():
            return None
        try:
            with pq.ParquetFile(path) as file:
                table = file.read()
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{path} cannot be read ({error}). Move it away and import its files again.") from error
        version = int((table.schema.metadata or {}).get(FORMAT_KEY, 0))
        if not version:
            raise DataError(f'{path} was not written by qlib_ext. Move it away and "qlib-ext data import" it.')
        check_format(path, version, FORMAT)
        rows = table.to_pandas(date_as_object=False, coerce_temporal_nanoseconds=True)
        del table
        pa.default_memory_pool().release_unused()
        return _typed(kind, rows)

    def _save(self, kind: Kind, rows: pd.DataFrame) -> None:
        text = pa.dictionary(pa.int32(), pa.string())
        types = dict.fromkeys(["stock", *kind.texts], text) | dict.fromkeys(["known", *kind.dates], pa.date32())
        columns = {name: pa.array(rows[name]) for name in rows}
        # A column that cannot be null is written faster.
        fields = [pa.field(name, types.get(name, cells.type), cells.null_count > 0) for name, cells in columns.items()]
        with atomic(self._path(kind)) as partial:
            table = pa.table(columns).cast(pa.schema(fields, {FORMAT_KEY: str(FORMAT)}))
            pq.write_table(table, partial, row_group_size=len(rows), write_statistics=False)


def _sources(stored: pd.DataFrame) -> list[str]:
    return sorted(stored["source"].unique()) if "source" in stored else []


def _plain(rows: pd.DataFrame) -> pd.DataFrame:
    """Categories as ordinary text, which compares, groups and maps without surprises."""
    texts = {
        name: column.cat.categories.array.take(column.cat.codes.to_numpy(), allow_fill=True)
        for name, column in rows.items()
        if isinstance(column.dtype, pd.CategoricalDtype)
    }
    return rows.assign(**texts).reset_index(drop=True)


def _typed(kind: Kind, rows: pd.DataFrame) -> pd.DataFrame:
    """Text as sorted categories, so that rows sort and group as integers."""
    columns = {}
    for name, column in rows.items():
        if name == "stock" or name in kind.texts:
            columns[name] = categories([column])
        else:
            columns[name] = column.astype(float if name in kind.numbers else bool if name == "ended" else spells.DAY)
    return pd.DataFrame(columns, copy=False)


def _storable(kind: Kind, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows in the stored columns."""
    allowed = [*kind.columns, "until"] if kind.name in FACTS else kind.columns
    needed = [name for name in kind.columns if name not in (*kind.optional, "ended")]
    if rows.empty or not set(needed) <= set(rows) <= set(allowed):
        raise DataError(f"{kind.name} needs rows with {', '.join(needed)}; found {len(rows)} with {list(rows)}.")
    if rows["known"].isna().any():
        raise DataError(f'Every row of {kind.name} needs the day on which it became "known".')
    defaults = {"ended": False, "source": DEFAULT_SOURCE, "scope": ""}
    if kind.name == "concepts" and "until" in rows:
        defaults["scope"] = rows["stock"].astype(str) + " " + rows["concept"].astype(str)
    rows = rows.assign(**{name: defaults.get(name, np.nan) for name in kind.columns if name not in rows})
    rows = _typed(kind, rows.reset_index(drop=True))
    if "until" in rows:
        rows = spells.with_endings(kind, rows)
    return rows[kind.columns]


def _sorted(kind: Kind, rows: pd.DataFrame) -> pd.DataFrame:
    """In the order of their keys; of rows with one key, the last."""
    order, superseded = spells.in_order(rows, kind.key)
    return rows if order is None else spells.taken(rows, order[~superseded])
