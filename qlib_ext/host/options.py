"""Keyword arguments from YAML, checked and sorted into option dataclasses."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter, ValidationError

from qlib_ext.analysis.checks import or_none
from qlib_ext.errors import ConfigError

Options = TypeVar("Options")


def refuse_unknown(owner: str, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), lowered := {k.lower(): k for k in known}, n=1)
            hint = f'Did you mean "{lowered[close[0]]}"?' if close else f"Its options are: {', '.join(known)}."
            raise ConfigError(f'{owner} has no option "{name}". {hint}')


def names(*kinds: Any) -> list[str]:
    return [field.name for kind in kinds for field in fields(kind)]


def parse(owner: str, kind: type[Options], given: Mapping[str, Any]) -> Options:
    """The ``kind`` made from its own keys in ``given``."""
    values = {name: _plain(given[name]) for name in names(kind) if name in given}
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        raise ConfigError(f"{owner} cannot take {name}={values[name]!r}: {first['msg'].lower()}.") from None


def _plain(value: Any) -> Any:
    """YAML reads ``None`` as text, and a parameter search gives NumPy scalars."""
    return value.item() if isinstance(value, np.generic) else or_none(value)
