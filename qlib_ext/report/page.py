"""A page's parts, and how they are written: one self-contained HTML file, with charts as PNG and tables as CSV."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qlib_ext.data.csv import to_csv
from qlib_ext.files import atomic
from qlib_ext.report import charts

PAGE_FILE = "report.html"
CONTENTS, FORMAT = "contents.json", 1
MISSING = "–"


@dataclass(frozen=True)
class Chart:
    """``name`` is the stem of its file."""

    name: str
    title: str
    figure: Figure
    note: str = ""


@dataclass(frozen=True)
class Cell:
    text: str
    kind: str = ""
    share: float = 0


@dataclass(frozen=True)
class Table:
    """The frame's index is its first column.

    Attributes:
        columns: The columns to show, each with its heading and its format: a format spec, or "" for text. The CSV has
            every column of the frame, under the frame's names.
        bar: The column to draw as bars.
        limit: How many rows to show. The CSV has all.
    """

    name: str
    title: str
    frame: pd.DataFrame
    columns: Mapping[str, tuple[str, str]]
    note: str = ""
    bar: str | None = None
    limit: int | None = None
    wide: bool = False

    @property
    def header(self) -> list[Cell]:
        first = Cell(str(self.frame.index.name or "").capitalize(), "text")
        return [first, *(Cell(heading, "" if spec else "text") for heading, spec in self.columns.values())]

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        shown = self.frame.iloc[: self.limit]
        labels = [Cell(str(label), "text") for label in shown.index]
        return list(zip(labels, *(self._cells(shown[column]) for column in self.columns), strict=True))

    @property
    def text(self) -> str:
        """For the terminal."""
        header = [cell.text.replace("±", "+/-") for cell in self.header]
        return pd.DataFrame([[cell.text for cell in row] for row in self.rows], columns=header).to_string(index=False)

    def _cells(self, column: pd.Series) -> list[Cell]:
        spec = self.columns[str(column.name)][1]
        if not spec:
            return [Cell(MISSING if pd.isna(value) else str(value), "text") for value in column]
        kind = "bar" if column.name == self.bar else ""
        shares = (column.abs() / column.abs().max()).fillna(0) if kind else np.zeros(len(column))
        return [
            Cell(number(value, spec), f"{kind} negative" if value < 0 else kind, round(float(share), 3))
            for value, share in zip(column, shares, strict=True)
        ]


@dataclass(frozen=True)
class Headline:
    name: str
    value: str
    error: str = ""
    note: str = ""

    @classmethod
    def estimate(cls, name: str, figures: Mapping[str, float], figure: str, spec: str, note: str) -> "Headline":
        """One of the ``figures``, with its standard error."""
        return cls(name, number(figures[figure], spec), f"± {number(figures[f'{figure}_se'], spec)}", note)


@dataclass(frozen=True)
class Section:
    """Left out if it has no blocks."""

    title: str
    blocks: Sequence[Chart | Table]


@dataclass(frozen=True)
class Page:
    """Everything up to ``facts`` is the first screen. All text is plain, and is escaped when it is written.

    Attributes:
        data: Tables that are too long to show, by name. They are written as CSV only.
    """

    kind: str
    title: str
    subtitle: str
    simulated: bool
    verdict: str
    warnings: Sequence[str]
    headlines: Sequence[Headline]
    front: Sequence[Chart | Table]
    facts: Mapping[str, str]
    sections: Sequence[Section]
    data: Mapping[str, pd.DataFrame]

    @property
    def blocks(self) -> list[Chart | Table]:
        return [*self.front, *(block for section in self.sections for block in section.blocks)]


def number(value: float, spec: str) -> str:
    return format(float(value), f"z{spec}") if np.isfinite(value) else MISSING


def write(page: Page, folder: Path) -> Path:
    """Write the page and its files into ``folder``, each whole or not at all, and return the page's path.

    Files that only an earlier page had there are removed.
    """
    files, images, tables = {}, {}, dict(page.data)
    for block in page.blocks:
        if isinstance(block, Chart):
            files[f"{block.name}.png"] = picture = charts.png(block.figure, block.title, page.simulated)
            images[block.name] = base64.b64encode(picture).decode()
        else:
            tables[block.name] = block.frame
    for name, table in tables.items():
        table = table.reset_index().assign(**{"data": "SIMULATED"} if page.simulated else {})
        # Without the byte-order mark, Excel reads Chinese names in the machine's own code page.
        files[f"{name}.csv"] = to_csv(table).encode("utf-8-sig")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("qlib_ext.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    files[PAGE_FILE] = templates.get_template("page.html").render(page=page, images=images).encode()
    obsolete = listed(folder / CONTENTS) - files.keys()
    files[CONTENTS] = json.dumps({"format": FORMAT, "files": list(files)}).encode()
    for name, content in files.items():
        with atomic(folder / name) as partial:
            partial.write_bytes(content)
    for path in list(folder.iterdir()):
        if path.name in obsolete:
            path.unlink()
    return folder / PAGE_FILE


def listed(contents: Path) -> set[str]:
    """The names of the files that ``write`` left beside this list of them; none if it is not there."""
    return set(json.loads(contents.read_text())["files"]) if contents.is_file() else set()
