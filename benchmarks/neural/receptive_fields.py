"""The position and size of a spatial readout's masks, in degrees from the centre of the screen."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.visible_region import measure_visible_region
from striate.benchmarks.metrics.spatial import build_masks
from striate.model_zoo.sources.encoding.network import read_layer
from striate.model_zoo.utils.images import ImageLoader

GRADIENT_IMAGE_COUNT = 8
VARIANCE_IMAGE_COUNT = 32


def measure_input_extent(runner: ModelRunner, screen_size: tuple[int, int], field_of_view: float) -> list[float]:
    """Return the left, right, bottom and top edges of the input in degrees, for a screen of `screen_size` pixels."""
    region = measure_visible_region(runner.model.preprocess, screen_size, runner.input_size)
    width_px, height_px = screen_size
    height = field_of_view * height_px / width_px
    horizontal_edges = [(edge - 0.5) * field_of_view for edge in (region.left, region.right)]
    return horizontal_edges + [(0.5 - edge) * height for edge in (region.bottom, region.top)]


def locate_receptive_fields(
    runner: ModelRunner, layer: str, image_loaders: Sequence[ImageLoader], extent: Sequence[float], shares: Tensor
) -> dict[str, np.ndarray]:
    """Convert each unit's mean mask to degrees.

    Args:
        runner: The base model.
        layer: A layer that has a grid.
        image_loaders: The stimuli on the screen.
        extent: The result of `measure_input_extent`.
        shares: Each mask's share of each unit, (masks, units).

    Returns:
        `row_y` (rows,) and `column_x` (columns,), the centres of the grid's cells; `cell_stds` (rows, columns);
        `mask_shares` (units, masks); and `x`, `y` and `size`, each (units,): the centroid of the unit's mean effective
        mask, and the root mean square of its two standard deviations.
    """
    row_fractions, column_fractions = _locate_cells(runner, layer, image_loaders)
    left, right, bottom, top = extent
    row_y = top + row_fractions * (bottom - top)
    column_x = left + column_fractions * (right - left)
    cell_stds = _measure_cell_stds(runner, layer, image_loaders)
    masks = build_effective_masks(cell_stds)
    mask_shares = shares.T.contiguous().numpy()
    y, y_variance = _compute_moments(mask_shares @ masks.sum(2), row_y)
    x, x_variance = _compute_moments(mask_shares @ masks.sum(1), column_x)
    size = np.sqrt((x_variance + y_variance) / 2)
    grid_arrays = {"row_y": row_y, "column_x": column_x, "cell_stds": cell_stds}
    return grid_arrays | {"mask_shares": mask_shares, "x": x, "y": y, "size": size}


def build_effective_masks(cell_stds: np.ndarray) -> np.ndarray:
    """Return the (masks, rows, columns) masks times `cell_stds`, (rows, columns), each normalized to a sum of 1.

    A cell that sees only the grey screen contributes nothing to a prediction, whatever its weight in a mask.
    """
    relative_stds = cell_stds / cell_stds.max() if cell_stds.any() else np.ones_like(cell_stds)
    masks = build_masks(*cell_stds.shape).double().numpy() * relative_stds.clip(np.finfo(np.float32).tiny)
    return masks / masks.sum((1, 2), keepdims=True)


def _sample_images(image_loaders: Sequence[ImageLoader], image_count: int) -> Sequence[ImageLoader]:
    return image_loaders[:: max(1, len(image_loaders) // image_count)][:image_count]


def _measure_cell_stds(runner: ModelRunner, layer: str, image_loaders: Sequence[ImageLoader]) -> np.ndarray:
    """Return the root of each cell's variance over a sample of the images, averaged over channels, (rows, columns)."""
    layout = runner.get_layout(layer)
    grids = []

    def append_grid(_layer: str, activations: Tensor) -> None:
        grids.append(layout.to_grid(activations).float().cpu())

    runner.record_images(_sample_images(image_loaders, VARIANCE_IMAGE_COUNT), [runner.get_layer(layer)], append_grid)
    return torch.cat(grids).var(0).mean(0).sqrt().double().numpy()


def _compute_moments(profiles: np.ndarray, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the variance of `coordinates`, (cells,), under each row of `profiles`, (units, cells)."""
    means = profiles @ coordinates
    return means, (profiles * (coordinates - means[:, None]) ** 2).sum(1)


def _locate_cells(runner: ModelRunner, layer: str, image_loaders: Sequence[ImageLoader]) -> list[np.ndarray]:
    """Return the centres of the grid's rows and of its columns, as fractions of the input's height and width.

    Padding and strides shift a grid against the input, so two cells are located by their gradients, and the others
    are spaced evenly. Without usable gradients, the grid is taken to tile the input.
    """
    grid_indices = runner.get_layout(layer).grid_indices
    assert grid_indices is not None
    first_cell = [length // 4 for length in grid_indices.shape]
    last_cell = [length - 1 - length // 4 for length in grid_indices.shape]
    first_centre, last_centre = _measure_gradient_centres(runner, layer, image_loaders, [first_cell, last_cell])
    centres = []
    for axis, length in enumerate(grid_indices.shape):
        indices = np.arange(length)
        if last_cell[axis] > first_cell[axis] and last_centre[axis] > first_centre[axis]:  # false for NaN
            spacing = (last_centre[axis] - first_centre[axis]) / (last_cell[axis] - first_cell[axis])
            centres.append(first_centre[axis] + spacing * (indices - first_cell[axis]))
        else:
            centres.append((indices + 0.5) / length)
    return centres


def _measure_gradient_centres(
    runner: ModelRunner, layer: str, image_loaders: Sequence[ImageLoader], cells: Sequence[Sequence[int]]
) -> np.ndarray:
    """Return the (y, x) centre of the input's squared gradient for each (row, column) of `cells`, or else NaN."""
    centres = np.full((len(cells), 2), np.nan)
    if runner.input_axes is None:
        return centres
    layout = runner.get_layout(layer)
    sample = _sample_images(image_loaders, GRADIENT_IMAGE_COUNT)
    with torch.inference_mode(False), runner.inference_context(), torch.enable_grad():
        inputs = runner.copy_to_device(runner.prepare_inputs(sample)).requires_grad_()
        for index, (row, column) in enumerate(cells):
            try:
                grid = layout.to_grid(read_layer(runner.model.module, runner.get_layer(layer), inputs))
                channels = grid[:, :, row, column]
                (gradient,) = torch.autograd.grad(channels, inputs, torch.randn_like(channels))
            except RuntimeError:  # the network is not differentiable
                break
            energy = gradient.cpu().double().square()
            for axis, input_axis in enumerate(runner.input_axes):
                profile = energy.movedim(input_axis + 1, 0).flatten(1).sum(1)
                # Attention spreads a low gradient over the entire image, which would pull a centroid to its middle.
                peak = (profile - profile.max() / 4).clamp_min(0)
                centres[index, axis] = (peak * (torch.arange(len(peak)) + 0.5)).sum() / peak.sum() / len(peak)
    return centres
