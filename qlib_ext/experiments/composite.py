"""The files in which a rolled run lists its windows, and a blended run its parts."""

import json
from pathlib import Path
from typing import Any

from qlib_ext.errors import check_format

WINDOWS, PARTS, FORMAT = "windows.json", "blend.json", 1


def to_text(**contents: Any) -> str:
    return json.dumps({"format": FORMAT, **contents}, indent=1, default=str)


def read(path: Path) -> dict[str, Any] | None:
    """None if the run has no such file."""
    if not path.is_file():
        return None
    contents = json.loads(path.read_text(encoding="utf-8"))
    check_format(path, contents["format"], FORMAT)
    return contents
