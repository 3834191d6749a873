"""The figure of a layer's response strength at each image position."""

import os
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor
from torch.nn import functional

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.response_source import TorchResponseSource
from striate.benchmarks.activations.visible_region import Box, measure_visible_region
from striate.benchmarks.presentation.style import create_subplots
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import ImageFile


def draw_activation_maps(
    runners: Sequence[ModelRunner], image: str | os.PathLike[str] | Image.Image | None, layer: str | None
) -> Figure:
    """Draw `image` beside the response strength of one or two models, and the difference between two."""
    if image is None:
        raise StriateError("Activation maps require an image. Pass `image=FILE`.")
    if len(runners) > 2:
        raise StriateError(f"Activation maps take one or two models; got {len(runners)}.")
    if not isinstance(image, Image.Image):
        image = ImageFile(str(image), Path(image).read_bytes).open()
    layer_names = [_select_spatial_layer(runner, layer) for runner in runners]
    strengths = []
    regions = []
    for runner, layer_name in zip(runners, layer_names, strict=True):
        strengths.append(_compute_response_strength(runner, image, layer_name))
        regions.append(measure_visible_region(runner.model.preprocess, image.size, runner.input_size))
    title = "Response strength at each position, relative to its mean"
    figure, axes = create_subplots(2 * len(runners), 4, (3, 2.9), title)
    axes[0].imshow(image.convert("RGB").resize((256, 256)))
    axes[0].set_title("image")
    max_strength = max(float(strength.max()) for strength in strengths)
    for index, runner in enumerate(runners):
        _draw_map(axes[index + 1], strengths[index], regions[index], cmap="magma", vmin=0, vmax=max_strength)
        axes[index + 1].set_title(f"{runner.model.name}\n{layer_names[index]}")
    if len(runners) == 2:
        difference, common_region = _subtract_maps(strengths, regions)
        limit = float(difference.abs().max()) or 1.0
        _draw_map(axes[3], difference, common_region, cmap="RdBu_r", vmin=-limit, vmax=limit)
        axes[3].set_title("first − second")
    for panel in axes:
        panel.set_axis_off()
    return figure


def _select_spatial_layer(runner: ModelRunner, layer: str | None) -> str:
    """Return `layer`, or else the first candidate layer whose positions form a grid."""
    names = [layer] if layer else runner.candidate_layers
    for name, layout in runner.get_layouts(names).items():
        if layout.grid_indices is not None:
            return name
    raise StriateError(
        f"{names[0]} of {runner.model.name} is not a map or a grid of patch tokens. Choose another with `layer`."
    )


def _compute_response_strength(runner: ModelRunner, image: Image.Image, layer: str) -> Tensor:
    """Return the (y, x) root mean square over channels, divided by its spatial mean."""
    layout = runner.get_layout(layer)
    grids: list[Tensor] = []
    source = TorchResponseSource(runner, 1)
    source.record([lambda: image], [layer], lambda _, values: grids.append(layout.to_grid(values).float().cpu()))
    strength = grids[0][0].square().mean(0).sqrt()
    return strength / strength.mean().clamp_min(1e-30)


def _draw_map(panel: Axes, values: Tensor, region: Box, **imshow_options: Any) -> None:
    """Draw (y, x) `values` over the `region` of the image that the preprocessing keeps."""
    extent = (region.left, region.right, region.bottom, region.top)
    artist = panel.imshow(values.numpy(), extent=extent, **imshow_options)
    panel.set(xlim=(0, 1), ylim=(1, 0))
    panel.figure.colorbar(artist, shrink=0.7)


def _subtract_maps(maps: Sequence[Tensor], regions: Sequence[Box]) -> tuple[Tensor, Box]:
    """Return the first map minus the second, at the finer resolution, and the region that both cover."""
    lefts, tops, rights, bottoms = zip(*map(astuple, regions), strict=True)
    common = Box(max(lefts), max(tops), min(rights), min(bottoms))
    shape = max(values.shape for values in maps)
    resampled = []
    for values, region in zip(maps, regions, strict=True):
        x_shift = (common.left + common.right - region.left - region.right) / region.width
        y_shift = (common.top + common.bottom - region.top - region.bottom) / region.height
        x_scale = common.width / region.width
        y_scale = common.height / region.height
        transform = torch.tensor([[[x_scale, 0, x_shift], [0, y_scale, y_shift]]])
        grid = functional.affine_grid(transform, [1, 1, *shape], align_corners=False)
        resampled.append(functional.grid_sample(values[None, None], grid, padding_mode="border", align_corners=False))
    return (resampled[0] - resampled[1])[0, 0], common
