"""Initialization of a retrofit before distillation."""

import torch
from torch import nn

from striate.model_zoo.training import calibration


@torch.no_grad()
def test_equalizing_variances_preserves_output():
    torch.manual_seed(0)
    conv = nn.Conv2d(3, 4, 3)
    norm = nn.BatchNorm2d(4).eval()
    images = torch.randn(2, 3, 5, 5)
    norm.running_var.copy_(torch.tensor([0, 1e-4, 1, 50]))
    norm.running_mean.normal_()
    expected = norm(conv(images))
    calibration._equalize_variances(conv, norm)
    torch.testing.assert_close(norm(conv(images)), expected, rtol=1e-4, atol=1e-4)
