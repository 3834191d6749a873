"""Models from timm and torchvision, with their downloads mocked."""

import json

import pytest
import timm
import torch
import torchvision
from torchvision.models import vision_transformer

import striate
from striate.model_zoo.sources import resolve_model


def mock_torchvision_download(monkeypatch, state):
    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", lambda *_, **__: state)


@pytest.fixture
def squeezenet_state(monkeypatch):
    state = torchvision.models.squeezenet1_1().state_dict()
    mock_torchvision_download(monkeypatch, state)
    return state


def test_timm_model_has_the_preprocessing_of_its_tag(monkeypatch):
    create_model = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained=False: create_model(name))
    assert striate.preprocessing("timm:vit_tiny_patch16_224.augreg_in21k_ft_in1k").mean == (0.5, 0.5, 0.5)


def test_torchvision_model_has_its_downloaded_weights(squeezenet_state):
    torch.testing.assert_close(striate.load_model("torchvision:squeezenet1_1").state_dict(), squeezenet_state)


@pytest.mark.usefixtures("squeezenet_state")
def test_torchvision_model_has_the_input_size_of_its_weights(cli):
    first_layer = json.loads(cli("layers", "torchvision:squeezenet1_1", "--json"))[0]
    assert first_layer["id"] == "features.0"
    assert first_layer["shape"] == [64, 111, 111]


def test_untrained_torchvision_transformer_has_the_input_size_of_its_weights(monkeypatch):
    transformer_class = vision_transformer.VisionTransformer

    def build_single_layer_transformer(**arguments):
        return transformer_class(**arguments | {"num_layers": 1})

    monkeypatch.setattr(vision_transformer, "VisionTransformer", build_single_layer_transformer)
    mock_torchvision_download(monkeypatch, vision_transformer.vit_b_16(image_size=384).state_dict())
    model = resolve_model("torchvision:vit_b_16.IMAGENET1K_SWAG_E2E_V1")
    assert model.untrained().module.image_size == model.preprocess.size == 384
