"""The overlap of image loading with the forward pass, measured with a network that sleeps in place of a device."""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor, nn

import striate
from scripts.speed.harness import Row, report_overhead, time_call, time_cold_call, use_empty_cache
from striate.model_zoo.datasets.classes import load_imagenet_synsets
from striate.model_zoo.utils.devices import fork_rng
from striate.model_zoo.utils.images import list_images

MAX_OVERHEAD = 1.15
IMAGE_COUNT = 2000
IMAGE_SIZE_PX = 500
LAYER = "features"
GRID_SIZE = 4
UNIT_COUNT = 20
DEGREES = 8


class SleepingNetwork(nn.Module):
    """A linear ImageNet classifier of a few pixels, which sleeps for `seconds_per_image` for each image."""

    def __init__(self, seconds_per_image: float) -> None:
        """Draw random weights."""
        super().__init__()
        self.seconds_per_image = seconds_per_image
        self.features = nn.Flatten()
        with fork_rng(0):
            self.classifier = nn.Linear(3 * GRID_SIZE**2, 1000)

    def forward(self, images: Tensor) -> Tensor:
        """Map (batch, 3, size, size) `images` to (batch, 1000) logits."""
        time.sleep(self.seconds_per_image * len(images))
        stride = images.shape[-1] // GRID_SIZE
        return self.classifier(self.features(images[..., ::stride, ::stride]))


def _save_images(directory: Path) -> None:
    """Write smooth random images with pixel noise, for a photograph's file size, in ImageNet's class directories."""
    generator = np.random.default_rng(0)
    noise = generator.integers(0, 32, (IMAGE_SIZE_PX, IMAGE_SIZE_PX, 3), dtype=np.uint8)
    for index, synset in zip(range(IMAGE_COUNT), itertools.cycle(load_imagenet_synsets())):
        grid = Image.fromarray(generator.integers(0, 224, (6, 6, 3), dtype=np.uint8))
        image = grid.resize((IMAGE_SIZE_PX, IMAGE_SIZE_PX), Image.Resampling.BILINEAR)
        (directory / synset).mkdir(exist_ok=True)
        Image.fromarray(np.asarray(image) + noise).save(directory / synset / f"{index}.jpg", quality=90)


def measure_overlap() -> Iterator[Row]:
    """Time `extract`, a neural score and ImageNet-top1 on a device that is as slow as one core's image loading."""
    with tempfile.TemporaryDirectory() as directory:
        _save_images(Path(directory))
        yield from _measure_jobs(Path(directory))


def _measure_jobs(directory: Path) -> Iterator[Row]:
    files = list_images(directory)
    preprocess = striate.Preprocessing()

    def load_images() -> None:
        for file in files:
            preprocess.resize(file.open())

    device_seconds = time_call(load_images)
    generator = np.random.default_rng(0)
    trials = generator.normal(size=(len(files), UNIT_COUNT, 1)) + generator.normal(size=(len(files), UNIT_COUNT, 2))
    with use_empty_cache():
        recording = striate.recordings(
            trials, directory, region="IT", degrees=DEGREES, axes="stimuli,units,repeats", image_order="natural"
        )
    jobs: dict[str, Callable[..., object]] = {
        "`extract`": partial(striate.extract, layer=LAYER, images=directory),
        "A neural score": partial(striate.score, benchmark=recording, layer=LAYER),
        "ImageNet-top1": partial(striate.score, benchmark="ImageNet-top1", images=directory, allow_chance=True),
    }
    warm_up_model = striate.Model(SleepingNetwork(0), preprocess, DEGREES)
    model = striate.Model(SleepingNetwork(device_seconds / len(files)), preprocess, DEGREES)
    for name, run_job in jobs.items():
        time_cold_call(partial(run_job, warm_up_model, device="cpu"))  # imports the job's modules
        seconds = time_cold_call(partial(run_job, model, device="cpu"))
        job = f"{name}, {len(files):,} JPEG files of {IMAGE_SIZE_PX} px"
        yield report_overhead(job, seconds, "the sleeping network", device_seconds, MAX_OVERHEAD)
