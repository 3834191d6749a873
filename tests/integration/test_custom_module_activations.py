"""Activations of users' modules: reused and in-place layers, nested outputs, time steps, state and TorchScript."""

import numpy as np
import pytest
import timm
import torch
import torchvision
from torch import nn

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from tests.support.custom_modules import (
    SIMULATED_BENCHMARK,
    FunctionLayer,
    MultiOutputNetwork,
    extract_activations,
    record_layers,
    wrap_as_tiny_model,
)
from tests.support.models import create_tiny_model, create_tiny_network

RESNET_BLOCKS = ["layer1.0", "layer1.1", "layer2.0", "layer2.1", "layer3.0", "layer3.1", "layer4.0", "layer4.1"]
ignore_torchscript_warning = pytest.mark.filterwarnings("ignore:.*torch.jit")


class TimeFoldingNetwork(nn.Module):
    """Runs four time steps as one batch, as spiking networks do, ordered by time step or by image."""

    def __init__(self, is_time_major):
        super().__init__()
        self.is_time_major = is_time_major
        self.backbone = create_tiny_network()[:4]

    def forward(self, images):
        if self.is_time_major:
            return self.backbone(images.repeat(4, 1, 1, 1)).unflatten(0, (4, -1)).mean(0)
        return self.backbone(images.repeat_interleave(4, 0)).unflatten(0, (-1, 4)).mean(1)


class LeakyIntegrator(nn.Module):
    state = 0

    def forward(self, maps):
        self.state = 0.5 * self.state + maps.mean(0)
        return maps + self.state


class LabelConditionedNetwork(nn.Module):
    def forward(self, images, labels):
        return images


def compile_torchscript(module):
    from torch.jit._script import script  # torch 2.16 dropped the public name, which users of earlier versions have

    return script(module)


def test_in_place_relu_does_not_alter_the_recorded_layer():
    network = create_tiny_network()
    inputs, activations = record_layers(network, "0", "3")
    torch.testing.assert_close(activations["0"], network[0](inputs))
    assert activations["0"].min() < 0


@pytest.fixture(scope="module")
def multi_output_recording():
    """A `MultiOutputNetwork`, its inputs, and the activations of several layers from one pass."""
    network = MultiOutputNetwork().eval().requires_grad_(False)
    inputs, activations = record_layers(network, "act#1", "act", "attention", "attention[1]", "logits[maps]")
    return network, inputs, activations


def test_reused_module_is_recorded_by_call_number_or_at_its_last_call(multi_output_recording):
    network, inputs, activations = multi_output_recording
    torch.testing.assert_close(activations["act#1"], network.conv(inputs).tanh())
    torch.testing.assert_close(activations["act"], network(inputs)["maps"])


def test_dict_output_is_selected_by_key(multi_output_recording):
    network, inputs, activations = multi_output_recording
    torch.testing.assert_close(activations["logits[maps]"], network(inputs)["maps"])


def test_tuple_output_is_selected_by_index(multi_output_recording):
    _, _, activations = multi_output_recording
    assert activations["attention[1]"].shape == (5, 16, 16)


def test_sequence_first_tokens_are_recorded_batch_first(multi_output_recording):
    network, inputs, activations = multi_output_recording
    torch.testing.assert_close(activations["attention"], network(inputs)["tokens"])


@pytest.mark.parametrize(
    ("build_network", "expected"),
    [
        (lambda: timm.create_model("resnet18"), ["act1", "maxpool", *RESNET_BLOCKS, "global_pool"]),
        (lambda: timm.create_model("vit_tiny_patch16_224", depth=2), ["patch_embed", "blocks.0", "blocks.1", "norm"]),
        (lambda: torchvision.models.squeezenet1_1().features[:5], ["1", "2", "3", "4"]),
        (
            lambda: torchvision.models.VisionTransformer(224, 32, 2, 2, 32, 32),
            ["conv_proj", "encoder.layers.encoder_layer_0", "encoder.layers.encoder_layer_1", "encoder.ln"],
        ),
        (lambda: nn.AvgPool2d(8), ["logits"]),
    ],
)
def test_candidate_layers_are_detected_automatically(build_network, expected):
    actual = [layer["id"] for layer in striate.layers(build_network()) if layer["candidate"]]
    assert actual == expected


@pytest.mark.parametrize("is_time_major", [True, False])
def test_time_steps_folded_into_the_batch_are_grouped_by_image(is_time_major):
    single_step = extract_activations(create_tiny_model(), "3")
    actual = extract_activations(wrap_as_tiny_model(TimeFoldingNetwork(is_time_major)), "backbone.3")
    np.testing.assert_allclose(actual, np.stack([single_step] * 4, axis=1), atol=1e-6)


@pytest.mark.parametrize(
    ("mixing_layer", "expected_message"),
    [
        (FunctionLayer(lambda maps: maps - maps.mean(0)), "depends on the other images"),
        (nn.BatchNorm2d(6, track_running_stats=False), "depends on the other images"),
        (LeakyIntegrator(), "keeps state between batches"),
    ],
)
def test_only_layers_that_mix_images_are_refused(mixing_layer, expected_message):
    model = wrap_as_tiny_model(nn.Sequential(*create_tiny_network()[:2], mixing_layer))
    with pytest.raises(striate.StriateError, match=expected_message):
        extract_activations(model, "2")
    assert np.array_equal(extract_activations(model, "1"), extract_activations(create_tiny_model(), "1"))


def test_missing_forward_argument_is_named():
    with pytest.raises(striate.StriateError, match="missing a required argument: 'labels'"):
        ModelRunner(wrap_as_tiny_model(LabelConditionedNetwork()))


@pytest.fixture
def partly_scripted_model():
    network = create_tiny_network()
    return wrap_as_tiny_model(nn.Sequential(compile_torchscript(network[:2]), *network[2:4]))


@ignore_torchscript_warning
def test_torchscript_outputs_score_as_the_eager_module(partly_scripted_model):
    expected = striate.score(create_tiny_model(), SIMULATED_BENCHMARK, "3").raw
    scripted_model = wrap_as_tiny_model(compile_torchscript(create_tiny_network()[:4]))
    assert striate.score(scripted_model, SIMULATED_BENCHMARK, "logits").raw == pytest.approx(expected, 1e-4)
    assert striate.score(partly_scripted_model, SIMULATED_BENCHMARK, "2").raw == pytest.approx(expected, 1e-4)


@ignore_torchscript_warning
def test_layer_inside_torchscript_is_refused(partly_scripted_model):
    with pytest.raises(striate.StriateError, match="inside TorchScript"):
        extract_activations(partly_scripted_model, "0.0")
