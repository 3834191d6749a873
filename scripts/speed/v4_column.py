"""The leaderboard's V4 column, against the forward passes over its images."""

from collections.abc import Iterator

import striate
from scripts.speed.harness import RESNET18, Row, report_overhead, time_cold_call, time_forward
from striate.benchmarks.catalogue import find_benchmark

TIMED_IMAGE_COUNT = 520


def measure_v4_column() -> Iterator[Row]:
    """Time `Cowley2026.V4-pls` on one layer, including its ceilings and intervals."""
    benchmark = find_benchmark("Cowley2026.V4-pls")
    sample_seconds = time_forward(striate.load_model(RESNET18), TIMED_IMAGE_COUNT, tuned=True)
    forward_seconds = sample_seconds * benchmark.image_count / TIMED_IMAGE_COUNT
    seconds = time_cold_call(lambda: striate.score(RESNET18, benchmark, layer="layer3"))
    job = "The V4 column, ResNet-18's `layer3`"
    yield report_overhead(job, seconds, "whole network, tuned (a tenth timed)", forward_seconds, 1.2)
