"""A table as a header and columns of raw cells, whatever it came from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qlib_ext.errors import DataError
from qlib_ext.importers import names
from qlib_ext.importers.cells import text_of, texts


@dataclass(frozen=True)
class Sheet:
    """One table.

    Attributes:
        title: The file's name without its suffix, which may name a fund, an index or a concept.
        read: Gives the columns at some positions, labelled by position and indexed by row number.
    """

    name: str
    title: str
    header: list[str]
    read: Callable[[Sequence[int]], pd.DataFrame]

    @property
    def listing(self) -> str:
        """A sentence for messages about a missing column."""
        shown = ", ".join(name[:40] for name in self.header[:30])
        return f"Its columns are: {shown}{', ...' if len(self.header) > 30 else ''}."

    def find(self, roles: Mapping[str, str], chosen: Mapping[str, str] | None = None) -> dict[str, int]:
        """As ``names.find_roles``, but a header that two columns share is an error."""
        found = names.find_roles(self.header, roles, chosen)
        for role, place in found.items():
            if (name := self.header[place]) and self.header.count(name) > 1:
                raise DataError(f'two columns are named "{name}". Rename the one that is not the {role}.')
        return found

    def by_role(self, found: Mapping[str, int]) -> pd.DataFrame:
        """The columns at these positions, labelled by role and indexed by row number."""
        body = self.read(list(dict.fromkeys(found.values())) or [0])
        return pd.DataFrame({role: body[place] for role, place in found.items()}, body.index, copy=False)

    def melted(self, kept: Mapping[str, int], across: Sequence[int], along: str, role: str) -> pd.DataFrame:
        """A row for each cell of the columns ``across``: the ``kept`` ones, its header as ``along``, it as ``role``."""
        body = self.read([*kept.values(), *across])
        rows = np.tile(np.arange(len(body)), len(across))
        columns = {name: texts(body[place]).array.take(rows) for name, place in kept.items()}
        columns[along] = pd.Categorical([self.header[place] for place in across]).repeat(len(body))
        columns[role] = pd.concat([body[place] for place in across]).array
        return pd.DataFrame(columns, body.index[rows], copy=False)


def frame_sheet(frame: pd.DataFrame, name: str, title: str = "") -> Sheet:
    """A DataFrame's columns, after its index unless that only counts rows."""
    levels = _levels(frame.index)
    header = [text_of(label) for label in (*(level.name for level in levels), *frame.columns)]
    columns = [*(level.array for level in levels), *(column.array for _, column in frame.items())]
    rows = pd.RangeIndex(1, len(frame) + 1)
    return Sheet(name, title, header, lambda places: pd.DataFrame({p: columns[p] for p in places}, rows, copy=False))


def _levels(index: pd.Index) -> list[pd.Index]:
    """A MultiIndex has the codes of categories already, which spares finding its distinct values again."""
    if not isinstance(index, pd.MultiIndex):
        return [] if _counts_rows(index) else [index]
    return [
        pd.CategoricalIndex(pd.Categorical(level).take(codes, allow_fill=True), name=level.name)
        for level, codes in zip(index.levels, index.codes, strict=True)
        if not _counts_rows(level)
    ]


def _counts_rows(level: pd.Index) -> bool:
    return level.name is None and level.dtype.kind in "iu"


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Open the block's ``DataError`` with the file or sheet that it is about."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{source}: {error}") from error.__cause__
