"""Activation extraction against thingsvision, and the training monitor."""

import time
from collections.abc import Iterator

import numpy as np
import torch
import torchvision

import striate
from scripts.speed.harness import (
    RESNET18,
    V4_BENCHMARK,
    Row,
    report_overhead,
    report_speedup,
    report_value,
    run_worker,
    time_call,
    time_forward,
    use_empty_cache,
)
from scripts.speed.scoring import truncate_at_layer3
from tests.support.environment import REPOSITORY
from tests.support.synthetic_data import make_textures, save_images

IMAGE_COUNT = 256
LAYER = "layer3"


def measure_extraction() -> Iterator[Row]:
    """Time `striate.extract` against thingsvision, and compare their activations."""
    network = torchvision.models.resnet50().eval()
    network.load_state_dict(striate.load_model("timm:resnet50.tv_in1k").state_dict())
    with use_empty_cache() as directory:
        save_images(make_textures(IMAGE_COUNT, 400), directory / "images", "{:04}.jpg")
        torch.save(network.state_dict(), directory / "weights.pt")
        start = time.perf_counter()
        activations = np.asarray(striate.extract(network, LAYER, images=directory / "images"))
        seconds = time.perf_counter() - start
        peer_python = REPOSITORY / ".venv-thingsvision/bin/python"
        peer_run = run_worker("thingsvision_extraction", directory, LAYER, python=peer_python)
        difference = np.abs(activations - np.load(directory / "reference.npy")).max()
    job = f"ResNet-50's `{LAYER}` for {IMAGE_COUNT} JPEG files, Python"
    yield report_speedup(job, seconds, "thingsvision", float(peer_run.stdout.split()[-1]), 1.5)
    yield report_value("The largest difference between their values", difference, 1e-3, "")


def measure_monitor() -> Iterator[Row]:
    """Time one call of a `Monitor` against the forward pass."""
    network = striate.load_model(RESNET18)
    with use_empty_cache():
        seconds = time_call(striate.Monitor(network, V4_BENCHMARK, LAYER), 3)
    forward_seconds = time_forward(truncate_at_layer3(network), 640, tuned=True)
    job = "A monitor's call, ResNet-18's `layer3` on V4"
    yield report_overhead(job, seconds, "tuned forward as far", forward_seconds, 1.1)
