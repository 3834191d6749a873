"""The leaderboard's columns, through the command line."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from PIL import Image
from torch import nn

import striate
from scripts.speed.harness import (
    STRIATE,
    ProcessRun,
    Row,
    report_overhead,
    report_speedup,
    report_value,
    run_process,
    time_call,
    time_cold_call,
    time_forward,
    use_empty_cache,
)
from striate.benchmarks.base import Benchmark
from striate.benchmarks.behavior.family import COLUMNS
from striate.benchmarks.tuning.marques.family import MARQUES_BENCHMARKS
from striate.model_zoo.layers import V1Cells
from tests.support import reference_gratings
from tests.support.brainscore_objects import make_reference_model
from tests.support.environment import DATA_DIRECTORY

MODEL = "timm:resnet50.tv_in1k"
TIMED_GRATING_COUNT = 192
BEHAVIOR_IMAGE_COUNT = 2 * (160 + 160 + 1280)  # each image at two sizes


def _score_columns(benchmarks: Sequence[Benchmark], *options: str) -> tuple[ProcessRun, float]:
    """Run `striate score`, and return the largest difference from the leaderboard's row for the same weights too."""
    with use_empty_cache():
        run = run_process(STRIATE, "score", MODEL, *(benchmark.id for benchmark in benchmarks), *options, "--json")
    site_scores = pd.read_csv(DATA_DIRECTORY / "leaderboard-2024-12/scores.csv", index_col=0).loc["resnet50_tutorial"]
    differences = [abs(result["score"] - float(site_scores[result["benchmark"]])) for result in json.loads(run.stdout)]
    return run, max(differences)


def _estimate_brainscore_seconds() -> float:
    """Extrapolate Brain-Score's time to present all gratings and record the layer, without its analysis."""
    from brainscore_vision.benchmark_helpers.screen import place_on_screen

    gratings = np.concatenate(list(reference_gratings.load_parameters().values()))
    sample = gratings[np.random.default_rng(0).choice(len(gratings), TIMED_GRATING_COUNT)]
    stimuli = reference_gratings.create_stimulus_set("speed", sample)
    model = make_reference_model(striate.load_model(MODEL), "speed", "layer2", 8, size=224)
    with use_empty_cache() as directory:
        stimuli.stimulus_paths = {name: str(directory / f"{name}.png") for name in stimuli["stimulus_id"]}
        for grating, path in zip(sample, stimuli.stimulus_paths.values(), strict=True):
            Image.fromarray(reference_gratings.render_grating(grating)).save(path)
        model.start_recording("V1", [(70, 170)])
        sample_seconds = time_call(lambda: model.look_at(place_on_screen(stimuli, 8)))
    return sample_seconds * len(gratings) / TIMED_GRATING_COUNT


def measure_v1_columns() -> Iterator[Row]:
    """Time the V1 columns against Brain-Score, and compare their scores with the leaderboard's."""
    run, difference = _score_columns(MARQUES_BENCHMARKS, "--layer", "layer2")
    peer = f"Brain-Score's recording alone ({TIMED_GRATING_COUNT} of 9,097 gratings timed)"
    yield report_speedup(
        "The 15 V1 columns, ResNet-50's `layer2`", run.seconds, peer, _estimate_brainscore_seconds(), 10
    )
    yield report_value("Its peak memory", run.peak_gb, 3, "GB")
    yield report_value("The largest difference from the leaderboard", difference, 0.015, "")


def measure_cortex_columns() -> Iterator[Row]:
    """Time the V1 columns on cells whose surrounds span the image, in a flagship and as a bare layer."""
    benchmark_ids = [benchmark.id for benchmark in MARQUES_BENCHMARKS]
    with use_empty_cache():
        run = run_process(STRIATE, "score", "convnext_cortex", *benchmark_ids, "--layer", "front_end.v1")
    yield report_value("The 15 V1 columns of `convnext_cortex`, command line", run.seconds, 30)
    model = striate.Model(nn.Sequential(V1Cells()), striate.Preprocessing(), 8)
    seconds = time_cold_call(lambda: striate.score(model, benchmark_ids, "0"))
    yield report_value("The 15 V1 columns of a bare `V1Cells`", seconds, 30)
    with use_empty_cache() as directory:
        run = run_process(STRIATE, "demo", "--output", directory / "demo.html")
    yield report_value("`striate demo`, with its report", run.seconds, 60)


def measure_behavior_columns() -> Iterator[Row]:
    """Time the behavioural columns against the forward pass, and compare their scores with the leaderboard's."""
    run, difference = _score_columns(COLUMNS)
    forward_seconds = time_forward(striate.load_model(MODEL), 320, tuned=True) * BEHAVIOR_IMAGE_COUNT / 320
    job = "The 8 behavioural columns, ResNet-50"
    yield report_overhead(job, run.seconds, "tuned forward (a tenth timed)", forward_seconds, 1.15)
    yield report_value("The largest difference from the leaderboard", difference, 0.002, "")
