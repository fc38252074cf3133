"""Digests that tell whether data or code has changed, from the files' names, sizes and times."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from qlib_ext.host.task import texts

DATA_FOLDERS = ("calendars", "instruments", "features", "financial")
RELEASED = {"qlib": "pyqlib", "qlib_ext": "qlib_ext"}


def digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def data_stamps(providers: Mapping[str, str], side: str) -> tuple[str, str]:
    """A digest that a copy of the data shares, and one that any write changes."""
    folders = [os.path.join(root, name) for root in providers.values() for name in DATA_FOLDERS]
    files = sorted(file for folder in (*folders, side) for file in _files(folder) if not file[0].endswith(".lock"))
    return digest([file[:2] for file in files]), digest(files)


def code_stamp(config: Any) -> str:
    """Of the packages, modules and files that a config names."""
    stamps: list[Any] = []
    for key, text in sorted(set(texts(config))):
        if os.path.isfile(path := text.removeprefix("file://")):
            stamps += _files(path)
        elif key == "module_path" or (key == "class" and "." in text):
            stamps += _package(text.partition(".")[0])
    return digest(stamps)


def _package(name: str) -> list[Any]:
    if name in RELEASED:
        return [version(RELEASED[name])]
    if not name or (spec := find_spec(name)) is None:
        return []
    places = spec.submodule_search_locations or [spec.origin or ""]
    return sorted(file for place in places for file in _files(place) if file[0].endswith(".py"))


def _files(path: str) -> Iterator[tuple[str, int, int]]:
    """The path, size and time of a file, or of those under a folder."""
    if os.path.isfile(path):
        yield path, os.path.getsize(path), os.stat(path).st_mtime_ns
    for folder, _, names in os.walk(path, followlinks=True):
        for file in (os.path.join(folder, name) for name in names):
            status = os.stat(file)
            yield file, status.st_size, status.st_mtime_ns
