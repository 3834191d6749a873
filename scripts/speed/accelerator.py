"""Scores and the DN layer on a CUDA device. These groups need neither Brain-Score nor a peer.

The network is ResNet-50 with random weights, which do not affect the time. Each score runs in this process with an
empty cache, after a warm-up on other data. Its reference is the forward passes alone, on the same device.
"""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from PIL import Image
from torch import Tensor, nn

import striate
from scripts.speed.divnorm import LAYER_SHAPES, compute_naive_divnorm
from scripts.speed.harness import (
    V4_BENCHMARK,
    Row,
    report_overhead,
    report_speedup,
    report_value,
    time_call,
    time_cold_call,
    use_empty_cache,
)
from striate.benchmarks.catalogue import filter_by_role, load_catalogue
from striate.benchmarks.robustness.datasets import select_variants
from striate.model_zoo.datasets.classes import load_imagenet_synsets
from striate.model_zoo.layers import DivisiveNorm2d
from striate.model_zoo.utils.devices import fork_rng, use_full_precision

DEVICE = "cuda"
LAYER = "layer3"
V1_BENCHMARK = "CoenCagli2015.V1-pls"
REPORTING_BENCHMARKS = [V1_BENCHMARK, V4_BENCHMARK, "Kriegeskorte2008_fmri.IT-rdm"]
CORRUPTION_BENCHMARK = "ImageNet-C-regenerated"
MAX_OVERHEAD = 2
MAX_SCORE_DIFFERENCE = 1e-3

REFERENCE_BATCH_SIZE = 128
REFERENCE_BATCH_COUNT = 4
JPEG_SIZE_PX = 500
GRID_SHAPE = (6, 6, 3)  # each synthetic image is a random grid of this shape, upsampled
TRAIN_IMAGE_COUNT = 8640
SUBSET_TRAIN_IMAGE_COUNT = 300
TEST_IMAGE_COUNT = 100
UNIT_COUNT = 3000
CLASS_COUNT = 8
CLEAN_IMAGE_COUNT = 256
SUBSET_CLEAN_IMAGE_COUNT = 16
DIVNORM_BATCH_SIZE = 128
DIVNORM_STEP_COUNT = 20


def _create_network() -> Any:
    with fork_rng(0):
        return torchvision.models.resnet50().eval()


def _create_trunk() -> nn.Module:
    """Return the network's stages up to and including `LAYER`."""
    names, stages = zip(*_create_network().named_children(), strict=True)
    return nn.Sequential(*stages[: names.index(LAYER) + 1])


def _time_on_device(function: Callable[[], object], call_count: int) -> float:
    """Return the mean seconds of `call_count` consecutive calls: the best of three runs, with their queued kernels."""

    def run_calls() -> None:
        for _ in range(call_count):
            function()
        torch.get_device_module(DEVICE).synchronize()

    return time_call(run_calls, 3) / call_count


def _time_device_forward(module: nn.Module, image_count: int) -> float:
    """Return the seconds of forward passes over `image_count` images, extrapolated from a few batches.

    The precision is that of a score: float32 without TF32. The batch is preprocessed and already on the device, and
    the memory format is the faster of the two.
    """
    batch_seconds = []
    for memory_format in (torch.contiguous_format, torch.channels_last):
        module.to(device=DEVICE, memory_format=memory_format)  # type: ignore[call-overload]
        batch = torch.randn(REFERENCE_BATCH_SIZE, 3, 224, 224, device=DEVICE).contiguous(memory_format=memory_format)
        with torch.no_grad(), use_full_precision():
            batch_seconds.append(_time_on_device(partial(module, batch), REFERENCE_BATCH_COUNT))
    return min(batch_seconds) * image_count / REFERENCE_BATCH_SIZE


@cache
def _warm_up() -> None:
    """Load the modules and the CUDA libraries that a score uses, once in each process."""
    with use_empty_cache():
        striate.score(_create_network(), "simulated.V1-pls", LAYER, metric=["pls", "ridgecv", "rdm"], device=DEVICE)


def _report_score_time(
    job: str, score: Callable[..., object], reference_module: nn.Module, image_count: int
) -> Iterator[Row]:
    """Time `score(device=DEVICE)` against the forward passes of `reference_module` over `image_count` images."""
    _warm_up()
    seconds = time_cold_call(partial(score, device=DEVICE))
    forward_seconds = _time_device_forward(reference_module, image_count)
    yield report_overhead(job, seconds, f"forward passes, {image_count:,} images", forward_seconds, MAX_OVERHEAD)


