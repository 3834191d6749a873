"""Library architectures with the user's weights: other heads, no head and other input sizes."""

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from PIL import Image
from torch import nn
from torchvision.models.vision_transformer import VisionTransformer, interpolate_embeddings

import striate
from striate.model_zoo.datasets.classes import load_imagenet_synsets
from striate.model_zoo.sources import resolve_model
from striate.model_zoo.sources.overrides import ModelOverrides
from tests.support.synthetic_data import make_textures, save_images

IMAGES = make_textures(3)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compute_output(network, preprocess):
    with torch.no_grad():
        return network.eval()(torch.stack([preprocess(Image.fromarray(image)) for image in IMAGES]))


def assert_same_logits(name, expected_network):
    actual = striate.extract(name, "logits", images=IMAGES).values
    np.testing.assert_allclose(actual, compute_output(expected_network, striate.preprocessing(name)), atol=1e-4)


@pytest.mark.parametrize("class_count", [10, 1001])
@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit", "test_convnext"])
def test_head_takes_the_width_of_the_checkpoint(architecture, class_count):
    network = timm.create_model(architecture, num_classes=class_count)
    torch.save(network.state_dict(), "run.pt")
    assert_same_logits(f"timm:{architecture}+run.pt", network)


def test_convolutional_head_takes_the_width_of_the_checkpoint():
    network = torchvision.models.squeezenet1_1(num_classes=7)
    torch.save(network.state_dict(), "run.pt")
    assert_same_logits("torchvision:squeezenet1_1+run.pt@64px", network)


def test_untrained_control_has_the_resized_head():
    torch.save(timm.create_model("test_resnet", num_classes=10).state_dict(), "run.pt")
    assert resolve_model("timm:test_resnet+run.pt").untrained().module.fc.out_features == 10


@pytest.mark.parametrize(
    ("architecture", "layer"),
    [("test_resnet", "global_pool"), ("test_convnext", "head.flatten"), ("deit_tiny_distilled_patch16_224", "norm")],
)
def test_backbone_gives_the_activations_of_the_full_network(architecture, layer):
    network = timm.create_model(architecture)
    expected = striate.extract(network, layer, images=IMAGES).values
    network.reset_classifier(0)
    torch.save(network.state_dict(), "backbone.pt")
    actual = striate.extract(f"timm:{architecture}+backbone.pt", layer, images=IMAGES).values
    np.testing.assert_array_equal(actual, expected)


def test_backbone_without_a_multilayer_head_loads():
    network = torchvision.models.mobilenet_v3_small()
    network.classifier = nn.Identity()
    torch.save(network.state_dict(), "backbone.pt")
    actual = striate.load_model("torchvision:mobilenet_v3_small+backbone.pt")
    torch.testing.assert_close(actual.state_dict(), network.state_dict())


@pytest.fixture
def backbone():
    torch.save(timm.create_model("test_resnet", num_classes=0).state_dict(), "backbone.pt")
    return "timm:test_resnet+backbone.pt@32px"


@pytest.mark.parametrize("layer", ["fc", "logits"])
def test_missing_head_cannot_be_read(backbone, layer):
    with pytest.raises(striate.StriateError, match=layer):
        striate.extract(backbone, layer, images=IMAGES)


def test_backbone_is_refused_by_a_classification_benchmark(backbone, tmp_path):
    save_images(IMAGES, tmp_path / "images" / load_imagenet_synsets()[0])
    with pytest.raises(striate.StriateError, match="no weights for the head"):
        striate.score(backbone, "ImageNet-top1", images="images")


def test_checkpoint_with_a_background_class_is_scored_with_classes(tmp_path):
    synsets = load_imagenet_synsets()
    network = timm.create_model("test_resnet", num_classes=1001)
    network.fc.bias.data[1] = 1e3
    torch.save(network.state_dict(), "run.pt")
    (tmp_path / "classes.txt").write_text("\n".join(["background", *synsets]))
    save_images(IMAGES, tmp_path / "images" / synsets[0])
    result = striate.score("timm:test_resnet+run.pt@32px", "ImageNet-top1", images="images", classes="classes.txt")
    assert result.raw == 1


@pytest.mark.parametrize(("trained_size", "size"), [(160, 96), (96, 96), (64, 96), (64, 160)])
def test_timm_transformer_weights_load_at_any_size(trained_size, size):
    network = timm.create_model("test_vit", img_size=trained_size)
    torch.save(network.state_dict(), "run.pt")
    network.set_input_size(img_size=(size, size))
    assert_same_logits(f"timm:test_vit+run.pt@{size}px", network)


def make_torchvision_transformer(size):
    network = VisionTransformer(size, 8, num_layers=1, num_heads=2, hidden_dim=8, mlp_dim=8, num_classes=5)
    nn.init.normal_(network.heads.head.weight)
    return network


@pytest.mark.parametrize("trained_size", [32, 48, 64])
def test_torchvision_transformer_weights_load_at_any_size(trained_size):
    state = make_torchvision_transformer(trained_size).state_dict()
    torch.save(state, "run.pt")
    expected = make_torchvision_transformer(48)
    expected.load_state_dict(interpolate_embeddings(48, 8, state))
    model = ModelOverrides("run.pt", 48).apply(
        striate.Model(make_torchvision_transformer(32), striate.Preprocessing(32))
    )
    torch.testing.assert_close(
        compute_output(model.module, model.preprocess), compute_output(expected, model.preprocess)
    )


def test_weights_of_another_size_name_the_size():
    torch.save(timm.create_model("test_vit", img_size=64).state_dict(), "run.pt")
    with pytest.raises(striate.StriateError, match="`size=64`"):
        striate.load_model("timm:test_vit+run.pt")


def test_model_directory_is_one_checkpoint(tmp_path):
    network = timm.create_model("test_resnet")
    (tmp_path / "a+b").mkdir()
    safetensors.torch.save_file(network.state_dict(), "a+b/model.safetensors")
    torch.save({"state": {}}, "a+b/optimizer.bin")
    assert_same_logits("timm:test_resnet+a+b", network)


def test_selector_is_part_of_the_model_name():
    live, averaged = (timm.create_model("test_resnet") for _ in range(2))
    torch.save({"state_dict": live.state_dict(), "state_dict_ema": averaged.state_dict()}, "run.pt")
    assert_same_logits("timm:test_resnet+run.pt#state_dict_ema@64px", averaged)


def test_network_that_reads_its_state_version_loads():
    network = torchvision.models.mnasnet0_5()
    safetensors.torch.save_file(network.state_dict(), "run.safetensors")
    actual = striate.load_model("torchvision:mnasnet0_5+run.safetensors")
    torch.testing.assert_close(actual.state_dict(), network.state_dict())
