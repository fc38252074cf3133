"""Qlib records. Each is imported on first use, so that one does not pay for the others' libraries."""

from importlib import import_module

_MODULES = {
    "EnhancementRecord": "enhancement",
    "FactorRecord": "factor",
    "FastPortAnaRecord": "backtest",
    "ReportRecord": "report",
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> type:
    if name not in _MODULES:
        raise AttributeError(f"{__name__} has no {name}. It has: {', '.join(_MODULES)}.")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
