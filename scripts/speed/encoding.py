"""The fit and the predictions of an encoding model against the forward pass, and the memory of a large fit."""

from collections.abc import Iterator

import numpy as np

import striate
from scripts.speed.harness import (
    RESNET18,
    Row,
    report_overhead,
    report_value,
    run_worker,
    time_call,
    time_forward,
    use_empty_cache,
)
from scripts.speed.scoring import truncate_at_layer3
from tests.support.synthetic_data import make_textures

IMAGE_COUNT = 1200
UNIT_COUNT = 100
LARGE_COUNT = 10_000
MAX_PEAK_GB = 6


def measure_encoding() -> Iterator[Row]:
    """Time a spatial fit with its five folds, and `predict`."""
    images = make_textures(IMAGE_COUNT, 112)
    responses = np.random.default_rng(0).normal(size=(IMAGE_COUNT, UNIT_COUNT))
    encoders = []
    with use_empty_cache():
        benchmark = striate.recordings(responses, images, region="V4", degrees=8, axes="stimuli,units")
        fit_seconds = time_call(
            lambda: encoders.append(striate.fit_encoding_model(RESNET18, benchmark, "layer3", field_of_view=8))
        )
        predict_seconds = time_call(lambda: encoders[0].predict(images))
    forward_seconds = time_forward(truncate_at_layer3(striate.load_model(RESNET18)), IMAGE_COUNT, tuned=True)
    job = f"ResNet-18's `layer3`, {UNIT_COUNT} units × {IMAGE_COUNT:,} images"
    yield report_overhead(f"`spatial` fit with 5 folds, {job}", fit_seconds, "tuned forward as far", forward_seconds, 2)
    yield report_overhead(f"`predict`, {job}", predict_seconds, "tuned forward as far", forward_seconds, 1.1)


def measure_encoding_memory() -> Iterator[Row]:
    """Measure the peak memory of a process that fits and saves a large encoding model."""
    with use_empty_cache() as directory:
        run = run_worker("large_encoding_fit", LARGE_COUNT, directory / "encoder.safetensors")
    job = f"Peak memory of a `spatial` fit of 8 channels, {LARGE_COUNT:,} units × {LARGE_COUNT:,} images"
    yield report_value(job, run.peak_gb, MAX_PEAK_GB, "GB")
