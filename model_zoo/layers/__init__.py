"""Cortical layers for any PyTorch network. They import only torch, NumPy and each other."""

from torch import nn

from .attention_norm import AttentionDivisiveNorm
from .complex_cell import ComplexCell, ComplexCell2d, RustScalars
from .divisive_norm import DivisiveNorm2d, RecurrentDivisiveNorm2d, default_group_size, divisive_norm
from .miller_norm import MillerNorm2d, miller_norm
from .surround_norm import SurroundNorm2d
from .v1_cells import V1Cells

FILTER_LAYERS = (nn.Conv2d, ComplexCell, ComplexCell2d)  # the layers whose weights are spatial filters

__all__ = [
    "AttentionDivisiveNorm",
    "ComplexCell",
    "ComplexCell2d",
    "DivisiveNorm2d",
    "MillerNorm2d",
    "RecurrentDivisiveNorm2d",
    "RustScalars",
    "SurroundNorm2d",
    "V1Cells",
    "default_group_size",
    "divisive_norm",
    "miller_norm",
]
