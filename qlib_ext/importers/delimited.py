"""Columns of raw cells from a large text file, through Arrow's reader."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from qlib_ext.data.merging import stacked
from qlib_ext.errors import DataError

BLOCK_BYTES = 2**22


@dataclass(frozen=True)
class Delimited:
    """``skipped`` rows come before the data, whose header has ``width`` cells."""

    content: Path | pa.Buffer
    encoding: str
    separator: str
    skipped: int
    width: int

    @cached_property
    def _quoted(self) -> bool:
        """Whether there is a quote anywhere. Arrow parses much faster if it need not look for them."""
        with pa.input_stream(self.content, compression=None) as file:
            return any(b'"' in block for block in iter(partial(file.read, BLOCK_BYTES), b""))

    def read(self, places: Sequence[int]) -> pd.DataFrame:
        try:
            return self._parse(places).iloc[self.skipped :]
        except (pa.ArrowException, UnicodeError):
            return self._read_ragged(places).loc[self.skipped + 1 :]

    def _read_ragged(self, places: Sequence[int]) -> pd.DataFrame:
        """Titles, footers and rows saved without their last blanks have other widths than the header."""
        ragged: dict[int, list[str]] = {}

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            ragged[row.number] = next(csv.reader(io.StringIO(row.text), delimiter=self.separator), [])
            return "skip"

        try:
            body = self._parse(places, set_aside)
        except (pa.ArrowException, UnicodeError) as error:
            raise DataError(f"cannot be read as CSV in {self.encoding}: {error}") from error
        for number, row in ragged.items():
            if number > self.skipped and any(cell.strip() for cell in row[self.width :]):
                raise DataError(
                    f"row {number} has {len(row)} cells under {self.width} headers. "
                    f"Quote the cells that hold {self.separator!r}."
                )
        body.index = np.delete(np.arange(1, len(body) + len(ragged) + 1), np.fromiter(ragged, int) - 1)
        padded = {p: [row[p] if p < len(row) else "" for row in ragged.values()] for p in places}
        both = stacked([body.rename(columns=str), pd.DataFrame(padded, dtype=object).rename(columns=str)])
        return both.set_axis(list(places), axis=1).set_axis(np.r_[body.index, list(ragged)].astype(int)).sort_index()

    def _parse(self, places: Sequence[int], on_ragged: Callable[..., str] | None = None) -> pd.DataFrame:
        """Cells as text, which keeps leading zeros; mostly as categories, which leave few values to look at."""
        labels = [str(place) for place in places]
        table = pyarrow.csv.read_csv(
            pa.input_stream(self.content, compression=None),
            pyarrow.csv.ReadOptions(
                # Row numbers are known only on one thread.
                use_threads=on_ragged is None,
                block_size=BLOCK_BYTES,
                column_names=list(map(str, range(self.width))),
                encoding=self.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                quote_char='"' if self._quoted else False,
                newlines_in_values=self._quoted,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(labels, pa.dictionary(pa.int32(), pa.binary())), include_columns=labels
            ),
        )
        rows = pd.RangeIndex(1, len(table) + 1)
        body = pd.DataFrame({place: _texts(table[str(place)]) for place in places}, rows, copy=False)
        # Arrow would keep its buffers, which are several times the size of the result.
        del table
        pa.default_memory_pool().release_unused()
        return body


def _texts(column: pa.ChunkedArray) -> pd.api.extensions.ExtensionArray:
    """From coded bytes, so that only the distinct values are checked for UTF-8."""
    if column.num_chunks > 1 and sum(len(chunk.dictionary) for chunk in column.chunks) > len(column) / 2:
        # Measurements, such as scores, hardly repeat: to unite the blocks' codes would cost more than parsing them.
        return pd.arrays.ArrowStringArray(column.cast(pa.large_string()))
    whole = column.combine_chunks()
    values = pd.Index(whole.dictionary.cast(pa.string()).to_pandas())
    return pd.Categorical.from_codes(whole.indices.to_numpy(), values, validate=False)
