"""The sparseness and redundancy of each divisive normalization (DN) layer's input and output."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.metrics.bootstrap import compute_confidence_interval
from striate.model_zoo.layers import DivisiveNorm2d, MillerNorm2d, default_group_size
from striate.model_zoo.utils.errors import IncompatibleModelError
from striate.model_zoo.utils.images import ImageLoader
from striate.model_zoo.utils.storage import Json

STAGES = ("drive", "squared", "normalized")
ELEMENTS_PER_CHUNK = 1 << 20  # the float64 copies of a whole batch would not fit in the cache


def compute_sparseness(rates: Tensor, axis: int) -> Tensor:
    """Return Vinje & Gallant's index along `axis` of non-negative `rates`: 0 if all are equal, 1 if one is active."""
    activity_ratio = rates.mean(axis).square() / rates.square().mean(axis)
    return (1 - activity_ratio) / (1 - 1 / rates.shape[axis])


def compute_within_group_correlation(energy: Tensor, group_size: int) -> Tensor:
    """Return the (images,) mean Pearson r between two channels of a group, for (images, channels, positions)."""
    centred = energy - energy.mean(2, keepdim=True)
    groups = (centred * centred.square().sum(2, keepdim=True).rsqrt()).unflatten(1, (-1, group_size))
    correlations = groups @ groups.mT
    rows, columns = torch.triu_indices(group_size, group_size, 1)
    return correlations[..., rows, columns].nanmean((1, 2))


def measure_sharpening(runner: ModelRunner, image_loaders: Sequence[ImageLoader]) -> list[Json]:
    """Return a row for each DN layer and measure, with a 95% CI of the change over images.

    Squaring alone increases sparseness, so the change is relative to the squared drive, and not to the drive.
    """
    rows = []
    for (layer_name, measure_name), batches in _record_measures(runner, image_loaders).items():
        values = torch.cat(batches).numpy()
        values = values[np.isfinite(values).all(1)]
        if len(values) < 2:
            continue
        _, squared, normalized = values.T
        changes = normalized - squared
        interval = compute_confidence_interval(changes.mean(), changes.std(ddof=1) / np.sqrt(len(changes)))
        means = dict(zip(STAGES, values.mean(0), strict=True))
        rows.append(
            {"layer": layer_name, "measure": measure_name, **means, "change": changes.mean(), "interval": interval}
        )
    if not rows:
        raise IncompatibleModelError("`images` must contain at least two images that are not blank. Pass other images.")
    return rows


def _record_measures(runner: ModelRunner, image_loaders: Sequence[ImageLoader]) -> dict[tuple[str, str], list[Tensor]]:
    """Return batches of (images, stages) values, by DN layer and measure."""
    norms = {}
    for name, layer in runner.unpooled_layers.items():
        module = runner.model.module.get_submodule(layer.path)
        if isinstance(module, DivisiveNorm2d | MillerNorm2d):
            norms[name] = module
    if not norms:
        raise IncompatibleModelError(f"{runner.model.name} has no divisive normalization. Try cnn2_divnorm_cifar10.")
    batches = defaultdict(list)
    latest_drives: dict[nn.Module, Tensor] = {}

    def store_drive(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        latest_drives[norm] = inputs[0]

    def record_batch(layer_name: str, output: Tensor) -> None:
        norm = norms[layer_name]
        layer = runner.unpooled_layers[layer_name]
        drive = latest_drives.pop(norm)
        drive = layer.move_batch_first(drive, drive.numel() // layer.feature_count)
        drive = drive[-len(output) :]  # a retry omits the images that were already recorded
        drive, output = drive.flatten(0, -4), output.flatten(0, -4)  # each frame of a video model counts as an image
        chunk_size = max(1, ELEMENTS_PER_CHUNK // output[0].numel())
        for drive_chunk, output_chunk in zip(drive.split(chunk_size), output.split(chunk_size), strict=True):
            for measure_name, values in _compute_measures(norm, drive_chunk, output_chunk).items():
                batches[layer_name, measure_name].append(torch.stack(values, dim=1))

    with contextlib.ExitStack() as hooks:
        for norm in set(norms.values()):
            hooks.enter_context(norm.register_forward_pre_hook(store_drive))
        runner.record_images(image_loaders, [runner.unpooled_layers[name] for name in norms], record_batch)
    return batches


def _compute_measures(norm: nn.Module, drive: Tensor, output: Tensor) -> dict[str, list[Tensor]]:
    """Return each measure's (images,) values at each of `STAGES`, from the input and output of `norm`."""
    drive = drive.flatten(2).cpu().double()  # MPS has no float64
    stages = (drive.abs(), drive.square(), output.flatten(2).cpu().double().abs())
    channel_count = drive.shape[1]
    max_group_size = getattr(norm, "group_size", None) or default_group_size(channel_count)
    group_size = max(size for size in range(1, max_group_size + 1) if channel_count % size == 0)
    return {
        "sparseness over channels": [compute_sparseness(stage, 1).nanmean(1) for stage in stages],
        "sparseness over positions": [compute_sparseness(stage, 2).nanmean(1) for stage in stages],
        "correlation within a group": [compute_within_group_correlation(stage, group_size) for stage in stages],
    }
