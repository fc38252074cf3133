"""What a run's saved task says. In a task, any part may be missing or a ready-made object."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from qlib_ext.errors import ConfigError
from qlib_ext.portfolio.settings import Settings


def part(config: Any, *keys: str) -> Any:
    """``config[key][key]...``, or None."""
    for key in keys:
        config = config.get(key) if isinstance(config, Mapping) else None
    return config


def texts(config: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every string in a config, at any depth, after the key that it stands under."""
    if isinstance(config, str):
        yield key, config
    elif isinstance(config, Mapping | list | tuple):
        items: Iterable = config.items() if isinstance(config, Mapping) else ((key, each) for each in config)
        for name, value in items:
            yield from texts(value, str(name))


def class_name(config: Any) -> str:
    kind = part(config, "class") or ""
    return getattr(kind, "__name__", str(kind)).rpartition(".")[2]


def record_kwargs(task: Mapping, name: str) -> Mapping | None:
    """The arguments of the task's first record whose class ends in ``name``."""
    records = task.get("record") or []
    for record in [records] if isinstance(records, Mapping) else records:
        if class_name(record).endswith(name):
            return part(record, "kwargs") or {}
    return None


def fitted_segments(task: Mapping) -> dict[str, tuple[pd.Timestamp, pd.Timestamp]]:
    """``train`` and ``valid``, if their dates are given."""
    spans = {name: part(task, "dataset", "kwargs", "segments", name) for name in ("train", "valid")}
    days = {
        name: pd.to_datetime(list(map(str, span)), errors="coerce", format="ISO8601")
        for name, span in spans.items()
        if isinstance(span, list | tuple)
    }
    return {name: (ends[0], ends[-1]) for name, ends in days.items() if ends.notna().all()}


def backtest_settings(summary: Mapping | None, task: Mapping) -> Settings | None:
    """As ``FastPortAnaRecord`` saved them, else from the config of the task's backtest, if it can be used."""
    if summary is not None:
        return Settings.from_dict(summary["settings"])
    if (kwargs := record_kwargs(task, "PortAnaRecord")) is not None:
        with suppress(ConfigError):
            return Settings.of(kwargs.get("config"), kwargs.get("exchange_rules"))
    return None
