"""Computation of one window of a convolutional layer, for images that differ from a background only locally.

The network is decomposed into a chain of opaque steps, each with a stride and a spread. A step then runs only where
the image has changed its input and where the window needs its output. The rest is known from the background. This
model of the network is not guaranteed to hold, so `build_cropped_forward` verifies it against the full forward pass.

A step whose spread is unbounded needs its entire input. Its module can still compute only the window, if it has the
method `striate_forward_window(inputs, rows, columns)`, which returns `forward(inputs)[..., rows, columns]`.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from striate.benchmarks.activations.call_chain import StepFunction, compute_layer_output, trace_call_chain
from striate.benchmarks.activations.hooks import Layer
from striate.benchmarks.activations.model_runner import ModelRunner

IndexBox = np.ndarray  # [[row_start, row_stop], [column_start, column_stop]]
RELATIVE_TOLERANCE = 1e-4  # of the layer's largest activation


def find_bounding_box(mask: Tensor) -> IndexBox:
    """Return the bounding box of the true entries of `mask`, of shape (height, width). It is empty without any."""
    ranges = []
    for reduced_axis in (1, 0):
        indices = mask.any(reduced_axis).nonzero().flatten().tolist()
        ranges.append([indices[0], indices[-1] + 1] if indices else [0, 0])
    return np.array(ranges)


def crop_maps(maps: Tensor, box: IndexBox) -> Tensor:
    """Return a view of `box` in `maps`, of shape (…, height, width)."""
    return maps[..., box[0, 0] : box[0, 1], box[1, 0] : box[1, 1]]


def _get_full_box(maps: Tensor) -> IndexBox:
    return np.array([[0, length] for length in maps.shape[-2:]])


def _get_central_cell(full_box: IndexBox) -> IndexBox:
    return full_box[:, 1:] // 2 + np.array([0, 1])


def _intersect_boxes(first: IndexBox, second: IndexBox) -> IndexBox:
    return np.clip(first, second[:, :1], second[:, 1:])


def _is_empty(box: IndexBox) -> bool:
    return bool((box[:, 1] <= box[:, 0]).any())


def _compose_maps(background: Tensor, box: IndexBox, patch: Tensor, patch_box: IndexBox) -> Tensor:
    """Return the region `box` of maps that equal `patch` inside `patch_box`, and `background` elsewhere.

    Args:
        background: Array of shape (1, n_channels, height, width).
        box: The region to return.
        patch: Array of shape (n_images, n_channels, patch_height, patch_width).
        patch_box: The region that `patch` covers.
    """
    intersection = _intersect_boxes(patch_box, box)
    cropped_patch = crop_maps(patch, intersection - patch_box[:, :1])
    if np.array_equal(intersection, box):
        return cropped_patch
    maps = crop_maps(background, box).expand(len(patch), -1, -1, -1).clone(memory_format=torch.channels_last)
    if not _is_empty(intersection):
        crop_maps(maps, intersection - box[:, :1]).copy_(cropped_patch)
    return maps


@dataclass(frozen=True)
class _Step:
    """One function in the chain, with its measured geometry.

    Attributes:
        function: Maps a batch of maps to the next.
        background_input: Its input for the background image, of shape (1, n_channels, height, width).
        output_box: The full extent of its output.
        stride: The input size divided by the output size.
        spread: How far a change spreads before and after its own cell of the output, as offsets to a box. None if it
            may reach the entire output.
    """

    function: StepFunction
    background_input: Tensor
    output_box: IndexBox
    stride: int
    spread: IndexBox | None

    def find_affected_output(self, input_box: IndexBox) -> IndexBox:
        """Return the region of the output that a change inside `input_box` can affect."""
        if self.spread is None:
            return self.output_box
        starts = input_box[:, 0] // self.stride
        stops = -(-input_box[:, 1] // self.stride)  # rounded up
        return _intersect_boxes(np.stack([starts, stops], axis=1) + self.spread, self.output_box)

    def find_required_input(self, output_box: IndexBox) -> IndexBox:
        """Return the region of the input on which `output_box` depends."""
        if self.spread is None:
            return _get_full_box(self.background_input)
        return _intersect_boxes(output_box - self.spread[:, ::-1], self.output_box) * self.stride

    def compute_output(self, patch: Tensor, patch_box: IndexBox, output_box: IndexBox) -> Tensor:
        """Return `output_box` of the output, for inputs that equal the background except for `patch` in `patch_box`."""
        input_box = self.find_required_input(output_box)
        inputs = _compose_maps(self.background_input, input_box, patch, patch_box)
        if self.spread is None and hasattr(self.function, "striate_forward_window"):
            rows, columns = (slice(start, stop) for start, stop in output_box.tolist())
            return self.function.striate_forward_window(inputs, rows, columns)
        # At the border of the crop, the step has padded where the full map continues. That border is discarded.
        return crop_maps(self.function(inputs), output_box - input_box[:, :1] // self.stride)


def _measure_step(function: StepFunction, background_input: Tensor) -> tuple[_Step, Tensor]:
    """Return `function` with its stride and spread, and its output for `background_input`."""
    output = function(background_input.clone())
    if background_input.dim() != 4 or output.dim() != 4:
        raise ValueError(f"A step's input and output must have 4 axes; got {background_input.dim()}, {output.dim()}.")
    output_box = _get_full_box(output)
    stride = max(1, background_input.shape[-1] // output.shape[-1])
    spread = None
    if np.array_equal(output_box * stride, _get_full_box(background_input)):
        # NaN propagates to everything that depends on it, even through a zero weight or a rectifier.
        cell = _get_central_cell(output_box)
        probe_input = background_input.clone()
        crop_maps(probe_input, cell * stride).fill_(torch.nan)
        nan_box = find_bounding_box(function(probe_input).isnan().any(1)[0])
        if not _is_empty(nan_box) and (nan_box != output_box).all():
            offsets = nan_box - cell
            spread = np.stack([np.minimum(offsets[:, 0], 0), np.maximum(offsets[:, 1], 0)], axis=1)
    return _Step(function, background_input, output_box, stride, spread), output


class CroppedForward:
    """A forward pass to one window of a layer. Create and call it inside the runner's `inference_context`.

    Attributes:
        background_output: The layer's activations for the background image, of shape (1, n_channels, height, width).
    """

    def __init__(self, runner: ModelRunner, layer: Layer, background_input: Tensor) -> None:
        """Measure the steps up to `layer` on `background_input`, a preprocessed batch of one image."""
        self._runner = runner
        self._background_input = background_input
        self._steps: list[_Step] = []
        maps = runner.copy_to_device(background_input)
        for function in trace_call_chain(runner, layer, background_input):
            step, maps = _measure_step(function, maps)
            self._steps.append(step)
        self.background_output = maps

    def _find_changed_pixels(self, inputs: Tensor) -> IndexBox:
        # Channels last is the memory order of the inputs, which is several times faster to reduce.
        differences = (inputs - self._background_input).abs_().movedim(1, -1).flatten(1).sum(0)
        return find_bounding_box(differences.view(*inputs.shape[2:], -1).sum(2) != 0)

    @property
    def is_local(self) -> bool:
        """Whether every step has a bounded spread. If not, `find_affected_region` returns the entire layer."""
        return all(step.spread is not None for step in self._steps)

    def find_affected_region(self, inputs: Tensor) -> IndexBox:
        """Return the region of the layer in which any of `inputs` can change the response to the background."""
        box = self._find_changed_pixels(inputs)
        for step in self._steps:
            box = step.find_affected_output(box)
        return box

    def __call__(self, inputs: Tensor, window: IndexBox) -> Tensor:
        """Return the layer's activations in `window`, of shape (n_images, n_channels, window_height, window_width)."""
        required_boxes = [window]  # of the input, and then of each step's output
        for step in reversed(self._steps):
            required_boxes.insert(0, step.find_required_input(required_boxes[0]))

        patch_box = _intersect_boxes(self._find_changed_pixels(inputs), required_boxes[0])
        patch = self._runner.copy_to_device(crop_maps(inputs, patch_box))
        for step, required_box in zip(self._steps, required_boxes[1:], strict=True):
            output_box = _intersect_boxes(step.find_affected_output(patch_box), required_box)
            if _is_empty(patch_box) or _is_empty(output_box):
                return crop_maps(self.background_output, window).expand(len(inputs), -1, -1, -1)
            patch = step.compute_output(patch, patch_box, output_box)
            patch_box = output_box
        return _compose_maps(self.background_output, window, patch, patch_box)


def build_cropped_forward(
    runner: ModelRunner, layer: Layer, background_input: Tensor, example_inputs: Tensor
) -> CroppedForward | None:
    """Return a cropped forward pass, or None unless it reproduces the full one.

    Args:
        runner: The model, inside its `inference_context`.
        layer: A layer with the axes (channel, y, x).
        background_input: The preprocessed background image, of shape (1, n_channels, height, width).
        example_inputs: Array of shape (n_images, n_channels, height, width). Both the entire layer and its central cell
            are verified on these.
    """
    expected = compute_layer_output(runner.model.module, runner.forward, layer, example_inputs)
    try:
        cropped_forward = CroppedForward(runner, layer, background_input)
        full_box = _get_full_box(expected)
        for window in (full_box, _get_central_cell(full_box)):
            actual = torch.cat([cropped_forward(example, window) for example in example_inputs.split(1)])
            max_error = (actual - crop_maps(expected, window)).abs().max()
            if not max_error <= RELATIVE_TOLERANCE * expected.abs().max():  # NaN fails too
                return None
    except Exception:  # a network with a fixed input size may raise any exception
        return None
    return cropped_forward
