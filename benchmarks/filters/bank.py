"""A layer's filters, characterized by their responses to coloured gratings.

A first layer's responses are computed from its weights, and a deeper layer's are recorded. Only squared amplitudes are
kept, so all later measures are invariant to a filter's sign and phase.
"""

import itertools
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from striate.benchmarks.activations.hooks import Layer
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.response_source import TorchResponseSource
from striate.benchmarks.filters.applied_weights import read_applied_weights
from striate.benchmarks.filters.constants import MIN_ORIENTED_SIZE_PX
from striate.benchmarks.tuning.gratings import convert_contrast_to_image
from striate.benchmarks.tuning.probe import CentralUnitProbe
from striate.model_zoo.layers import FILTER_LAYERS, ComplexCell, ComplexCell2d, DivisiveNorm2d
from striate.model_zoo.utils.errors import IncompatibleModelError

# The rows are luminance, red − green and yellow − blue, in RGB. They are orthonormal, so the inverse transpose, which
# maps a filter (a covector) into this space, is the matrix itself.
OPPONENT_AXES = np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]]) / np.sqrt([[3], [2], [6]])
# Frequencies are in cycles per input pixel, and 0 is a uniform patch of colour. Angles are in degrees.
COMPUTED_FREQUENCIES = np.linspace(0, 0.5, 41)
COMPUTED_ORIENTATIONS = np.arange(0, 180, 5.0)
RECORDED_FREQUENCIES = np.r_[0, 0.4 * 2.0 ** np.arange(-5.25, 0.1, 0.75)]
RECORDED_ORIENTATIONS = np.arange(0, 180, 15.0)
RECORDED_PHASES = (0, 90, 180, 270)
RECORDED_CONTRAST = 0.8


@dataclass(frozen=True)
class FilterBank:
    """The grating responses of a layer's filters.

    Attributes:
        layer: The layer's name.
        frequencies: In cycles per input pixel.
        orientations: Of the stripes, in degrees.
        power: The (filters, frequencies, orientations, 3, 3) quadratic forms: dᵀ·power·d is the squared response to a
            grating of opponent colour d.
        filters: The (filters, opponent channels, height, width) weights on unnormalized pixel values, or None if the
            responses were recorded.
        group_size: The size of the model's own groups, if it has any.
        roles: The role of each filter of a complex cell. One cell's filters form a group.
        has_colour_input: False if the model converts its input to greyscale.
    """

    layer: str
    frequencies: np.ndarray
    orientations: np.ndarray
    power: np.ndarray
    filters: np.ndarray | None = None
    group_size: int | None = None
    roles: list[str] | None = None
    has_colour_input: bool = True

    def __len__(self) -> int:
        """Return the number of filters."""
        return len(self.power)

    @property
    def orientation_error(self) -> str | None:
        """The reason why the filters' orientations cannot be measured, or None if they can."""
        if self.filters is None or min(self.filters.shape[2:]) >= MIN_ORIENTED_SIZE_PX:
            return None
        height, width = self.filters.shape[2:]
        return (
            f"The filters of {self.layer} are {height} × {width}, too small to have an orientation; at least "
            f"{MIN_ORIENTED_SIZE_PX} × {MIN_ORIENTED_SIZE_PX} is required. Choose a deeper layer with `layer`."
        )


def compute_bank_from_weights(rgb_weights: np.ndarray, layer: str = "filters") -> FilterBank:
    """Return the bank of (filters, 3, height, width) `rgb_weights`, which act on unnormalized pixel values."""
    if not np.isfinite(rgb_weights).all():
        raise IncompatibleModelError(
            f"The weights of {layer} are not all finite (NaN or infinity). Check the checkpoint."
        )
    filters = np.einsum("oc,nchw->nohw", OPPONENT_AXES, rgb_weights)
    y, x = np.indices(filters.shape[2:]).reshape(2, -1, 1, 1)
    angles = np.radians(COMPUTED_ORIENTATIONS)
    gratings = np.exp(2j * np.pi * COMPUTED_FREQUENCIES[:, None] * (y * np.cos(angles) + x * np.sin(angles)))
    pixel_count = len(gratings)
    scales = np.abs(filters).max((1, 2, 3), keepdims=True)  # normalizing lets float32 hold a filter of any scale
    flat_filters = (filters / np.where(scales > 0, scales, 1)).reshape(-1, pixel_count).astype(np.float32)
    flat_gratings = gratings.reshape(pixel_count, -1).astype(np.complex64)
    spectra = (flat_filters @ flat_gratings).reshape(len(filters), 3, *gratings.shape[1:])
    spectra = np.moveaxis(spectra, 1, -1)
    power = spectra.real[..., :, None] * spectra.real[..., None, :]
    power += spectra.imag[..., :, None] * spectra.imag[..., None, :]
    return FilterBank(layer, COMPUTED_FREQUENCIES, COMPUTED_ORIENTATIONS, power, filters)


