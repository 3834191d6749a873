"""Synthetic versions of Brain-Score's largest benchmarks. `SHARE=0.25 make speed` scales their training sets."""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

import striate
from scripts.speed.harness import (
    RESNET18,
    Row,
    report_overhead,
    report_speedup,
    report_value,
    run_process,
    time_forward,
    use_empty_cache,
)
from striate.brainscore.environment import import_brainscore, isolate_brainscore
from tests.support.brainscore_objects import make_reference_model, make_reference_train_test_benchmark
from tests.support.synthetic_data import make_textures, save_images

TRAINING_FRACTION = float(os.environ.get("SHARE", 1))
TEST_IMAGE_COUNT = 100
HEBART_TRAIN_COUNT = 8640
PEER_TRAIN_COUNT = 540  # Brain-Score takes over 10 minutes at half of the full size
TIMED_FORWARD_COUNT = 320  # images, whose time is scaled to all images
UNITS_PER_SUBJECT = 1000
IMAGE_SIZE_PX = 100


def _build_synthetic_benchmark(image_directory: Path, train_count: int, subject_count: int) -> Any:
    """Return a `TrainTestNeuralBenchmark` whose units are noisy linear functions of the pixels."""
    generator = np.random.default_rng(0)
    images = make_textures(train_count + TEST_IMAGE_COUNT, IMAGE_SIZE_PX)
    paths = [image_directory / name for name in save_images(images, image_directory)]
    pixels = images[:, ::12, ::12].reshape(len(images), -1)
    signal = pixels @ generator.normal(size=(pixels.shape[1], UNITS_PER_SUBJECT * subject_count))
    signal = ((signal - signal.mean(0)) / signal.std(0))[..., None].astype(np.float32)

    def sample_trials(mean_responses: np.ndarray, repeat_count: int) -> np.ndarray:
        return mean_responses + generator.standard_normal((*mean_responses.shape[:2], repeat_count), np.float32)

    train_trials = sample_trials(signal[:train_count], 1)
    test_trials = sample_trials(signal[train_count:], 4)
    metric = import_brainscore().load_metric("dual_ridgecv_split")
    subjects = np.repeat(range(subject_count), UNITS_PER_SUBJECT).astype(str)
    return make_reference_train_test_benchmark(
        train_trials, test_trials, paths, 8, metric, subjects, alpha_coord="subject", per_voxel_ceilings=True
    )


def _print_timed_score(implementation: str, network_name: str, train_count: int, subject_count: int) -> None:
    """Score "resnet" or "wide" with "striate" or "brainscore", and print the seconds and the score."""
    from striate.brainscore.adapters.benchmark_import import import_benchmark

    torch.manual_seed(0)
    if network_name == "resnet":
        model = striate.Model(striate.load_model(RESNET18), field_of_view=8)
        layer = "layer3"
    else:
        model = striate.Model(torch.nn.Conv2d(3, 20, 3, padding=1), striate.Preprocessing(IMAGE_SIZE_PX), 8)
        layer = "logits"
    with use_empty_cache() as directory:
        native_benchmark = _build_synthetic_benchmark(directory / "images", train_count, subject_count)
        start = time.perf_counter()
        if implementation == "striate":
            score: Any = striate.score(model, import_benchmark("Stand-in", native_benchmark), layer)
        else:
            with isolate_brainscore("Brain-Score"):
                score = native_benchmark(make_reference_model(model.module, "speed", layer, 8, size=224))
        print(time.perf_counter() - start, float(score))


def _score_in_subprocess(
    implementation: str, network_name: str, train_count: int, subject_count: int
) -> tuple[float, float, float]:
    """Return the seconds, the score and the peak memory in GB of `_print_timed_score`."""
    run = run_process(sys.executable, "-m", __name__, implementation, network_name, train_count, subject_count)
    seconds, score = map(float, run.stdout.split()[-2:])
    return seconds, score, run.peak_gb


def measure_hebart_size() -> Iterator[Row]:
    """Time striate at the size of Hebart2023_fmri, and compare it with Brain-Score at `PEER_TRAIN_COUNT` images."""
    train_count = round(HEBART_TRAIN_COUNT * TRAINING_FRACTION)
    seconds, _, peak_gb = _score_in_subprocess("striate", "resnet", train_count, 3)
    sample_seconds = time_forward(striate.load_model(RESNET18).eval(), TIMED_FORWARD_COUNT, tuned=True)
    forward_seconds = sample_seconds * (train_count + TEST_IMAGE_COUNT) / TIMED_FORWARD_COUNT
    job = f"{train_count:,} training images, 3 subjects of {UNITS_PER_SUBJECT:,} voxels, ResNet-18's `layer3`"
    baseline = f"tuned forward passes (scaled from {TIMED_FORWARD_COUNT} images)"
    yield report_overhead(job, seconds, baseline, forward_seconds, 1.5)
    yield report_value("Its peak memory", peak_gb, unit="GB")

    seconds, score, _ = _score_in_subprocess("striate", "resnet", PEER_TRAIN_COUNT, 3)
    peer_seconds, peer_score, _ = _score_in_subprocess("brainscore", "resnet", PEER_TRAIN_COUNT, 3)
    yield report_speedup(f"The same with {PEER_TRAIN_COUNT:,} training images", seconds, "Brain-Score", peer_seconds, 2)
    yield report_value("The difference between the scores", abs(score - peer_score), 1e-4, "")


def measure_papale_size() -> Iterator[Row]:
    """Time striate on a benchmark of the size of Papale2025."""
    train_count = round(22_248 * TRAINING_FRACTION)
    seconds, _, peak_gb = _score_in_subprocess("striate", "wide", train_count, 2)
    job = f"{train_count:,} training images, 2 subjects of {UNITS_PER_SUBJECT:,} units, 200,000 features"
    yield report_value(job, seconds)
    yield report_value("Its peak memory", peak_gb, 16, "GB")


if __name__ == "__main__":
    _print_timed_score(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
