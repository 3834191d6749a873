"""Scores of a layer under the `pool` option."""

import pytest
import torch
from torch import nn

import striate

BENCHMARK = "simulated.V1-pls"


@pytest.fixture
def model():
    """A model whose layer "2" is the spatial mean of its layer "1"."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 40, 5), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
    return striate.Model(network, striate.Preprocessing(32), 2)


def test_mean_pooling_is_scored_as_a_separate_average_pooling_layer(model):
    pooled_result = striate.score(model, BENCHMARK, "1", pool="mean")
    assert pooled_result.raw == pytest.approx(striate.score(model, BENCHMARK, "2").raw, abs=1e-4)
    assert pooled_result.id != striate.score(model, BENCHMARK, "1").id


def test_cls_pooling_without_class_token_raises_error(model):
    with pytest.raises(striate.StriateError, match="class token"):
        striate.score(model, BENCHMARK, "1", pool="cls")
