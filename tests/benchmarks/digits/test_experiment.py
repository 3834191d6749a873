"""The MNIST benchmarks."""

from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.response_source import TorchResponseSource
from striate.benchmarks.catalogue import load_catalogue, load_experiment
from striate.benchmarks.digits import experiment as digit_experiments
from striate.benchmarks.digits import fine_tuning
from striate.model_zoo.catalogue import load_model_cards
from striate.model_zoo.datasets.mnist import load_mnist
from striate.model_zoo.sources import resolve_model
from tests.support.environment import needs_data

SUPERVISED_MODELS = [name for name, card in load_model_cards().items() if card.digits_seen == "with labels"]


@pytest.mark.parametrize("size", [10, 100, 1000])
def test_training_sets_are_balanced_and_have_no_duplicates(size):
    labels = torch.arange(3000) % 10
    for indices in digit_experiments.draw_balanced_indices(labels, size, 2):
        assert labels[indices].bincount().tolist() == [size // 10] * 10
        assert len(indices.unique()) == size


@needs_data
@pytest.mark.parametrize("name", SUPERVISED_MODELS)
def test_top1_matches_a_direct_evaluation_and_the_model_card(name):
    test_set = load_mnist("test")
    with torch.no_grad():
        logits = striate.load_model(name)(test_set.pixels.movedim(-1, 1) / 255)
    expected = (logits.argmax(1) == test_set.labels).float().mean().item()
    assert striate.score(name, "MNIST-top1").score == pytest.approx(expected, abs=2e-4)
    assert load_model_cards()[name].metrics["test_accuracy"] == pytest.approx(expected, abs=2e-4)


@needs_data
@pytest.mark.parametrize("name", SUPERVISED_MODELS)
def test_low_data_benchmarks_reject_a_model_trained_on_the_labels(name):
    for model, benchmark in ((name, "MNIST-100"), (striate.load_model(name), "MNIST-low-data")):
        with pytest.raises(striate.StriateError, match="trained on MNIST's labels"):
            striate.score(model, benchmark)


@needs_data
def test_top1_rejects_a_classifier_of_other_classes():
    with pytest.raises(striate.StriateError, match="does not classify the ten digits"):
        striate.score("cnn2_relu_cifar10", "MNIST-top1")


@needs_data
def test_top1_names_a_layer_that_has_no_ten_outputs():
    with pytest.raises(striate.StriateError, match=r"`layer` must have 10 outputs .* cells has the shape \(300,\)"):
        striate.score("complexcell_mnist", "MNIST-top1", "cells")


@pytest.fixture
def seeds(monkeypatch):
    """Return two seeds of a tiny network, and reduce the low-data benchmark to one size."""
    monkeypatch.setattr(digit_experiments, "TRAINING_SET_SIZES", (30,))
    monkeypatch.setattr(digit_experiments, "POOL_SIZE", 200)
    models = []
    for seed in (1, 2):
        torch.manual_seed(seed)
        module = nn.Sequential(nn.Conv2d(1, 3, 7, 7), nn.ReLU())
        models.append(striate.Model(module, striate.Preprocessing(28, (0.0,), (1.0,)), 4))
    return models


@needs_data
def test_seeds_share_their_controls_and_keep_their_separate_results(seeds):
    experiment = load_experiment(load_catalogue()["MNIST-low-data-probe"])
    expected = experiment.measure(TorchResponseSource(ModelRunner(seeds[1]), 4), "1")
    with mock.patch.object(digit_experiments, "LinearProbe", wraps=digit_experiments.LinearProbe) as create_probe:
        first, second = striate.score(seeds, "MNIST-low-data-probe", "1")
    assert create_probe.call_count == 4  # two seeds, one untrained control, and the pixels
    assert second.details["curves"] == expected.details["curves"] != first.details["curves"]


@needs_data
def test_finished_model_is_stored_when_a_later_one_fails(seeds):
    nn.init.constant_(seeds[1].module[0].bias, -1000)
    with pytest.raises(striate.StriateError, match="identical for every digit"):
        striate.score(seeds, "MNIST-low-data-probe", "1")
    with mock.patch.object(digit_experiments, "LinearProbe", side_effect=AssertionError("It was measured again.")):
        assert striate.score(seeds[0], "MNIST-low-data-probe", "1").score > 0.3


@needs_data
def test_mnist_100_depends_only_on_the_first_100_labels_and_preserves_the_weights():
    experiment = load_experiment(load_catalogue()["MNIST-100"])
    model = resolve_model("complexcell_mnist").untrained()
    expected_state = {name: value.clone() for name, value in model.module.state_dict().items()}
    source = TorchResponseSource(ModelRunner(model), 8)
    original = experiment.measure(source, None)
    assert original.score > 0.65

    experiment.train.labels[100:] = 0
    experiment.train.pixels[100:] = 0
    experiment.test.labels.add_(1).remainder_(10)  # an unchanged prediction cannot be correct under both labellings
    relabelled = experiment.measure(source, None)
    assert not (original.score_arrays["values"] * relabelled.score_arrays["values"]).any()

    experiment.test.labels.sub_(1).remainder_(10)
    assert experiment.measure(source, None).score == original.score
    torch.testing.assert_close(model.module.state_dict(), expected_state, rtol=0, atol=0)


@needs_data
@pytest.mark.slow
def test_learning_curves_increase_and_include_both_controls(monkeypatch, tmp_path):
    monkeypatch.setattr(digit_experiments, "TRAINING_SET_SIZES", (10, 300))
    monkeypatch.setattr(fine_tuning, "compute_step_count", lambda _: 20)
    result = striate.score("complexcell_mnist_movies", "MNIST-low-data")
    for curves in result.details["curves"].values():
        assert list(curves) == ["model", "untrained", "pixels"]
        for curve in curves.values():
            assert curve["low"][0] < curve["accuracy"][0] < curve["accuracy"][1] - 0.1 < curve["high"][1]
    probe_accuracies = result.details["curves"]["linear_probe"]["model"]["accuracy"]
    assert result.score == pytest.approx(np.mean(probe_accuracies))
    assert "unlabelled digits" in " ".join(result.notes)
    figure = striate.plot("low-data", "complexcell_mnist_movies", output=tmp_path / "curves.svg")
    assert figure.axes[0].lines[0].get_ydata() == pytest.approx(100 - 100 * np.array(probe_accuracies))
