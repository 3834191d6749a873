"""A handle's identity always describes the weights that are scored."""

import shutil
from functools import cached_property

import pytest
from torch import nn

import striate
from striate.model_zoo.catalogue import load_model_cards
from striate.scoring.model_handle import ModelHandle
from tests.support.models import create_tiny_model


def test_file_that_changes_after_its_identity_was_read_is_an_error(tmp_path):
    path = shutil.copy(load_model_cards()["complexcell_mnist"].weights_path, tmp_path / "model.safetensors")
    old_key = ModelHandle(path).identify().key
    handle = ModelHandle(path)
    assert handle.identify().key == old_key
    shutil.copy(load_model_cards()["complexcell_mnist_movies"].weights_path, path)
    with pytest.raises(striate.StriateError, match="changed while it was being scored"):
        handle.load_response_source(2)
    assert ModelHandle(path).identify().key != old_key


def test_renewed_identity_follows_a_module_in_memory():
    model = create_tiny_model()
    handle = ModelHandle(model)
    old_key = handle.identify().key
    model.module[0].bias.data.add_(1)
    assert handle.renew_identity().identify().key != old_key


@pytest.mark.parametrize("model", ["complexcell_mnist", create_tiny_model()], ids=["name", "object"])
def test_no_property_loads_the_model(model):
    handle = ModelHandle(model, untrained=1)
    property_names = [
        name for name, member in vars(ModelHandle).items() if isinstance(member, property | cached_property)
    ]
    assert "name" in property_names
    for name in property_names:
        getattr(handle, name)
        assert not handle.is_loaded, name


@pytest.mark.parametrize("untrained", [None, 3])
@pytest.mark.parametrize("model", [create_tiny_model(), nn.AvgPool2d(8)], ids=["model", "module"])
def test_name_of_an_object_equals_that_of_the_loaded_model(model, untrained):
    handle = ModelHandle(model, untrained=untrained)
    assert handle.name == handle.load_runner().model.name
