"""The models, as Qlib sees them."""

from qlib_ext.models.factorgcl import FactorGCL, HISTHyperGCN
from qlib_ext.models.hist import HIST

__all__ = ["HIST", "FactorGCL", "HISTHyperGCN"]