def read_bank(runner: ModelRunner, layer: str | None = None) -> FilterBank:
    """Return the bank of `layer`, by default the first layer that has filters."""
    with runner.inference_context():  # `eval` may merge weights, or replace submodules
        return _read_bank_in_eval_mode(runner, layer)


def _read_bank_in_eval_mode(runner: ModelRunner, requested_layer: str | None) -> FilterBank:
    """Compute the bank from the weights where those are the filters on the image, and record it otherwise."""
    modules = {name: runner.model.module.get_submodule(traced.path) for name, traced in runner.layers.items()}
    first_layer = next((name for name, module in modules.items() if isinstance(module, FILTER_LAYERS)), None)
    layer = requested_layer or first_layer
    if layer is None:
        raise IncompatibleModelError(
            f"{runner.model.name} has no convolution and no complex cells. Name a layer with `layer`."
        )
    channel_count = math.prod(runner.get_layout(layer).channel_shape)
    group_size = _find_group_size(list(modules.values()), list(modules).index(layer), channel_count)
    module = modules[layer]
    pixel_filters = None
    if layer == first_layer:
        pixel_filters = _read_pixel_filters(runner, runner.get_layer(layer), module)
    if pixel_filters is None and not requested_layer:
        raise IncompatibleModelError(
            f"The first filters of {runner.model.name}, {layer}, do not act on the image itself, so another stage "
            "may be its first layer. Name the layer with `layer`."
        )
    if pixel_filters is None or not _applies_plain_filters(runner, layer, module):
        return _record_bank(runner, layer, group_size)

    weights, colour_mixing = pixel_filters
    roles = None
    if isinstance(module, ComplexCell | ComplexCell2d):
        weights = weights.unflatten(0, (-1, module.cells)).transpose(0, 1).flatten(0, 1)  # ordered by cell
        roles = ["linear"] * module.linear + ["excitatory"] * module.excitatory + ["inhibitory"] * module.inhibitory
        group_size = len(roles)
    if weights.dim() == 2:
        weights = weights.unflatten(1, (len(colour_mixing), -1, runner.input_size))
    has_colour_input = bool(np.linalg.matrix_rank(colour_mixing, tol=1e-2 * np.abs(colour_mixing).max()) > 1)
    if not has_colour_input:  # the RGB weights come from the greyscale conversion, and are not a colour preference
        colour_mixing = colour_mixing.mean(1, keepdims=True).repeat(3, axis=1)
    rgb_weights = np.einsum("nihw,ic->nchw", weights.numpy(), colour_mixing)
    bank = compute_bank_from_weights(rgb_weights, layer)
    return replace(bank, group_size=group_size, roles=roles, has_colour_input=has_colour_input)


def _find_group_size(modules: list[nn.Module], layer_index: int, channel_count: int) -> int | None:
    """Return the group size of the DN layer that acts on the same convolution's output as `modules[layer_index]`."""
    filter_indices = [index for index, module in enumerate(modules) if isinstance(module, FILTER_LAYERS)]
    start = max((index for index in filter_indices if index <= layer_index), default=0)
    stop = min((index for index in filter_indices if index > layer_index), default=len(modules))
    for module in modules[start:stop]:
        if isinstance(module, DivisiveNorm2d) and module.channels == channel_count:
            return module.group_size
    return None


