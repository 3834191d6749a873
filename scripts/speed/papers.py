"""Citations and reports from stored results."""

from collections.abc import Iterator
from pathlib import Path

import striate
from scripts.speed.harness import (
    STRIATE,
    Row,
    report_value,
    run_process,
    use_empty_cache,
)
from striate.model_zoo.catalogue import load_model_cards
from striate.model_zoo.checkpoint import load_checkpoint, save_checkpoint

BENCHMARKS = [
    "CoenCagli2015.V1-pls",
    "Cowley2023.V4-pls",
    "Kriegeskorte2008_fmri.IT-rdm",
    "Ringach2002.V1-tuning",
    "filters-color",
]


def save_untrained_checkpoints(model_name: str, seed_count: int, directory: Path) -> list[Path]:
    """Save a zoo model's architecture with the random weights of each seed, and return the paths."""
    _, metadata = load_checkpoint(load_model_cards()[model_name].weights_path)
    paths = [directory / f"seed{seed}.safetensors" for seed in range(seed_count)]
    for seed, path in enumerate(paths):
        save_checkpoint(path, metadata.build_module(seed), metadata)
    return paths


def measure_citations() -> Iterator[Row]:
    """Time `striate cite` and `striate report` on the stored results of 20 untrained models."""
    with use_empty_cache() as directory:
        paths = save_untrained_checkpoints("cnn2_divnorm_cifar10", 20, directory)
        for path in paths:
            striate.score(path, BENCHMARKS)
        run = run_process(STRIATE, "cite", paths[0])
        yield report_value("`striate cite`, one model on five benchmarks", run.seconds, 1)
        run = run_process(STRIATE, "cite", *paths)
        yield report_value("`striate cite`, 20 models", run.seconds, 1)
        run = run_process(STRIATE, "report", *paths, "-o", directory / "report.html")
        yield report_value("`striate report`, 20 models", run.seconds, 10)
