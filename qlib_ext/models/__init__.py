"""The models, as Qlib sees them."""

from qlib_ext.models.factorgcl import FactorGCL, HISTHyperGCN
from qlib_ext.models.hist import HIST
from qlib_ext.models.intrinsic import IntrinsicEmbedding
from qlib_ext.models.vgcnn import VGCNN

__all__ = ["HIST", "VGCNN", "FactorGCL", "HISTHyperGCN", "IntrinsicEmbedding"]
