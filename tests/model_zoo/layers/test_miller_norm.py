"""Sliding-window normalization against its equation."""

import math

import torch

from striate.model_zoo.layers import MillerNorm2d


def test_output_matches_equation():
    alpha, beta, k, decay = 0.7, 0.6, 1.5, 0.8
    layer = MillerNorm2d(9)
    layer.log_scalars.data = torch.tensor([alpha, beta, k, decay]).log()
    drive = torch.randn(2, 9, 2, 3)
    for channel, actual in enumerate(layer(drive).unbind(1)):
        offsets = [offset for offset in range(-3, 4) if 0 <= channel + offset < 9]
        pool = sum(drive[:, channel + offset] ** 2 * math.exp(-abs(offset) / decay) for offset in offsets)
        torch.testing.assert_close(actual, drive[:, channel] ** 2 / (k * (1 + alpha / decay * pool)) ** beta)