def _report_score_difference(job: str, score: Callable[..., Any]) -> Row:
    """Return the absolute difference between the results of `score(device=...)` on `DEVICE` and on the CPU."""
    with use_empty_cache():
        device_score = score(device=DEVICE).score
    with use_empty_cache():
        cpu_score = score(device="cpu").score
    difference = abs(device_score - cpu_score)
    return report_value(f"{job}: difference from the CPU's {cpu_score:.4f}", difference, MAX_SCORE_DIFFERENCE, "")


def _save_jpegs(grids: np.ndarray, paths: list[Path]) -> None:
    """Upsample each uint8 grid, add pixel noise for a photograph's file size, and save it, in parallel."""
    noise = np.random.default_rng(0).integers(0, 32, (JPEG_SIZE_PX, JPEG_SIZE_PX, 3), dtype=np.uint8)

    def save_jpeg(grid: np.ndarray, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        image = Image.fromarray(grid).resize((JPEG_SIZE_PX, JPEG_SIZE_PX), Image.Resampling.BILINEAR)
        Image.fromarray(np.asarray(image) + noise).save(path, quality=90)

    with ThreadPoolExecutor() as pool:
        list(pool.map(save_jpeg, grids, paths))


def _draw_grids(count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, 224, (count, *GRID_SHAPE), dtype=np.uint8)


@contextlib.contextmanager
def _simulate_recording(train_count: int) -> Iterator[Callable[[], Any]]:
    """Write JPEG files and yield a function that reads them as a benchmark. Units are linear in the images' grids."""
    generator = np.random.default_rng(0)
    grids = _draw_grids(train_count + TEST_IMAGE_COUNT, seed=1)
    regressors = grids.reshape(len(grids), -1).astype(np.float32)
    signal = regressors @ generator.standard_normal((regressors.shape[1], UNIT_COUNT), np.float32)
    signal = (signal - signal.mean(0)) / signal.std(0)
    trials = signal[..., None] + generator.standard_normal((*signal.shape, 2), np.float32)
    split = ["train"] * train_count + ["test"] * TEST_IMAGE_COUNT
    with tempfile.TemporaryDirectory() as directory:
        _save_jpegs(grids, [Path(directory, f"{index:05}.jpg") for index in range(len(grids))])
        options: dict[str, Any] = {"region": "IT", "degrees": 8, "axes": "stimuli,units,repeats", "split": split}
        yield partial(striate.recordings, trials, directory, image_order="natural", **options)


@contextlib.contextmanager
def _simulate_classification(image_count: int) -> Iterator[Callable[..., Any]]:
    """Write JPEG files in class directories, and yield a function that scores the network under corruption.

    The images of a class share a colour. The output layer is set to a nearest-centroid classifier, because a random
    one would score 0 on every device.
    """
    labels = np.arange(image_count) % CLASS_COUNT
    colours = _draw_grids(CLASS_COUNT, seed=2)[:, :1, :1]
    grids = _draw_grids(image_count, seed=3) // 2 + colours[labels] // 2
    synsets = load_imagenet_synsets()
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, synsets[label], f"{index:05}.jpg") for index, label in enumerate(labels)]
        _save_jpegs(grids, paths)
        preprocess = striate.Preprocessing()
        network = _create_network()
        _fit_output_layer(network, torch.stack([preprocess(Image.open(path)) for path in paths[:CLASS_COUNT]]))
        yield partial(striate.score, network, CORRUPTION_BENCHMARK, images=directory, allow_chance=True)


@torch.no_grad()
def _fit_output_layer(network: Any, prototypes: Tensor) -> None:
    """Make output i of `network` the largest where its features have the largest cosine with `prototypes[i]`'s."""
    output_layer = network.fc
    network.fc = nn.Identity()
    features = network(prototypes)
    output_layer.weight.zero_()
    output_layer.bias.zero_()
    output_layer.weight[: len(features)] = nn.functional.normalize(features)
    network.fc = output_layer


def measure_score() -> Iterator[Row]:
    """Time the score of one layer on V4."""
    score = partial(striate.score, _create_network(), V4_BENCHMARK, LAYER)
    image_count = load_catalogue()[V4_BENCHMARK].image_count
    yield from _report_score_time(f"`{LAYER}` on V4", score, _create_trunk(), image_count)


