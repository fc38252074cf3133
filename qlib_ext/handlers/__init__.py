"""Qlib data handlers that keep a panel and build DataFrames on request."""

from qlib_ext.handlers.alpha360 import Alpha360
from qlib_ext.handlers.concept import ConceptAlpha360
from qlib_ext.handlers.embeddings import FundEmbeddings
from qlib_ext.handlers.visibility import VisibilityGraph

__all__ = ["Alpha360", "ConceptAlpha360", "FundEmbeddings", "VisibilityGraph"]