def _applies_plain_filters(runner: ModelRunner, layer: str, module: nn.Module) -> bool:
    """Return whether the weights are the filters: not grouped or dilated, and not on a transposed or mirrored image."""
    if isinstance(module, nn.Conv2d) and (module.groups != 1 or set(module.dilation) != {1}):
        return False
    grid_indices = runner.get_layout(layer).grid_indices
    return grid_indices is None or bool((grid_indices.flatten().diff() == 1).all())


def _read_pixel_filters(runner: ModelRunner, layer: Layer, module: Any) -> tuple[Tensor, np.ndarray] | None:
    """Return the weights that `module` applies in evaluation mode, and the derivative of its input by the pixels.

    The derivative is (input channels, RGB), and includes any standardization or reordering of the colours. The result
    is None if the module's input is not the image, in planes of one channel each.
    """
    colours = [(64, 64, 64), (192, 64, 64), (64, 192, 64), (64, 64, 192)]
    colour_step = (192 - 64) / 255
    layer_inputs: list[Tensor] = []
    hook = module.register_forward_pre_hook(lambda _, inputs: layer_inputs.append(inputs[0].detach().cpu().double()))
    with hook, runner.capture_activations([layer], lambda *_: None) as forward:
        forward(runner.prepare_inputs([partial(Image.new, "RGB", (256, 256), colour) for colour in colours]))
        weights = read_applied_weights(module).to("cpu", torch.float64, copy=True)
    inputs = layer_inputs[-1]
    size_px = runner.input_size
    if inputs.dim() == 2 and inputs.shape[1] % size_px**2 == 0:
        inputs = inputs.unflatten(1, (-1, size_px, size_px))
        changes = inputs[1:] - inputs[0]
        if not torch.allclose(changes, changes[..., :1, :1], atol=1e-4):  # the colours are interleaved
            return None
    if inputs.dim() != 4 or inputs.shape[1] > 3:
        return None
    central_inputs = inputs[..., inputs.shape[2] // 2, inputs.shape[3] // 2].numpy()
    return weights, (central_inputs[1:] - central_inputs[0]).T / colour_step


def _record_bank(runner: ModelRunner, layer: str, group_size: int | None) -> FilterBank:
    """Record the bank of `layer`'s central units, with gratings along six colour directions.

    The power is the squared difference from the blank response, averaged over four phases.
    """
    # With one input pixel per degree, frequencies are in cycles per input pixel, also after a crop.
    probe = CentralUnitProbe(TorchResponseSource(runner, runner.input_size / runner.visible_width), layer)
    axis_pairs = list(itertools.combinations_with_replacement(range(3), 2))
    directions = [
        OPPONENT_AXES[row] if row == column else (OPPONENT_AXES[row] + OPPONENT_AXES[column]) / math.sqrt(2)
        for row, column in axis_pairs
    ]

    def render_grating(direction: np.ndarray, frequency: float, orientation: float, phase: float) -> Image.Image:
        wave = probe.display.render_wave(orientation, frequency, phase)
        return convert_contrast_to_image(wave[..., None] * torch.from_numpy(RECORDED_CONTRAST * direction).float())

    factors = (directions, RECORDED_FREQUENCIES, RECORDED_ORIENTATIONS, RECORDED_PHASES)
    grating_loaders = [partial(render_grating, *condition) for condition in itertools.product(*factors)]
    responses = probe.record_responses([probe.display.create_blank_loader(), *grating_loaders])
    evoked_responses = (responses[1:] - responses[0]).T.reshape(-1, *map(len, factors))
    mean_squares = np.square(evoked_responses).mean(-1).swapaxes(0, 1)  # (directions, units, frequencies, orientations)
    power_by_pair = dict(zip(axis_pairs, mean_squares, strict=True))
    power = np.empty((*mean_squares.shape[1:], 3, 3))
    for (row, column), values in power_by_pair.items():
        if row != column:  # the polarization identity
            values = values - (power_by_pair[row, row] + power_by_pair[column, column]) / 2
        power[..., row, column] = power[..., column, row] = values
    has_colour_input = runner.input_channel_count != 1
    if not has_colour_input:
        power[..., 1:, :] = power[..., :, 1:] = 0
    return FilterBank(
        layer,
        RECORDED_FREQUENCIES,
        RECORDED_ORIENTATIONS,
        power,
        group_size=group_size,
        has_colour_input=has_colour_input,
    )
