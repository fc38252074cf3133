"""Ranges for options. Pydantic enforces them where options come in from Qlib; this module needs no pydantic."""

from typing import Annotated, Any


class Range:
    """Bounds in the spelling of pydantic's core schema: ``ge``, ``gt``, ``le`` and ``lt``."""

    def __init__(self, **bounds: float) -> None:
        self.bounds = bounds

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return handler(source) | self.bounds


Count = Annotated[int, Range(ge=1)]
Whole = Annotated[int, Range(ge=0)]
Positive = Annotated[float, Range(gt=0)]
NotNegative = Annotated[float, Range(ge=0)]
Fraction = Annotated[float, Range(ge=0, lt=1)]
