"""The corruptions against `imagecorruptions-imaug`, and complete robustness scores."""

import multiprocessing
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import striate
from scripts.speed.harness import (
    RESNET18,
    STRIATE,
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
from striate.benchmarks.robustness.corruptions.batch import ImageBatch
from striate.benchmarks.robustness.corruptions.transforms import corrupt_batch
from striate.benchmarks.robustness.datasets import CLEAN, DATASETS, read_clean_images, select_variants
from striate.benchmarks.robustness.experiment import BATCH_SIZES
from striate.model_zoo.utils.cpu_cores import count_available_cores
from tests.support.environment import DATA_DIRECTORY

IMAGE_DIRECTORY = DATA_DIRECTORY / "imagenet-val-1300"
VARIANTS = select_variants(None, None)


def load_clean_sample(image_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (images, 224, 224, 3) ImageNet validation images, and their synsets."""
    selection = read_clean_images(IMAGE_DIRECTORY, DATASETS["ImageNet"], VARIANTS).sample_images(image_count, 0)
    images = np.stack([selection.stored_variants[CLEAN].load_pixels(index) for index in selection.image_indices])
    return images, selection.labels[selection.image_indices]


def _corrupt_with_peer(name: str, severity: int, image: np.ndarray) -> None:
    import imagecorruptions

    imagecorruptions.corrupt(image, severity, name)


def measure_corruptions() -> Iterator[Row]:
    """Time every corruption at every severity against `imagecorruptions`."""
    images, _ = load_clean_sample(BATCH_SIZES[224])
    batch = ImageBatch(torch.from_numpy(images), torch.device("cpu"))
    peer_seconds: dict[str, float] = defaultdict(float)
    with multiprocessing.get_context("spawn").Pool(count_available_cores()) as pool:  # the peer is single-threaded
        pool.map(partial(_corrupt_with_peer, "glass_blur", 1), images, 1)  # triggers its JIT compilation
        for name, severity in VARIANTS:
            peer_seconds[name] += time_call(partial(pool.map, partial(_corrupt_with_peer, name, severity), images))
    seconds: dict[str, float] = defaultdict(float)
    for name, severity in VARIANTS:
        seconds[name] += time_call(partial(corrupt_batch, batch, name, severity, 224), 2)
    peer = "the package, on every core"
    job = f"All 95 variants of {len(images)} images"
    yield report_speedup(job, sum(seconds.values()), peer, sum(peer_seconds.values()), 10)
    closest_name = min(seconds, key=lambda name: peer_seconds[name] / seconds[name])
    yield report_speedup(f"The closest, `{closest_name}`", seconds[closest_name], peer, peer_seconds[closest_name], 1)


def measure_robustness() -> Iterator[Row]:
    """Time a robustness score against the forward pass, and measure its memory at two sizes."""
    image_count = 48
    network = striate.load_model(RESNET18)
    benchmark = "ImageNet-C-regenerated"
    seconds = time_cold_call(lambda: striate.score(RESNET18, benchmark, images=IMAGE_DIRECTORY, limit=image_count))
    job = f"ResNet-18 on {image_count} images × 96 versions"
    yield report_overhead(job, seconds, "bare forward", time_forward(network, 96 * image_count, tuned=False), 1.15)
    yield report_overhead(job, seconds, "tuned forward", time_forward(network, 96 * image_count, tuned=True))
    for limit in (130, 1300):
        options = ["--images", IMAGE_DIRECTORY, "--limit", limit, "--corruptions", "fog", "--severities", 3, "--json"]
        with use_empty_cache():
            run = run_process(STRIATE, "score", RESNET18, benchmark, *options)
        yield report_value(f"Peak memory with {limit:,} images", run.peak_gb, unit="GB")
