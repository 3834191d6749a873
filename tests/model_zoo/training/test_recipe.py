"""Validation and keys of recipes."""

import pytest

import striate
from striate.model_zoo.training.recipe import load_recipe


@pytest.mark.parametrize("overrides", [{"optimizer": "adam", "momentum": 0.9}, {"optimizer": "sgd", "momentum": 0}])
def test_nesterov_requires_sgd_with_momentum(overrides):
    with pytest.raises(striate.StriateError, match="`nesterov` requires optimizer='sgd' and a positive `momentum`"):
        load_recipe("cnn2_relu_cifar10", {"nesterov": True, **overrides})


def test_nesterov_changes_recipe_key():
    overrides = {"optimizer": "sgd", "momentum": 0.9}
    with_nesterov = load_recipe("cnn2_relu_cifar10", overrides | {"nesterov": True})
    without_nesterov = load_recipe("cnn2_relu_cifar10", overrides | {"nesterov": False})
    assert with_nesterov.key != without_nesterov.key
