"""The structure of a network with a front end, and the notes on the data that its design was tuned on."""

import pytest
import timm
import torch
import torchvision
from torch import nn

import striate
from striate.model_zoo.architectures.retrofit import FrontEndConfig, Retrofit
from striate.model_zoo.training.recipe import load_recipe


@pytest.mark.parametrize("name", ["resnet18d", "convnext_atto", "densenet121", "efficientnet_b0"])
@torch.no_grad()
def test_identity_front_end_preserves_base_output(name):
    base = timm.create_model(name).eval()
    images = torch.randn(1, 3, 224, 224)
    expected = base(images)
    network = Retrofit(base, FrontEndConfig())
    nn.init.dirac_(network.front_end.mix.weight)
    nn.init.zeros_(network.front_end.mix.bias)
    network.front_end.relu = nn.Identity()
    torch.testing.assert_close(network(images), expected)


def test_base_without_stem_is_rejected():
    with pytest.raises(ValueError, match="no stem"):
        Retrofit(timm.create_model("vit_tiny_patch16_224", depth=1), FrontEndConfig())


def test_base_receives_image_only_through_v1_cells():
    seeds = load_recipe("resnet50_cortex").model["cells"][:4]
    network = Retrofit(torchvision.models.resnet18(), FrontEndConfig(cells=seeds)).eval()
    images = torch.randn(2, 3, 67, 61)
    assert not torch.allclose(*network(images))
    network.front_end.v1.register_forward_hook(lambda _module, _inputs, rates: rates[:1].expand_as(rates))
    torch.testing.assert_close(*network(images))


@pytest.fixture(scope="module")
def model():
    return striate.Model(Retrofit(torchvision.models.resnet18(), FrontEndConfig()), striate.Preprocessing(32), 2)


def test_benchmark_used_in_design_search_is_disclosed(model):
    result = striate.score(model, "Ringach2002.V1-tuning", "front_end.v1")
    assert "was tuned on this benchmark" in " ".join(result.notes)
    assert "was tuned on this benchmark" in striate.cite(result).methods


def test_other_benchmark_has_no_tuning_note(model):
    result = striate.score(model, "simulated.V1-pls", "front_end.v1")
    assert "tuned" not in " ".join(result.notes)
