"""Slow-feature pretraining, and the linear probe against scikit-learn."""

import warnings
from collections.abc import Iterator
from statistics import fmean
from unittest import mock

import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

import striate
from scripts.speed.harness import (
    STRIATE,
    Row,
    report_overhead,
    report_speedup,
    report_value,
    run_process,
    time_call,
    time_cold_call,
    use_empty_cache,
)
from striate.benchmarks.digits import experiment
from striate.benchmarks.digits.experiment import DRAW_COUNTS, POOL_SIZE, TRAINING_SET_SIZES, draw_balanced_indices
from striate.benchmarks.digits.features import compute_normalization
from striate.benchmarks.digits.linear_probe import INVERSE_PENALTY, LinearProbe
from striate.model_zoo.datasets.mnist import load_mnist
from striate.model_zoo.layers import DivisiveNorm2d
from striate.model_zoo.training import objectives, slowness
from striate.model_zoo.training.distributed import Replicas
from striate.model_zoo.training.recipe import load_recipe

STEP_COUNT = 50_000
MOVIE_BATCH_SIZE = 10


def _time_loss(feature_count: int, repeat_count: int = 10) -> float:
    """Return the seconds of the slowness loss and its gradient."""
    loss = slowness.SlowDecorrelatedLoss(feature_count)
    features = torch.randn(MOVIE_BATCH_SIZE, 4, feature_count, requires_grad=True)
    return time_call(lambda: loss(features).backward(), repeat_count)


def _sum_squared_correlations_naively(features: torch.Tensor) -> torch.Tensor:
    correlations = features.T @ features / len(features)
    return correlations.square().sum() - correlations.diagonal().square().sum()


def _time_movie_generation(recipe_name: str) -> float:
    """Return the seconds that a whole training run spends on generating its movies."""
    preprocessing = striate.Preprocessing(28, (0,), (1,))
    objective = objectives.Slowness(load_recipe(recipe_name), None, preprocessing, Replicas(torch.device("cpu")))
    generator = torch.Generator()

    def generate_movies() -> None:
        for _ in range(STEP_COUNT // objectives.STEPS_PER_MOVIE_BATCH):
            objective._sample_movies(MOVIE_BATCH_SIZE * objectives.STEPS_PER_MOVIE_BATCH, generator)

    return time_call(generate_movies)


def measure_pretraining() -> Iterator[Row]:
    """Time the slowness loss at several widths, and whole pretraining runs."""
    seconds = {feature_count: _time_loss(feature_count) for feature_count in (300, 30_000, 10_000)}
    yield report_overhead(
        "The loss and its gradient, 30,000 features", seconds[30_000], "300 features", seconds[300], 100
    )
    with mock.patch.object(slowness, slowness.sum_squared_correlations.__name__, _sum_squared_correlations_naively):
        naive_seconds = _time_loss(10_000, 2)
    yield report_speedup("The same, 10,000 features", seconds[10_000], "quadratic form", naive_seconds, 20)
    for name in ("complexcell_mixed_movies", "complexcell_mnist_movies"):
        with use_empty_cache() as directory:
            run = run_process(STRIATE, "train", name, "-o", directory / "cells.safetensors")
        yield report_value(f"`striate train {name}`: {STEP_COUNT:,} steps", run.seconds, 300)
        yield report_overhead("Making its movies", _time_movie_generation(name), "the whole run", run.seconds, 0.2)


def _compare_probes(
    name: str,
    pool_features: torch.Tensor,
    pool_labels: torch.Tensor,
    test_features: torch.Tensor,
    test_labels: torch.Tensor,
) -> Iterator[Row]:
    """Fit every probe of the learning curve with striate and with scikit-learn, and compare times and accuracies."""
    draws_by_size = [
        draw_balanced_indices(pool_labels, size, DRAW_COUNTS["linear_probe"]) for size in TRAINING_SET_SIZES
    ]
    accuracies = {}

    def fit_with_striate() -> None:
        probe = LinearProbe(pool_features, pool_labels)
        predictions = torch.cat([probe.fit_predict(draws, test_features) for draws in draws_by_size])
        accuracies["striate"] = (predictions == test_labels).float().mean().item()

    def fit_with_scikit_learn() -> None:
        classifier = LogisticRegression(C=INVERSE_PENALTY, max_iter=1000)
        draw_accuracies = []
        with warnings.catch_warnings(action="ignore"):
            for draws in draws_by_size:
                for indices in draws:
                    classifier.fit(pool_features[indices], pool_labels[indices])
                    draw_accuracies.append(classifier.score(test_features, test_labels))
        accuracies["scikit-learn"] = fmean(draw_accuracies)

    seconds = time_call(fit_with_striate)
    peer_seconds = time_call(fit_with_scikit_learn)
    yield report_speedup(f"70 linear probes on {name}", seconds, "scikit-learn", peer_seconds, 5)
    difference = abs(accuracies["striate"] - accuracies["scikit-learn"])
    yield report_value("The difference in mean accuracy", difference, 0.001, unit="")


def measure_linear_probe() -> Iterator[Row]:
    """Time the linear probe on pixels and on complex cells."""
    pool = load_mnist("train").select_images(slice(POOL_SIZE))
    test_set = load_mnist("test")
    modules = {"784 pixels": torch.nn.Flatten(), "300 cells": striate.load_model("complexcell_mixed_movies")}
    for name, module in modules.items():
        with torch.no_grad():
            pool_features = module(pool.pixels.movedim(-1, 1) / 255)
            test_features = module(test_set.pixels.movedim(-1, 1) / 255)
        centre, scale = compute_normalization(pool_features)
        pool_features = (pool_features - centre) * scale
        test_features = (test_features - centre) * scale
        yield from _compare_probes(name, pool_features, pool.labels, test_features, test_set.labels)


def _create_small_network(seed: int, has_divnorm: bool) -> striate.Model:
    """Return a two-stage convolutional network for 28 × 28 grey images, with 3,136 features and random weights."""
    torch.manual_seed(seed)
    normalization = DivisiveNorm2d(16, 4) if has_divnorm else nn.Identity()
    first_stage = [nn.Conv2d(1, 16, 5, padding=2), nn.ReLU(), normalization, nn.MaxPool2d(2)]
    second_stage = [nn.Conv2d(16, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return striate.Model(nn.Sequential(*first_stage, *second_stage), striate.Preprocessing(28, (0.0,), (1.0,)), 4)


def measure_low_data_comparison() -> Iterator[Row]:
    """Time a comparison of two architectures with three seeds each, and check the estimate that it announces."""
    a, b = ([_create_small_network(seed, has_divnorm) for seed in (1, 2, 3)] for has_divnorm in (True, False))
    with mock.patch.object(experiment, "log_time_estimate") as log_estimate:
        seconds = time_cold_call(lambda: striate.compare(a, b, "MNIST-low-data-probe", layer_a="6", layer_b="6"))
    yield report_value("`compare` of six small networks on `MNIST-low-data-probe`", seconds, 120)
    (estimated_seconds,) = (call.args[1] for call in log_estimate.call_args_list)
    error_factor = max(estimated_seconds / seconds, seconds / estimated_seconds)
    yield report_value("The factor by which its one time estimate is off", error_factor, 2, unit="")
