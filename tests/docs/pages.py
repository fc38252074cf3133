"""The manual's pages, and the fenced blocks in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    """``lead`` is the paragraph above it."""

    language: str
    text: str
    line: int
    lead: str


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return FENCE.sub("", read(page))


def blocks(page):
    text = read(page)
    for found in FENCE.finditer(text):
        above = text[: found.start()]
        yield Block(found[1], found[2], above.count("\n") + 2, above.rstrip().rpartition("\n\n")[2])
