"""Measurement of the `Layout` of a network's layers. Every decision about an axis's role goes through here."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from striate.benchmarks.activations.hooks import Layer, capture_layers, hook_outputs, iter_tensors
from striate.benchmarks.activations.layout import Layout, create_unknown_layout, infer_layout, is_vector_shape
from striate.benchmarks.activations.perturbation import find_spatial_axes
from striate.benchmarks.activations.position_labels import UNLABELLED, collapse_constant_axes, create_grid_labels
from striate.benchmarks.activations.position_tracking import PositionTracker


def track_layouts(
    module: nn.Module, layers: Sequence[Layer], inputs: Tensor, input_axes: tuple[int, int] | None
) -> dict[str, Layout | None]:
    """Return the layout of each of `layers`, by following the image's positions through one forward pass.

    It is None for a layer that the positions could not be followed to, as after a step in NumPy.

    Args:
        module: The network, in evaluation mode.
        layers: Layers that are not pooled.
        inputs: A batch of at least two different images, on the network's device.
        input_axes: The y and x axes of one input, if they are known.
    """
    tracker = PositionTracker(module)
    if input_axes is not None:
        tracker.set_labels(inputs, create_grid_labels(inputs.shape[1:], *input_axes))
    layouts: dict[str, Layout | None] = {}

    def record_layout(layer: Layer, output: object, batch_size: int) -> None:
        with tracker.pause():
            tensor = dict(iter_tensors(output))[layer.key]
            labels = layer.move_batch_first(tracker.get_labels(tensor), batch_size)
            if tracker.is_pairwise(tensor):
                layouts[layer.name] = create_unknown_layout(layer.shape)
            elif int(collapse_constant_axes(labels).max()) == UNLABELLED and not is_vector_shape(layer.shape):
                layouts[layer.name] = None
            else:
                layouts[layer.name] = infer_layout(labels)

    with _use_one_thread(), hook_outputs(module, module, layers, record_layout) as run_batch, tracker:
        run_batch(inputs)
    return layouts


def infer_layouts_by_perturbation(
    module: nn.Module, forward: Callable[[Tensor], object], layers: Sequence[Layer], perturbed_inputs: Tensor
) -> dict[str, Layout]:
    """Return the layouts of those `layers` whose spatial axes are revealed by perturbing half of the image."""
    layouts: dict[str, Layout] = {}
    with capture_layers(module, forward, layers, partial(_record_perturbed_layout, layouts)) as run_batch:
        run_batch(perturbed_inputs)
    return layouts


def _record_perturbed_layout(layouts: dict[str, Layout], name: str, responses: Tensor) -> None:
    layout = infer_perturbed_layout(responses)
    if layout is not None:
        layouts[name] = layout


def infer_perturbed_layout(responses: Tensor) -> Layout | None:
    """Return the layout of a map from its (5, …) responses to `create_perturbed_images`, if they reveal it."""
    spatial_axes = find_spatial_axes(responses)
    if spatial_axes is None:
        return None
    return create_map_layout(tuple(responses.shape[1:]), *spatial_axes)


def create_map_layout(shape: tuple[int, ...], y_axis: int, x_axis: int) -> Layout:
    """Return the layout of a map whose spatial axes are known."""
    return infer_layout(create_grid_labels(shape, y_axis, x_axis)[None])


@contextlib.contextmanager
def _use_one_thread() -> Iterator[None]:
    """Keep the normalization layers off their worker threads, whose operators a dispatch mode does not see."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)