def measure_first_score() -> Iterator[Row]:
    """Time a first score on V1, V4 and IT, with its layer search."""
    score = partial(striate.score, _create_network(), REPORTING_BENCHMARKS)
    benchmarks = [*filter_by_role("choosing"), *(load_catalogue()[name] for name in REPORTING_BENCHMARKS)]
    image_count = sum(benchmark.image_count for benchmark in benchmarks)
    job = "A first score on V1, V4 and IT, with the layer search"
    yield from _report_score_time(job, score, _create_network(), image_count)


def measure_ridgecv() -> Iterator[Row]:
    """Time `ridgecv` on a simulated recording of the size of Hebart2023_fmri."""
    with _simulate_recording(TRAIN_IMAGE_COUNT) as read_recording:
        benchmarks = []
        reading_seconds = time_cold_call(lambda: benchmarks.append(read_recording()))
        yield report_value(f"`recordings`: {TRAIN_IMAGE_COUNT:,} training images of {JPEG_SIZE_PX} px", reading_seconds)
        score = partial(striate.score, _create_network(), benchmarks[0], LAYER, metric="ridgecv")
        job = f"`ridgecv` from `{LAYER}` to their {UNIT_COUNT:,} units"
        yield from _report_score_time(job, score, _create_trunk(), TRAIN_IMAGE_COUNT + TEST_IMAGE_COUNT)


def measure_corruptions() -> Iterator[Row]:
    """Time a robustness score on every corruption and severity."""
    variant_count = 1 + len(select_variants(None, None))  # with the clean images
    with _simulate_classification(CLEAN_IMAGE_COUNT) as score:
        job = f"`{CORRUPTION_BENCHMARK}`: {CLEAN_IMAGE_COUNT} images × {variant_count} variants"
        yield from _report_score_time(job, score, _create_network(), CLEAN_IMAGE_COUNT * variant_count)


def measure_agreement() -> Iterator[Row]:
    """Compare the four scores with the CPU's. All but the first use a subset, which each row states."""
    score = partial(striate.score, _create_network())
    yield _report_score_difference(f"`{LAYER}` on V4", partial(score, V4_BENCHMARK, LAYER))
    with _simulate_recording(SUBSET_TRAIN_IMAGE_COUNT) as read_recording:
        job = f"`ridgecv` on {SUBSET_TRAIN_IMAGE_COUNT} training images"
        yield _report_score_difference(job, partial(score, read_recording(), LAYER, metric="ridgecv"))
    with _simulate_classification(SUBSET_CLEAN_IMAGE_COUNT) as score_corruptions:
        job = f"Every corruption at severity 3, {SUBSET_CLEAN_IMAGE_COUNT} images"
        yield _report_score_difference(job, partial(score_corruptions, severities="3"))
    yield _report_score_difference("A first score on V1, with the layer search", partial(score, V1_BENCHMARK))


def _measure_layer(channel_count: int, size: int) -> Iterator[Row]:
    layer = DivisiveNorm2d(channel_count).to(DEVICE)
    channels_last_shape = (DIVNORM_BATCH_SIZE, size, size, channel_count)
    drive, output_gradient = torch.randn(2, *channels_last_shape, device=DEVICE).movedim(-1, 2)
    inputs = (drive.requires_grad_(), layer.gain, layer.sigma)

    def run_layer() -> None:
        torch.autograd.grad(layer(drive), inputs, output_gradient)

    def run_formula() -> None:
        torch.autograd.grad(compute_naive_divnorm(*inputs, layer.group_size), inputs, output_gradient)

    first_call_seconds = time_call(run_layer)
    seconds = _time_on_device(run_layer, DIVNORM_STEP_COUNT)
    formula_seconds = _time_on_device(run_formula, DIVNORM_STEP_COUNT)
    job = f"DN, forward and backward, {DIVNORM_BATCH_SIZE} × {channel_count} × {size} × {size}"
    yield report_speedup(job, seconds, "plain formula", formula_seconds, 3)
    yield report_value("Its first call, with any compilation", first_call_seconds)


def measure_divnorm() -> Iterator[Row]:
    """Time the DN layer against the plain formula under autograd, in float32 and the channels-last format."""
    for channel_count, size in LAYER_SHAPES:
        yield from _measure_layer(channel_count, size)
