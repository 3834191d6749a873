"""Complete scores and layer searches, through Python, Brain-Score's interface and the command line."""

import json
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

import striate
from scripts.speed.harness import (
    RESNET18,
    RESNET50,
    STRIATE,
    V4_BENCHMARK,
    Row,
    report_overhead,
    report_speedup,
    report_value,
    run_process,
    run_worker,
    time_call,
    time_cold_call,
    time_forward,
    use_empty_cache,
)
from striate.benchmarks.catalogue import filter_by_role
from striate.brainscore.environment import import_brainscore
from tests.support.brainscore_objects import make_reference_benchmark, make_reference_model
from tests.support.environment import DATA_DIRECTORY


def truncate_at_layer3(resnet: Any) -> torch.nn.Sequential:
    """Return the stages of a timm ResNet up to and including `layer3`."""
    stem = (resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool)
    return torch.nn.Sequential(*stem, resnet.layer1, resnet.layer2, resnet.layer3)


def measure_layer_score() -> Iterator[Row]:
    """Time the score of one layer in Python, on the command line, and from the cache."""
    trunk = truncate_at_layer3(striate.load_model(RESNET18))
    seconds = min(time_cold_call(lambda: striate.score(RESNET18, V4_BENCHMARK, "layer3")) for _ in range(2))
    job = "ResNet-18 `layer3` on V4, Python"
    yield report_overhead(job, seconds, "bare forward", time_forward(trunk, 640, tuned=False), 1.3)
    yield report_overhead(job, seconds, "tuned forward", time_forward(trunk, 640, tuned=True))
    command = (STRIATE, "score", RESNET18, V4_BENCHMARK, "--layer", "layer3", "--json")
    with use_empty_cache():
        cold_run = run_process(*command)
        cached_run = run_process(*command)
    yield report_value("The same, command line with imports", cold_run.seconds)
    yield report_value("Its peak memory", cold_run.peak_gb, unit="GB")
    yield report_value("The same again, from the cache", cached_run.seconds, 1)


def measure_brainscore_interface() -> Iterator[Row]:
    """Time a registered model and benchmark against Brain-Score's classes on the same data."""
    brainscore = import_brainscore()
    striate.register(resnet=RESNET18)
    scores = {}
    with use_empty_cache() as directory:
        with zipfile.ZipFile(DATA_DIRECTORY / "v4-cowley2023/images_210325.zip") as archive:
            archive.extractall(directory / "images")
        trials = np.load(DATA_DIRECTORY / "v4-cowley2023/responses_210325.npy").swapaxes(0, 1)

        def score_with_striate() -> None:
            model = brainscore.load_model("resnet")
            model.layer_model.region_layer_map["V4"] = "layer3"
            scores["striate"] = float(brainscore.load_benchmark(V4_BENCHMARK)(model))

        def score_with_brainscore() -> None:
            benchmark = make_reference_benchmark(trials, sorted((directory / "images").iterdir()), 11.2, "speed")
            model = make_reference_model(striate.load_model(RESNET18), "speed", "layer3", 8, size=224)
            scores["brainscore"] = float(benchmark(model))

        seconds = time_call(score_with_striate)
        peer_seconds = time_call(score_with_brainscore)
    yield report_speedup("ResNet-18 `layer3` on V4, Brain-Score's API", seconds, "Brain-Score", peer_seconds)
    difference = abs(scores["striate"] - scores["brainscore"])
    yield report_value("The difference between those two scores", difference, 1e-3, unit="")


def measure_first_score() -> Iterator[Row]:
    """Time a default `striate score`, with its layer search, against the forward pass."""
    with use_empty_cache():
        run = run_process(STRIATE, "score", "timm:resnet50.tv_in1k")  # no layer map ships for these weights
    image_count = sum(benchmark.image_count for benchmark in filter_by_role("choosing", "reporting"))
    forward_seconds = time_forward(striate.load_model(RESNET50), 320, tuned=True) * image_count / 320
    job = f"A first `striate score` of ResNet-50, with mapping: {image_count:,} images"
    yield report_overhead(job, run.seconds, "tuned forward (320 timed)", forward_seconds, 1.25)
    yield report_value("Its peak memory", run.peak_gb, 4, "GB")


def measure_search_regret() -> Iterator[Row]:
    """Measure how far the layers that the sketched search selects score below the exact search's best."""
    with use_empty_cache():
        sketched_regions = json.loads(run_process(STRIATE, "map", RESNET50, "--json").stdout)["regions"]
        exact_regions = json.loads(run_process(STRIATE, "map", RESNET50, "--json", "--exact").stdout)["regions"]
    regrets = []
    for region, assignment in sketched_regions.items():
        if assignment["scores"]:
            exact_scores = exact_regions[region]["scores"]
            regrets.append(max(exact_scores.values()) - exact_scores[assignment["layer"]])
    job = "The sketch's worst choice of a layer in ResNet-50, below the exact best by"
    yield report_value(job, max(regrets), 0.005, unit="")


def measure_startup() -> Iterator[Row]:
    """Time the commands that must not import torch, and a small first score."""
    for argument in ("--help", "list"):
        seconds = min(run_process(STRIATE, argument).seconds for _ in range(5))
        yield report_value(f"`striate {argument}`", seconds, 0.3)
    with use_empty_cache():
        cold_run = run_process(STRIATE, "score", "cnn2_divnorm_cifar10")
        cached_run = run_process(STRIATE, "score", "cnn2_divnorm_cifar10")
    yield report_value("`striate score cnn2_divnorm_cifar10`", cold_run.seconds)
    yield report_value("The same again, from the cache", cached_run.seconds, 1)


def measure_scaling() -> Iterator[Row]:
    """Measure the time and the memory of a very wide layer at two numbers of images."""
    for image_count in (1000, 10_000):
        with use_empty_cache():
            run = run_worker("wide_layer_score", image_count)
        yield report_value(f"{image_count:,} images × 800,000 features × 1,000 units", run.seconds)
        yield report_value("Its peak memory", run.peak_gb, 8, "GB")
