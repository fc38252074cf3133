"""A workflow's segments as trading days, and their walk forward through its test period."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import pandas as pd

from qlib_ext.analysis.checks import or_none
from qlib_ext.errors import ConfigError
from qlib_ext.handlers.pipeline import day_range
from qlib_ext.host.task import part

# Each segment's positions in the calendar.
Window = dict[str, range]

SEGMENTS = ("train", "valid", "test")
MONTHS = {"m": 1, "y": 12}


def segments_of(task: Mapping[str, Any], calendar: pd.DatetimeIndex) -> Window:
    """Those of ``SEGMENTS`` that the task has; ``train`` and ``test`` must be there."""
    given, window = part(task, "dataset", "kwargs", "segments") or {}, {}
    for name in SEGMENTS:
        if name != "valid" or name in given:
            try:
                start, end = map(or_none, given[name])
                window[name] = range(len(calendar))[day_range(calendar, start, end)]
            except (KeyError, TypeError, ValueError):
                raise ConfigError(f"The {name} segment must be two dates, but it is {given.get(name)}.") from None
            if not window[name]:
                raise ConfigError(
                    f"The {name} segment ({start} to {end}) has no trading day. "
                    f"The data covers {calendar[0]:%Y-%m-%d} to {calendar[-1]:%Y-%m-%d}."
                )
    return window


def walk(first: Window, calendar: pd.DatetimeIndex, step: str, sliding: bool, purge: int) -> list[Window]:
    """Windows whose test segments tile that of ``first``. The others move by as many trading days as the test does.

    Args:
        step: Trading days, months or years, as ``20d``, ``3m`` or ``1y``.
        sliding: Move the start of training too.
        purge: At least this many days lie between one segment and the next; the earlier is cut short for it.
    """
    spans, test = list(first.values()), first["test"]
    if any(early.stop > late.start for early, late in pairwise(spans)):
        raise ConfigError(f"To roll, the segments must follow one another without overlap: {', '.join(first)}.")
    fitted = {
        name: range(span.start, min(span.stop, after.start - purge))
        for (name, span), after in zip(first.items(), spans[1:], strict=False)
    }
    for name, span in fitted.items():
        if not span:
            raise ConfigError(f"The label reads {purge} days ahead, which leaves nothing of the {name} segment.")
    windows = []
    for start, stop in pairwise([*_starts(test, calendar, step), test.stop]):
        moved = {
            name: range(span.start + start - test.start, span.stop + start - test.start)
            for name, span in fitted.items()
        }
        if not sliding:
            moved["train"] = range(fitted["train"].start, moved["train"].stop)
        windows.append(moved | {"test": range(start, stop)})
    return windows


def dates(window: Window, calendar: pd.DatetimeIndex) -> dict[str, list[Any]]:
    """As a workflow's ``segments``."""
    return {name: [calendar[span[0]].date(), calendar[span[-1]].date()] for name, span in window.items()}


def _starts(test: range, calendar: pd.DatetimeIndex, step: str) -> list[int]:
    if not (found := re.fullmatch(r"0*([1-9]\d{0,3})\s*([dmy]?)", step.strip().lower())):
        raise ConfigError(f'The step "{step}" cannot be read. Give trading days, months or years: 20d, 3m or 1y.')
    length, unit = int(found[1]), found[2]
    if unit not in MONTHS:
        return list(test[::length])
    months = (calendar.year * 12 + calendar.month)[test.start : test.stop]
    steps = (months - months[0]) // (length * MONTHS[unit])
    return [start for start, repeated in zip(test, steps.duplicated(), strict=True) if not repeated]
