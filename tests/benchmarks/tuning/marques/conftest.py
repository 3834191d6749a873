import pytest
import torch
from torch import nn

import striate


@pytest.fixture
def small_model():
    """A random network whose layer "2" has enough units on the gratings for every study."""
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 12, 7, 2, 3), nn.ReLU(), nn.Conv2d(12, 160, 3, 1, 1))
    return striate.Model(module, striate.Preprocessing(48), 8)
