"""The tables in a CSV, Excel or Parquet file, each with its header found."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from qlib_ext.errors import DataError
from qlib_ext.importers.cells import text_of
from qlib_ext.importers.delimited import Delimited
from qlib_ext.importers.sheets import Sheet, frame_sheet

MAX_BYTES = 2 * 2**30
SAMPLE_BYTES = 2**20
HEAD_ROWS = 30
SEPARATORS = ",\t;|"
# The first that fits wins, since much UTF-8 is also valid GB18030.
ENCODINGS = ["utf_8", "gb18030", "utf_16"]
# TongDaXin exports its boards with no header: 880xxx, the board's name, a stock's code, its name.
TONGDAXIN_ROW = re.compile(r"88\d{4},[^,]+,\d{1,6},[^,]+")
TONGDAXIN_HEADER = ["block_code", "block_name", "stock", "name"]

Recognise = Callable[[list[str]], int]
Grid = Sequence[Sequence[object]]


def file_sheets(path: Path, recognise: Recognise) -> list[Sheet]:
    """The tables in a file, told by its content. ``recognise`` counts the usual column names in a row."""
    if not path.is_file():
        raise DataError("is not a file.")
    title = Path(path.name.removesuffix(".gz")).stem
    try:
        content = _content(path)
        with pa.input_stream(content, compression=None) as file:
            magic = file.read(4)
            file.seek(0)
            if magic == b"PAR1":
                return [frame_sheet(pq.read_table(file).to_pandas(), path.name, title)]
            if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                return _grid_sheets(_workbook(file.read()), path.name, title, recognise)
            return _text_sheets(content, file, path.name, title, recognise)
    except (OSError, UnicodeError, csv.Error, CalamineError, pa.ArrowException) as error:
        raise DataError(f"cannot be read as CSV, Excel or Parquet: {error}") from error


def _content(path: Path) -> Path | pa.Buffer:
    """The file itself or, if it is gzipped, what it holds."""
    content, size = path, path.stat().st_size
    with path.open("rb") as file:
        gzipped = file.read(2) == b"\x1f\x8b"
    if gzipped:
        unpacked = pa.BufferOutputStream()
        with pa.input_stream(path, compression="gzip") as stream:
            while (size := unpacked.tell()) <= MAX_BYTES and (block := stream.read_buffer(SAMPLE_BYTES)):
                unpacked.write(block)
        content = unpacked.getvalue()
    if size > MAX_BYTES:
        raise DataError(f"holds more than {MAX_BYTES / 2**30:g} GiB. Split it, and import the parts.")
    if not size:
        raise DataError("is empty.")
    return content


def _header(head: list[list[str]], recognise: Recognise) -> tuple[tuple[int, int], int, list[str]]:
    """How well the best row serves as a header, the number of rows before the data, and the header."""
    if head and TONGDAXIN_ROW.fullmatch(",".join(head[0])):
        return (len(TONGDAXIN_HEADER),) * 2, 0, TONGDAXIN_HEADER
    rows = [[cell.strip() for cell in row] for row in head] or [[]]
    merits = [(recognise(row), max((place + 1 for place, cell in enumerate(row) if cell), default=0)) for row in rows]
    best = merits.index(max(merits))
    return merits[best], best + 1, rows[best]


def _workbook(content: bytes) -> dict[str, Grid]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    return {tab: rows for tab in book.sheet_names if (rows := book.get_sheet_by_name(tab).to_python(False))}


def _web_page(content: bytes, encoding: str) -> dict[str, Grid]:
    """Some sites, Shenwan's among them, serve a page's table under the name of an xls file."""
    from lxml import etree

    page = etree.HTML(content.decode(encoding).encode(), etree.HTMLParser(encoding="utf-8"))
    grids = {
        str(number): [["".join(cell.itertext()) for cell in row.xpath("td|th")] for row in table.xpath("tr|*/tr")]
        for number, table in enumerate([] if page is None else page.iter("table"), 1)
    }
    widths = {number: max(map(len, rows)) for number, rows in grids.items() if any(rows)}
    return {number: [row + [""] * (width - len(row)) for row in grids[number]] for number, width in widths.items()}


def _grid_sheets(grids: dict[str, Grid], name: str, title: str, recognise: Recognise) -> list[Sheet]:
    if not grids:
        raise DataError("is empty, or has no table that can be read. Save it as xlsx or CSV.")
    sheets = []
    for tab, rows in grids.items():
        _, skipped, header = _header([list(map(text_of, row)) for row in rows[:HEAD_ROWS]], recognise)
        body = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1), dtype=object).iloc[skipped:]
        names = (name, title) if len(grids) == 1 else (f"{name}, sheet {tab}", f"{title} {tab}")
        sheets.append(Sheet(*names, header, body.__getitem__))
    return sheets


def _text_sheets(
    content: Path | pa.Buffer, file: pa.NativeFile, name: str, title: str, recognise: Recognise
) -> list[Sheet]:
    start = file.read(SAMPLE_BYTES)
    # Whole lines only: a character cut in two fits no encoding.
    lines = re.match(rb"(?s).*\n\0?", start)
    sample = lines[0] if lines and len(start) == SAMPLE_BYTES else start
    fitting = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=np.inf, enable_fallback=False)
    text = min(fitting, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if text is None:
        raise DataError("is not text in UTF-8, GBK or UTF-16, nor an Excel or Parquet file. Save it as one of these.")
    head = list(islice(io.StringIO(str(text).removeprefix("\ufeff"), newline=None), HEAD_ROWS))
    if re.match(r"(?i)\s*<(!doctype|\?xml|html|head|meta|style|table)\b", "".join(head)):
        return _grid_sheets(_web_page(start + file.read(), text.encoding), name, title, recognise)
    readings = {mark: _header(list(csv.reader(head, delimiter=mark)), recognise) for mark in SEPARATORS}
    separator = max(readings, key=lambda mark: readings[mark][0])
    _, skipped, header = readings[separator]
    return [Sheet(name, title, header, Delimited(content, text.encoding, separator, skipped, len(header)).read)]
