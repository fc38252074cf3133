"""Qlib strategies."""

from qlib_ext.strategies.enhancement import IndexEnhancement

__all__ = ["IndexEnhancement"]
