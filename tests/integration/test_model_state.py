"""Every call on a user's module scores its current state in evaluation mode, and leaves that state unchanged."""

import copy

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.ao import quantization

import striate
from tests.support.models import create_tiny_network
from tests.support.stateful_modules import STATEFUL_LAYERS, create_stateful_network, record_state
from tests.support.synthetic_data import make_textures, simulate_trials

IMAGES = make_textures(40)
PREPROCESSING = striate.Preprocessing(32)
INPUTS = torch.stack([PREPROCESSING(Image.fromarray(image)) for image in IMAGES])


@pytest.fixture(scope="module")
def benchmark():
    return striate.recordings(simulate_trials(IMAGES), IMAGES, region="V4", degrees=4)


def wrap_network(network, preprocess=PREPROCESSING):
    return striate.Model(network, preprocess, 4)


CALLS = {
    "score": lambda model, benchmark: striate.score(model, benchmark, "4", control=True),
    "compare": lambda model, benchmark: striate.compare(model, model, benchmark, layer_a="4", layer_b="1"),
    "monitor": lambda model, benchmark: striate.Monitor(model, benchmark, "4")(),
    "extract": lambda model, _: striate.extract(model, "4", images=IMAGES[:2], pool="mean"),
    "layers": lambda model, _: striate.layers(model),
    "stored": lambda model, _: striate.stored(model),
    "plot": lambda model, _: striate.plot("activations", model, image=Image.fromarray(IMAGES[0]), layer="4"),
}


@pytest.mark.parametrize("kind", STATEFUL_LAYERS)
def test_scoring_leaves_every_kind_of_state_unchanged(kind, benchmark):
    network = create_stateful_network(kind)
    network(INPUTS).sum().backward()
    expected = record_state(network)
    CALLS["score"](wrap_network(network), benchmark)
    assert record_state(network) == expected


@pytest.mark.parametrize("call", CALLS)
def test_every_call_leaves_the_state_unchanged(call, benchmark):
    network = create_stateful_network("merging")
    network[3] = STATEFUL_LAYERS["logging"]()
    expected = record_state(network)
    CALLS[call](wrap_network(network), benchmark)
    assert record_state(network) == expected


def test_reading_a_parametrized_first_layer_leaves_its_buffers_unchanged():
    network = nn.Sequential(nn.utils.parametrizations.spectral_norm(nn.Conv2d(3, 16, 5)))
    expected = record_state(network)
    striate.score(wrap_network(network), "filters-orientation")
    assert record_state(network) == expected


class FailingLayer(nn.Module):
    def forward(self, maps):
        if len(maps) > 10:
            raise RuntimeError("device lost")
        return maps


def test_failed_call_leaves_the_state_unchanged(benchmark):
    network = create_stateful_network("merging").append(FailingLayer())
    expected = record_state(network)
    with pytest.raises(striate.StriateError, match="device lost"):
        striate.score(wrap_network(network), benchmark, "5")
    assert record_state(network) == expected


@pytest.mark.parametrize("kind", sorted(STATEFUL_LAYERS.keys() - {"fake quantizer"}))
def test_activations_are_those_after_calling_eval(kind):
    actual = striate.extract(wrap_network(create_stateful_network(kind)), "4", images=IMAGES)
    reference = create_stateful_network(kind)
    reference.eval()
    np.testing.assert_allclose(actual, reference(INPUTS).detach(), atol=1e-5)


def test_fake_quantizer_keeps_its_calibrated_range():
    actual = striate.extract(wrap_network(create_stateful_network("fake quantizer")), "4", images=IMAGES)
    reference = create_stateful_network("fake quantizer").eval().apply(quantization.disable_observer)
    assert np.isclose(actual, reference(INPUTS).detach(), atol=1e-5).mean() > 0.999  # rounding may cross a step


def test_uncalibrated_fake_quantizer_takes_the_range_of_the_first_batch():
    network = create_stateful_network("batch norm")
    network[2] = quantization.FakeQuantize()
    expected_state = record_state(network)
    actual = striate.extract(wrap_network(network), "4", images=IMAGES)
    assert record_state(network) == expected_state
    np.testing.assert_allclose(actual, network.eval()(INPUTS).detach(), atol=0.02)  # one quantization step


def test_compiled_module_is_not_recompiled():
    graphs = []
    network = torch.compile(create_tiny_network(), backend=lambda graph, _: graphs.append(graph) or graph)
    actual = striate.extract(wrap_network(network), "logits", images=IMAGES)
    assert not graphs
    np.testing.assert_allclose(actual, network(INPUTS).detach(), atol=1e-5)
    assert graphs


def test_lazy_layers_stay_uninitialized_and_the_monitor_follows_their_initialization(benchmark):
    network = nn.Sequential(nn.LazyConv2d(6, 5, 4), nn.ReLU())
    monitor = striate.Monitor(wrap_network(network), benchmark, "1")
    striate.score(wrap_network(network), benchmark, "1", control=True)
    assert network[0].has_uninitialized_params()
    torch.manual_seed(5)
    network(INPUTS)
    expected = striate.score(wrap_network(network), benchmark, "1").score
    assert list(monitor().values()) == pytest.approx([expected], abs=1e-4)


class ScaledPreprocessing(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("offset", torch.zeros(()))

    def forward(self, image):
        return PREPROCESSING(image) + self.offset


class FrozenBlock(nn.Sequential):
    """Its `train` does not reach its submodules."""

    def train(self, mode=True):
        return self


class ModeDependentLayer(nn.Module):
    def forward(self, maps):
        return maps.abs() if self.training else maps.relu()


CHANGES = {
    "data of a parameter": lambda model: model.module[0].bias.data.sub_(0.7),
    "memory of a parameter": lambda model: model.module[0].bias.detach().numpy().fill(-0.7),
    "replaced parameter": lambda model: setattr(model.module[0], "bias", nn.Parameter(torch.ones(6))),
    "buffer": lambda model: model.module[1].running_mean.add_(0.7),
    "plain attribute": lambda model: setattr(model.module[0], "stride", (2, 2)),
    "buffer of the preprocessing": lambda model: model.preprocess.offset.add_(2),
    "mode that eval does not reach": lambda model: model.module[2][0].eval(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_changed_model_is_scored_again(change, benchmark, monkeypatch, tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 6, 5, 4), nn.BatchNorm2d(6), FrozenBlock(ModeDependentLayer()))
    model = wrap_network(network, ScaledPreprocessing())
    first = striate.score(model, benchmark, "2")
    CHANGES[change](model)
    assert not striate.stored(model)
    second = striate.score(model, benchmark, "2")
    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path))
    assert second.raw == striate.score(copy.deepcopy(model), benchmark, "2").raw != first.raw
    assert second.id != first.id


@pytest.mark.parametrize("kind", ["merging", "logging", "observer", "spectral norm"])
def test_unchanged_model_keeps_its_id(kind, benchmark):
    model = wrap_network(create_stateful_network(kind))
    assert striate.score(model, benchmark, "4").id == striate.score(model, benchmark, "4").id


@pytest.mark.filterwarnings("ignore")  # torch.ao.quantization is deprecated
def test_quantized_weights_are_part_of_the_id(benchmark):
    result_ids = set()
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        network = quantization.quantize_dynamic(nn.Sequential(nn.AvgPool2d(4), nn.Flatten(), nn.Linear(192, 30)))
        result_ids.add(striate.score(wrap_network(network), benchmark, "0").id)
    assert len(result_ids) == 2
