"""The built-in recipes' networks, against torchvision and the divisive-normalization paper."""

import pytest
import torch
import torchvision
from torch import nn

from striate.model_zoo.architectures import ARCHITECTURES
from striate.model_zoo.architectures.convnets import alexnet
from striate.model_zoo.layers import DivisiveNorm2d
from striate.model_zoo.training.recipe import list_recipe_names, load_recipe

RECIPES = [load_recipe(name) for name in list_recipe_names()]
CLASSIFIER_RECIPES = [recipe for recipe in RECIPES if not (recipe.uses_movies or recipe.uses_distillation)]


def build_on_meta_device(recipe_name):
    recipe = load_recipe(recipe_name)
    with torch.device("meta"):
        return ARCHITECTURES[recipe.architecture](**recipe.model)


def count_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize("recipe", CLASSIFIER_RECIPES, ids=lambda recipe: recipe.name)
def test_recipe_builds_network_that_matches_its_settings(recipe):
    network = build_on_meta_device(recipe.name)
    images = torch.empty(2, len(recipe.mean), recipe.size, recipe.size, device="meta")
    assert len(network(images)) == 2
    assert recipe.description
    has_divnorm = any("divnorm" in key or "attn_drop.0" in key for key in network.state_dict())
    assert has_divnorm == bool(recipe.model.get("divnorm"))


def test_parameter_counts_match_torchvision():
    with torch.device("meta"):
        reference_alexnet = torchvision.models.alexnet()
        reference_vgg = torchvision.models.vgg16_bn()
    batch_norm_parameter_count = 2 * (64 + 192 + 384 + 256 + 256)
    expected = count_parameters(reference_alexnet) + batch_norm_parameter_count
    assert count_parameters(build_on_meta_device("alexnet_relu_imagenet")) == expected
    assert count_parameters(build_on_meta_device("vgg16_relu_imagenet")) == count_parameters(reference_vgg)


def test_alexnet_group_sizes_match_paper_table_4():
    network = build_on_meta_device("alexnet_divnorm_imagenet")
    group_sizes = [module.group_size for module in network.modules() if isinstance(module, DivisiveNorm2d)]
    assert group_sizes == [8, 8, 16, 16, 16]


@pytest.mark.parametrize(
    ("variant", "expected"), [("relu_miller", 5 * 4), ("relu_shared", 5 * 2), ("divnorm", 2 * (8 + 24 + 24 + 16 + 16))]
)
def test_extra_parameter_count_matches_paper_table_2(variant, expected):
    baseline_count = count_parameters(build_on_meta_device("alexnet_relu_imagenet"))
    assert count_parameters(build_on_meta_device(f"alexnet_{variant}_imagenet")) - baseline_count == expected


@pytest.mark.parametrize("size", [64, 224])
def test_torchvision_head_matches_torchvision_in_training_mode(size):
    torch.manual_seed(0)
    network = alexnet(classes=5, hidden=(16, 16), torchvision_head=True, batch_norm=False)
    with torch.device("meta"):
        reference = torchvision.models.alexnet()
    # The reference gets the same weighted layers, and keeps its own pooling, ReLUs and dropout.
    layer_types = (nn.Conv2d, nn.Linear)
    weighted_layers = [module for module in network.modules() if isinstance(module, layer_types)]
    reference_paths = [path for path, module in reference.named_modules() if isinstance(module, layer_types)]
    for path, layer in zip(reference_paths, weighted_layers, strict=True):
        reference.set_submodule(path, layer)
    images = torch.randn(2, 3, size, size)
    torch.manual_seed(1)
    actual = network(images)
    torch.manual_seed(1)
    torch.testing.assert_close(actual, reference(images))


def test_torchvision_head_removes_pool_padding_at_small_size():
    with torch.device("meta"):
        network = alexnet(size=32, torchvision_head=True)
        assert network(torch.empty(2, 3, 32, 32)).shape == (2, 1000)
    assert [module.padding for module in network.modules() if isinstance(module, nn.MaxPool2d)] == [0, 0, 0]
    assert network.dense1.linear.in_features == 256 * 6 * 6
