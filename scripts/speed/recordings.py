"""Large user recordings."""

import os
import time
from collections.abc import Iterator
from unittest import mock

import numpy as np
import pandas as pd

import striate
from scripts.speed.harness import (
    STRIATE,
    ProcessRun,
    Row,
    report_overhead,
    report_value,
    run_process,
    use_empty_cache,
)
from tests.support.synthetic_data import make_textures, save_images

MODEL_SOURCE = """
import striate
from torch import manual_seed, nn

def build():
    manual_seed(0)
    layers = nn.Conv2d(3, 16, 5, 2, 2), nn.Tanh()
    return striate.Model(nn.Sequential(*layers), striate.Preprocessing(32), 4)
"""


def _run_command(
    image_count: int, unit_count: int, repeat_count: int, *options: str, command: str = "score"
) -> ProcessRun:
    """Run one command on synthetic recordings, with a layer of 4,096 features."""
    with use_empty_cache() as directory:
        images = make_textures(image_count)
        generator = np.random.default_rng(0)
        signal = images[:, ::4, ::4].reshape(image_count, -1) @ generator.normal(size=(192, unit_count))
        trials = (signal / signal.std(0))[..., None] + generator.normal(size=(image_count, unit_count, repeat_count))
        np.save(directory / "images.npy", images)
        np.save(directory / "responses.npy", trials.astype(np.float32))
        (directory / "net.py").write_text(MODEL_SOURCE)
        model_arguments = [f"{directory}/net.py:build", "--layer", "1"] if command == "score" else []
        file_arguments = ["--responses", directory / "responses.npy", "--images", directory / "images.npy"]
        return run_process(
            STRIATE, command, *model_arguments, *file_arguments, "--region", "V4", "--degrees", 4, *options
        )


def _time_wide_table(column_count: int) -> float:
    """Return the CPU seconds to read a CSV file with 100 rows, which has 7 MB for 10,000 columns."""
    with use_empty_cache() as directory:
        image_names = save_images(make_textures(100), directory / "images")
        responses = np.random.default_rng(0).normal(10, 1, (100, column_count)).round(4)
        pd.DataFrame(responses, pd.Index(image_names, name="image")).add_prefix("u").to_csv(directory / "a.csv")
        read_recordings = striate.recordings  # imported before the timer starts
        start = time.process_time()
        read_recordings(directory / "a.csv", directory / "images", region="V4", degrees=4)
        return time.process_time() - start


def measure_recordings() -> Iterator[Row]:
    """Time scoring, inspecting and reading recordings with many units or images."""
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
        run = _run_command(300, 50_000, 3)
    yield report_value("300 images × 50,000 voxels × 3 repeats, one thread", run.seconds, 12)
    for metric in ("pls", "ridge"):  # with slightly fewer and slightly more images than features
        baseline_run = _run_command(4000, 100, 1, "--metric", metric)
        run = _run_command(4200, 100, 1, "--metric", metric)
        job = f"`{metric}`, 4,200 images × 4,096 features"
        yield report_overhead(job, run.seconds, "4,000 images", baseline_run.seconds, 1.5)
    run = _run_command(10_000, 100, 1, "--metric", "rdm")
    yield report_value("`rdm`, 10,000 images", run.seconds, 25)
    yield report_value("`rdm`, 10,000 images: peak memory", run.peak_gb, 4, "GB")
    run = _run_command(640, 100, 10, command="inspect")
    yield report_value("`inspect`, 640 images × 100 units × 10 repeats", run.seconds, 1.5)
    seconds = _time_wide_table(10_000)
    yield report_value("Reading a 7 MB CSV file with 10,000 columns: CPU time", seconds, 2)
    yield report_overhead("Reading 100,000 columns: CPU time", _time_wide_table(100_000), "10,000 columns", seconds, 15)
