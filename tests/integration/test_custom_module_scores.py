"""Scores of users' modules on the simulated benchmark: options, layer searches and result reuse."""

import shutil

import numpy as np
import pytest
import timm
import torch
import torchvision
from torch import nn

import striate
from striate.benchmarks.activations import buffers
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.response_source import TorchResponseSource
from striate.benchmarks.catalogue import load_catalogue, load_experiment
from striate.benchmarks.neural.simulated import TRUE_CEILING
from striate.model_zoo.catalogue import load_model_cards
from striate.model_zoo.checkpoint import load_checkpoint, save_checkpoint
from tests.support.custom_modules import SIMULATED_BENCHMARK, extract_activations, wrap_as_tiny_model
from tests.support.environment import needs_data
from tests.support.models import create_tiny_model, create_tiny_network

ACTIVATION_SCRIPT = """
import torch, striate

class Network(torch.nn.Conv2d):
    def forward(self, images):
        return super().forward(images).{activation}()

def build():
    return Network(3, 4, 5), striate.Preprocessing(24), 2
"""


def create_source(model, device=None):
    return TorchResponseSource(ModelRunner(model, device), 2)


@pytest.fixture
def experiment():
    return load_experiment(load_catalogue()[SIMULATED_BENCHMARK])


def test_module_in_training_mode_is_scored_with_custom_preprocessing_and_unchanged():
    network = nn.Sequential(nn.Conv2d(1, 4, 5), nn.BatchNorm2d(4), nn.Dropout(), nn.Conv2d(4, 4, 3)).train()
    expected_state = {name: tensor.clone() for name, tensor in network.state_dict().items()}

    def preprocess_greyscale(image):
        return torchvision.transforms.functional.to_tensor(image.convert("L").resize((20, 20)))

    result = striate.score(network, SIMULATED_BENCHMARK, "1", preprocess=preprocess_greyscale, field_of_view=2)
    assert result.details["pixels_per_degree"] == 10
    assert result.raw > 0.1
    assert all(submodule.training and not submodule._forward_hooks for submodule in network.modules())
    torch.testing.assert_close(network.state_dict(), expected_state, check_stride=True)


def test_size_and_name_apply_to_each_listed_layer():
    network = create_tiny_network()[:4]
    layers = ["1", "3"]
    results = striate.score(wrap_as_tiny_model(network), SIMULATED_BENCHMARK, layers, size=24, name="custom")
    assert [result.model.startswith("custom") for result in results] == [True, True]
    resized_model = striate.Model(network, striate.Preprocessing(24), 4)
    expected = [striate.score(resized_model, SIMULATED_BENCHMARK, layer).raw for layer in layers]
    assert [result.raw for result in results] == pytest.approx(expected)


def test_size_changes_the_token_count_of_a_transformer():
    transformer = timm.create_model("vit_tiny_patch16_224", depth=1)
    assert extract_activations(transformer, "blocks.0", size=64).shape == (7, 17, 192)


def test_result_is_not_reused_after_the_field_of_view_or_checkpoint_changes(tmp_path):
    path = tmp_path / "custom.safetensors"
    shutil.copy(load_model_cards()["complexcell_mnist"].weights_path, path)
    original = striate.score(path, SIMULATED_BENCHMARK, "cells", field_of_view=2)
    assert striate.score(path, SIMULATED_BENCHMARK, "cells", field_of_view=4).raw != original.raw

    module, metadata = load_checkpoint(path)
    module.cells.weight.data.mul_(0.1)
    save_checkpoint(path, module, metadata)
    assert striate.score(path, SIMULATED_BENCHMARK, "cells", field_of_view=2).raw != original.raw


def test_result_is_not_reused_after_the_script_changes(tmp_path):
    script_path = tmp_path / "net.py"
    scores = {}
    for activation in ("relu", "tanh"):  # the networks have the same weights and the same `repr`
        script_path.write_text(ACTIVATION_SCRIPT.format(activation=activation))
        scores[activation] = striate.score(f"{script_path}:build", SIMULATED_BENCHMARK, "logits").raw
    assert abs(scores["relu"] - scores["tanh"]) > 0.01


def test_activations_on_disk_score_as_those_in_memory(experiment, monkeypatch):
    source = create_source(create_tiny_model())
    expected = experiment.score_layers(source, ["1", "3"])
    monkeypatch.setattr(buffers, "MAX_MEMORY_BYTES", 0)
    monkeypatch.setattr(buffers, "COLUMNS_PER_CHUNK", 500)
    monkeypatch.setattr("striate.benchmarks.metrics.kernel.COLUMNS_PER_CHUNK", 500)
    assert experiment.score_layers(source, ["1", "3"]) == pytest.approx(expected, abs=1e-5)


def test_activations_that_exceed_the_free_disk_space_are_refused(experiment, monkeypatch):
    monkeypatch.setattr(buffers, "MAX_MEMORY_BYTES", 0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 1000))
    with pytest.raises(striate.StriateError, match="larger disk"):
        experiment.score_layers(create_source(create_tiny_model()), ["1"])


def test_sketched_scores_approximate_exact_scores(experiment):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 32, 7), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.ReLU())
    source = create_source(striate.Model(network, striate.Preprocessing(64)))
    sketched_scores = experiment.score_layers(source, ["1", "3"], True)
    exact_scores = experiment.score_layers(source, ["1", "3"], False)
    assert sketched_scores != exact_scores
    assert sketched_scores == pytest.approx(exact_scores, abs=0.01)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_search_matches_the_cpu(experiment):
    expected = experiment.score_layers(create_source(create_tiny_model(), "cpu"), ["3"])
    actual = experiment.score_layers(create_source(create_tiny_model(), "cuda"), ["3"])
    assert actual == pytest.approx(expected, abs=1e-3)


@needs_data
@pytest.mark.slow
def test_first_score_builds_a_layer_map_from_public_benchmarks():
    model = striate.Model(create_tiny_network(), striate.Preprocessing(32))
    result = striate.score(model, SIMULATED_BENCHMARK)
    layer_map = striate.map(model)
    assert result.layer == layer_map.layers["V1"]
    assert layer_map.regions["V2"].interpolated
    best_field_of_view = max(layer_map.field_of_view_scores, key=layer_map.field_of_view_scores.get)
    assert f"{result.details['field_of_view']:g}" == best_field_of_view
    for region in ("V1", "V4", "IT"):
        assignment = layer_map.regions[region]
        assert "public" in assignment.benchmark
        expected_scores = {layer: striate.score(model, assignment.benchmark, layer).raw for layer in ("1", "3")}
        assert assignment.scores == pytest.approx(expected_scores, abs=1e-4)
        assert assignment.layer == max(expected_scores, key=expected_scores.get)


def test_simulated_score_is_normalized_by_the_true_reliability():
    result = striate.score("cnn2_divnorm_cifar10", SIMULATED_BENCHMARK)
    assert result.ceiling == pytest.approx(TRUE_CEILING, abs=0.01)
    assert "Simulated" in " ".join(result.notes)
    assert result.score == pytest.approx(result.raw**2 / result.ceiling)
    assert np.mean(result.details["per_split"]) == pytest.approx(result.raw)
