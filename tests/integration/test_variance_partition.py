"""The partition of explained variance between two models."""

import json

import numpy as np
import pytest
import torch
from sklearn.linear_model import RidgeCV

import striate
from striate.benchmarks.catalogue import load_experiment
from striate.benchmarks.metrics.kernel import compute_kernel
from striate.benchmarks.metrics.splits import make_stimulus_splits
from striate.benchmarks.neural.partition import partition_variance
from tests.support.synthetic_data import make_textures

STIMULUS_COUNT = 600
LATENT_COUNT = 5
UNIT_COUNT = 30


def simulate_problem():
    """Return the features of models A and B, and responses with known fractions of unique and shared variance."""
    generator = np.random.default_rng(0)
    latents_a, latents_b, shared_latents = generator.normal(size=(3, STIMULUS_COUNT, LATENT_COUNT))

    def simulate_signal(latents, variance):
        weights = generator.normal(size=(LATENT_COUNT, UNIT_COUNT))
        return variance**0.5 * latents @ (weights / np.linalg.norm(weights, axis=0))

    responses = simulate_signal(latents_a, 0.4) + simulate_signal(latents_b, 0.1) + simulate_signal(shared_latents, 0.3)
    responses += 0.2**0.5 * generator.normal(size=responses.shape)
    return np.hstack([latents_a, shared_latents]), 100 * np.hstack([latents_b, shared_latents]), responses


FEATURES_A, FEATURES_B, RESPONSES = simulate_problem()


@pytest.fixture(scope="module")
def partition():
    images = make_textures(STIMULUS_COUNT)
    benchmark = striate.recordings(RESPONSES, images, region="V4", degrees=4, axes="stimuli,units")
    kernel_a = compute_kernel(torch.from_numpy(FEATURES_A))
    kernel_b = compute_kernel(torch.from_numpy(FEATURES_B))
    return partition_variance(load_experiment(benchmark).session_targets, kernel_a, kernel_b, np.arange(STIMULUS_COUNT))


@pytest.mark.parametrize(
    ("component", "expected"), [("unique_a", 0.4), ("unique_b", 0.1), ("shared", 0.3), ("joint", 0.8)]
)
def test_partition_recovers_simulated_variance(partition, component, expected):
    assert partition[component].value == pytest.approx(expected, abs=0.04)
    assert 0.005 < np.diff(partition[component].interval) < 0.15


def test_variance_explained_by_one_model_matches_scikit_learn(partition):
    residual_squares = total_squares = 0
    for train, test in make_stimulus_splits(np.arange(STIMULUS_COUNT)):
        predictions = RidgeCV().fit(FEATURES_A[train], RESPONSES[train]).predict(FEATURES_A[test])
        residual_squares += ((predictions - RESPONSES[test]) ** 2).sum(0)
        total_squares += ((RESPONSES[train].mean(0) - RESPONSES[test]) ** 2).sum(0)
    assert partition["a"].value == pytest.approx(np.mean(1 - residual_squares / total_squares), abs=0.003)


def test_identical_models_have_no_unique_variance(cli):
    models = ["cnn2_relu_cifar10"] * 2
    options = "--layer-a", "block1.pool", "--layer-b", "block1.pool", "--unique", "--json"
    (actual,) = json.loads(cli("compare", *models, "simulated.V1-pls", *options))
    assert actual["unique_a"]["value"] == pytest.approx(0, abs=1e-6)
    assert actual["shared"]["value"] > 0.05
