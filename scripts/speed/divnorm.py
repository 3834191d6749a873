"""The time and memory of divisive normalization in training."""

import contextlib
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial

import torch

from scripts.speed.harness import (
    Row,
    report_overhead,
    report_speedup,
    report_value,
    run_worker,
    time_call,
)
from striate.model_zoo.layers import DivisiveNorm2d

LAYER_SHAPES = ((64, 55), (192, 27), (384, 13))  # the channel count and the map size of AlexNet's layers


def compute_naive_divnorm(
    drive: torch.Tensor, gain: torch.Tensor, sigma: torch.Tensor, group_size: int
) -> torch.Tensor:
    """Normalize the (batch, channels, height, width) `drive` by the textbook formula, with default autograd."""
    energy = drive.square().unflatten(1, (-1, group_size))
    return (gain.view(-1, 1, 1, 1) * energy / (sigma.view(-1, 1, 1, 1) ** 2 + energy.sum(2, True))).flatten(1, 2)


@contextlib.contextmanager
def _occupy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def _measure_layer(channel_count: int, size: int, job_suffix: str = "") -> Row:
    layer = DivisiveNorm2d(channel_count)
    drive = torch.randn(128, channel_count, size, size).contiguous(memory_format=torch.channels_last)
    output_gradient = torch.randn_like(drive)
    inputs = (drive.requires_grad_(), layer.gain, layer.sigma)

    def run_step(forward: Callable[[], torch.Tensor]) -> None:
        torch.autograd.grad(forward(), inputs, output_gradient)

    seconds = time_call(partial(run_step, lambda: layer(drive)), 4)
    naive_seconds = time_call(partial(run_step, lambda: compute_naive_divnorm(*inputs, layer.group_size)), 4)
    job = f"The layer, forward and backward, 128 × {channel_count} × {size} × {size}{job_suffix}"
    return report_speedup(job, seconds, "plain formula", naive_seconds, 3)


def _run_training_steps(recipe_name: str, batch_size: int, step_count: int) -> tuple[float, int, float]:
    """Return the seconds of the fastest step, the number of parameters, and the peak memory in GB."""
    run = run_worker("training_step", recipe_name, batch_size, step_count)
    seconds, parameter_count = json.loads(run.stdout)
    return seconds, parameter_count, run.peak_gb


def measure_divnorm() -> Iterator[Row]:
    """Time the layer against the textbook formula, and training steps against those of the ReLU network."""
    for channel_count, size in LAYER_SHAPES:
        yield _measure_layer(channel_count, size)
    with _occupy_core():
        yield _measure_layer(64, 55, ", beside a busy program")
    # The heap still grows during the first steps, so the fastest step comes late.
    for architecture, batch_size, step_count, max_ratios in (
        ("alexnet", 128, 6, {"relu_divnorm": 1.1, "relu_shared": 1.1, "divnorm": 1.1, "relu_miller": 1.3}),
        ("vgg16", 16, 3, {"relu_divnorm": 1.2}),
    ):
        relu_recipe = f"{architecture}_relu_imagenet"
        relu_seconds, relu_parameter_count, relu_peak_gb = _run_training_steps(relu_recipe, batch_size, step_count)
        for variant, max_ratio in max_ratios.items():
            recipe = f"{architecture}_{variant}_imagenet"
            seconds, parameter_count, peak_gb = _run_training_steps(recipe, batch_size, step_count)
            extra_parameter_count = parameter_count - relu_parameter_count
            job = f"A float32 step of `{recipe}`, batch {batch_size}, {extra_parameter_count} more parameters"
            yield report_overhead(job, seconds, "ReLU", relu_seconds, max_ratio)
            yield report_value(f"Its peak memory, over ReLU's {relu_peak_gb:.2f} GB", peak_gb / relu_peak_gb, 1.15, "×")
