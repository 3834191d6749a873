"""The figures of a first layer's weights."""

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.filters.bank import OPPONENT_AXES, FilterBank, read_bank
from striate.benchmarks.filters.group_similarity import DEFAULT_GROUP_SIZE, resolve_group_size
from striate.benchmarks.presentation.style import COLORS, create_subplots
from striate.model_zoo.utils.errors import StriateError

MAX_PLOTTED_CELLS = 48
CELLS_PER_ROW = 6
# For each role, the RGB channels in which its first and second filters are drawn.
CHANNELS_BY_ROLE = {"linear": [[0, 1, 2]], "excitatory": [[0], [1]], "inhibitory": [[2], [1]]}


def draw_filters(runner: ModelRunner, layer: str | None, group_size: int | None) -> Figure:
    """Draw the filters of `layer` as colour tiles, with a box around each group."""
    bank, rgb_weights = _read_rgb_weights(runner, layer)
    is_grouped = bool(group_size or bank.group_size)
    if is_grouped and len(bank) != bank.group_size:
        block_size = resolve_group_size(bank, group_size)
    else:
        block_size = min(DEFAULT_GROUP_SIZE, len(bank))
    title = f"{runner.model.name}, {bank.layer}: {len(bank)} filters"
    if is_grouped:
        title += f" in groups of {block_size}"
    blocks_per_row = max(1, round(math.sqrt(2 * len(bank)) / block_size))
    return _draw_mosaic(rgb_weights, block_size, blocks_per_row, title, draw_boxes=is_grouped)


def draw_complex_cells(runner: ModelRunner, layer: str | None, title: str | None) -> Figure:
    """Draw three tiles for each complex cell, as in figure 2 of Bergstra & Bengio (2009).

    The two filters of a pair share a tile, so a quadrature pair appears as stripes of alternating colours.
    """
    bank, rgb_weights = _read_rgb_weights(runner, layer)
    if not bank.roles:
        raise StriateError(f"{bank.layer} has no complex cells. Use `plot filters`, or try complexcell_mixed_movies.")
    tile_shape = rgb_weights.shape[1:]
    cells = rgb_weights.mean(3).reshape(-1, len(bank.roles), *tile_shape[:2])[:MAX_PLOTTED_CELLS]
    tiles = np.zeros((len(cells), len(CHANNELS_BY_ROLE), *tile_shape))
    for tile_index, (role, channel_lists) in enumerate(CHANNELS_BY_ROLE.items()):
        filter_indices = np.flatnonzero(np.array(bank.roles) == role)
        for filter_index, channels in zip(filter_indices, channel_lists, strict=False):
            for channel in channels:
                tiles[:, tile_index, :, :, channel] = cells[:, filter_index]
    heading = (
        f"{title or runner.model.name}: the first {len(cells)} cells\n"
        "linear filter (grey), excitatory pair (red, green), inhibitory pair (blue, green)"
    )
    return _draw_mosaic(tiles.reshape(-1, *tile_shape), len(CHANNELS_BY_ROLE), CELLS_PER_ROW, heading, draw_boxes=False)


def _read_rgb_weights(runner: ModelRunner, layer: str | None) -> tuple[FilterBank, np.ndarray]:
    """Return the bank of `layer`, and its weights as (filters, height, width, RGB)."""
    bank = read_bank(runner, layer)
    if bank.filters is None:
        raise StriateError(f"{bank.layer} has no weights that act on the image. Omit `layer`, or use `plot tuning`.")
    return bank, np.einsum("nohw,oc->nhwc", bank.filters, OPPONENT_AXES)


def _draw_mosaic(weights: np.ndarray, block_size: int, blocks_per_row: int, title: str, draw_boxes: bool) -> Figure:
    """Draw (tiles, height, width, RGB) `weights` in separate blocks of `block_size` tiles.

    Zero is mid-grey, and each tile is scaled by its largest absolute weight.
    """
    tiles = 0.5 + 0.5 * weights / np.abs(weights).max((1, 2, 3), keepdims=True).clip(1e-30)
    height, width = tiles.shape[1:3]
    gap = max(1, width // 8)
    row_count = math.ceil(len(tiles) / block_size / blocks_per_row)
    block_width = block_size * (width + gap) + 2 * gap
    row_height = height + 3 * gap
    canvas = np.ones((row_count * row_height, blocks_per_row * block_width, 3))
    figure, (panel,) = create_subplots(1, 1, (8, 8 * canvas.shape[0] / canvas.shape[1]), title)
    for index, tile in enumerate(tiles):
        block_index, index_in_block = divmod(index, block_size)
        row, column = divmod(block_index, blocks_per_row)
        top = row * row_height + gap
        left = column * block_width + gap + index_in_block * (width + gap)
        canvas[top : top + height, left : left + width] = tile
        if draw_boxes and index_in_block == 0:
            corner = (left - 0.5 - gap / 2, top - 0.5 - gap / 2)
            panel.add_patch(Rectangle(corner, block_size * (width + gap), height + gap, fill=False, color=COLORS[1]))
    panel.imshow(canvas.clip(0, 1), interpolation="none")
    panel.set_axis_off()
    return figure
