"""Normalization of attention weights against its equation."""

import torch

from striate.model_zoo.layers import AttentionDivisiveNorm


def test_weights_are_normalized_over_keys():
    layer = AttentionDivisiveNorm(2)
    layer.gain.data = torch.tensor([1.0, 3.0])
    weights = torch.rand(3, 2, 4, 5).softmax(-1)
    query_weights = weights[2, 1, 3]
    expected = 3 * query_weights**2 / (0.01 + query_weights @ query_weights)
    torch.testing.assert_close(layer(weights)[2, 1, 3], expected)
