"""The inference and training time of a front end."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from PIL import Image

import striate
from scripts.flagships import get_base_name
from scripts.speed.harness import (
    RESNET18,
    STRIATE,
    Row,
    report_overhead,
    report_value,
    run_process,
    time_call,
    use_empty_cache,
)
from striate.model_zoo.catalogue import load_model_cards
from striate.model_zoo.utils.allocator import keep_freed_memory
from tests.support.synthetic_data import make_textures


@torch.no_grad()
def measure_inference() -> Iterator[Row]:
    """Time the forward pass of each ImageNet model of the zoo against that of its base."""
    keep_freed_memory()
    for name, card in load_model_cards().items():
        if "imagenet" not in card.labels_seen:
            continue
        base_name = get_base_name(name)
        for label, batch_size, memory_format in (
            ("a tuned batch of 8", 8, torch.channels_last),
            ("one image, bare", 1, torch.contiguous_format),
        ):
            images = torch.randn(batch_size, 3, 224, 224).contiguous(memory_format=memory_format)
            networks = [striate.load_model(model).to(memory_format=memory_format) for model in (name, base_name)]
            # Interleaved, so that a change in the machine's load affects both.
            durations = []
            for _ in range(10):
                durations.append([time_call(partial(network, images)) for network in networks])
            seconds, base_seconds = np.min(durations, axis=0)
            yield report_overhead(f"`{name}`, {label}", seconds, "its base", base_seconds, 1.25)


def measure_retrofit() -> Iterator[Row]:
    """Time `striate retrofit` on synthetic images, since the time depends on their size and not on their content."""
    with use_empty_cache() as directory:
        image_directory = directory / "photographs"
        image_directory.mkdir()
        for seed in range(1000):
            Image.fromarray(make_textures(1, 500, seed)[0, :375]).save(image_directory / f"{seed}.jpg", quality=95)
        options = ("--front-end", "both", "--data", image_directory, "-o", directory / "out")
        run = run_process(STRIATE, "retrofit", RESNET18, *options)
    job = f"`striate retrofit {RESNET18} --front-end both`, on 1,000 images of 500 × 375"
    yield report_value(job, run.seconds / 60, 20, "min")
    yield report_value("Its peak memory", run.peak_gb, None, "GB")
