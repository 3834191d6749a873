"""Divisive normalization of a transformer's attention weights."""

import torch
from torch import Tensor, nn

from .divisive_norm import normalize_groups
from .pixelwise import apply_in_float32


class AttentionDivisiveNorm(nn.Module):
    """Compute γ·a² / (σ² + Σ a²) for attention weights a, with the sum over a query's keys.

    Each head learns its γ and σ. The layer sharpens attention that is concentrated on a few keys. Where attention is
    diffuse, Σ a² falls below σ² and the head's output is attenuated, which a softmax cannot do.

    Args:
        heads: The number of attention heads.
        gain: The initial γ of each head.
        sigma: The initial σ of each head.
    """

    def __init__(self, heads: int, gain: float = 1.0, sigma: float = 0.1) -> None:
        super().__init__()
        self.initial_gain = gain
        self.initial_sigma = sigma
        self.gain = nn.Parameter(torch.empty(heads))
        self.sigma = nn.Parameter(torch.empty(heads))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Restore the initial γ and σ."""
        nn.init.constant_(self.gain, self.initial_gain)
        nn.init.constant_(self.sigma, self.initial_sigma)

    def forward(self, weights: Tensor) -> Tensor:
        """Normalize `weights` of shape (batch, heads, queries, keys) over the keys."""
        return apply_in_float32(normalize_groups, weights, self.gain[:, None], self.sigma[:, None])
